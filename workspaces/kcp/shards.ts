import { constant, derive, eachOf, type Live } from '../../lib/async/live.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { GroupVersionResource } from '../../lib/kube/resource.ts';
import { informAs, type InformerState } from '../../upstream/informer.ts';
import { Server } from '../../upstream/server.ts';
import type { Member, Members, UnsyncedServer } from '../membership.ts';
import type { KcpBackend } from './backend.ts';
import type { KcpServers } from './servers.ts';
import { type ByWorkspace, byWorkspace, type GrantOf, Shard, type ShardOptions } from './shard.ts';

export interface ShardState<T> extends InformerState<T, ByWorkspace<T>> {
  shard: Shard;
}

/** How a virtual workspace is served on each shard. */
export interface ShardEndpoint<T> extends ShardOptions {
  /** The virtual workspace's path, in which each shard's URL must end. */
  path: string;
  /** The resource whose objects make their workspaces members. */
  resource: GroupVersionResource;
  /** Drops the parts of such an object that are never read. */
  trim: (object: T) => T;
}

/** Follows the objects that make workspaces members, on each shard that `urls` names. */
export function followShards<T extends KubeObject>(
  { servers, log }: KcpBackend,
  urls: Live<readonly string[]>,
  { path: suffix, resource, trim, sharesDiscovery }: ShardEndpoint<T>,
  signal: AbortSignal,
): Live<readonly ShardState<T>[]> {
  const follow = (text: string, following: AbortSignal): Live<ShardState<T>> => {
    const url = URL.parse(text);
    const path = url?.pathname.replaceAll(/%3a/gi, ':') ?? '';
    const healthPath = path.slice(0, -suffix.length);
    // The part before the suffix must not lead into a workspace or another virtual workspace.
    const isItsOwn = path.endsWith(suffix) && !/%|\/(clusters|services)(\/|$)/.test(healthPath);
    const server = url && isItsOwn ? servers.shard(url.origin) : undefined;
    const wildcard = {
      name: `shard ${url?.host}`,
      server: server ?? untrusted(servers, text),
      basePath: `${path}/clusters/*`,
      healthPath,
      clock: servers.clock,
      health: servers.health,
    };
    const shard = new Shard(wildcard, { sharesDiscovery });
    if (server) {
      const informed = informAs<T, ByWorkspace<T>>(
        wildcard,
        resource,
        { log, signal: following },
        { trim, collect: (_store, revisions, previous) => byWorkspace(revisions, previous) },
      );
      return derive(informed, (state) => ({ ...state, shard }));
    }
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

export const unsyncedAmong = (states: readonly ShardState<unknown>[]): UnsyncedServer[] =>
  states
    .filter(({ objects }) => !objects)
    .map(({ shard, failure }) => ({ upstream: shard.wildcard, pending: !failure }));

/** The members of all shards. Where two have the same one, the later counts. */
export function membersAmong<T extends KubeObject>(states: readonly ShardState<T>[], grantOf: GrantOf<T>): Members {
  const shards = states.map(({ shard, objects }) => ({ shard, members: shard.update(objects, grantOf) }));
  const get = (id = ''): Member | undefined => shards.findLast(({ members }) => members.get(id))?.members.get(id);
  return {
    get,
    has: (id) => get(id) !== undefined,
    values: () => new Map(shards.flatMap(({ members }) => [...members])).values(),
    withPath: (path) =>
      shards
        .flatMap(({ shard }) => shard.idsAt(path))
        .map(get)
        .find((member) => member?.path === path),
  };
}
