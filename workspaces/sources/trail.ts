import { expired } from '../../lib/kube/errors.ts';
import { type Change, metaText } from '../../lib/kube/item.ts';
import { SharedItem } from '../../lib/kube/shared-item.ts';
import type { Batch, Position, Positions } from './source.ts';

/** Where a client stood after one event. */
export interface Standing {
  positions: Positions;
  /**
   * If several watches sent that event, the client may be as far as these versions, by source. `positions` are right
   * for all of them only if nothing happened in between.
   */
  furthest: ReadonlyMap<string, bigint>;
}

/** What events have in common: the first list, a join's page, a difference, or one source's history under one grant. */
interface Run {
  /** The source. The first list has none. */
  key?: string;
  /** Its position before the run. */
  before?: Position;
  isHistory: boolean;
  /** Whether positions can say where the client stands: after each event of a history, and else after the last. */
  isSettled: boolean;
}

/** It keeps between half of this many events and all of them. That is more than can be on their way to a client. */
const maxEvents = 65_536;

const versionOf = ({ item }: Change): number =>
  Number(item instanceof SharedItem ? item.version : metaText(item.object, 'resourceVersion'));

/** The versions of the events that one watch has sent, from which its positions after any of them can be worked out. */
export class Trail {
  readonly #positions = new Map<string, Position>();
  #furthest: Standing['furthest'] = new Map();
  /** One element in each for every event. */
  readonly #versions: number[] = [];
  readonly #runs: Run[] = [];
  readonly #lastHistory = new Map<string, Run>();
  readonly #first: Run = { isHistory: false, isSettled: false };
  readonly #mayGrow: (entries: number) => boolean;
  /** Set once it has been refused memory. Then it knows nothing. */
  isLost = false;
  /** The entries that `mayGrow` has been told of. */
  size = 0;

  /** `mayGrow` is told of each change in size. */
  constructor(mayGrow: (entries: number) => boolean) {
    this.#mayGrow = mayGrow;
  }

  /** Notes events of the first list. */
  addListed(changes: readonly Change[]): void {
    this.#add(changes.map(versionOf), this.#first);
  }

  /** Notes where the watch goes on from: the end of its list, a cursor, or the event of this version. */
  start({ positions, furthest }: Standing, version?: string): void {
    for (const [key, position] of positions) this.#positions.set(key, position);
    this.#furthest = furthest;
    this.#first.isSettled = true;
    this.#add(version === undefined ? [] : [Number(version)], this.#first);
  }

  /**
   * Notes a batch that is about to be sent. `isSettled`: positions can say where the client stands after it.
   * Throws 410 if the client may have seen some of it, or something newer.
   */
  add(key: string, { changes, position, isHistory = false }: Batch, isSettled: boolean): void {
    const before = this.#positions.get(key);
    const [first] = changes;
    const furthest = this.#furthest.get(key);
    if (first && furthest !== undefined && (isHistory ? versionOf(first) - 1 : BigInt(before?.[0] ?? 0)) < furthest)
      throw expired('version', 'several watches have sent the event of that version, and they differ in what followed');
    if (position === 'gone') this.#positions.delete(key);
    else if (position !== 'unsettled') this.#positions.set(key, position);

    if (first) return this.#add(changes.map(versionOf), this.#runOf({ key, before, isHistory, isSettled }));
    // A join's last page may be empty.
    const last = this.#runs.at(-1);
    if (isSettled && last && !last.isHistory) last.isSettled = true;
  }

  /** Undefined if it sent no event of this version. `unsure` if it sent several, or one after which nothing was settled. */
  find(version: number): (Standing & { isLast: boolean }) | 'unsure' | undefined {
    if (this.isLost) return 'unsure';
    const index = this.#versions.indexOf(version);
    const run = this.#runs[index];
    if (!run) return undefined;
    const isExact = run.isSettled && (run.isHistory || this.#runs[index + 1] !== run);
    if (!isExact || this.#versions.includes(version, index + 1)) return 'unsure';

    // Takes back the later events, from the last.
    const positions = new Map(this.#positions);
    for (let later = this.#runs.length - 1; later > index; later--) {
      const { key = '', before, isHistory } = this.#runs[later] as Run;
      const previous = (this.#versions[later] as number) - 1;
      if (!Number.isSafeInteger(previous) && isHistory) return 'unsure';
      if (!before) positions.delete(key);
      else positions.set(key, isHistory ? [String(previous), ...before.slice(1)] : before);
    }
    return { positions, furthest: this.#furthest, isLast: index === this.#runs.length - 1 };
  }

  /** Gives its memory back. */
  clear(): void {
    this.isLost = true;
    this.#versions.length = 0;
    this.#runs.length = 0;
    this.#mayGrow(-this.size);
    this.size = 0;
  }

  /** A source's history shares one run for as long as it can, or there would be one for nearly every event. */
  #runOf(run: Run & { key: string }): Run {
    if (!run.isHistory) return run;
    const known = this.#lastHistory.get(run.key);
    const grantOf = ({ before }: Run): string | undefined => before?.slice(1).join();
    if (known?.isSettled === run.isSettled && grantOf(known) === grantOf(run)) return known;
    this.#lastHistory.set(run.key, run);
    return run;
  }

  #add(versions: readonly number[], run: Run): void {
    if (this.isLost) return;
    for (const version of versions) {
      this.#versions.push(version);
      this.#runs.push(run);
    }
    if (this.#versions.length > maxEvents)
      for (const events of [this.#versions, this.#runs]) events.splice(0, events.length - maxEvents / 2);
    const growth = this.#versions.length + this.#positions.size * entriesPerSource - this.size;
    this.size += growth;
    if (!this.#mayGrow(growth)) this.clear();
  }
}

/** A position takes about as much memory as this many events. */
const entriesPerSource = 8;
