import { createHash } from 'node:crypto';
import type { Agent } from 'node:http';
import { type Clock, sleep } from '../lib/async/clock.ts';
import { outcomeUnknown, throttledBy, unavailable } from '../lib/kube/errors.ts';
import { hasCode, isInactive, messageOf, type StatusError } from '../lib/kube/status.ts';
import type { User } from '../lib/kube/user.ts';
import { memoize } from '../lib/memo.ts';
import type { Connection } from './connection.ts';
import type { Health } from './health.ts';
import { discard, drain, type Headers, type HttpRequest, readAll, type Reply } from './message.ts';
import { isObjectMissing } from './missing-object.ts';
import { askReadyz, readyzTimeoutMs } from './readyz.ts';
import { NotSent, type Server } from './server.ts';

/** Whose rights a request uses, when not the gateway's own. */
export type Delegation = { impersonate: User; token?: undefined } | { token: string; impersonate?: undefined };

/** One API space on one server: a cluster, a kcp workspace, or a shard's virtual endpoint. */
export interface Upstream {
  /** Its name in messages and logs. */
  name: string;
  server: Server;
  /** Goes before every Kubernetes path. */
  basePath: string;
  /** Goes before `/readyz`. */
  healthPath: string;
  /** Set where one URL leads to different stores over time, each with its own versions: a kcp workspace that moves between shards. */
  store?: string;
  /** It is a member of a fleet, and no part of a kcp. */
  isPlainCluster?: true;
  as?: Delegation;
  clock: Clock;
  /** Missing outside a gateway, where nothing is remembered from one request to the next. */
  health?: Health;
}

const maxRefusalBytes = 64 * 1024;
const throttledTries = 4;
/**
 * A 429 with a longer `Retry-After` is passed to the client, such as that of an eviction blocked by a
 * PodDisruptionBudget.
 */
const maxRetryAfterMs = 2000;

/** Any failure of a read as the 503 that names its upstream. A 429 stays one, so that clients wait as they are told. */
export function asUnavailable({ name }: Upstream, error: unknown): StatusError {
  if (hasCode(error, 429)) return error.message.startsWith(`${name} is throttling`) ? error : throttledBy(name, error);
  if (hasCode(error, 503) && error.message.startsWith(`${name} is unavailable`)) return error;
  const why =
    hasCode(error, 403) && !isInactive(error)
      ? `it refuses the gateway's own credentials (${error.message})`
      : messageOf(error).replace(/\.$/, '');
  return unavailable(name, why);
}

export const originOf = ({ server }: Upstream): string => server.connection.origin;

/** What the budget counts as one member: a cluster, a kcp workspace or a shard. */
export const memberKey = (upstream: Upstream): string => originOf(upstream) + upstream.basePath;

/**
 * Identifies an upstream, with the same key in every replica. It changes with the server, and not with the credentials.
 */
export function upstreamKey(upstream: Upstream): string {
  return keyWith(upstream.server.connection)(upstream);
}

const keyWith = memoize(({ origin, ca = '' }: Connection) =>
  memoize(({ basePath, store = '' }: Upstream) =>
    createHash('sha256').update(`${origin}${basePath}\n${ca.trim()}${store}`).digest('base64url'),
  ),
);

/**
 * Sends a request and returns the server's answer, whatever its code. Throws a 503 if there is no reliable answer.
 *
 * A server that is starting answers 403 and 404 for things that exist, and a controller takes a missing object for a
 * deleted one. So those two count only if the server was known to be ready throughout, or the answer is one that only
 * its storage can give. Otherwise the server must be ready, and give the same answer again.
 */
export async function send(upstream: Upstream, request: HttpRequest, signal: AbortSignal): Promise<Reply> {
  const health = upstream.health?.isRecorded ? undefined : upstream.health?.ofServer(upstream);
  const proof = health?.proof;
  const reply = await sendUnconfirmed(upstream, request, signal);
  if ((reply.code !== 403 && reply.code !== 404) || request.opaque) return reply;
  if (health && health.isUp !== false) {
    if (proof && proof === health.proof) return reply;
    // Over HTTP/2 even a short body is a stream. One that cannot be read proves nothing.
    const body = await readAll(reply.body, maxRefusalBytes).catch(() => undefined);
    if (body && isObjectMissing(request, { ...reply, body })) return { ...reply, body };
  }
  drain(reply);
  await assertReady(upstream, signal);
  return sendUnconfirmed(upstream, request, signal);
}

