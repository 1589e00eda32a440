/** `/services/apiresourceschema/<workspace>`: on kcp, the schemas of all the exports that one workspace is bound to. */
import { combine, constant } from '../../lib/async/live.ts';
import { noSuchVirtualWorkspace } from '../../lib/kube/errors.ts';
import { apiBindings, apiResourceSchemas, logicalClusterName, logicalClusters } from '../../lib/kube/kcp.ts';
import type { LogicalCluster } from '../../lib/kube/kcp-shapes.ts';
import { inform } from '../../upstream/informer.ts';
import { readVerbs } from '../grants/grant.ts';
import { oneKindBaseline } from '../grants/one-kind.ts';
import { whileUnread } from '../home-objects.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { polledSource } from '../kcp/polled-source.ts';
import { followShardUrls, unknownShard, upstreamOnShard } from '../kcp/shard-services.ts';
import { emptyMembership, type Member, type Membership, type VirtualWorkspace, type Workspace } from '../membership.ts';
import { sourceKey } from '../sources/source.ts';
import { type ServiceDefinition, servicePath, type ServiceUrl } from './definition.ts';

const shardAnnotation = 'core.kcp.io/shard';
/** kcp's watch of these schemas closes at once, so the gateway lists them this often for an open watch. */
const pollMs = 2000;

const url: ServiceUrl = {
  service: 'apiresourceschema',
  shape: '<workspace>',
  parse: (next) => ({ workspace: next() }),
  format: ({ workspace }) => workspace,
};

const baseline = oneKindBaseline({
  ...apiResourceSchemas,
  kind: 'APIResourceSchema',
  singular: 'apiresourceschema',
  namespaced: false,
  verbs: readVerbs,
  subresources: [],
  schema: undefined,
});

export const apiResourceSchema: ServiceDefinition = {
  url,
  traits: { wholeClusters: false, exportsKinds: false, isLifecycle: false, withoutHome: true },
  requiredRight: () => ({ verb: 'get', group: apiBindings.group, resource: apiBindings.resource, name: '' }),
  insteadOnFleet: "A bound schema is a CRD in the tenant's own cluster, with the label wildgate.dev/crd=binding",
  openOnKcp,
};

/** The workspace is the only member. Its LogicalCluster names the shard that has its bindings. */
function openOnKcp(kcp: KcpBackend, home: Workspace, name: string, signal: AbortSignal): VirtualWorkspace {
  const { id, path = id } = home;
  const { log } = kcp;
  const shardUrls = followShardUrls(kcp, signal);
  const clusters = inform<LogicalCluster>(home.upstream, logicalClusters, { name: logicalClusterName, log, signal });
  const basePath = `${servicePath(url, { workspace: id, name })}/clusters/${id}`;

  const membership = combine([shardUrls, clusters], (): Membership => {
    if (shardUrls.value.fallback) return shardUrls.value.fallback;
    const unread = whileUnread(home, clusters.value);
    const cluster = clusters.value.objects?.[0];
    if (!cluster) return unread ?? { ...emptyMembership, refusal: noSuchVirtualWorkspace(`workspace ${path} is gone`) };
    const urls = shardUrls.value.object;
    const shardUrl =
      urls.size === 1 ? [...urls.values()][0] : urls.get(cluster.metadata.annotations?.[shardAnnotation] ?? '');
    const upstream = upstreamOnShard(kcp, shardUrl, basePath, home.upstream.name);
    if (!upstream) return { ...emptyMembership, refusal: unknownShard(path) };
    const shard = new URL(upstream.server.connection.origin).host;
    const member: Member = { ...home, shard, upstream, grant: baseline.offered };
    return { members: new Map([[id, member]]), unsynced: [], baseline };
  });

  return {
    home,
    membership,
    // kcp allows no impersonation here. The access review is the one that kcp would make.
    delegation: (workspace, caller) => (caller.rights.of === 'home' ? kcp.delegation(workspace, caller) : undefined),
    wildcardSources(query, reader) {
      const upstream = () => {
        const member = membership.value.members.get(id);
        if (!member) throw unknownShard(path);
        return { ...member.upstream, as: reader.as };
      };
      const source = polledSource({ key: sourceKey(basePath), workspace: id, upstream, query, pollMs });
      return constant(reader.sees(home) ? [source] : []);
    },
  };
}
