/** Finds a shard's virtual workspaces by the shard's name, for the kinds whose URLs no slice or type lists. */
import { derive, type Live } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { inform } from '../../upstream/informer.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { type HomeObject, whileUnread } from '../home-objects.ts';
import { emptyMembership } from '../membership.ts';
import type { KcpBackend } from './backend.ts';

export const shards = { group: 'core.kcp.io', version: 'v1alpha1', resource: 'shards' } as const;

export interface ShardObject extends KubeObject {
  spec?: { baseURL?: string; virtualWorkspaceURL?: string };
}

/** What goes before `/services/` on the shard. */
export const servicesUrlOf = ({ spec }: ShardObject): string =>
  (spec?.virtualWorkspaceURL ?? spec?.baseURL ?? '').replace(/\/+$/, '');

/** Each shard's `servicesUrlOf`, by the shard's name. */
export function followShardUrls(kcp: KcpBackend, signal: AbortSignal): Live<HomeObject<ReadonlyMap<string, string>>> {
  const root = kcp.unresolved('root');
  return derive(inform<ShardObject>(root.upstream, shards, { log: kcp.log, signal }), (informed) => {
    if (informed.forbidden && !informed.objects) {
      const why = 'the gateway cannot find its shard. Let it list and watch the Shards in root';
      return { fallback: { ...emptyMembership, refusal: unavailable('This virtual workspace', why) } };
    }
    const unread = whileUnread(root, informed);
    if (unread) return { fallback: unread };
    return { object: new Map(informed.objects?.map((shard) => [shard.metadata.name, servicesUrlOf(shard)])) };
  });
}

/** `path` under a shard's URL. Undefined without a URL, or for one that may not be sent credentials. */
export function upstreamOnShard(
  { servers }: KcpBackend,
  shardUrl: string | undefined,
  path: string,
  name: string,
): Upstream | undefined {
  const url = URL.parse(shardUrl ?? '');
  const server = url && servers.shard(url.origin);
  if (!server) return undefined;
  const healthPath = url.pathname.replace(/\/+$/, '');
  return { name, server, basePath: healthPath + path, healthPath, clock: servers.clock, health: servers.health };
}

export const unknownShard = (workspace: string): StatusError =>
  unavailable(
    `workspace ${workspace}`,
    "its shard is not among root's Shards, or the kubeconfig has neither kcp's CA nor a context for that shard's HTTPS URL",
  );
