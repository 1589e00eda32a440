/** `/services/migratingworkspaces`: on kcp, the workspaces that are moving between shards, each of which can be dumped. */
import { combine, derive } from '../../lib/async/live.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { isWorkspaceName } from '../../lib/kube/url.ts';
import { oneKindBaseline } from '../grants/one-kind.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { identityOf } from '../kcp/shard.ts';
import { followShardUrls, upstreamOnShard } from '../kcp/shard-services.ts';
import { followShards, unsyncedAmong } from '../kcp/shards.ts';
import type { Member, Membership, VirtualWorkspace, Workspace } from '../membership.ts';
import type { ServiceDefinition } from './definition.ts';

const service = 'migratingworkspaces';
const group = 'migration.kcp.io';
const migrations = { group, version: 'v1alpha1', resource: 'logicalclustermigrations' } as const;
const dumps = { group, version: 'v1alpha1', resource: 'logicalclusterdumps' } as const;

interface Migration extends KubeObject {
  spec?: { logicalCluster?: string };
  status?: { phase?: string; originShard?: string };
}

const baseline = oneKindBaseline({
  ...dumps,
  kind: 'LogicalClusterDump',
  singular: 'logicalclusterdump',
  namespaced: false,
  verbs: ['create'],
  subresources: [],
  schema: undefined,
});

export const migrating: ServiceDefinition = {
  url: { service, shape: '', parse: () => ({ workspace: 'root' }), format: () => '' },
  traits: { wholeClusters: false, exportsKinds: false, isLifecycle: false, withoutHome: true },
  // kcp gives this right to the one group that may dump. It checks the group itself, as each dump is sent as its caller.
  requiredRight: () => ({ verb: 'create', group, resource: dumps.resource, name: '' }),
  insteadOnFleet: 'Only kcp moves workspaces between shards',
  openOnKcp,
};

/**
 * The members are found from the LogicalClusterMigrations of all shards. Both shards of a migration answer a dump, but
 * only the origin's is whole, and only until the phase `Migrating` ends.
 */
function openOnKcp(kcp: KcpBackend, home: Workspace, _name: string, signal: AbortSignal): VirtualWorkspace {
  const shardUrls = followShardUrls(kcp, signal);
  const path = `/services/apiexport/${home.id}/${group}`;
  const urls = derive(shardUrls, (found) =>
    found.fallback ? [] : Array.from(found.object.values(), (url) => url + path),
  );
  const states = followShards(kcp, urls, { path, resource: migrations, trim, sharesDiscovery: false }, signal);

  function memberOf({ spec, status }: Migration, known: ReadonlyMap<string, string>): [string, Member][] {
    const id = spec?.logicalCluster ?? '';
    if (status?.phase !== 'Migrating' || !isWorkspaceName(id)) return [];
    const origin = known.get(status.originShard ?? '');
    const upstream = upstreamOnShard(kcp, origin, `/services/${service}/clusters/${id}`, `workspace ${id}`);
    if (!upstream) return [];
    const shard = new URL(upstream.server.connection.origin).host;
    // kcp serves no discovery here.
    return [[id, { id, shard, upstream, discoveryCache: home.discoveryCache, grant: baseline.offered }]];
  }

  const membership = combine([states], (): Membership => {
    if (shardUrls.value.fallback) return shardUrls.value.fallback;
    const known = shardUrls.value.object;
    const all = states.value.flatMap(({ objects = [] }) =>
      Array.from(objects, ([, inWorkspace]) => inWorkspace).flat(),
    );
    const members = new Map(all.flatMap((migration) => memberOf(migration, known)));
    return { members, unsynced: unsyncedAmong(states.value), baseline };
  });

  return { home, membership, delegation: kcp.delegation };
}

const trim = (migration: Migration): Migration => ({
  metadata: identityOf(migration),
  spec: migration.spec,
  status: { phase: migration.status?.phase, originShard: migration.status?.originShard },
});
