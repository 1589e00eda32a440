/** Calls operators' webhooks: over verified HTTPS only, with no credentials, and following no redirect. */
import { once } from 'node:events';
import { type ConnectionOptions, checkServerIdentity, connect, type TLSSocket } from 'node:tls';
import { callbackify } from 'node:util';
import { LRUCache } from 'lru-cache';
import { type buildConnector, Pool } from 'undici';
import { Lifetime } from '../lib/async/clock.ts';
import { nativeSignal } from '../lib/async/signal.ts';
import { mediaTypes } from '../lib/kube/body.ts';
import { dispatch } from './dispatch.ts';
import { discard, readAll, type Reply } from './message.ts';
import { isReset, originOf, type Upstream, upstreamKey } from './upstream.ts';
import { forwardToService, type ServicePort } from './webhook-forward.ts';

/** Has either `url` or `service`. */
export interface WebhookClientConfig {
  url?: string;
  service?: { namespace: string; name: string; path?: string; port?: number };
  /** PEM, in base64. */
  caBundle?: string;
}

export interface WebhookCall {
  clientConfig: WebhookClientConfig;
  /** The name that the certificate must have, if that is not the address's host. */
  certificateName?: string;
  /** The cluster that has the Service, if the gateway knows one. */
  cluster: Upstream | undefined;
  body: Buffer;
  /** Told to the webhook, as an API server tells it. The caller's signal enforces it. */
  timeoutSeconds: number;
  maxAnswerBytes: number;
}

export type ServiceRoute = 'dns' | 'port-forward';

const connectTimeoutMs = 10_000;
/** Below the 90 s after which a controller-runtime webhook closes an idle connection. */
const keepAliveMs = 60_000;

/** Keeps connections for each address and CA bundle, so a new bundle never uses one that the old bundle verified. */
export class WebhookClient {
  readonly #pools = new LRUCache<string, { pool: Pool; through: Upstream | undefined }>({
    max: 1000,
    dispose: ({ pool }) => void pool.close().catch(() => {}),
  });
  readonly #route: ServiceRoute | undefined;

  /** Without `route`, DNS is used inside the Service's cluster and when that cluster is unknown. */
  constructor(route: ServiceRoute | undefined) {
    this.#route = route;
  }

  /** The body of the webhook's successful answer. Throws an error that says what failed. */
  async call(call: WebhookCall, signal: AbortSignal): Promise<Buffer> {
    const url = urlOf(call.clientConfig);
    const options = {
      method: 'POST',
      path: `${url.pathname}?timeout=${call.timeoutSeconds}s`,
      headers: { 'content-type': mediaTypes.json, accept: mediaTypes.json, 'user-agent': 'wildgate' },
      body: call.body,
    };
    const attempt = (): Promise<Reply> => dispatch(this.#poolFor(url, call), options, signal);
    // The webhook may have closed a pooled connection just as it was taken. Webhooks must bear being called twice.
    const reply = await attempt()
      .catch((error: unknown) => (isReset(error) ? attempt() : Promise.reject(error)))
      .catch((error: NodeJS.ErrnoException) => Promise.reject(explained(error)));
    if (reply.code < 300) return readAll(reply.body, call.maxAnswerBytes);
    discard(reply);
    throw new Error(reply.code < 400 ? 'it sent a redirect, which is not followed' : `it answered ${reply.code}`);
  }

  close(): void {
    for (const { pool } of this.#pools.values()) void pool.destroy();
  }

  #poolFor(url: URL, { clientConfig: { service, caBundle }, certificateName, cluster }: WebhookCall): Pool {
    const through = service && this.#clusterToForwardThrough(cluster);
    const key = JSON.stringify([url.origin, certificateName, caBundle, through && upstreamKey(through)]);
    const known = this.#pools.get(key);
    if (known && known.through?.server === through?.server) return known.pool;
    // As in Go, any certificate of the bundle is a trust anchor, and not only a self-signed one.
    const tls: ConnectionOptions = {
      ca: caOf(caBundle),
      rejectUnauthorized: true,
      allowPartialTrustChain: Boolean(caBundle),
      ...(certificateName && {
        checkServerIdentity: (_host, certificate) => checkServerIdentity(certificateName, certificate),
      }),
    };
    const pool = new Pool(url.origin, {
      keepAliveTimeout: keepAliveMs,
      connect: through
        ? forwardingConnector(through, { ...service, port: service.port ?? 443 }, { ...tls, servername: url.hostname })
        : { ...tls, timeout: connectTimeoutMs },
    });
    this.#pools.set(key, { pool, through });
    return pool;
  }

  #clusterToForwardThrough(cluster: Upstream | undefined): Upstream | undefined {
    if (this.#route === 'port-forward' && !cluster)
      throw new Error('the gateway knows no cluster for its Service. Set podKubeconfig, or give the webhook a URL');
    return this.#route === 'dns' || (!this.#route && cluster && runsIn(cluster)) ? undefined : cluster;
  }
}

const explained = (error: NodeJS.ErrnoException): Error =>
  /CERT|SIGNATURE/.test(String(error.code))
    ? new Error(`its certificate does not verify against its caBundle (${error.message})`, { cause: error })
    : error;

/** Whether this process is in a Pod, and reaches the cluster at the address that Pods have for their own. */
function runsIn(cluster: Upstream): boolean {
  const own = process.env.KUBERNETES_SERVICE_HOST;
  const host = new URL(originOf(cluster)).hostname.replace(/^\[|\]$/g, '');
  return Boolean(own) && (host === own || /^kubernetes(\.default(\.svc(\..+)?)?)?$/.test(host));
}

function urlOf({ url = '', service }: WebhookClientConfig): URL {
  const text = service
    ? `https://${service.name}.${service.namespace}.svc:${service.port ?? 443}${service.path ?? ''}`
    : url;
  if (!text.startsWith('https://') || !URL.canParse(text)) throw new Error('its address is no https:// URL');
  return new URL(text);
}

function caOf(caBundle: string | undefined): string | undefined {
  const pem = caBundle ? Buffer.from(caBundle, 'base64').toString() : undefined;
  if (pem?.includes('-----BEGIN ') === false) throw new Error('its caBundle holds no PEM certificate');
  return pem;
}

/** TLS runs inside the port-forward. The `services/proxy` subresource would not verify the webhook's certificate. */
function forwardingConnector(
  cluster: Upstream,
  service: ServicePort,
  tls: ConnectionOptions,
): buildConnector.connector {
  const open = async (signal: AbortSignal): Promise<TLSSocket> => {
    const stream = await forwardToService(cluster, service, signal);
    const socket = connect({ ...tls, socket: stream }).on('error', () => {});
    socket.once('close', () => stream.destroy());
    try {
      await once(socket, 'secureConnect', { signal: nativeSignal(signal) });
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  };
  const openInTime = callbackify(() => new Lifetime().endAfter(cluster.clock, connectTimeoutMs).run(open));
  return (_target, done) => openInTime((error, socket) => (error ? done(error, null) : done(null, socket)));
}
