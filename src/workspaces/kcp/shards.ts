import { clusterAnnotation, pathAnnotation } from '../../kube/item.ts';
import type { KubeObject } from '../../kube/kcp.ts';
import { constant, derive, eachOf, type Live } from '../../kube/live.ts';
import type { Log } from '../../kube/log.ts';
import type { GroupVersionResource, WorkspaceId } from '../../kube/resource.ts';
import { formatEndpoint } from '../../kube/url.ts';
import { Catalogue } from '../../upstream/catalogue.ts';
import { type Informed, inform } from '../../upstream/informer.ts';
import { Server } from '../../upstream/server.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Place, ServiceEndpoint, Unheard } from '../roster.ts';
import type { KcpServers } from './servers.ts';

/** One shard's virtual endpoint. */
export class Shard {
  /** Its `/clusters/*`. */
  readonly wildcard: Upstream;
  readonly #catalogue: Catalogue | undefined;
  readonly #places = new Map<WorkspaceId, Place>();

  /** On an export's endpoint every workspace has the same discovery, so it is read once. */
  constructor(wildcard: Upstream, { type }: ServiceEndpoint) {
    this.wildcard = wildcard;
    this.#catalogue = type === 'apiexport' ? new Catalogue(wildcard) : undefined;
  }

  /** The workspace that an object of this shard is in. */
  placeOf({ metadata }: KubeObject): Place {
    const { [clusterAnnotation]: id = '', [pathAnnotation]: path } = metadata.annotations ?? {};
    const known = this.#places.get(id);
    if (known && (path === undefined || path === known.path)) return known;
    const upstream = known?.upstream ?? {
      ...this.wildcard,
      name: `workspace ${path ?? id}`,
      basePath: this.wildcard.basePath.replace(/\*$/, id),
    };
    const shard = new URL(upstream.server.connection.origin).host;
    const place = {
      id,
      path,
      shard,
      upstream,
      catalogue: known?.catalogue ?? this.#catalogue ?? new Catalogue(upstream),
    };
    this.#places.set(id, place);
    return place;
  }

  /** Lets go of the workspaces that have left. */
  keepOnly(members: ReadonlyMap<WorkspaceId, unknown>): void {
    for (const id of this.#places.keys()) if (!members.has(id)) this.#places.delete(id);
  }
}

export interface ShardState<T> extends Informed<T> {
  shard: Shard;
}

/** Follows the objects that stand for members, on each shard that `urls` names. */
export function followShards<T extends KubeObject>(
  { servers, log }: { servers: KcpServers; log: Log },
  endpoint: ServiceEndpoint,
  urls: Live<readonly string[]>,
  resource: GroupVersionResource,
  signal: AbortSignal,
): Live<readonly ShardState<T>[]> {
  const follow = (text: string, following: AbortSignal): Live<ShardState<T>> => {
    const url = URL.parse(text);
    const suffix = formatEndpoint(endpoint);
    const path = url?.pathname.replaceAll(/%3a/gi, ':') ?? '';
    const healthPath = path.slice(0, -suffix.length);
    // What comes first must not lead into a workspace or another virtual one.
    const isItsOwn = path.endsWith(suffix) && !/%|\/(clusters|services)(\/|$)/.test(healthPath);
    const server = url && isItsOwn ? servers.shard(url.origin) : undefined;
    const wildcard = {
      name: `shard ${url?.host}`,
      server: server ?? untrusted(servers, text),
      basePath: `${path}/clusters/*`,
      healthPath,
      clock: servers.clock,
    };
    const shard = new Shard(wildcard, endpoint);
    if (server)
      return derive(inform<T>(wildcard, resource, { log, signal: following }), (informed) => ({ ...informed, shard }));
    log.error(
      { url: text },
      "refused an endpoint: it must be this virtual workspace's, over HTTPS, and the kubeconfig must have kcp's CA or a context for its server",
    );
    return constant({ shard, failure: 'its URL is not trusted' });
  };
  return derive(eachOf(urls, follow, signal), (states) => [...states.values()]);
}

/** A server that is closed, so its shard counts as down and nothing is ever sent there. */
function untrusted({ front }: KcpServers, url: string): Server {
  const server = new Server(
    { origin: URL.parse(url)?.origin ?? front.connection.origin, basePath: '' },
    { timeoutMs: 0 },
  );
  server.close("its URL is not trusted; the gateway's log says why");
  return server;
}

export const unheardAmong = (states: readonly ShardState<unknown>[]): Unheard[] =>
  states
    .filter(({ objects }) => !objects)
    .map(({ shard, failure }) => ({ upstream: shard.wildcard, pending: !failure }));
