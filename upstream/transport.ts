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
 * another. Logs, tunnels and probes always get a connection of their own.
 */
export class Transport {
  readonly route: Route;
  /** The server is across a network, where compression is worth its CPU. */
  readonly isRemote: boolean;
  /** It is unbounded, so that nothing in it can starve. */
  readonly pool: Pool;
  /** For the bulk reads of a server without HTTP/2. */
  readonly #bulk: Pool;
  readonly #connect: (target: unknown, done: buildConnector.Callback) => void;
  readonly #shared: Multiplexer;
  readonly #timeoutMs: number;

  constructor(options: TransportOptions) {
    const { route, timeoutMs } = options;
    const { origin } = route;
    const connector = countedConnector(options);
    const open = callbackify(connector.http1);
    const connect = (_target: unknown, done: buildConnector.Callback): void =>
      open((error, socket) => (error ? done(error, null) : done(null, socket)));
    const http1 = { headersTimeout: timeoutMs, keepAliveTimeout: idleMs, connect };
    this.route = route;
    this.isRemote = connector.isProxied || !isLoopback(new URL(origin).hostname);
    this.#connect = connect;
    this.pool = new Pool(origin, http1);
    this.#bulk = new Pool(origin, { ...http1, connections: maxBulkConnections });
    this.#shared = new Multiplexer(origin, connector.http2, timeoutMs);
    this.#timeoutMs = timeoutMs;
  }

  /** Sends anything but an upgrade. */
  send(request: HttpRequest, signal: AbortSignal): Promise<Reply> {
    const { method, path, headers, body, endless, isBulk } = request;
    const options = { method, path, headers, body, bodyTimeout: endless ? 0 : this.#timeoutMs, idempotent: false };
    if (!this.#shouldShare(request)) return dispatch(this.pool, options, signal);
    const fallback = isBulk ? this.#bulk : this.pool;
    return this.#shared.send(request, signal).then((reply) => reply ?? dispatch(fallback, options, signal));
  }

  /** For a library that takes an agent of Node's. Each request gets a connection of its own. */
  agent(): Agent {
    const createConnection = this.#connect;
    return Object.assign(this.route.origin.startsWith('https:') ? new HttpsAgent() : new Agent(), { createConnection });
  }

  /** Takes no more requests. Those under way go on. */
  close(): void {
    void this.pool.close();
    void this.#bulk.close();
    this.#shared.close();
  }

  destroy(why: string): void {
    void this.pool.destroy();
    void this.#bulk.destroy();
    this.#shared.destroy(why);
  }

  #shouldShare({ isWatch, isBulk, isLarge, isProbe, endless, opaque }: HttpRequest): boolean {
    if (isWatch || (isBulk && !isLarge)) return true;
    if (isProbe || endless || opaque) return false;
    return this.pool.stats.size >= (isBulk ? 1 : maxDirectConnections);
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
