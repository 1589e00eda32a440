import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { LiveValue, type Live } from '../../lib/async/live.ts';
import { StatusError } from '../../lib/kube/status.ts';
import type { Reply } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import { type Answer, at, type Exchange, isRecord, isSuccess, jsonAnswer, parseJson } from './capture.ts';
import { asVersion, History, versionOf } from './collection-history.ts';
import { type Match, matchOf } from './signature.ts';
import { describe, explainMismatch } from './mismatch.ts';
import { isRecordable, redactRequest } from './redact.ts';
import { Scratch } from './lease-event-store.ts';
import { type Cue, Script } from './matcher.ts';

/** How a replay has strayed from its recording. */
export interface Report {
  /** Each request that had no match, with the nearest one and the difference. */
  unmatched: readonly string[];
  /** Each recorded write that has not been made. */
  missing: readonly string[];
}

const ready: Answer = { code: 200, headers: {}, body: 'ok' };
const defaultWatchSeconds = 1800;

/** Answers upstream requests from a recording. Nothing is ever sent anywhere. */
export class Replayer {
  readonly #script: Script;
  readonly #clock: Clock;
  readonly #scratch = new Scratch();
  readonly #histories = new Map<string, History>();
  readonly #report: LiveValue<Report>;

  constructor(exchanges: readonly Exchange[], clock: Clock) {
    this.#script = new Script(exchanges, clock);
    this.#clock = clock;
    this.#report = new LiveValue<Report>({ unmatched: [], missing: this.#missing() });
  }

  get report(): Live<Report> {
    return this.#report;
  }

  async interceptor(intercepted: InterceptedRequest): Promise<Reply> {
    intercepted.signal.throwIfAborted();
    const question = redactRequest(intercepted);
    if (!isRecordable(intercepted))
      return replyOf(
        this.#refuse(`${describe(question)} is a log, a tunnel or a proxy request, which no capture holds.`),
      );
    const match = matchOf(question);
    if (match.role === 'scratch' && match.target)
      return replyOf(this.#scratch.answer(question, match.place, match.target));

    const cue = this.#script.take(match);
    if (match.role === 'write') this.#report.set({ ...this.#report.value, missing: this.#missing() });
    // A recording may stop between a list and its watch.
    if (match.role === 'watch' && (cue ? cue.events : this.#cuesOf(match).length > 0))
      return this.#watch(match, intercepted.signal);
    const answer = match.role === 'probe' ? this.#probe(match, cue) : (cue?.answer ?? this.#exactList(match));
    return replyOf(answer ?? this.#refuse(explainMismatch({ question, match }, this.#script.cues)));
  }

  close(): void {
    this.#script.timeline.close();
  }

  #missing(): string[] {
    return this.#script.owed.map(({ question }) => describe(question));
  }

  /** Clients do not retry a 400, and the gateway passes its message on. */
  #refuse(why: string): Answer {
    const { unmatched, missing } = this.#report.value;
    if (!unmatched.includes(why)) this.#report.set({ unmatched: [...unmatched, why], missing });
    return jsonAnswer(400, new StatusError(400, `Replay: ${why}`).status);
  }

  #cuesOf({ collection }: Match): Cue[] {
    return this.#script.cues.filter(({ match }) => match.collection === collection);
  }

  #history(match: Match): History {
    const history = this.#histories.get(match.collection) ?? new History(this.#cuesOf(match));
    this.#histories.set(match.collection, history);
    return history;
  }

  #watch(match: Match, signal: AbortSignal): Reply {
    const query = match.target?.query;
    const seconds = Number(query?.get('timeoutSeconds')) || defaultWatchSeconds;
    const lifetime = new Lifetime(signal).endAfter(this.#clock, seconds * 1000);
    const body = this.#history(match).watch(asVersion(query?.get('resourceVersion')), this.#script.timeline, lifetime);
    // As with a socket, a watch that the gateway gives up fails. It does not end.
    lifetime.defer(() => signal.aborted && body.on('error', () => {}).destroy(new Error('the watch was given up')));
    return { code: 200, headers: { 'content-type': 'application/json' }, body };
  }

  #exactList(match: Match): Answer | undefined {
    const query = match.target?.query;
    if (query?.get('resourceVersionMatch') !== 'Exact') return undefined;
    return this.#history(match).listAt(asVersion(query.get('resourceVersion')));
  }

  /**
   * Before each watch the gateway lists one object, to see that the server has reached the watch's version. So the
   * answer must be no older than any list or event so far, under any selector. A server may ignore a limit.
   */
  #probe(match: Match, cue: Cue | undefined): Answer | undefined {
    if (!match.target) return cue?.answer ?? ready;
    const related = this.#script.cues.filter(
      ({ match: { place }, answer }) => place === match.place && isSuccess(answer),
    );
    const answer = cue?.answer ?? related.findLast(({ events }) => !events)?.answer;
    const list = parseJson(answer?.body);
    if (!answer || !isSuccess(answer) || !isRecord(list)) return answer;

    const { now } = this.#script.timeline;
    const seen = related.flatMap(({ events, asked, answer: { body } }) =>
      events
        ? [at(parseJson(events.findLast(({ moment, line }) => moment < now && isChange(line))?.line), 'object')]
        : [asked ? parseJson(body) : undefined],
    );
    const version = seen.map(versionOf).reduce((a, b) => (a > b ? a : b), versionOf(list));
    if (version === versionOf(list)) return answer;
    const metadata = { ...(list.metadata as object), resourceVersion: String(version) };
    return { ...answer, body: JSON.stringify({ ...list, metadata }) };
  }
}

const isChange = (line: string | undefined): boolean => line !== undefined && at(parseJson(line), 'type') !== 'ERROR';

function replyOf({ code, headers, body, encoding }: Answer): Reply {
  if (code === 0) throw new Error(body);
  return { code, headers, body: Buffer.from(body, encoding) };
}
