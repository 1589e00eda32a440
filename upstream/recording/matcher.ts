/** Matches replayed requests to recorded exchanges. */
import type { Clock } from '../../lib/async/clock.ts';
import { type Exchange, isSuccess, parseJson, type SequenceNumber, textAt } from './capture.ts';
import type { ReplayEntry } from './entry.ts';
import { type ObjectProgress, preconditionOf } from './harmless-write.ts';
import { compareStates, ObjectHistories, type ObjectHistory, type ObjectState } from './object-history.ts';
import { classifyWrites, isIdempotent } from './required-writes.ts';
import type { IgnoreRule } from './rules.ts';
import { type Signature, signatureOf } from './signature.ts';
import { type Barrier, Timeline } from './timeline.ts';
import { contestedFields } from './write-order.ts';

/** How long a replay may stand still before it gives up on a recorded request. Few replays repeat a race. */
const patienceMs = { required: Number.POSITIVE_INFINITY, raced: 500, other: 5000 };

/** Chooses the recorded response for each request, and advances the timeline as requests arrive. */
export class Matcher {
  readonly entries: readonly ReplayEntry[];
  readonly timeline: Timeline;
  readonly histories: ObjectHistories;
  readonly #byKey = new Map<string, ReplayEntry[]>();
  /** The writes that a replay must see again, in order, each with the URL of what it changed. */
  readonly #required: ReadonlyMap<ReplayEntry, string>;
  readonly #raced: ReadonlySet<ReplayEntry>;
  /** Writes that were made, but whose values the repeat of an earlier write has since replaced. */
  readonly #undone = new Set<ReplayEntry>();
  readonly #awaited = new Set<ReplayEntry>();
  /** The keys of the recorded objects that the replay has asked about. */
  readonly #matchedObjects = new Set<string | undefined>();

  constructor(exchanges: readonly Exchange[], rules: readonly IgnoreRule[], clock: Clock) {
    this.entries = exchanges
      .map((exchange) => ({ ...exchange, signature: signatureOf(exchange.request, rules), requested: false }))
      .filter(({ signature }) => signature.role !== 'lease-or-event');
    this.histories = new ObjectHistories(this.entries);
    const { required, raced } = classifyWrites(this.entries, this.histories);
    this.#required = new Map(required.map((entry) => [entry, changedBy(entry)]));
    this.#raced = raced;

    const barriers: Barrier[] = [];
    for (const entry of this.entries) {
      const key = keyOf(entry.signature, entry.events !== undefined);
      const earlier = this.#byKey.get(key) ?? [];
      const role = this.#required.has(entry) ? 'required' : raced.has(entry) ? 'raced' : 'other';
      if (isBarrier(entry, earlier)) barriers.push(Object.assign(entry, { patienceMs: patienceMs[role] }));
      earlier.push(entry);
      this.#byKey.set(key, earlier);
    }
    this.timeline = new Timeline(barriers, this.histories.causes, clock);
  }

