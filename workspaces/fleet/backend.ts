import type { Caller, User } from '../../lib/kube/identity.ts';
import { derive } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { everything } from '../grants/grant.ts';
import { type Backend, emptyMembership, type VirtualWorkspace } from '../membership.ts';
import type { Clusters } from './clusters.ts';
import { exportMembership, lifecycleMembership } from './members.ts';

const homePrefix = 'wildgate:home:';

/** Each context of a kubeconfig is a workspace. */
export function fleetBackend(clusters: Clusters, options: { recheckMs: number; log: Log }): Backend {
  const fleet = { workspaces: clusters.workspaces, ...options };
  const root: VirtualWorkspace = {
    get home() {
      return clusters.home;
    },
    membership: derive(clusters.workspaces, (workspaces) => ({
      ...emptyMembership,
      members: new Map([...workspaces].map(([id, workspace]) => [id, { ...workspace, grant: everything }])),
    })),
  };

  /** Home's service account `ops/deployer` is not the one of that name in another cluster. */
  const userIn = (workspace: WorkspaceId | undefined, { user, rights }: Caller): User =>
    rights.of === 'home' && workspace !== clusters.homeId
      ? { name: homePrefix + user.name, groups: user.groups.map((group) => homePrefix + group) }
      : user;

  return {
    annotatesObjects: true,
    get current() {
      return clusters.home.upstream;
    },
    root: async () => root,
    findWorkspace: async (name) => clusters.workspaces.value.get(name),
    open: ({ type, name }, home, signal) => ({
      home,
      membership:
        type === 'apiexport'
          ? exportMembership(fleet, home, name, signal)
          : lifecycleMembership(fleet, home, type, name, signal),
    }),
    userIn,
    // A provider has no account in its tenants' clusters: there the grant stands in for RBAC.
    delegation: (workspace, caller, through) =>
      through !== 'root' || caller.rights.of === 'gateway' ? undefined : { impersonate: userIn(workspace, caller) },
  };
}
