import type { Caller } from '../../auth/caller.ts';
import { noLabels } from '../../lib/kube/member-labels.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { User } from '../../lib/kube/user.ts';
import type { Log } from '../../lib/log.ts';
import type { Backend } from '../backend.ts';
import { serverNotSynced } from '../sources/member-source.ts';
import type { Clusters } from './clusters.ts';

export interface FleetBackend extends Backend {
  readonly type: 'fleet';
  readonly clusters: Clusters;
  /** How often a member's right to `bind` or `use` is checked again. */
  readonly recheckMs: number;
}

const homePrefix = 'wildgate:home:';

/** Plain clusters, each of which is a workspace. */
export function fleetBackend(clusters: Clusters, { recheckMs, log }: { recheckMs: number; log: Log }): FleetBackend {
  /** Home's service account `ops/deployer` must not get the rights of the one with that name in another cluster. */
  const userIn = (workspace: WorkspaceId | undefined, { user, rights }: Caller): User =>
    (rights.of === 'home' || rights.of === 'pod') && workspace !== clusters.homeId
      ? { name: homePrefix + user.name, groups: user.groups.map((group) => homePrefix + group) }
      : user;

  return {
    type: 'fleet',
    clusters,
    recheckMs,
    log,
    annotatesObjects: true,
    get current() {
      return clusters.home.upstream;
    },
    async findWorkspace(name) {
      const { workspaces, unsynced, leftOut } = clusters.fleet.value;
      if (!workspaces.has(name) && (unsynced.length > 0 || leftOut.some(({ id }) => id === name)))
        throw serverNotSynced();
      return workspaces.get(name);
    },
    labelsOf: ({ id }) => clusters.fleet.value.labels.get(id) ?? noLabels,
    userIn,
    delegation: (workspace, caller) =>
      caller.rights.of === 'gateway' ? undefined : { impersonate: userIn(workspace, caller) },
  };
}
