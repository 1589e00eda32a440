/** Collects the exchanges of a recording. */
import { Readable } from 'node:stream';
import type { Clock } from '../../lib/async/clock.ts';
import { readLines } from '../../lib/codec/json-lines.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { discard, readAll, type Reply, streamOf } from '../message.ts';
import type { InterceptedRequest } from '../server.ts';
import { type Exchange, isSuccess, type RecordedResponse, type WatchEvent } from './capture.ts';
import { isRecordable, redactEvent, redactReply, redactRequest } from './redact.ts';
import { signatureOf } from './signature.ts';

const emptyBody = Buffer.alloc(0);

/** Intercepts upstream requests and stores a redacted copy of each exchange. The gateway gets the real responses. */
export class Recorder {
  readonly #exchanges: Exchange[] = [];
  readonly #lookups = new Map<string, string>();
  readonly #refusals = new Map<string, number[]>();
  readonly #clock: Clock;
  readonly #changed: () => void;
  #sequence = 0;

  constructor(clock: Clock, changed: () => void) {
    this.#clock = clock;
    this.#changed = changed;
  }

  get exchanges(): Exchange[] {
    return this.#exchanges.toSorted((a, b) => a.sequence - b.sequence);
  }

  async interceptor(intercepted: InterceptedRequest): Promise<Reply> {
    if (!isRecordable(intercepted)) return intercepted.forward();
    const [sequence, began, request] = [++this.#sequence, this.#clock.now(), redactRequest(intercepted)];
    const keep = (response: RecordedResponse, events?: WatchEvent[]): void => {
      const [startedAt, milliseconds] = [new Date(began).toISOString(), this.#clock.now() - began];
      this.#keep({ sequence, startedAt, milliseconds, request, response, events });
    };
    try {
      const reply = await intercepted.forward();
      if (intercepted.request.endless && reply.code === 200) {
        const events: WatchEvent[] = [];
        keep(redactReply(intercepted, reply, emptyBody), events);
        const body = Readable.from(this.#recordWatch(intercepted, reply, events), { highWaterMark: 0 });
        return { ...reply, body: body.once('close', () => discard(reply)) };
      }
      const body = await readAll(reply.body);
      // A 304 only repeats a response that is already recorded.
      if (reply.code !== 304) keep(redactReply(intercepted, reply, body));
      return { ...reply, body };
    } catch (error) {
      // An aborted write is recorded too, because the server may have applied it.
      if (!intercepted.signal.aborted || request.method !== 'GET')
        keep({ code: 0, headers: {}, body: messageOf(error) });
      throw error;
    }
  }

  #keep(exchange: Exchange): void {
    if (this.#isRepeat(exchange)) return;
    this.#exchanges.push(exchange);
    this.#changed();
  }

  /**
   * Whether to drop an exchange, so that polling does not fill the file. A lookup is kept only when its response
   * changes, and a failing read only twice between writes.
   */
  #isRepeat({ request, response }: Exchange): boolean {
    const { role, key, target } = signatureOf(request);
    if (role === 'write') this.#refusals.clear();
    if (role === 'read') {
      const codes = isSuccess(response) ? [] : [...(this.#refusals.get(key) ?? []), response.code].slice(-3);
      this.#refusals.set(key, codes);
      return codes.length === 3 && new Set(codes).size === 1;
    }
    if (role !== 'lookup' && role !== 'probe') return false;
    // kcp lists its discovery in another order each time.
    const fingerprint = `${response.code} ${
      target
        ? response.body
        : response.body
            .split(/[{}[\],]/)
            .sort()
            .join()
    }`;
    const repeats = this.#lookups.get(key) === fingerprint;
    this.#lookups.set(key, fingerprint);
    return repeats;
  }

  async *#recordWatch(intercepted: InterceptedRequest, reply: Reply, events: WatchEvent[]): AsyncGenerator<Buffer> {
    const recordEvent = (line?: string): void => {
      events.push({ sequence: ++this.#sequence, line });
      this.#changed();
    };
    try {
      for await (const batch of readLines(streamOf(reply))) {
        const lines = batch.map((event) => event.bytes().toString());
        for (const line of lines) recordEvent(redactEvent(intercepted, line));
        yield Buffer.from(`${lines.join('\n')}\n`);
      }
      recordEvent();
    } catch (error) {
      if (!intercepted.signal.aborted) recordEvent();
      throw error;
    }
  }
}
