/**
 * `/services/initializingworkspaces/<workspace>:<type>`: the workspaces that wait for a WorkspaceType's initializer.
 * `/services/terminatingworkspaces/<workspace>:<type>` is the same for its terminator.
 */
import { combine, derive } from '../../lib/async/live.ts';
import { logicalClusterName, logicalClusters, workspaceTypes } from '../../lib/kube/kcp.ts';
import { type LogicalCluster, shapes, type WorkspaceType } from '../../lib/kube/kcp-shapes.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import { memoize } from '../../lib/memo.ts';
import { typeObject } from '../endpoint-object.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import { openFleetService } from '../fleet/service.ts';
import { isWaitingFor, type Lifecycle, lifecycleBaseline, lifecycleGrant, lifecycles } from '../grants/lifecycle.ts';
import { followType } from '../home-objects.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { identityOf } from '../kcp/shard.ts';
import { perShard, shardSource } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unsyncedAmong } from '../kcp/shards.ts';
import type { Membership, VirtualWorkspace, Workspace } from '../membership.ts';
import { type ServiceDefinition, servicePath, type ServiceUrl } from './definition.ts';

const { group, resource } = workspaceTypes;

const urlOf = (lifecycle: Lifecycle): ServiceUrl => ({
  service: `${lifecycle}workspaces`,
  shape: '<workspace>:<type>',
  parse(next) {
    const target = next();
    const colon = target.lastIndexOf(':');
    return { workspace: target.slice(0, Math.max(colon, 0)), name: target.slice(colon + 1) };
  },
  format: ({ workspace, name }) => `${workspace}:${name}`,
});

const define = (lifecycle: Lifecycle): ServiceDefinition => ({
  url: urlOf(lifecycle),
  traits: { wholeClusters: false, exportsKinds: false, isLifecycle: true },
  requiredRight: (name) => ({ verb: lifecycles[lifecycle].verb, group, resource, name }),
  openOnFleet: openOnFleet.bind(undefined, lifecycle),
  openOnKcp: openOnKcp.bind(undefined, lifecycle),
});

export const initializing = define('initializing');
export const terminating = define('terminating');

/** A cluster is a member while its LogicalCluster waits for the type, and home allows it to `use` that type. */
function openOnFleet(
  lifecycle: Lifecycle,
  fleet: FleetBackend,
  home: Workspace,
  name: string,
  signal: AbortSignal,
): VirtualWorkspace {
  const request = {
    resource: logicalClusters,
    shape: shapes.logicalCluster,
    right: { verb: 'use', group, resource, name },
    applies: (cluster: LogicalCluster): boolean =>
      cluster.metadata.name === logicalClusterName && isWaitingFor(lifecycle, `${home.id}:${name}`, cluster),
  };
  // The binder sets this phase only once it knows that the tenant deleted the LogicalCluster, and not its CRD.
  const isInLifecyclePhase = ({ status }: LogicalCluster): boolean =>
    lifecycle !== 'terminating' || status?.phase === 'Terminating';
  const service = openFleetService(fleet, home, signal, {
    request,
    homeObject: followType(home, name, fleet.log, signal),
    grantsUnder(type) {
      const grant = lifecycleGrant({ type: lifecycle, workspace: home.id }, type);
      return {
        baseline: lifecycleBaseline(grant),
        grantOf: (clusters) =>
          type.spec?.[lifecycles[lifecycle].flag] && clusters.some(isInLifecyclePhase) ? grant : [],
      };
    },
  });
  return { ...service, endpointObject: typeObject(home, name, lifecycle) };
}

/** The type's status names the shards, and the LogicalClusters that each shard lists are the members. */
function openOnKcp(
  lifecycle: Lifecycle,
  kcp: KcpBackend,
  home: Workspace,
  name: string,
  signal: AbortSignal,
): VirtualWorkspace {
  const homeObject = followType(home, name, kcp.log, signal);
  const urls = derive(homeObject, (found) =>
    (found.fallback ? [] : (found.object.status?.virtualWorkspaces ?? []))
      .filter(({ type = 'initializing' }) => type === lifecycle)
      .map(({ url }) => url),
  );
  const path = servicePath(urlOf(lifecycle), { workspace: home.id, name });
  const trim = (cluster: LogicalCluster): LogicalCluster => ({ metadata: identityOf(cluster) });
  const states = followShards(kcp, urls, { path, resource: logicalClusters, trim, sharesDiscovery: false }, signal);

  const grantsUnder = memoize((type: WorkspaceType) => {
    const grant = lifecycleGrant({ type: lifecycle, workspace: home.id }, type);
    return { grantOf: () => grant, baseline: lifecycleBaseline(grant) };
  });
  const membership = combine([states], (): Membership => {
    if (homeObject.value.fallback) return homeObject.value.fallback;
    const { grantOf, baseline } = grantsUnder(homeObject.value.object);
    return { members: membersAmong(states.value, grantOf), unsynced: unsyncedAmong(states.value), baseline };
  });

  return {
    home,
    membership,
    endpointObject: typeObject(home, name, lifecycle),
    delegation: kcp.delegation,
    // Only kcp's wildcard lists LogicalClusters, and it lists nothing else.
    wildcardSources: (query, reader) =>
      sameResource(query.kind, logicalClusters)
        ? perShard(states, (shard) => shardSource(shard, query, reader))
        : undefined,
  };
}
