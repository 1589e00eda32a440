import { Readable } from 'node:stream';
import type { Clock } from '../../lib/async/clock.ts';
import { readLines } from '../../lib/codec/json-lines.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { discard, type Reply, readAll, streamOf } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import { type Answer, type Exchange, isSuccess, type WatchEvent } from './capture.ts';
import { matchOf } from './signature.ts';
import { isRecordable, redactEvent, redactReply, redactRequest } from './redact.ts';

const nothing = Buffer.alloc(0);

/** Notes upstream traffic as it passes. Only what it keeps is redacted: the gateway gets the real answers. */
export class Recorder {
  readonly #exchanges: Exchange[] = [];
  readonly #lookups = new Map<string, string>();
  readonly #refusals = new Map<string, number[]>();
  readonly #clock: Clock;
  readonly #changed: () => void;
  #moment = 0;

  constructor(clock: Clock, changed: () => void) {
    this.#clock = clock;
    this.#changed = changed;
  }

  get exchanges(): Exchange[] {
    return this.#exchanges.toSorted((a, b) => a.moment - b.moment);
  }

  async interceptor(intercepted: InterceptedRequest): Promise<Reply> {
    if (!isRecordable(intercepted)) return intercepted.forward();
    const [moment, began, question] = [++this.#moment, this.#clock.now(), redactRequest(intercepted)];
    const keep = (answer: Answer, events?: WatchEvent[]): void => {
      const [startedAt, milliseconds] = [new Date(began).toISOString(), this.#clock.now() - began];
      this.#keep({ moment, startedAt, milliseconds, question, answer, events });
    };
    try {
      const reply = await intercepted.forward();
      if (intercepted.request.endless && reply.code === 200) {
        const events: WatchEvent[] = [];
        keep(redactReply(intercepted, reply, nothing), events);
        const body = Readable.from(this.#follow(intercepted, reply, events), { highWaterMark: 0 });
        return { ...reply, body: body.once('close', () => discard(reply)) };
      }
      const body = await readAll(reply.body);
      // "Not modified" only repeats an answer that is kept already.
      if (reply.code !== 304) keep(redactReply(intercepted, reply, body));
      return { ...reply, body };
    } catch (error) {
      // A write that was given up on may have been made all the same.
      if (!intercepted.signal.aborted || question.method !== 'GET')
        keep({ code: 0, headers: {}, body: messageOf(error) });
      throw error;
    }
  }

  #keep(exchange: Exchange): void {
    if (this.#isRepeat(exchange)) return;
    this.#exchanges.push(exchange);
    this.#changed();
  }

  /** Polling would fill the file. A lookup is kept when its answer changes, and a refused read twice between writes. */
  #isRepeat({ question, answer }: Exchange): boolean {
    const { role, key, target } = matchOf(question);
    if (role === 'write') this.#refusals.clear();
    if (role === 'read') {
      const codes = isSuccess(answer) ? [] : [...(this.#refusals.get(key) ?? []), answer.code].slice(-3);
      this.#refusals.set(key, codes);
      return codes.length === 3 && new Set(codes).size === 1;
    }
    if (role !== 'lookup' && role !== 'probe') return false;
    // kcp lists its discovery in another order each time.
    const gist = `${answer.code} ${
      target
        ? answer.body
        : answer.body
            .split(/[{}[\],]/)
            .sort()
            .join()
    }`;
    const repeats = this.#lookups.get(key) === gist;
    this.#lookups.set(key, gist);
    return repeats;
  }

  async *#follow(intercepted: InterceptedRequest, reply: Reply, events: WatchEvent[]): AsyncGenerator<Buffer> {
    const note = (line?: string): void => {
      events.push({ moment: ++this.#moment, line });
      this.#changed();
    };
    try {
      for await (const batch of readLines(streamOf(reply))) {
        const lines = batch.map((event) => event.bytes().toString());
        for (const line of lines) note(redactEvent(intercepted, line));
        yield Buffer.from(`${lines.join('\n')}\n`);
      }
      note();
    } catch (error) {
      if (!intercepted.signal.aborted) note();
      throw error;
    }
  }
}