  /** The required writes that the replay has not sent yet, or has undone. */
  get missingWrites(): ReplayEntry[] {
    return [...this.#required.keys()].filter((write) => !write.requested || this.#undone.has(write));
  }

  /** Returns the entry that answers a request, if there is one, and marks it as requested. A write's is used once. */
  take(signature: Signature): ReplayEntry | undefined {
    const entry = this.#choose(signature, this.#candidates(signature));
    if (entry) {
      entry.requested = true;
      this.#matchedObjects.add(entry.signature.object?.key);
    }
    this.timeline.advance();
    return entry;
  }

  /** The entry whose answer a write gets again: that of an update or a patch, or of one that never succeeded. */
  repeatOf(signature: Signature): ReplayEntry | undefined {
    const made = this.#candidates(signature).filter(({ requested }) => requested);
    const success = made.findLast(({ response }) => isSuccess(response));
    const isRepeatable = isIdempotent(signature) || signature.target?.query.has('dryRun');
    return success ? (isRepeatable ? success : undefined) : made.at(-1);
  }

  /** The required write that a request would be next, without taking it. */
  owedLike(signature: Signature): ReplayEntry | undefined {
    return this.#candidates(signature).find((entry) => !entry.requested && this.#required.has(entry));
  }

  /** A write that the capture has before this one, that sets one of the same fields, and that is still owed. */
  overtakenBy(signature: Signature): ReplayEntry | undefined {
    const owed = this.owedLike(signature);
    return owed && this.#rivalsOf(owed).find(({ requested, sequence }) => !requested && sequence < owed.sequence);
  }

  /** Notes a write that succeeded. If it repeats an earlier one, the later values of its fields are owed again. */
  noteSuccess(signature: Signature): void {
    const made = this.#candidates(signature).findLast((entry) => entry.requested && this.#required.has(entry));
    if (!made) return;
    this.#undone.delete(made);
    for (const rival of this.#rivalsOf(made)) {
      if (rival.requested && rival.sequence > made.sequence) this.#undone.add(rival);
      else this.#undone.delete(rival);
    }
  }

  /** The required writes that give one of this write's fields another value. */
  #rivalsOf(write: ReplayEntry): ReplayEntry[] {
    return (this.histories.of(write)?.writes ?? []).filter(
      (other) => this.#required.has(other) && contestedFields(write.signature, other.signature).length > 0,
    );
  }

  /** Where the object that a request names stands, if the capture writes to it. */
  progressOf({ object }: Signature): ObjectProgress | undefined {
    const history = this.histories.find(object?.key);
    if (!history?.writes.length) return undefined;
    const required = history.writes.filter((write) => this.#required.has(write));
    const next = required.find(({ requested }) => !requested);
    const latest = next ? history.before(next) : history.states.at(-1);
    return { history, shown: this.shown(history), latest, made: required.filter(({ requested }) => requested) };
  }

  /** The newest state that the replay has reached, as whole as the capture has it. */
  shown({ states }: ObjectHistory): ObjectState | undefined {
    const { position } = this.timeline;
    const reached = states.findLast(({ entry, sequence }) =>
      entry ? entry.requested || sequence < position : this.timeline.hasReached(sequence),
    );
    return reached && states.findLast((state) => compareStates(state, reached) === 0);
  }

  /** The entries with a request's key. Where rules ignore names, a new name stands for a recorded one not yet met. */
  #candidates({ key, object }: Signature): ReplayEntry[] {
    const entries = this.#byKey.get(key) ?? [];
    const objectOf = ({ signature }: ReplayEntry): string | undefined => signature.object?.key;
    const like =
      entries.find((entry) => objectOf(entry) === object?.key) ??
      (this.histories.find(object?.key)
        ? undefined
        : entries.find((entry) => !this.#matchedObjects.has(objectOf(entry))));
    return entries.filter((entry) => like && objectOf(entry) === objectOf(like));
  }

  #choose(signature: Signature, entries: readonly ReplayEntry[]): ReplayEntry | undefined {
    if (signature.role === 'read') return this.#read(signature, entries);
    if (signature.role === 'write') return this.#write(signature, entries);
    if (signature.role !== 'watch') return this.#lookUp(entries);
    const refusal = entries.find(({ requested, sequence }) => !requested && sequence <= this.timeline.position);
    const [accepted] = this.#byKey.get(keyOf(signature, true)) ?? [];
    return refusal ?? accepted ?? entries.at(-1);
  }

  /**
   * The next recorded read. Prefers one after the last replayed write to that object, and before the next required
   * write.
   */
  #read({ resourceUrl }: Signature, entries: readonly ReplayEntry[]): ReplayEntry | undefined {
    const lastWrite = this.#lastWritten(resourceUrl);
    const nextWrite = this.missingWrites.find(({ requested }) => !requested)?.sequence ?? Number.POSITIVE_INFINITY;
    const fresh = entries.filter(({ sequence }) => sequence > lastWrite);
    const due = fresh.filter(({ sequence }) => sequence < nextWrite);
    const next = due.find(({ requested, sequence }) => !requested && sequence >= this.timeline.position);
    const entry = next ?? due.at(-1) ?? fresh[0] ?? entries.at(-1);
    for (const skipped of entries) skipped.requested ||= skipped.sequence < (entry?.sequence ?? 0);
    return entry;
  }

