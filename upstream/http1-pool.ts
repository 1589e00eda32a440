/**
 * The gateway's own HTTP/1.1 client for API servers. With undici in its place, a GET takes about a fifth more CPU
 * (`npm run bench -- get --against`).
 */
import type { Socket } from 'node:net';
import { Receiver } from './dispatch.ts';
import { type ConnectionOwner, Http1Connection, type WireRequest } from './http1-connection.ts';
import type { HttpRequest, Reply } from './message.ts';

/** Connections to one server. A request that finds none free opens another, so none ever waits for another. */
export class Http1Pool implements ConnectionOwner {
  readonly timeoutMs: number;
  readonly #host: string;
  readonly #connect: () => Promise<Socket>;
  readonly #all = new Set<Http1Connection>();
  /** The last is used first, so that those of a burst grow old and close. */
  readonly #idle: Http1Connection[] = [];
  /** The requests that have no connection yet. */
  readonly #waiting = new Set<Receiver>();
  #isClosed = false;

  constructor(origin: string, connect: () => Promise<Socket>, timeoutMs: number) {
    this.#host = new URL(origin).host;
    this.#connect = connect;
    this.timeoutMs = timeoutMs;
  }

  /** How many requests are under way. */
  get size(): number {
    return this.#all.size - this.#idle.length + this.#waiting.size;
  }

  /** `body` stands for the request's own, which cannot be a stream here. */
  send(request: HttpRequest, body: Buffer | undefined, signal: AbortSignal): Promise<Reply> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const { method, endless } = request;
      const wire = { method, head: headOf(request, this.#host, body), body, endless };
      const receiver = new Receiver(signal, resolve, reject);
      const connection = method === 'GET' ? this.#idle.pop() : undefined;
      if (connection) return connection.send(wire, receiver);
      this.#waiting.add(receiver);
      // A write cannot be sent twice, so sockets are read first: the server may just have closed one.
      if (this.#idle.length > 0) setImmediate(() => this.#start(wire, receiver, signal));
      else this.#start(wire, receiver, signal);
    });
  }

  onIdle(connection: Http1Connection): void {
    if (this.#isClosed) connection.close();
    else this.#idle.push(connection);
  }

  onClosed(connection: Http1Connection): void {
    if (this.#all.delete(connection) && this.#idle.includes(connection))
      this.#idle.splice(this.#idle.indexOf(connection), 1);
  }

  /** Keeps no connection any longer. The requests under way go on. */
  close(): void {
    this.#isClosed = true;
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  destroy(why: string): void {
    this.close();
    for (const connection of this.#all) connection.abort(new Error(why));
    for (const receiver of this.#waiting) this.#fail(receiver, new Error(why));
  }

  #start(request: WireRequest, receiver: Receiver, signal: AbortSignal): void {
    const sendOn = (connection: Http1Connection): void =>
      this.#waiting.delete(receiver) && !signal.aborted ? connection.send(request, receiver) : connection.rest();
    const idle = this.#idle.pop();
    if (idle) return sendOn(idle);
    this.#connect().then(
      (socket) => {
        const connection = new Http1Connection(socket, this);
        this.#all.add(connection);
        sendOn(connection);
      },
      (error: Error) => this.#fail(receiver, error),
    );
  }

  #fail(receiver: Receiver, error: Error): void {
    if (this.#waiting.delete(receiver)) receiver.onResponseError(undefined, error);
  }
}

const token = /^[\w!#$%&'*+.^`|~-]+$/;
const notInPath = /[^!-\xff]/;
const notInValue = /[^\t -~\x80-\xff]/;

/** Throws if a part could end its line, and so add a header or a request. */
function headOf({ method, path, headers }: HttpRequest, host: string, body: Buffer | undefined): string {
  if (!token.test(method) || notInPath.test(path)) throw new Error('the method or the path cannot be sent');
  let head = `${method} ${path} HTTP/1.1\r\nhost: ${host}\r\n`;
  for (const name in headers) {
    const value = headers[name];
    if (typeof value === 'string') head += lineOf(name, value);
    else if (value) for (const each of value) head += lineOf(name, each);
  }
  return method === 'GET' && !body ? `${head}\r\n` : `${head}content-length: ${body?.length ?? 0}\r\n\r\n`;
}

function lineOf(name: string, value: string): string {
  if (!token.test(name) || notInValue.test(value)) throw new Error(`invalid ${name} header`);
  return `${name}: ${value}\r\n`;
}
