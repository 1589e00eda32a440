/**
 * Lets a client resume a merged watch from the version of the last event that it got, as clients without bookmarks do.
 * That version says nothing of the other sources, so each replica remembers what its own watches have sent.
 */
import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import type { Position } from './source.ts';
import { type Standing, Trail } from './trail.ts';

/** How long a trail outlives its watch. */
const keptMs = 300_000;
const maxEndedTrails = 10_000;
/** The events of all trails together, at 16 bytes each. */
const maxEntries = 2_000_000;

export class Trails {
  readonly #clock: Clock;
  /** By subject: what makes two watches the same client's, as far as the gateway can tell. */
  readonly #bySubject = new Map<string, Set<Trail>>();
  /** Oldest first. */
  readonly #ended = new Map<Trail, { subject: string; at: number }>();
  /** The version of a trail's last event, once a later watch has resumed from it. That one's trail then answers for it. */
  readonly #continued = new WeakMap<Trail, string>();
  #entries = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The trail of a watch that lasts until `signal` aborts. */
  open(subject: string, signal: AbortSignal): Trail {
    const trail = new Trail((entries) => {
      this.#entries += entries;
      if (entries > 0) this.#dropEndedWhile(() => this.#entries > maxEntries);
      return this.#entries <= maxEntries;
    });
    this.#bySubject.set(subject, (this.#bySubject.get(subject) ?? new Set<Trail>()).add(trail));
    new Lifetime(signal).defer(() => {
      this.#ended.set(trail, { subject, at: this.#clock.now() });
      if (trail.size === 0) this.#drop(trail);
      this.#dropEndedWhile(() => this.#ended.size > maxEndedTrails);
    });
    return trail;
  }

  /** Where the client stands that last got the event of this version. Undefined unless that is certain. */
  resume(subject: string, version: string): Standing | undefined {
    this.#dropEndedWhile(() => false);
    if (!Number.isSafeInteger(Number(version))) return undefined;
    const standings: Standing[] = [];
    const finished: Trail[] = [];
    for (const trail of this.#bySubject.get(subject) ?? []) {
      const found = trail.find(Number(version));
      if (found === 'unsure') return undefined;
      if (!found || (found.isLast && this.#continued.get(trail) === version)) continue;
      standings.push(found);
      if (found.isLast) finished.push(trail);
    }
    const standing = common(standings);
    if (standing) for (const trail of finished) this.#continued.set(trail, version);
    return standing;
  }

  /** Also drops those that are too old. */
  #dropEndedWhile(isFull: () => boolean): void {
    for (const [trail, { at }] of this.#ended) {
      if (!isFull() && this.#clock.now() - at < keptMs) return;
      this.#drop(trail);
    }
  }

  #drop(trail: Trail): void {
    const { subject = '' } = this.#ended.get(trail) ?? {};
    this.#ended.delete(trail);
    const trails = this.#bySubject.get(subject);
    trails?.delete(trail);
    if (trails?.size === 0) this.#bySubject.delete(subject);
    trail.clear();
  }
}

/** One standing that stands for all: the earliest position in each source. They must agree on the sources and grants. */
function common([first, ...others]: readonly Standing[]): Standing | undefined {
  if (!first || others.some(({ positions }) => positions.size !== first.positions.size)) return undefined;
  const positions = new Map<string, Position>();
  const furthest = new Map<string, bigint>();
  for (const [key, position] of first.positions) {
    let [earliest, latest] = [position, 0n];
    for (const standing of [first, ...others]) {
      const own = standing.positions.get(key);
      if (own?.slice(1).join() !== position.slice(1).join()) return undefined;
      if (BigInt(own[0]) < BigInt(earliest[0])) earliest = own;
      for (const version of [BigInt(own[0]), standing.furthest.get(key) ?? 0n]) if (version > latest) latest = version;
    }
    positions.set(key, earliest);
    if (latest > BigInt(earliest[0])) furthest.set(key, latest);
  }
  return { positions, furthest };
}
