import { type LogicalCluster, logicalClusters, type WorkspaceType } from '../../lib/kube/kcp.ts';
import { combine, derive } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import { memoize } from '../../lib/memo.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import type { Lifecycle } from '../../lib/kube/url.ts';
import { followType } from '../home-objects.ts';
import { lifecycleBaseline, lifecycleGrant } from '../grants/lifecycle.ts';
import type { Workspace, Membership, ServiceEndpoint, VirtualWorkspace } from '../membership.ts';
import type { KcpServers } from '../kcp/servers.ts';
import { identityOf } from '../kcp/shard.ts';
import { perShard, shardSource } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unsyncedAmong } from '../kcp/shards.ts';

/** An initializer or a terminator on kcp: its type names the shards, and their LogicalClusters are the members. */
export function openLifecycle(
  kcp: { servers: KcpServers; log: Log },
  endpoint: ServiceEndpoint & { type: Lifecycle },
  home: Workspace,
  signal: AbortSignal,
): VirtualWorkspace {
  const definition = followType(home, endpoint.name, kcp.log, signal);
  const urls = derive(definition, (defined) =>
    (defined.lacking ? [] : (defined.object.status?.virtualWorkspaces ?? []))
      .filter(({ type = 'initializing' }) => type === endpoint.type)
      .map(({ url }) => url),
  );
  const states = followShards<LogicalCluster>(
    kcp,
    endpoint,
    urls,
    { resource: logicalClusters, trim: (cluster) => ({ metadata: identityOf(cluster) }) },
    signal,
  );

  const termsOf = memoize((type: WorkspaceType) => {
    const grant = lifecycleGrant(endpoint, type);
    return { grantOf: () => grant, baseline: lifecycleBaseline(grant) };
  });
  const membership = combine([states], (): Membership => {
    if (definition.value.lacking) return definition.value.lacking;
    const { grantOf, baseline } = termsOf(definition.value.object);
    return { members: membersAmong(states.value, grantOf), unsynced: unsyncedAmong(states.value), baseline };
  });

  return {
    home,
    membership,
    // Only the wildcard lists LogicalClusters, and it lists nothing else.
    wildcardSources: (query, reader) =>
      sameResource(query.kind, logicalClusters)
        ? perShard(states, (shard) => shardSource(shard, query, reader))
        : undefined,
  };
}
