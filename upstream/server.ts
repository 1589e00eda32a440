import type { Agent } from 'node:http';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Budget } from './budget.ts';
import { authorizationOf, type Connection, type Credentials } from './connection.ts';
import type { Route } from './connector.ts';
import { type HttpRequest, type Reply, streamOf } from './message.ts';
import { loginOf, type PluginLogin } from './plugin-login.ts';
import { NotSent, Transport } from './transport.ts';
import { openTunnel } from './tunnel.ts';

export { NotSent };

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

const isSameRoute = (a: Route, b: Route): boolean =>
  a.ca === b.ca &&
  a.cert === b.cert &&
  a.insecure === b.insecure &&
  a.serverName === b.serverName &&
  a.proxyUrl === b.proxyUrl;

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
  #login: PluginLogin | undefined;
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

  /** Takes rotated credentials for the same server. Requests under way finish with the old ones, unless the new have a `problem`. */
  rotate(connection: Connection): void {
    if (connection.problem) this.close(connection.problem);
    if (connection !== this.#connection) this.#login = undefined;
    this.#connection = connection;
    this.#closedBecause = undefined;
  }

  /** Sends one request, once. With `token` it carries that and none of the gateway's own credentials. */
  send(request: HttpRequest, token: string | undefined, signal: AbortSignal): Promise<Reply> {
    if (token !== undefined) return this.#sendWith(request, 'forwarded', { token }, signal);
    if (!this.#connection.exec) return this.#sendWith(request, 'own', this.#connection, signal);
    return this.#fromPlugin().then((credentials) => this.#sendWith(request, 'own', credentials, signal));
  }

  #sendWith(
    request: HttpRequest,
    owner: CredentialOwner,
    credentials: Credentials,
    signal: AbortSignal,
  ): Promise<Reply> {
    const refusal = this.#refusal();
    if (refusal) return Promise.reject(refusal);
    if (!this.#interceptor) return this.#forward(request, owner, credentials, signal);
    const forward = (): Promise<Reply> => this.#forward(request, owner, credentials, signal);
    return this.#interceptor({ origin: this.#connection.origin, request, token: credentials.token, signal, forward });
  }

  /** The gateway's Authorization header and an agent with its certificate, for a request that its caller sends itself. */
  async ownCredentials(): Promise<{ authorization?: string; agent: Agent }> {
    const credentials = await this.#fromPlugin();
    const refusal = this.#refusal();
    if (refusal) throw refusal;
    return { authorization: authorizationOf(credentials), agent: this.#transport('own', credentials).agent() };
  }

  #refusal(): NotSent | undefined {
    const why = this.#closedBecause ?? this.#connection.problem;
    return why ? new NotSent(why.replace(/\.$/, '')) : undefined;
  }

  async #forward(
    request: HttpRequest,
    owner: CredentialOwner,
    credentials: Credentials,
    signal: AbortSignal,
  ): Promise<Reply> {
    const transport = this.#transport(owner, credentials);
    // The key comes first, since adding one to a spread object is slow. Its value comes last, so that it always wins.
    const headers: Record<string, string | string[] | undefined> = { authorization: undefined, ...request.headers };
    headers.authorization = authorizationOf(credentials);
    if (request.isBulk && transport.isRemote && !this.#connection.disableCompression)
      headers['accept-encoding'] = 'gzip';
    const { method, path, upgrade } = request;
    if (upgrade)
      return openTunnel(
        { origin: this.#connection.origin, pool: transport.pool, agent: transport.agent(), timeoutMs: this.timeoutMs },
        { method, path, headers },
        upgrade,
        signal,
      );

    const reply = await transport.send({ ...request, headers }, signal);
    if (reply.code === 401 && owner === 'own') this.#login?.rejected(credentials);
    if (reply.code === 304 || reply.headers['content-encoding'] !== 'gzip') return reply;
    const { 'content-encoding': _encoding, 'content-length': _length, ...plain } = reply.headers;
    return { code: reply.code, headers: plain, body: pipeline(streamOf(reply), createGunzip(), () => {}) };
  }

  /** Aborts all that is under way, and refuses more until the next `rotate`. */
  close(why = 'it was removed from the gateway'): void {
    this.#closedBecause = why;
    for (const transport of this.#transports.values()) transport.destroy(why);
    this.#transports.clear();
  }

  /** The connection's own credentials if it has no plugin. */
  async #fromPlugin(): Promise<Credentials> {
    const connection = this.#connection;
    if (!connection.exec) return connection;
    this.#login ??= loginOf(connection.exec, connection);
    return this.#login.credentials().catch((error: Error) => Promise.reject(new NotSent(error.message)));
  }

  #transport(owner: CredentialOwner, { cert, key }: Credentials): Transport {
    const { origin, ca, insecure, serverName, proxyUrl } = this.#connection;
    const route = { origin, ca, cert, key, insecure, serverName, proxyUrl };
    const current = this.#transports.get(owner);
    if (current && isSameRoute(current.route, route)) return current;

    const onConnect = (): void => {
      this.connectionsOpened++;
    };
    const transport = new Transport({ route, timeoutMs: this.timeoutMs, onConnect });
    this.#transports.set(owner, transport);
    current?.close();
    return transport;
  }
}
