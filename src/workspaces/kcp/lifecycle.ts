import { type LogicalCluster, logicalClusters, type WorkspaceType } from '../../kube/kcp.ts';
import { combine, derive } from '../../kube/live.ts';
import type { Log } from '../../kube/log.ts';
import { onceEach } from '../../kube/memo.ts';
import { sameResource } from '../../kube/resource.ts';
import type { Lifecycle } from '../../kube/url.ts';
import { followType } from '../definition.ts';
import { lifecycleBaseline, lifecycleGrant } from '../lifecycle-grant.ts';
import type { Place, Roster, ServiceEndpoint, VirtualWorkspace } from '../roster.ts';
import type { KcpServers } from './servers.ts';
import { identityOf } from './shard.ts';
import { perShard, shardFeed } from './shard-sources.ts';
import { followShards, membersAmong, unheardAmong } from './shards.ts';

/** An initializer or a terminator on kcp: its type names the shards, and their LogicalClusters are the members. */
export function openLifecycle(
  kcp: { servers: KcpServers; log: Log },
  endpoint: ServiceEndpoint & { type: Lifecycle },
  home: Place,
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

  const termsOf = onceEach((type: WorkspaceType) => {
    const grant = lifecycleGrant(endpoint, type);
    return { grantOf: () => grant, baseline: lifecycleBaseline(grant) };
  });
  const roster = combine([states], (): Roster => {
    if (definition.value.lacking) return definition.value.lacking;
    const { grantOf, baseline } = termsOf(definition.value.object);
    return { members: membersAmong(states.value, grantOf), unheard: unheardAmong(states.value), baseline };
  });

  return {
    home,
    roster,
    // Only the wildcard lists LogicalClusters, and it lists nothing else.
    wildcardSources: (query, viewer) =>
      sameResource(query.kind, logicalClusters)
        ? perShard(states, (shard) => shardFeed(shard, query, viewer))
        : undefined,
  };
}
