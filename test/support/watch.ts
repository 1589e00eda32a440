import { EventEmitter, once } from 'node:events';
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { PATIENCE_MS } from './eventually.ts';
import type { KubeObject } from './objects.ts';

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: KubeObject;
}

/** `finished`: the server ended it cleanly. `broken`: the connection or a line was cut short. `closed`: by the test. */
export type WatchEnd = 'finished' | 'broken' | 'closed';

/** An open watch, read as fast as it arrives. */
export class Watch {
  /** Every event so far, in order. */
  readonly events: WatchEvent[] = [];
  readonly headers: IncomingHttpHeaders;
  /** Resolves when the stream is over. Never rejects. */
  readonly ended: Promise<WatchEnd>;
  /** How it ended; undefined while it is open. */
  end: WatchEnd | undefined;

  readonly #body: Readable;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #taken = new Set<WatchEvent>();

  constructor(headers: IncomingHttpHeaders, body: Readable) {
    this.headers = headers;
    this.#body = body;
    this.ended = this.#read().then(
      () => this.#finish('finished'),
      () => this.#finish('broken'),
    );
  }

  /**
   * The earliest matching event that `next` has not given before, even if it arrived before the call.
   * Rejects when the watch ends or time runs out without one.
   */
  async next(matches: (event: WatchEvent) => unknown = () => true, timeoutMs = PATIENCE_MS): Promise<WatchEvent> {
    const signal = AbortSignal.timeout(timeoutMs);
    for (;;) {
      const event = this.events.find((event) => !this.#taken.has(event) && matches(event));
      if (event) {
        this.#taken.add(event);
        return event;
      }
      if (this.end || signal.aborted) throw this.#missing(matches);
      await once(this.#changes, 'change', { signal }).catch(() => {});
    }
  }

  close(): void {
    this.#finish('closed');
    this.#body.destroy();
  }

  async #read(): Promise<void> {
    const decoder = new TextDecoder();
    let partial = '';
    for await (const chunk of this.#body) {
      const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) if (line.trim()) this.events.push(JSON.parse(line));
      this.#changes.emit('change');
    }
    if (partial.trim()) this.events.push(JSON.parse(partial));
  }

  #finish(end: WatchEnd): WatchEnd {
    this.end ??= end;
    this.#changes.emit('change');
    return this.end;
  }

  #missing(matches: (event: WatchEvent) => unknown): Error {
    const seen = this.events.map(({ type, object }) => `${type} ${object.metadata?.name ?? object.message ?? ''}`);
    const state = this.end ?? 'still open';
    return new Error(`No event matched ${matches.toString()}. The watch is ${state}, and saw: [${seen.join(', ')}]`);
  }
}
