import type { Clock } from '../../lib/async/clock.ts';
import { type Exchange, isSuccess, type Moment, parseJson, textAt } from './capture.ts';
import { type Match, matchOf } from './signature.ts';
import { type Gate, Timeline } from './timeline.ts';

/** A recorded exchange in a replay. */
export interface Cue extends Exchange, Gate {
  match: Match;
}

/** Decides which recorded answer a request gets, and moves the timeline on as requests come. */
export class Script {
  readonly cues: readonly Cue[];
  readonly timeline: Timeline;
  readonly #byKey = new Map<string, Cue[]>();
  /** The writes that a replay must see again, each with the URL of what it changed. */
  readonly #writes: readonly { cue: Cue; changed: string }[];
  readonly #awaited = new Set<Cue>();

  constructor(exchanges: readonly Exchange[], clock: Clock) {
    this.cues = exchanges
      .map((exchange): Cue => ({ ...exchange, match: matchOf(exchange.question), firm: false, asked: false }))
      .filter(({ match }) => match.role !== 'scratch');
    const lastChanges = new Map<string, string>();
    const gates = this.cues.filter((cue) => {
      const key = keyOf(cue.match, cue.events !== undefined);
      const earlier = this.#byKey.get(key) ?? [];
      const holds = isGate(cue, earlier);
      // A write that failed, or that repeats the one before, may have come of a race.
      cue.firm = isChange(cue) && !(isIdempotent(cue.match) && lastChanges.get(cue.match.place) === key);
      if (cue.firm) lastChanges.set(cue.match.place, key);
      earlier.push(cue);
      this.#byKey.set(key, earlier);
      return holds;
    });
    this.timeline = new Timeline(gates, clock);
    this.#writes = gates.filter(({ firm }) => firm).map((cue) => ({ cue, changed: changedBy(cue) }));
  }

  /** The recorded writes that have not come yet. */
  get owed(): Cue[] {
    return this.#writes.map(({ cue }) => cue).filter(({ asked }) => !asked);
  }

  /** The exchange that answers a request, if any does. */
  take(match: Match): Cue | undefined {
    const cue = this.#choose(match, this.#byKey.get(match.key) ?? []);
    if (cue) cue.asked = true;
    this.timeline.advance();
    return cue;
  }

  #choose(match: Match, cues: readonly Cue[]): Cue | undefined {
    if (match.role === 'read') return this.#read(match, cues);
    if (match.role === 'write') return this.#write(match, cues);
    if (match.role !== 'watch') return this.#lookUp(cues);
    const refusal = cues.find(({ asked, moment }) => !asked && moment <= this.timeline.now);
    const [accepted] = this.#byKey.get(keyOf(match, true)) ?? [];
    return refusal ?? accepted ?? cues.at(-1);
  }

  /** In order, but never from before a write to the same thing, nor from after a write that is still to come. */
  #read({ place }: Match, cues: readonly Cue[]): Cue | undefined {
    const written = this.#lastWritten(place);
    const unwritten = this.#writes.find(({ cue }) => !cue.asked)?.cue.moment ?? Number.POSITIVE_INFINITY;
    const fresh = cues.filter(({ moment }) => moment > written);
    const due = fresh.filter(({ moment }) => moment < unwritten);
    const next = due.find(({ asked, moment }) => !asked && moment >= this.timeline.now);
    const cue = next ?? due.at(-1) ?? fresh[0] ?? cues.at(-1);
    for (const skipped of cues) skipped.asked ||= skipped.moment < (cue?.moment ?? 0);
    return cue;
  }

  /** In order, past any repeats and failures that a later write to the same thing has left behind. */
  #write(match: Match, cues: readonly Cue[]): Cue | undefined {
    const written = this.#lastWritten(match.place);
    for (const cue of cues) cue.asked ||= isIdempotent(match) && !cue.firm && cue.moment < written;
    return cues.find(({ asked }) => !asked) ?? (isIdempotent(match) ? cues.at(-1) : undefined);
  }

  #lastWritten(place: string): Moment {
    return this.#writes.findLast(({ cue, changed }) => cue.asked && overlap(changed, place))?.cue.moment ?? 0;
  }

  #lookUp(cues: readonly Cue[]): Cue | undefined {
    const { now } = this.timeline;
    // Whoever asks may be polling for the next answer, so a read that never comes must not hold it back.
    const next = cues.find(({ moment }, index) => index > 0 && moment > now);
    if (next && next.match.role === 'lookup' && !this.#awaited.has(next)) {
      this.#awaited.add(next);
      this.timeline.when(next.moment, () => {});
    }
    return cues.findLast(({ moment }) => moment <= now) ?? cues[0];
  }
}

/** All accepted watches of a collection count as one, from whatever version. */
const keyOf = ({ key, collection }: Match, accepted: boolean): string => (accepted ? `watch ${collection}` : key);

const isIdempotent = ({ target }: Match): boolean => target?.verb === 'update' || target?.verb === 'patch';

/** Whether a replay can expect this request again. It cannot when only the gateway's timing brought it about. */
function isGate({ match, answer, events }: Cue, earlier: readonly Cue[]): boolean {
  const { role, target } = match;
  if (role === 'probe') return false;
  if (role === 'write') return true;
  if (role === 'watch') return events !== undefined && earlier.length === 0;
  if (role === 'lookup') return earlier.length === 0;
  if (target?.query.get('resourceVersionMatch') === 'Exact') return false;
  // The gateway asks twice before it believes a refusal. Any more of them are polling.
  return isSuccess(answer) || earlier.slice(-2).filter((cue) => cue.answer.code === answer.code).length < 2;
}

const isChange = ({ match, answer }: Cue): boolean =>
  match.role === 'write' && isSuccess(answer) && !match.target?.query.has('dryRun');

function changedBy({ match: { place, target }, answer }: Cue): string {
  const created = target?.verb === 'create' && !target.name && textAt(parseJson(answer.body), 'metadata', 'name');
  return created ? `${place}/${created}` : place;
}

const overlap = (a: string, b: string): boolean => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
