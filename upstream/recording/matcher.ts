/** Matches replayed requests to recorded exchanges. */
import type { Clock } from '../../lib/async/clock.ts';
import { type Exchange, isSuccess, parseJson, type SequenceNumber, textAt } from './capture.ts';
import { type Signature, signatureOf } from './signature.ts';
import { type Barrier, Timeline } from './timeline.ts';

/** A recorded exchange, with its signature and its state in this replay. */
export interface ReplayEntry extends Exchange, Barrier {
  signature: Signature;
}

/** Chooses the recorded response for each request, and advances the timeline as requests arrive. */
export class Matcher {
  readonly entries: readonly ReplayEntry[];
  readonly timeline: Timeline;
  readonly #byKey = new Map<string, ReplayEntry[]>();
  /** The writes that a replay must see again, each with the URL of what it changed. */
  readonly #writes: readonly { entry: ReplayEntry; changed: string }[];
  readonly #awaited = new Set<ReplayEntry>();

  constructor(exchanges: readonly Exchange[], clock: Clock) {
    this.entries = exchanges
      .map(
        (exchange): ReplayEntry => ({
          ...exchange,
          signature: signatureOf(exchange.request),
          required: false,
          requested: false,
        }),
      )
      .filter(({ signature }) => signature.role !== 'lease-or-event');
    const lastChanges = new Map<string, string>();
    const barriers = this.entries.filter((entry) => {
      const key = keyOf(entry.signature, entry.events !== undefined);
      const earlier = this.#byKey.get(key) ?? [];
      const blocks = isBarrier(entry, earlier);
      // A write that failed, or that repeats the previous one, may be due to a race, so a replay need not send it.
      entry.required =
        isChange(entry) && !(isIdempotent(entry.signature) && lastChanges.get(entry.signature.resourceUrl) === key);
      if (entry.required) lastChanges.set(entry.signature.resourceUrl, key);
      earlier.push(entry);
      this.#byKey.set(key, earlier);
      return blocks;
    });
    this.timeline = new Timeline(barriers, clock);
    this.#writes = barriers.filter(({ required }) => required).map((entry) => ({ entry, changed: changedBy(entry) }));
  }

  /** The required writes that the replay has not sent yet. */
  get missingWrites(): ReplayEntry[] {
    return this.#writes.map(({ entry }) => entry).filter(({ requested }) => !requested);
  }

  /** Returns the entry that answers a request, if there is one, and marks it as requested. */
  take(signature: Signature): ReplayEntry | undefined {
    const entry = this.#choose(signature, this.#byKey.get(signature.key) ?? []);
    if (entry) entry.requested = true;
    this.timeline.advance();
    return entry;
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
    const nextWrite = this.#writes.find(({ entry }) => !entry.requested)?.entry.sequence ?? Number.POSITIVE_INFINITY;
    const fresh = entries.filter(({ sequence }) => sequence > lastWrite);
    const due = fresh.filter(({ sequence }) => sequence < nextWrite);
    const next = due.find(({ requested, sequence }) => !requested && sequence >= this.timeline.position);
    const entry = next ?? due.at(-1) ?? fresh[0] ?? entries.at(-1);
    for (const skipped of entries) skipped.requested ||= skipped.sequence < (entry?.sequence ?? 0);
    return entry;
  }

  /** The next recorded write. Skips repeats and failures from before the last replayed write to that object. */
  #write(signature: Signature, entries: readonly ReplayEntry[]): ReplayEntry | undefined {
    const lastWrite = this.#lastWritten(signature.resourceUrl);
    for (const entry of entries)
      entry.requested ||= isIdempotent(signature) && !entry.required && entry.sequence < lastWrite;
    return entries.find(({ requested }) => !requested) ?? (isIdempotent(signature) ? entries.at(-1) : undefined);
  }

  #lastWritten(resourceUrl: string): SequenceNumber {
    return (
      this.#writes.findLast(({ entry, changed }) => entry.requested && overlap(changed, resourceUrl))?.entry.sequence ??
      0
    );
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

const isIdempotent = ({ target }: Signature): boolean => target?.verb === 'update' || target?.verb === 'patch';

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

const isChange = ({ signature, response }: ReplayEntry): boolean =>
  signature.role === 'write' && isSuccess(response) && !signature.target?.query.has('dryRun');

function changedBy({ signature: { resourceUrl, target }, response }: ReplayEntry): string {
  const created = target?.verb === 'create' && !target.name && textAt(parseJson(response.body), 'metadata', 'name');
  return created ? `${resourceUrl}/${created}` : resourceUrl;
}

const overlap = (a: string, b: string): boolean => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
