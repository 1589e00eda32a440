import type { Socket } from 'node:net';
import { errors } from 'undici';
import type { Flow, Receiver } from './dispatch.ts';
import { type AnswerHeaders, type AnswerListener, AnswerParser } from './http1-parser.ts';
import { idleMs } from './session.ts';

/** A request as it goes on the wire. */
export interface WireRequest {
  method: string;
  /** The request line and the headers, one character for each byte. */
  head: string;
  body: Buffer | undefined;
  /** The answer may stay silent for ever once it has begun. */
  endless: boolean | undefined;
}

export interface ConnectionOwner {
  /** How long the server may stay silent. */
  readonly timeoutMs: number;
  onIdle(connection: Http1Connection): void;
  onClosed(connection: Http1Connection): void;
}

/** A connection is given up this long before its server has said that it would close it. */
const keepAliveMarginMs = 2000;
const never = Number.POSITIVE_INFINITY;

/** One HTTP/1.1 connection to an API server, which carries one request at a time. It closes by itself once it is unused. */
export class Http1Connection implements AnswerListener, Flow {
  readonly #socket: Socket;
  readonly #owner: ConnectionOwner;
  #current: { request: WireRequest; receiver: Receiver; parser: AnswerParser; hasHead: boolean } | undefined;
  #isPaused = false;
  #idleMs = idleMs;
  /** Each read moves this, and not the timer, which finds out when it fires. */
  #deadline = never;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = never;

  constructor(socket: Socket, owner: ConnectionOwner) {
    this.#socket = socket;
    this.#owner = owner;
    socket
      .on('data', (bytes: Buffer) => this.#read(bytes))
      .on('end', () => this.#ended())
      .on('error', (error) => this.abort(error))
      .on('close', () => this.#ended());
  }

  send(request: WireRequest, receiver: Receiver): void {
    const socket = this.#socket;
    this.#current = { request, receiver, parser: new AnswerParser(request.method, this), hasHead: false };
    this.#allow(this.#owner.timeoutMs);
    socket.ref();
    receiver.onRequestStart(this);
    if (!request.body) return void socket.write(request.head, 'latin1');
    socket.cork();
    socket.write(request.head, 'latin1');
    socket.write(request.body);
    socket.uncork();
  }

  /** Waits for the next request. An unused connection must not keep a command from ending. */
  rest(): void {
    this.#allow(this.#idleMs);
    this.#socket.unref();
    this.#owner.onIdle(this);
  }

  onHead(code: number, headers: AnswerHeaders): void {
    if (!this.#current) return;
    const hint = headers['keep-alive'];
    const seconds = hint && /timeout=(\d+)/.exec(String(hint))?.[1];
    if (seconds) this.#idleMs = Math.min(Number(seconds) * 1000 - keepAliveMarginMs, idleMs);
    this.#current.hasHead = true;
    this.#current.receiver.onResponseStart(this, code, headers);
  }

  onBody(chunk: Buffer): void {
    this.#current?.receiver.onResponseData(this, chunk);
  }

  pause(): void {
    this.#isPaused = true;
    this.#socket.pause();
    this.#awaitBody();
  }

  resume(): void {
    if (!this.#isPaused) return;
    this.#isPaused = false;
    this.#socket.resume();
    this.#awaitBody();
  }

  /** Closes the connection. The request under way, if there is one, fails with `error`. */
  abort(error: Error): void {
    const current = this.#current;
    this.close();
    current?.receiver.onResponseError(this, error);
  }

  close(): void {
    this.#current = undefined;
    clearTimeout(this.#timer);
    this.#socket.destroy();
    this.#owner.onClosed(this);
  }

  #read(bytes: Buffer): void {
    const current = this.#current;
    // Bytes that nothing has asked for would be taken for the next request's answer.
    if (!current) return this.close();
    let isWhole: boolean;
    try {
      isWhole = current.parser.read(bytes);
    } catch (error) {
      return this.abort(error as Error);
    }
    if (this.#current !== current) return;
    if (!isWhole) return this.#awaitBody();
    this.#current = undefined;
    this.resume();
    if (current.parser.isReusable && this.#idleMs > 0) this.rest();
    else this.close();
    current.receiver.onResponseEnd();
  }

  #ended(): void {
    const current = this.#current;
    if (!current?.parser.endsWithConnection) return this.abort(new errors.SocketError('other side closed'));
    this.close();
    current.receiver.onResponseEnd();
  }

  /** The head as a whole has one deadline, and each part of the body a new one. */
  #awaitBody(): void {
    if (!this.#current?.hasHead) return;
    this.#allow(this.#isPaused || this.#current.request.endless ? never : this.#owner.timeoutMs);
  }

  #allow(ms: number): void {
    this.#deadline = performance.now() + ms;
    if (this.#deadline >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = this.#deadline;
    // `setImmediate` lets the socket be read first, in case it was this process that stalled.
    this.#timer = setTimeout(() => setImmediate(() => this.#checkDeadline()), Math.min(ms, idleMs)).unref();
  }

  #checkDeadline(): void {
    if (this.#socket.destroyed) return;
    this.#timerAt = never;
    const leftMs = this.#deadline - performance.now();
    if (leftMs > 0) this.#allow(leftMs);
    else this.abort(this.#current?.hasHead ? new errors.BodyTimeoutError() : new errors.HeadersTimeoutError());
  }
}