/** Throws a 503 unless the server's `/readyz` answers 200. */
export async function assertReady(upstream: Upstream, signal: AbortSignal): Promise<void> {
  const result = await (upstream.health?.ofServer(upstream).confirm() ?? askReadyz(upstream, readyzTimeoutMs, signal));
  signal.throwIfAborted();
  if (result.type !== 'ready') throw unavailable(upstream.name, result.why);
}

/** What a WebSocket client needs to open this path with the gateway's own credentials. */
export async function handshakeWith(
  { server, basePath }: Upstream,
  path: string,
): Promise<{ url: string; headers: Headers; agent: Agent }> {
  const { authorization, agent } = await server.ownCredentials();
  const { origin, as } = server.connection;
  const headers = { ...(as && impersonationHeaders(as)), authorization };
  return {
    url: origin + basePath + path,
    headers: Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined)),
    agent,
  };
}

/**
 * Like `send`, but a 403 or 404 may be false. It retries after a 429, which means that nothing was done, so even a write
 * may be sent again.
 */
export async function sendUnconfirmed(upstream: Upstream, request: HttpRequest, signal: AbortSignal): Promise<Reply> {
  for (let tries = 1; ; tries++) {
    const reply = await sendOnce(upstream, request, signal);
    if (reply.code !== 429 || request.opaque || tries === throttledTries) return reply;
    const waitMs = Number(reply.headers['retry-after'] ?? 0.25) * 1000;
    if (!(waitMs <= maxRetryAfterMs)) return reply;
    discard(reply);
    await sleep(upstream.clock, waitMs, signal);
  }
}

async function sendOnce(upstream: Upstream, request: HttpRequest, signal: AbortSignal): Promise<Reply> {
  const { server, basePath, name, as } = upstream;
  const impersonate = as ? as.impersonate : server.connection.as;
  const headers = impersonate ? { ...request.headers, ...impersonationHeaders(impersonate) } : request.headers;
  const transmit = (): Promise<Reply> =>
    server.send({ ...request, path: basePath + request.path, headers }, as?.token, signal);
  const health = upstream.health?.ofServer(upstream);
  const isSafeToRetry = request.method === 'GET' && !request.opaque && !request.upgrade;
  const attempt = (): Promise<Reply> => (health ? health.track(transmit, isSafeToRetry) : transmit());

  let reply: Reply;
  try {
    // The server may have closed a pooled socket just as it was taken.
    reply = await attempt().catch((error: unknown) =>
      isSafeToRetry && isReset(error) ? attempt() : Promise.reject(error),
    );
  } catch (error) {
    signal.throwIfAborted();
    health?.suspect();
    throw (request.method === 'GET' || error instanceof NotSent ? unavailable : outcomeUnknown)(name, messageOf(error));
  }

  const redirects = reply.code >= 300 && reply.code < 400 && reply.code !== 304 && !request.opaque;
  const rejected = reply.code === 401 && as?.token === undefined && !request.opaque;
  if (!redirects && !rejected) return reply;
  discard(reply);
  if (rejected) throw unavailable(name, "it rejects the credentials in the gateway's kubeconfig");
  throw (request.method === 'GET' ? unavailable : outcomeUnknown)(
    name,
    'it sent a redirect, which the gateway does not follow',
  );
}

/** Whether the other side closed the connection without an answer. */
export const isReset = (error: unknown): boolean =>
  ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'].includes((error as { code?: string }).code ?? '');

function impersonationHeaders({ name, groups, uid, extra = {} }: User): Headers {
  // Header values go out one byte a character, and the API server reads them as UTF-8.
  const bytes = (text: string): string => Buffer.from(text).toString('latin1');
  const escaped = (key: string): string =>
    encodeURIComponent(key).replace(/[()]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);
  return {
    'impersonate-user': bytes(name),
    'impersonate-group': groups.length > 0 ? groups.map(bytes) : undefined,
    'impersonate-uid': uid && bytes(uid),
    ...Object.fromEntries(
      Object.entries(extra).map(([key, values]) => [`impersonate-extra-${escaped(key)}`, values.map(bytes)]),
    ),
  };
}
