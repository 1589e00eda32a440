import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Headers, Reply } from './message.ts';

/**
 * Like undici's `request`, but a body that came whole with its headers, as most do, needs no stream. With `request`, a
 * GET takes about a tenth more CPU (`npm run bench -- get --against`).
 */
export function dispatch(pool: Dispatcher, options: Dispatcher.DispatchOptions, signal: AbortSignal): Promise<Reply> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    pool.dispatch(options, new Receiver(signal, resolve, reject));
  });
}

type Controller = Dispatcher.DispatchController;

class Receiver implements Dispatcher.DispatchHandler {
  readonly #signal: AbortSignal;
  readonly #resolve: (reply: Reply) => void;
  readonly #reject: (error: unknown) => void;
  #controller: Controller | undefined;
  /** What arrives with the headers. The rest goes to the stream. */
  readonly #early: Buffer[] = [];
  #stream: Readable | undefined;
  #hasHeaders = false;
  #end: 'whole' | Error | undefined;

  constructor(signal: AbortSignal, resolve: (reply: Reply) => void, reject: (error: unknown) => void) {
    this.#signal = signal;
    this.#resolve = resolve;
    this.#reject = reject;
    signal.addEventListener('abort', this);
  }

  onRequestStart(controller: Controller): void {
    this.#controller = controller;
    if (this.#signal.aborted) this.handleEvent();
  }

  onResponseStart(controller: Controller, code: number, headers: Headers): void {
    if (code < 200) return;
    this.#hasHeaders = true;
    // By then undici has handed over all that it has read.
    void Promise.resolve().then(() => this.#resolve({ code, headers, body: this.#body(controller) }));
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (!this.#stream) this.#early.push(chunk);
    else if (!this.#stream.push(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    this.#end = 'whole';
    this.#stream?.push(null);
  }

  onResponseError(_controller: Controller, error: Error): void {
    this.#end = error;
    this.#letGo();
    if (this.#hasHeaders) this.#stream?.destroy(error);
    else this.#reject(error);
  }

  #body(controller: Controller): Buffer | Readable {
    const early = this.#early.splice(0);
    if (this.#end === 'whole') {
      this.#letGo();
      return early.length === 1 ? (early[0] as Buffer) : Buffer.concat(early);
    }
    this.#stream = new Readable({
      highWaterMark: 64 * 1024,
      read: () => controller.resume(),
      destroy: (error, done) => {
        this.#letGo();
        if (!this.#end) controller.abort(error ?? new Error('the answer is not wanted'));
        done(error);
      },
    }).on('error', () => {});
    for (const chunk of early) this.#stream.push(chunk);
    return this.#end ? this.#stream.destroy(this.#end) : this.#stream;
  }

  /** The signal's abort listener. */
  handleEvent(): void {
    const reason = this.#signal.reason as Error;
    if (this.#stream) this.#stream.destroy(reason);
    else if (!this.#controller) this.#reject(reason);
    else if (!this.#end) this.#controller.abort(reason);
  }

  #letGo(): void {
    this.#signal.removeEventListener('abort', this);
  }
}
