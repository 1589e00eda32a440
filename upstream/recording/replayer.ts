/** Serves upstream requests from a capture, and reports where they differ from the recorded ones. */
import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { type Live, LiveValue } from '../../lib/async/live.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Reply } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import { at, type Exchange, isRecord, isSuccess, jsonResponse, parseJson, type RecordedResponse } from './capture.ts';
import { asVersion, CollectionHistory, versionOf } from './collection-history.ts';
import type { ReplayEntry } from './entry.ts';
import { answerHarmlessWrite } from './harmless-write.ts';
import { LeaseEventStore } from './lease-event-store.ts';
import { Matcher } from './matcher.ts';
import {
  describeRequest,
  explainMismatch,
  explainMissing,
  explainOrder,
  type RequestWithSignature,
} from './mismatch.ts';
import { answerOwnLookup, currentObject, mayBeGatewaysOwn } from './own-lookups.ts';
import { isRecordable, redactRequest } from './redact.ts';
import type { IgnoreRule } from './rules.ts';
import { type Signature, signatureOf } from './signature.ts';
import { VaryingValues } from './varying-values.ts';

/** How a replay differs from its recording. */
export interface ReplayReport {
  /** Each request that had no match, with the nearest one and the difference. */
  unmatched: readonly string[];
  /** Each recorded write that has not been made, with what it changed. */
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
  readonly #rules: readonly IgnoreRule[];
  readonly #varying = new VaryingValues();
  /** The objects for which a write was refused as out of date, by key, each with that write until one succeeds. */
  readonly #refused = new Map<string | undefined, RequestWithSignature | undefined>();
  readonly #explanations = new Map<ReplayEntry, string>();

  constructor(exchanges: readonly Exchange[], clock: Clock, rules: readonly IgnoreRule[] = []) {
    this.#matcher = new Matcher(exchanges, rules, clock);
    this.#rules = rules;
    this.#clock = clock;
    this.#report = new LiveValue<ReplayReport>({ unmatched: [], missing: this.#missing() });
  }

  get report(): Live<ReplayReport> {
    return this.#report;
  }

  async interceptor(intercepted: InterceptedRequest): Promise<Reply> {
    intercepted.signal.throwIfAborted();
    const request = this.#varying.toRecorded(redactRequest(intercepted));
    if (!isRecordable(intercepted))
      return replyOf(
        this.#refuse(`${describeRequest(request)} is a log, a tunnel or a proxy request, which no capture holds.`),
      );
    const signature = signatureOf(request, this.#rules);
    if (signature.role === 'lease-or-event' && signature.target)
      return this.#reply(this.#leasesAndEvents.respond(request, signature.resourceUrl, signature.target));

    const entry = this.#matcher.take(signature);
    if (entry) this.#varying.learn(entry, signature);
    // A recording may stop between a list and its watch.
    if (signature.role === 'watch' && (entry ? entry.events : this.#entriesOf(signature).length > 0))
      return this.#watch(signature, intercepted.signal);
    const sent = { request, signature };
    const response =
      this.#respond(sent, entry) ??
      (mayBeGatewaysOwn(intercepted) ? answerOwnLookup(signature, this.#matcher) : undefined);
    if (response) return this.#reply(response);
    const overtaken = this.#matcher.overtakenBy(signature);
    return replyOf(
      this.#refuse(overtaken ? explainOrder(sent, overtaken) : explainMismatch(sent, this.#nearestFirst())),
    );
  }

  close(): void {
    this.#matcher.timeline.close();
  }

  #respond(sent: RequestWithSignature, entry: ReplayEntry | undefined): RecordedResponse | undefined {
    const { signature } = sent;
    if (signature.role === 'probe') return this.#probe(signature, entry);
    if (signature.role !== 'write') return this.#readAgain(signature) ?? entry?.response ?? this.#exactList(signature);
    const key = signature.object?.key;
    if (entry && this.#refused.has(key)) this.#refused.set(key, undefined);
    const response = entry?.response ?? this.#dryRun(sent) ?? this.#unrecordedWrite(sent);
    if (response && isSuccess(response)) this.#matcher.noteSuccess(signature);
    this.#report.set({ ...this.#report.value, missing: this.#missing() });
    return response;
  }

  /** Answers a write that the capture lacks, or has less often, if timing alone can explain it. */
  #unrecordedWrite(sent: RequestWithSignature): RecordedResponse | undefined {
    const { request, signature } = sent;
    const progress = this.#matcher.progressOf(signature);
    const response = progress && answerHarmlessWrite(request, signature, progress);
    const repeated = this.#matcher.repeatOf(signature);
    // A stale repeat of a write that was made explains no missing one.
    if (response && !isSuccess(response)) this.#refused.set(signature.object?.key, repeated ? undefined : sent);
    if (repeated && !response) this.#varying.learn(repeated, signature);
    return response ?? repeated?.response;
  }

  /** After a conflict that the recording did not have, a controller may get the object before it tries again. */
  #readAgain(signature: Signature): RecordedResponse | undefined {
    return this.#refused.has(signature.object?.key) ? currentObject(signature, this.#matcher) : undefined;
  }

  /** The gateway tries some writes before it sends them. Such a dry run gets the answer of the write itself. */
  #dryRun({ request, signature }: RequestWithSignature): RecordedResponse | undefined {
    if (!signature.target?.query.has('dryRun')) return undefined;
    const url = new URL(request.url);
    url.searchParams.delete('dryRun');
    return this.#matcher.owedLike(signatureOf({ ...request, url: url.href }, this.#rules))?.response;
  }

  #reply(response: RecordedResponse): Reply {
    return replyOf(response.encoding ? response : { ...response, body: this.#varying.toSent(response.body) });
  }

  /** Of two entries that differ as much from a request, the write that is still owed explains it better. */
  #nearestFirst(): ReplayEntry[] {
    return [...new Set([...this.#matcher.missingWrites, ...this.#matcher.entries])];
  }

  #missing(): string[] {
    const { missingWrites, histories } = this.#matcher;
    const refused = new Map(this.#refused);
    return missingWrites.map((write) => {
      const key = write.signature.object?.key;
      const instead = refused.get(key);
      refused.delete(key);
      if (instead || write.requested) return explainMissing(write, histories.of(write), instead);
      const explanation = this.#explanations.get(write) ?? explainMissing(write, histories.of(write), undefined);
      this.#explanations.set(write, explanation);
      return explanation;
    });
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
      (line) => this.#varying.toSent(line),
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

    const { timeline } = this.#matcher;
    const seen = related.flatMap(({ events, requested, response: { body } }) =>
      events
        ? [
            at(
              parseJson(events.findLast(({ sequence, line }) => timeline.hasReached(sequence) && isChange(line))?.line),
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
