import { LRUCache } from 'lru-cache';
import { clusterAnnotation, pathAnnotation } from '../../lib/kube/item.ts';
import { logicalClusterName, logicalClusters } from '../../lib/kube/kcp.ts';
import type { LogicalCluster } from '../../lib/kube/kcp-shapes.ts';
import { inKcpOrder } from '../../lib/kube/kind-order.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { getJson } from '../../upstream/calls.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import { asUnavailable, type Upstream } from '../../upstream/upstream.ts';
import type { Workspace } from '../membership.ts';
import type { KcpServers } from './servers.ts';

/** How long a lookup is cached. A path gets a new id when its workspace is deleted and made again. */
const cacheMs = 5000;

/** kcp's workspaces by id or by path, reached through the kubeconfig's server. */
export class KcpWorkspaces {
  readonly #servers: KcpServers;
  readonly #known = new LRUCache<string, { workspace: Workspace; at: number }>({ max: 1000 });

  constructor(servers: KcpServers) {
    this.#servers = servers;
  }

  /** Gives nothing for a workspace that is missing or that the gateway may not enter: kcp answers both alike. */
  async find(name: string, signal: AbortSignal): Promise<Workspace | undefined> {
    const { clock } = this.#servers;
    const known = this.#known.get(name);
    if (known && clock.now() - known.at < cacheMs) return known.workspace;

    const { upstream } = this.unresolved(name);
    let workspace = known?.workspace;
    try {
      const { metadata } = await getJson<LogicalCluster>(
        upstream,
        pathOf({ ...logicalClusters, name: logicalClusterName }),
        signal,
      );
      // A new workspace can be reached before it has its path annotation.
      const asked = name.includes(':') ? name : undefined;
      const { [clusterAnnotation]: id = name, [pathAnnotation]: annotated = asked } = metadata.annotations ?? {};
      // The workspace's administrator can rewrite the annotation, so a full path that led here is believed instead.
      const path = name.startsWith('root:') ? name : annotated;
      if (workspace?.id !== id || workspace.path !== path) workspace = this.#at(id, path);
    } catch (error) {
      if (hasCode(error, 403, 404)) return void this.#known.delete(name);
      // The shards may well be up while the front-proxy is not.
      if (!workspace) throw asUnavailable(upstream, error);
    }
    this.#known.set(name, { workspace, at: clock.now() });
    return workspace;
  }

  /** A workspace that may not exist, so that only the front-proxy can be asked whether it is ready. */
  unresolved(name: string): Workspace {
    const upstream = { ...this.upstream(name), healthPath: this.#servers.prefix };
    return { id: name, upstream, discoveryCache: new DiscoveryCache(upstream, inKcpOrder) };
  }

  #at(id: string, path?: string): Workspace {
    const upstream = { ...this.upstream(id), name: `workspace ${path ?? id}` };
    return { id, path, upstream, discoveryCache: new DiscoveryCache(upstream, inKcpOrder) };
  }

  upstream(name: string): Upstream {
    const { front, prefix, clock, health } = this.#servers;
    // Under a workspace, /readyz is that of its shard and not the front-proxy's.
    const basePath = `${prefix}/clusters/${name}`;
    return { name: `workspace ${name}`, server: front, basePath, healthPath: basePath, clock, health };
  }
}
