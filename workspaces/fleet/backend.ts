import type { Caller, User } from '../../lib/kube/identity.ts';
import { derive } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { everything } from '../grants/grant.ts';
import { type Backend, emptyRoster, type VirtualWorkspace } from '../membership.ts';
import type { Clusters } from './clusters.ts';
import { exportRoster, lifecycleRoster } from './members.ts';

const homePrefix = 'wildgate:home:';

/** Each context of a kubeconfig is a workspace. */
export function fleetBackend(clusters: Clusters, options: { recheckMs: number; log: Log }): Backend {
  const fleet = { places: clusters.places, ...options };
  const root: VirtualWorkspace = {
    get home() {
      return clusters.home;
    },
    roster: derive(clusters.places, (places) => ({
      ...emptyRoster,
      members: new Map([...places].map(([id, place]) => [id, { ...place, grant: everything }])),
    })),
  };

  /** Home's service account `ops/deployer` is not the one of that name in another cluster. */
  const userIn = (workspace: WorkspaceId | undefined, { user, rights }: Caller): User =>
    rights.of === 'home' && workspace !== clusters.homeId
      ? { name: homePrefix + user.name, groups: user.groups.map((group) => homePrefix + group) }
      : user;

  return {
    marksObjects: true,
    get current() {
      return clusters.home.upstream;
    },
    root: async () => root,
    place: async (name) => clusters.places.value.get(name),
    open: ({ type, name }, home, signal) => ({
      home,
      roster:
        type === 'apiexport'
          ? exportRoster(fleet, home, name, signal)
          : lifecycleRoster(fleet, home, type, name, signal),
    }),
    userIn,
    // A provider has no account in its tenants' clusters: there the grant stands in for RBAC.
    delegation: (workspace, caller, through) =>
      through !== 'root' || caller.rights.of === 'gateway' ? undefined : { impersonate: userIn(workspace, caller) },
  };
}
