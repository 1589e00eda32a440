import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { aborted, Lifetime } from '../lib/async/clock.ts';
import type { Headers, HttpRequest, Reply } from './message.ts';
import { Session } from './session.ts';

/**
 * Node's HTTP/2 closes the whole connection when a request's headers reach 64 KiB, overhead included. This stays well
 * below.
 */
const maxHeaderBytes = 16 * 1024;

/**
 * Carries many requests to one server over a few HTTP/2 connections, because a TLS connection takes more memory than
 * all else that a watch needs.
 */
export class Multiplexer {
  readonly #origin: string;
  readonly #connect: () => Promise<Socket>;
  readonly #timeoutMs: number;
  readonly #sessions = new Set<Session>();
  #opening: Promise<void> | undefined;
  #isUsable: boolean;

  /** `connect` must offer HTTP/2. */
  constructor(origin: string, connect: () => Promise<Socket>, timeoutMs: number) {
    this.#origin = origin;
    this.#connect = connect;
    this.#timeoutMs = timeoutMs;
    this.#isUsable = origin.startsWith('https:');
  }

  /**
   * Returns undefined without sending if the server lacks HTTP/2, the headers are too large, or this is
   * closed.
   */
  async send(request: HttpRequest, signal: AbortSignal): Promise<Reply | undefined> {
    if (sizeOf(request.path, request.headers ?? {}) > maxHeaderBytes) return undefined;
    while (this.#isUsable) {
      signal.throwIfAborted();
      for (const session of this.#sessions) if (session.hasRoom) return session.send(request, signal);
      const opening = (this.#opening ??= this.#open().finally(() => (this.#opening = undefined)));
      await new Lifetime(signal).run((waiting) => Promise.race([opening, aborted(waiting)]));
    }
    return undefined;
  }

  /** Takes no more requests. Those that are open go on. */
  close(): void {
    this.#isUsable = false;
  }

  destroy(why: string): void {
    this.close();
    for (const session of this.#sessions) session.destroy(why);
  }

  async #open(): Promise<void> {
    const socket = await this.#connect();
    this.#isUsable &&= (socket as TLSSocket).alpnProtocol === 'h2';
    if (!this.#isUsable) return void socket.destroy();
    const session = new Session(this.#origin, socket, this.#timeoutMs, () => this.#sessions.delete(session));
    this.#sessions.add(session);
    await session.ready;
    // Without this, a server that allows no streams would be connected to without end.
    if (session.refusesRequests) throw new Error('it takes no requests on a new connection');
  }
}

/** As HTTP/2 counts it: each value with its name, and 32 bytes more. */
const sizeOf = (path: string, headers: Headers): number =>
  Object.entries(headers)
    .flatMap(([name, values = []]) => [values].flat().map((value) => name.length + value.length + 32))
    .reduce((sum, size) => sum + size, path.length);
