/** Replays the watches and the exact-version lists of one collection. */
import { PassThrough, type Readable } from 'node:stream';
import type { Lifetime } from '../../lib/async/clock.ts';
import { isObjectVersion } from '../../lib/kube/resource.ts';
import {
  at,
  type Exchange,
  isSuccess,
  parseJson,
  type RecordedResponse,
  type SequenceNumber,
  textAt,
} from './capture.ts';
import type { Timeline } from './timeline.ts';

interface HistoryEvent {
  sequence: SequenceNumber;
  /** The event's resource version. For the end of a watch, the version that the watch had reached. */
  version: bigint;
  line?: string;
  /** Set for an `ERROR` event or a closed connection. Each of these ends only one replayed watch. */
  ends: boolean;
}

export const asVersion = (text: string | null | undefined): bigint =>
  text && isObjectVersion(text) ? BigInt(text) : 0n;
export const versionOf = (object: unknown): bigint => asVersion(textAt(object, 'metadata', 'resourceVersion'));

/**
 * All recorded lists and events of one collection, across connections. Where the gateway restarts a watch or lists
 * again depends on timing, so a replay must be able to serve both from any resource version.
 */
export class CollectionHistory {
  /** Unpaginated lists, by resource version. */
  readonly #lists = new Map<bigint, RecordedResponse>();
  /** In the order of their versions. */
  readonly #entries: HistoryEvent[] = [];
  readonly #used = new Set<HistoryEvent>();

  constructor(exchanges: readonly Exchange[]) {
    for (const exchange of exchanges.filter(({ response }) => isSuccess(response))) {
      const query = new URL(exchange.request.url).searchParams;
      if (exchange.events) this.#addWatch(exchange, asVersion(query.get('resourceVersion')));
      else if (!query.get('continue')) this.#addList(exchange.response);
    }
    this.#entries.sort(
      (a, b) => Number(a.version - b.version) || Number(a.ends) - Number(b.ends) || a.sequence - b.sequence,
    );
  }

  /**
   * Streams the events after version `from` through `edit`, each once the timeline reaches it. The stream ends with
   * `lifetime`.
   */
  watch(from: bigint, timeline: Timeline, lifetime: Lifetime, edit: (line: string) => string): Readable {
    const stream = new PassThrough().once('close', () => lifetime.end());
    let [version, index] = [from, 0];
    let cancel = (): void => {};
    const isDue = (entry: HistoryEvent): boolean =>
      entry.ends ? entry.version >= version && !this.#used.has(entry) : entry.version > version;
    const send = (entry: HistoryEvent): void => {
      if (!isDue(entry)) return;
      version = entry.version;
      if (entry.line) stream.write(`${edit(entry.line)}\n`);
      if (!entry.ends) return;
      this.#used.add(entry);
      lifetime.end();
    };
    const awaitNext = (): void => {
      let entry = this.#entries[index++];
      while (entry && !isDue(entry)) entry = this.#entries[index++];
      if (!entry || lifetime.signal.aborted) return;
      cancel = timeline.when(entry.sequence, () => {
        send(entry);
        awaitNext();
      });
    };
    awaitNext();
    lifetime.defer(() => cancel()).defer(() => stream.destroyed || stream.end());
    return stream;
  }

  /** The list as of `version`: the last recorded one up to it, with the later events applied. */
  listAt(version: bigint): RecordedResponse | undefined {
    const [start, response] =
      [...this.#lists].sort(([a], [b]) => Number(a - b)).findLast(([listed]) => listed <= version) ?? [];
    const list = parseJson(response?.body);
    const items = at(list, 'items');
    if (!response || start === undefined || !Array.isArray(items)) return undefined;

    const uidOf = (object: unknown): unknown => at(object, 'metadata', 'uid');
    const objects = new Map(items.map((item: unknown) => [uidOf(item), item]));
    for (const { line } of this.#entries.filter((entry) => entry.version > start && entry.version <= version)) {
      const event = parseJson(line);
      const [type, object] = [at(event, 'type'), at(event, 'object')];
      if (type === 'DELETED') objects.delete(uidOf(object));
      else if (type === 'ADDED' || type === 'MODIFIED') objects.set(uidOf(object), object);
    }
    const metadata = { resourceVersion: String(version) };
    return { ...response, body: JSON.stringify({ ...(list as object), metadata, items: [...objects.values()] }) };
  }

  #addList(response: RecordedResponse): void {
    const list = parseJson(response.body);
    if (!textAt(list, 'metadata', 'continue')) this.#lists.set(versionOf(list), response);
  }

  #addWatch({ events = [] }: Exchange, from: bigint): void {
    let version = from;
    for (const { sequence, line } of events) {
      const event = parseJson(line);
      const ends = line === undefined || at(event, 'type') === 'ERROR';
      if (!ends) version = versionOf(at(event, 'object'));
      this.#entries.push({ sequence, version, line, ends });
      if (ends) return;
    }
  }
}
