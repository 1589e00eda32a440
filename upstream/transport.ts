import type { Socket } from 'node:net';
import { type ConnectionOptions, createSecureContext, type SecureContext } from 'node:tls';
import { promisify } from 'node:util';
import { buildConnector, Pool } from 'undici';
import { messageOf } from '../lib/kube/status.ts';
import { dispatch } from './dispatch.ts';
import type { HttpRequest, Reply } from './message.ts';
import { Multiplexer } from './multiplexer.ts';

const connectTimeoutMs = 5000;
/** Clients' own requests take up to this many HTTP/1.1 connections. */
const maxDirectConnections = 64;
/** For a server without HTTP/2. Further bulk reads wait. */
const maxBulkConnections = 16;

/** A failure before any byte of the request left: even a write can be sent again. */
export class NotSent extends Error {}

export interface TransportOptions {
  origin: string;
  tls: ConnectionOptions;
  timeoutMs: number;
  onConnect: () => void;
}

/**
 * The connections to one API server with one client certificate. HTTP/1.1 takes less CPU, but a connection for each
 * request. So it carries a bounded number at a time, and the others share HTTP/2 connections, where none waits for
 * another. Logs, tunnels and probes always get a connection of their own.
 */
export class Transport {
  readonly tls: ConnectionOptions;
  /** It is unbounded, so that nothing in it can starve. */
  readonly pool: Pool;
  /** For the bulk reads of a server without HTTP/2. */
  readonly #bulk: Pool;
  readonly #shared: Multiplexer;
  readonly #timeoutMs: number;

  constructor(options: TransportOptions) {
    const { origin, tls, timeoutMs } = options;
    const connectors = connectorsFor(options);
    const http1 = { headersTimeout: timeoutMs, connect: connectors.http1 };
    const { protocol, host, hostname, port } = new URL(origin);
    const target = { protocol, host, port, hostname: hostname.replace(/^\[|\]$/g, '') };
    const open = promisify(connectors.http2) as (target: buildConnector.Options) => Promise<Socket>;
    this.tls = tls;
    this.pool = new Pool(origin, http1);
    this.#bulk = new Pool(origin, { ...http1, connections: maxBulkConnections });
    this.#shared = new Multiplexer(origin, () => open(target), timeoutMs);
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

  #shouldShare({ isWatch, isBulk, isProbe, endless, opaque }: HttpRequest): boolean {
    if (isWatch) return true;
    if (isProbe || endless || opaque) return false;
    return this.pool.stats.size >= (isBulk ? 1 : maxDirectConnections);
  }
}

/** One connector for HTTP/1.1, and one that offers HTTP/2. */
function connectorsFor({
  origin,
  tls,
  onConnect,
}: TransportOptions): Record<'http1' | 'http2', buildConnector.connector> {
  // Without a shared context, each connection would parse the certificates again.
  const secureContext = origin.startsWith('https:') ? contextOf(tls) : undefined;
  const connectorFor = (allowH2: boolean): buildConnector.connector => {
    const connect = buildConnector({ ...tls, secureContext, allowH2, timeout: connectTimeoutMs });
    return (target, done) =>
      connect({ ...target, servername: tls.servername ?? target.servername }, (error, socket) => {
        if (error) return done(new NotSent(error.message || 'the connection was refused'), null);
        onConnect();
        done(null, socket);
      });
  };
  return { http1: connectorFor(false), http2: connectorFor(true) };
}

function contextOf(tls: ConnectionOptions): SecureContext {
  try {
    return createSecureContext(tls);
  } catch (error) {
    throw new NotSent(messageOf(error));
  }
}
