import { Agent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { Socket } from 'node:net';
import { callbackify } from 'node:util';
import { type buildConnector, Pool } from 'undici';
import { messageOf } from '../lib/kube/status.ts';
import { type Connector, connectorFor, type Route } from './connector.ts';
import { dispatch } from './dispatch.ts';
import type { HttpRequest, Reply } from './message.ts';
import { Multiplexer } from './multiplexer.ts';
import { isLoopback } from './proxy-choice.ts';
import { idleMs } from './session.ts';

/** Clients' own requests take up to this many HTTP/1.1 connections. */
const maxDirectConnections = 64;
/** For a server without HTTP/2. Further bulk reads wait. */
const maxBulkConnections = 16;

/** A failure before any byte of the request left: even a write can be sent again. */
export class NotSent extends Error {}

export interface TransportOptions {
  route: Route;
  timeoutMs: number;
  onConnect: () => void;
}

/**
 * The connections to one API server with one client certificate. HTTP/1.1 takes less CPU, but a connection for each
 * request. So it carries a bounded number at a time, and the others share HTTP/2 connections, where none waits for
 * another. Logs and tunnels always get a connection of their own, and no probe waits for one.
 */
export class Transport {
  readonly route: Route;
  /** The server is across a network, where compression is worth its CPU. */
  readonly isRemote: boolean;
  #direct: Pool | undefined;
  /** For the bulk reads of a server without HTTP/2. */
  #bulk: Pool | undefined;
  readonly #connect: (target: unknown, done: buildConnector.Callback) => void;
  readonly #shared: Multiplexer;
  readonly #timeoutMs: number;
  #isClosed = false;

  constructor(options: TransportOptions) {
    const { route, timeoutMs } = options;
    const { origin } = route;
    const connector = countedConnector(options);
    const open = callbackify(connector.http1);
    const connect = (_target: unknown, done: buildConnector.Callback): void =>
      open((error, socket) => (error ? done(error, null) : done(null, socket)));
    this.route = route;
    this.isRemote = connector.isProxied || !isLoopback(new URL(origin).hostname);
    this.#connect = connect;
    this.#shared = new Multiplexer(origin, connector.http2, timeoutMs);
    this.#timeoutMs = timeoutMs;
  }

  /** It is made on first use, and is unbounded, so that nothing in it can starve. */
  get pool(): Pool {
    return (this.#direct ??= this.#newPool());
  }

  /** Sends anything but an upgrade. */
  send(request: HttpRequest, signal: AbortSignal): Promise<Reply> {
    if (!this.#shouldShare(request)) return this.#dispatch(this.pool, request, signal);
    return this.#shared.send(request, signal).then((reply) => {
      if (reply) return reply;
      if (!request.isBulk || request.isProbe) return this.#dispatch(this.pool, request, signal);
      return this.#dispatch((this.#bulk ??= this.#newPool(maxBulkConnections)), request, signal);
    });
  }

  /** For a library that takes an agent of Node's. Each request gets a connection of its own. */
  agent(): Agent {
    const createConnection = this.#connect;
    return Object.assign(this.route.origin.startsWith('https:') ? new HttpsAgent() : new Agent(), { createConnection });
  }

  /** Takes no more requests. Those under way go on. */
  close(): void {
    this.#isClosed = true;
    void this.#direct?.close();
    void this.#bulk?.close();
    this.#shared.close();
  }

  destroy(why: string): void {
    this.#isClosed = true;
    void this.#direct?.destroy();
    void this.#bulk?.destroy();
    this.#shared.destroy(why);
  }

  #dispatch(pool: Pool, { method, path, headers, body, endless }: HttpRequest, signal: AbortSignal): Promise<Reply> {
    const bodyTimeout = endless ? 0 : this.#timeoutMs;
    return dispatch(pool, { method, path, headers, body, bodyTimeout, idempotent: false }, signal);
  }

  #newPool(connections?: number): Pool {
    if (this.#isClosed) throw new NotSent('its connections were closed');
    const options = { headersTimeout: this.#timeoutMs, keepAliveTimeout: idleMs, connect: this.#connect, connections };
    return new Pool(this.route.origin, options);
  }

  #shouldShare({ isWatch, isBulk, isLarge, isProbe, endless, opaque }: HttpRequest): boolean {
    if (isWatch || (isBulk && !isLarge)) return true;
    if (isProbe || endless || opaque) return false;
    return (this.#direct?.stats.size ?? 0) >= (isBulk ? 1 : maxDirectConnections);
  }
}

/** A connector that counts its connections, and whose failures are `NotSent`. */
function countedConnector({ route, onConnect }: TransportOptions): Connector {
  const notSent = (error: unknown): NotSent => new NotSent(messageOf(error) || 'the connection was refused');
  const counted = (open: () => Promise<Socket>) => async (): Promise<Socket> => {
    const socket = await open().catch((error: unknown) => Promise.reject(notSent(error)));
    onConnect();
    return socket;
  };
  try {
    const { http1, http2, isProxied } = connectorFor(route);
    return { http1: counted(http1), http2: counted(http2), isProxied };
  } catch (error) {
    throw notSent(error);
  }
}