  /** The next recorded write. Skips the repeats and failures that this replay has gone past, or has avoided. */
  #write(signature: Signature, entries: readonly ReplayEntry[]): ReplayEntry | undefined {
    const owed = this.owedLike(signature);
    const isDue = owed !== undefined && this.#isDue(owed);
    const lastWrite = isIdempotent(signature) ? this.#lastWritten(signature.resourceUrl) : 0;
    const precondition = preconditionOf(signature);
    const isStale = precondition > 0n && precondition < (this.progressOf(signature)?.latest?.version ?? 0n);
    const isAvoided = (entry: ReplayEntry): boolean =>
      entry.response.code === 409 && precondition > 0n ? !isStale : isDue && this.#raced.has(entry);

    for (const entry of entries.filter((each) => !this.#required.has(each)))
      entry.requested ||= entry.sequence < lastWrite || (entry.sequence < (owed?.sequence ?? 0) && isAvoided(entry));
    const next = entries.find(({ requested }) => !requested);
    // An early repeat must not use up an equal write that answers a later change.
    const isRepeat = entries.some((entry) => entry.requested && this.#required.has(entry));
    return next === owed && ((isRepeat && !isDue) || this.overtakenBy(signature)) ? undefined : next;
  }

  /** Whether a write's object has reached the state in which the write was recorded. */
  #isDue(write: ReplayEntry): boolean {
    const history = this.histories.of(write);
    if (!history) return true;
    const first = history.writes.find((each) => !each.requested && this.#required.has(each));
    const [before, shown] = [history.before(write), this.shown(history)];
    return first === write && (!before || (shown !== undefined && compareStates(shown, before) >= 0));
  }

  #lastWritten(resourceUrl: string): SequenceNumber {
    const [entry] =
      [...this.#required].findLast(([{ requested }, changed]) => requested && overlap(changed, resourceUrl)) ?? [];
    return entry?.sequence ?? 0;
  }

  #lookUp(entries: readonly ReplayEntry[]): ReplayEntry | undefined {
    const { position } = this.timeline;
    // The caller may be polling for the next response. Wait for it on the timeline, which then skips optional barriers.
    const next = entries.find(({ sequence }, index) => index > 0 && sequence > position);
    if (next && next.signature.role === 'lookup' && !this.#awaited.has(next)) {
      this.#awaited.add(next);
      this.timeline.when(next.sequence, () => {});
    }
    return entries.findLast(({ sequence }) => sequence <= position) ?? entries[0];
  }
}

/** All accepted watches of a collection share one key, whatever resource version they start from. */
const keyOf = ({ key, collection }: Signature, accepted: boolean): string => (accepted ? `watch ${collection}` : key);

/** Whether a replay should wait for this request. It should not if only the gateway's timing caused it. */
function isBarrier({ signature, response, events }: ReplayEntry, earlier: readonly ReplayEntry[]): boolean {
  const { role, target } = signature;
  if (role === 'probe') return false;
  if (role === 'write') return true;
  if (role === 'watch') return events !== undefined && earlier.length === 0;
  if (role === 'lookup') return earlier.length === 0;
  if (target?.query.get('resourceVersionMatch') === 'Exact') return false;
  // The gateway repeats a refused read once to confirm it. Further repeats are polling.
  return isSuccess(response) || earlier.slice(-2).filter((entry) => entry.response.code === response.code).length < 2;
}

function changedBy({ signature: { resourceUrl, target }, response }: ReplayEntry): string {
  const created = target?.verb === 'create' && !target.name && textAt(parseJson(response.body), 'metadata', 'name');
  return created ? `${resourceUrl}/${created}` : resourceUrl;
}

const overlap = (a: string, b: string): boolean => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
