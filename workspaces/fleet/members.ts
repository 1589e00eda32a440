/** Exports and lifecycles on a fleet. */
import { noSuchVirtualWorkspace } from '../../lib/kube/errors.ts';
import { shapes } from '../../lib/kube/kcp-shapes.ts';
import {
  type APIBinding,
  apiBindings,
  apiExports,
  type KubeObject,
  type LogicalCluster,
  logicalClusterName,
  logicalClusters,
  orphanFinalizer,
  workspaceTypes,
} from '../../lib/kube/kcp.ts';
import { combine, derive, eachOf, type Live } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import type { Lifecycle } from '../../lib/kube/url.ts';
import { type Definition, followExport, followType } from '../home-objects.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import { isWaitingFor, lifecycleBaseline, lifecycleGrant, lifecycles } from '../grants/lifecycle.ts';
import {
  type Baseline,
  emptyMembership,
  type Member,
  type Workspace,
  type Membership,
  type UnsyncedServer,
} from '../membership.ts';
import { type MembershipRequest, reviewMembership } from './membership-review.ts';

export interface Fleet {
  workspaces: Live<ReadonlyMap<string, Workspace>>;
  recheckMs: number;
  log: Log;
}

export function exportMembership(fleet: Fleet, home: Workspace, name: string, signal: AbortSignal): Live<Membership> {
  const request = {
    resource: apiBindings,
    shape: shapes.apiBinding,
    right: { verb: 'bind', group: apiExports.group, resource: apiExports.resource, name },
    applies({ metadata, spec }: APIBinding, cluster: Workspace): boolean {
      // An orphaning deletion leaves the provider nothing to clean up.
      if (metadata.deletionTimestamp && metadata.finalizers?.includes(orphanFinalizer)) return false;
      const wanted = spec?.reference?.export;
      return wanted?.name === name && (wanted.path || cluster.id) === home.id;
    },
  };
  return followMembers(
    fleet,
    home,
    request,
    followExport(home, name, fleet.log, signal),
    signal,
    ({ apiExport, baseline }) => ({
      baseline,
      grant: (bindings) => bindings.flatMap((binding) => exportGrant(apiExport, binding)),
    }),
  );
}

export function lifecycleMembership(
  fleet: Fleet,
  home: Workspace,
  lifecycle: Lifecycle,
  name: string,
  signal: AbortSignal,
): Live<Membership> {
  const fullName = `${home.id}:${name}`;
  const request = {
    resource: logicalClusters,
    shape: shapes.logicalCluster,
    right: { verb: 'use', group: workspaceTypes.group, resource: workspaceTypes.resource, name },
    applies: (cluster: LogicalCluster): boolean =>
      cluster.metadata.name === logicalClusterName && isWaitingFor(lifecycle, fullName, cluster),
  };
  return followMembers(fleet, home, request, followType(home, name, fleet.log, signal), signal, (type) => {
    const grant = lifecycleGrant({ type: lifecycle, workspace: home.id }, type);
    // The binder sets this phase only once it knows that the tenant deleted the LogicalCluster, and not its CRD.
    const hasBegun = ({ status }: LogicalCluster): boolean =>
      lifecycle !== 'terminating' || status?.phase === 'Terminating';
    return {
      baseline: lifecycleBaseline(grant),
      grant: (clusters) => (type.spec?.[lifecycles[lifecycle].flag] && clusters.some(hasBegun) ? grant : []),
    };
  });
}

function followMembers<T extends KubeObject, D>(
  { workspaces, recheckMs, log }: Fleet,
  home: Workspace,
  asking: Pick<MembershipRequest<T>, 'resource' | 'shape' | 'right' | 'applies'>,
  definition: Live<Definition<D>>,
  signal: AbortSignal,
  termsOf: (defined: D) => { baseline: Baseline; grant(requests: readonly T[]): Grant },
): Live<Membership> {
  const request = { ...asking, home, recheckMs, log };
  const clusters = derive(workspaces, (current) => [...current.values()]);
  const results = eachOf(clusters, (cluster, following) => reviewMembership(cluster, request, following), signal);

  return combine([definition, results], (): Membership => {
    if (workspaces.value.get(home.id) !== home)
      return { ...emptyMembership, refusal: noSuchVirtualWorkspace(`workspace ${home.id} has left the fleet`) };
    if (definition.value.lacking) return definition.value.lacking;
    const terms = termsOf(definition.value.object);
    const members = new Map<string, Member>();
    const unsynced: UnsyncedServer[] = [];
    for (const [workspace, result] of results.value) {
      if (typeof result === 'string')
        unsynced.push({ workspace, upstream: workspace.upstream, pending: result === 'pending' });
      else if (result.length > 0) {
        const grant = terms.grant(result);
        if (grant.length > 0) members.set(workspace.id, { ...workspace, grant });
      }
    }
    return { members, unsynced, baseline: terms.baseline };
  });
}
