import { pipeline } from 'node:stream';
import type { ConnectionOptions } from 'node:tls';
import { createGunzip } from 'node:zlib';
import type { Budget } from './budget.ts';
import type { Connection, Credentials, ExecPlugin } from './connection.ts';
import { runExecPlugin } from './exec-plugin.ts';
import { type HttpRequest, type Reply, streamOf } from './message.ts';
import { NotSent, Transport } from './transport.ts';
import { openTunnel } from './tunnel.ts';

export { NotSent };

/** Plugin credentials are renewed this long before they end. */
const renewalMarginMs = 10_000;

/** Whose credentials a request carries. */
type CredentialOwner = 'own' | 'forwarded';

/** Wraps every request to every server, to record it or to answer it from a recording. */
export type Interceptor = (intercepted: InterceptedRequest) => Promise<Reply>;

export interface InterceptedRequest {
  origin: string;
  request: HttpRequest;
  /** The bearer token that goes with the request. */
  token: string | undefined;
  signal: AbortSignal;
  /** Sends it to the real server. */
  forward: () => Promise<Reply>;
}

export interface ServerOptions {
  /** How long the server may stay silent. */
  timeoutMs: number;
  /** How long it may take for a whole page of a list. No limit without it. */
  listTimeoutMs?: number;
  budget?: Budget;
  interceptor?: Interceptor;
}

const isSameTls = (a: ConnectionOptions, b: ConnectionOptions): boolean =>
  a.ca === b.ca && a.cert === b.cert && a.rejectUnauthorized === b.rejectUnauthorized && a.servername === b.servername;

/** The connections and the credentials for one API server. */
export class Server {
  /** Counts every connection ever made. A server that has restarted can only answer on a new one. */
  connectionsOpened = 0;
  /** Missing outside a gateway, and with an interceptor: the size of a page must not depend on timing then. */
  readonly budget: Budget | undefined;
  readonly listTimeoutMs: number;
  #connection: Connection;
  /** How long it may stay silent. */
  readonly timeoutMs: number;
  readonly #interceptor: Interceptor | undefined;
  readonly #transports = new Map<CredentialOwner, Transport>();
  #plugin: Promise<Credentials & { expiresAt: number }> | undefined;
  #closedBecause: string | undefined;

  constructor(connection: Connection, { timeoutMs, listTimeoutMs, budget, interceptor }: ServerOptions) {
    this.budget = interceptor ? undefined : budget;
    this.listTimeoutMs = listTimeoutMs ?? Number.POSITIVE_INFINITY;
    this.#connection = connection;
    this.timeoutMs = timeoutMs;
    this.#interceptor = interceptor;
  }

  get connection(): Connection {
    return this.#connection;
  }

  get isClosed(): boolean {
    return this.#closedBecause !== undefined;
  }

  /** Takes rotated credentials for the same server. Requests under way finish with the old ones. */
  rotate(connection: Connection): void {
    if (JSON.stringify(connection.exec) !== JSON.stringify(this.#connection.exec)) this.#plugin = undefined;
    this.#connection = connection;
    this.#closedBecause = undefined;
  }

  /** Sends one request, once. With `token` it carries that and none of the gateway's own credentials. */
  async send(request: HttpRequest, token: string | undefined, signal: AbortSignal): Promise<Reply> {
    const credentials =
      token !== undefined
        ? { token }
        : this.#connection.exec
          ? await this.#fromPlugin(this.#connection.exec)
          : this.#connection;
    if (this.#closedBecause) throw new NotSent(this.#closedBecause);
    const forward = (): Promise<Reply> =>
      this.#forward(request, token === undefined ? 'own' : 'forwarded', credentials, signal);
    const { origin } = this.#connection;
    return this.#interceptor
      ? this.#interceptor({ origin, request, token: credentials.token, signal, forward })
      : forward();
  }

  /** The gateway's token and TLS options, for a connection that its caller opens itself. */
  async ownCredentials(): Promise<{ token?: string; tls: ConnectionOptions }> {
    const credentials = this.#connection.exec ? await this.#fromPlugin(this.#connection.exec) : this.#connection;
    if (this.#closedBecause) throw new NotSent(this.#closedBecause);
    return { token: credentials.token, tls: this.#transport('own', credentials).tls };
  }

  async #forward(
    request: HttpRequest,
    owner: CredentialOwner,
    credentials: Credentials,
    signal: AbortSignal,
  ): Promise<Reply> {
    const transport = this.#transport(owner, credentials);
    const { pool, tls } = transport;
    const headers = { ...request.headers, authorization: credentials.token && `Bearer ${credentials.token}` };
    const { method, path, upgrade } = request;
    if (upgrade)
      return openTunnel(
        { origin: this.#connection.origin, pool, tls, timeoutMs: this.timeoutMs },
        { method, path, headers },
        upgrade,
        signal,
      );

    const reply = await transport.send({ ...request, headers }, signal);
    if (reply.code === 401 && owner === 'own') this.#plugin = undefined;
    if (reply.headers['content-encoding'] !== 'gzip') return reply;
    const { 'content-encoding': _encoding, 'content-length': _length, ...plain } = reply.headers;
    return { code: reply.code, headers: plain, body: pipeline(streamOf(reply), createGunzip(), () => {}) };
  }

  /** Aborts all that is under way, and refuses more until the next `rotate`. */
  close(why = 'it was removed from the gateway'): void {
    this.#closedBecause = why;
    for (const transport of this.#transports.values()) transport.destroy(why);
    this.#transports.clear();
  }

  async #fromPlugin(exec: ExecPlugin): Promise<Credentials> {
    const cached = this.#plugin;
    const known = await cached?.catch(() => undefined);
    if (known && known.expiresAt - renewalMarginMs > Date.now()) return known;
    if (!this.#plugin || this.#plugin === cached) this.#plugin = runExecPlugin(exec, this.#connection);
    return this.#plugin.catch((error: Error) => Promise.reject(new NotSent(error.message)));
  }

  #transport(owner: CredentialOwner, { cert, key }: Credentials): Transport {
    const { origin, ca, insecure, serverName } = this.#connection;
    const tls = { ca, cert, key, rejectUnauthorized: !insecure, servername: serverName };
    const current = this.#transports.get(owner);
    if (current && isSameTls(current.tls, tls)) return current;

    const onConnect = (): void => {
      this.connectionsOpened++;
    };
    const transport = new Transport({ origin, tls, timeoutMs: this.timeoutMs, onConnect });
    this.#transports.set(owner, transport);
    current?.close();
    return transport;
  }
}
