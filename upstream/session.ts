import { validateHeaderValue } from 'node:http';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants, type Settings } from 'node:http2';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { Lifetime, systemClock } from '../lib/async/clock.ts';
import type { HttpRequest, Reply } from './message.ts';

/** Servers may allow more, but a connection that breaks takes all its watches with it. */
const maxStreams = 250;
/** What a watch that is not being read can leave in memory. */
const streamWindow = 256 * 1024;
/** In megabytes. Node resets streams past it, and counts the request bodies that wait to be sent. */
const maxSessionMemory = 1024;
/** A connection that receives no bytes for this long after a ping is dead. */
const pingTimeoutMs = 5000;
/** How long an unused connection is kept. An API server closes one after 90 s, and many load balancers after 60 s. */
export const idleMs = 55_000;

/** One HTTP/2 connection to an API server. It closes by itself once it is unused. */
export class Session {
  /** Resolves once the server has said how many streams it allows. */
  readonly ready: Promise<void>;
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  readonly #timeoutMs: number;
  readonly #idle = setTimeout(
    () => this.#streams === 0 && this.destroy('its connection stayed unused'),
    idleMs,
  ).unref();
  #pingTimer: NodeJS.Timeout | undefined;
  #allowed = 0;
  #streams = 0;

  constructor(origin: string, socket: Socket, timeoutMs: number, onClose: () => void) {
    const settings = { enablePush: false, initialWindowSize: streamWindow };
    const session = connect(origin, { createConnection: () => socket, settings, maxSessionMemory });
    this.#session = session;
    this.#socket = socket;
    this.#timeoutMs = timeoutMs;
    this.ready = new Promise((resolve, reject) => {
      session.on('remoteSettings', ({ maxConcurrentStreams = maxStreams }: Settings) => {
        this.#allowed = Math.min(maxConcurrentStreams, maxStreams);
        this.#restIfUnused();
        resolve();
      });
      session.on('error', reject).once('close', () => {
        clearTimeout(this.#idle);
        clearTimeout(this.#pingTimer);
        reject(new Error('it closed the connection'));
        onClose();
      });
    });
    session.once('connect', () => {
      if (session.destroyed) return;
      session.setLocalWindowSize(maxStreams * streamWindow);
      this.#checkAlive();
    });
  }

  get hasRoom(): boolean {
    return this.#streams < this.#allowed && !this.refusesRequests;
  }

  /** Whether it will never take another request. */
  get refusesRequests(): boolean {
    return this.#session.closed || this.#session.destroyed || this.#allowed === 0;
  }

  send({ method, path, headers = {}, body, endless }: HttpRequest, signal: AbortSignal): Promise<Reply> {
    // Unlike HTTP/1.1 clients, Node's HTTP/2 sends any character.
    for (const [name, value] of Object.entries(headers)) validateHeaderValue(name, String(value));
    const stream = this.#session.request({ ...headers, ':method': method, ':path': path }, { endStream: !body });
    if (Buffer.isBuffer(body)) stream.end(body);
    else body?.pipe(stream);
    const open = new Lifetime(signal).defer(() => stream.close(constants.NGHTTP2_CANCEL));
    if (this.#streams++ === 0) this.#session.ref();
    stream.once('close', () => {
      this.#streams--;
      this.#restIfUnused();
    });
    // Every watch is renewed now and then, so no dead connection goes unnoticed for longer than that.
    this.#checkAlive();
    return new Promise((resolve, reject) => {
      const waiting = new Lifetime(open.signal).endAfter(systemClock, this.#timeoutMs);
      const giveUp = (): void => {
        open.end(waiting.signal.reason);
        reject(waiting.signal.reason);
      };
      waiting.signal.addEventListener('abort', giveUp);
      stream.on('error', (error: Error) => open.end(reset(error.message)));
      stream.once('close', () => waiting.signal.aborted || waiting.end(reset('it closed the stream')));
      stream.once('response', ({ ':status': code = 0, ...given }) => {
        waiting.signal.removeEventListener('abort', giveUp);
        waiting.end();
        if (!endless)
          stream.setTimeout(this.#timeoutMs, () => {
            if (!stream.isPaused()) open.end(new Error(`it was silent for ${this.#timeoutMs / 1000} s`));
          });
        resolve({ code, headers: given, body: bodyOf(stream, open) });
      });
    });
  }

  destroy(why: string): void {
    this.#session.destroy(new Error(why));
    this.#socket.destroy();
  }

  /** An unused connection must not keep a command from ending. */
  #restIfUnused(): void {
    if (this.#streams > 0) return;
    this.#idle.refresh();
    this.#session.unref();
  }

  #checkAlive(): void {
    if (this.#pingTimer) return;
    let bytesRead = this.#socket.bytesRead;
    // On a busy connection the ping's answer may wait behind events, so any received byte counts.
    const checkProgress = (): void => {
      if (!this.#pingTimer) return;
      if (this.#socket.bytesRead === bytesRead) return this.destroy(`no answer within ${pingTimeoutMs / 1000} s`);
      bytesRead = this.#socket.bytesRead;
      this.#pingTimer.refresh();
    };
    // `setImmediate` lets sockets be read first, in case it was this process that stalled.
    this.#pingTimer = setTimeout(() => setImmediate(checkProgress), pingTimeoutMs);
    this.#session.ping((error) => {
      if (error && !this.#session.destroyed) return;
      clearTimeout(this.#pingTimer);
      this.#pingTimer = undefined;
    });
  }
}

/** An error with the code of a reset HTTP/1.1 socket, so that `send` retries a watch that met a closing connection. */
const reset = (message: string): Error => Object.assign(new Error(message), { code: 'ECONNRESET' });

/**
 * The stream's data as a body that fails if the stream is cut off. Node's own stream ends normally then, which a watch
 * would take for a clean close.
 */
function bodyOf(stream: ClientHttp2Stream, open: Lifetime): Readable {
  const body = new Readable({
    highWaterMark: 64 * 1024,
    read: () => void stream.resume(),
    destroy(error, done) {
      open.end();
      // Node keeps a closed stream until all of it has been read.
      stream.resume();
      done(error);
    },
  }).on('error', () => {});
  let isWhole = false;
  stream.on('data', (chunk: Buffer) => {
    if (!body.destroyed && !body.push(chunk)) stream.pause();
  });
  // Node destroys the stream on `end`. If the whole answer came before `response` was emitted, that listener is there already.
  stream.prependOnceListener('end', () => {
    isWhole = !stream.destroyed && !stream.rstCode;
    if (isWhole) body.push(null);
  });
  stream.once('close', () => {
    if (!isWhole) open.end(new Error('its connection broke'));
  });
  open.defer(() => body.destroy(open.signal.reason as Error));
  return body;
}
