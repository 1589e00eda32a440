/** Serves upstream requests from a capture, and reports where they differ from the recorded ones. */
import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Reply } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import { at, type Exchange, isRecord, isSuccess, jsonResponse, parseJson, type RecordedResponse } from './capture.ts';
import { asVersion, CollectionHistory, versionOf } from './collection-history.ts';
import { LeaseEventStore } from './lease-event-store.ts';
import { Matcher, type ReplayEntry } from './matcher.ts';
import { describeRequest, explainMismatch } from './mismatch.ts';
import { isRecordable, redactRequest } from './redact.ts';
import { type Signature, signatureOf } from './signature.ts';

/** How a replay differs from its recording. */
export interface ReplayReport {
  /** Each request that had no match, with the nearest one and the difference. */
  unmatched: readonly string[];
  /** Each recorded write that has not been made. */
  missing: readonly string[];
}

const readyzResponse: RecordedResponse = { code: 200, headers: {}, body: 'ok' };
const defaultWatchSeconds = 1800;

/** Intercepts every upstream request, so that nothing reaches the network. */
export class Replayer {
  readonly #matcher: Matcher;
  readonly #clock: Clock;
  readonly #leasesAndEvents = new LeaseEventStore();
  readonly #histories = new Map<string, CollectionHistory>();
  readonly #report: LiveValue<ReplayReport>;

  constructor(exchanges: readonly Exchange[], clock: Clock) {
    this.#matcher = new Matcher(exchanges, clock);
    this.#clock = clock;
    this.#report = new LiveValue<ReplayReport>({ unmatched: [], missing: this.#missing() });
  }

  get report(): Live<ReplayReport> {
    return this.#report;
  }

  async interceptor(intercepted: InterceptedRequest): Promise<Reply> {
    intercepted.signal.throwIfAborted();
    const request = redactRequest(intercepted);
    if (!isRecordable(intercepted))
      return replyOf(
        this.#refuse(`${describeRequest(request)} is a log, a tunnel or a proxy request, which no capture holds.`),
      );
    const signature = signatureOf(request);
    if (signature.role === 'lease-or-event' && signature.target)
      return replyOf(this.#leasesAndEvents.respond(request, signature.resourceUrl, signature.target));

    const entry = this.#matcher.take(signature);
    if (signature.role === 'write') this.#report.set({ ...this.#report.value, missing: this.#missing() });
    // A recording may stop between a list and its watch.
    if (signature.role === 'watch' && (entry ? entry.events : this.#entriesOf(signature).length > 0))
      return this.#watch(signature, intercepted.signal);
    const response =
      signature.role === 'probe' ? this.#probe(signature, entry) : (entry?.response ?? this.#exactList(signature));
    return replyOf(response ?? this.#refuse(explainMismatch({ request, signature }, this.#matcher.entries)));
  }

  close(): void {
    this.#matcher.timeline.close();
  }

  #missing(): string[] {
    return this.#matcher.missingWrites.map(({ request }) => describeRequest(request));
  }

  /**
   * Reports an unmatched request and answers 400, which clients do not retry and whose message the gateway passes on.
   */
  #refuse(why: string): RecordedResponse {
    const { unmatched, missing } = this.#report.value;
    if (!unmatched.includes(why)) this.#report.set({ unmatched: [...unmatched, why], missing });
    return jsonResponse(400, new StatusError(400, `Replay: ${why}`).status);
  }

  #entriesOf({ collection }: Signature): ReplayEntry[] {
    return this.#matcher.entries.filter(({ signature }) => signature.collection === collection);
  }

  #history(signature: Signature): CollectionHistory {
    const history = this.#histories.get(signature.collection) ?? new CollectionHistory(this.#entriesOf(signature));
    this.#histories.set(signature.collection, history);
    return history;
  }

  #watch(signature: Signature, signal: AbortSignal): Reply {
    const query = signature.target?.query;
    const seconds = Number(query?.get('timeoutSeconds')) || defaultWatchSeconds;
    const lifetime = new Lifetime(signal).endAfter(this.#clock, seconds * 1000);
    const body = this.#history(signature).watch(
      asVersion(query?.get('resourceVersion')),
      this.#matcher.timeline,
      lifetime,
    );
    // A watch that the gateway aborts ends with an error, as it does on a real connection.
    lifetime.defer(() => signal.aborted && body.on('error', () => {}).destroy(new Error('the watch was given up')));
    return { code: 200, headers: { 'content-type': 'application/json' }, body };
  }

  #exactList(signature: Signature): RecordedResponse | undefined {
    const query = signature.target?.query;
    if (query?.get('resourceVersionMatch') !== 'Exact') return undefined;
    return this.#history(signature).listAt(asVersion(query.get('resourceVersion')));
  }

  /**
   * Answers a readiness probe or a `limit=1` list. The gateway sends such a list before each watch, to check that the
   * server has reached the watch's resource version. So the response's version must be no older than any list or event
   * replayed so far, under any selector. It may hold more than one item, as a server may ignore a limit.
   */
  #probe(signature: Signature, entry: ReplayEntry | undefined): RecordedResponse | undefined {
    if (!signature.target) return entry?.response ?? readyzResponse;
    const related = this.#matcher.entries.filter(
      ({ signature: { resourceUrl }, response }) => resourceUrl === signature.resourceUrl && isSuccess(response),
    );
    const response = entry?.response ?? related.findLast(({ events }) => !events)?.response;
    const list = parseJson(response?.body);
    if (!response || !isSuccess(response) || !isRecord(list)) return response;

    const { position } = this.#matcher.timeline;
    const seen = related.flatMap(({ events, requested, response: { body } }) =>
      events
        ? [
            at(
              parseJson(events.findLast(({ sequence, line }) => sequence < position && isChange(line))?.line),
              'object',
            ),
          ]
        : [requested ? parseJson(body) : undefined],
    );
    const version = seen.map(versionOf).reduce((a, b) => (a > b ? a : b), versionOf(list));
    if (version === versionOf(list)) return response;
    const metadata = { ...(list.metadata as object), resourceVersion: String(version) };
    return { ...response, body: JSON.stringify({ ...list, metadata }) };
  }
}

const isChange = (line: string | undefined): boolean => line !== undefined && at(parseJson(line), 'type') !== 'ERROR';

function replyOf({ code, headers, body, encoding }: RecordedResponse): Reply {
  if (code === 0) throw new Error(body);
  return { code, headers, body: Buffer.from(body, encoding) };
}
