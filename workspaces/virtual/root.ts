/** The virtual workspace with no prefix: every cluster of a fleet, or on kcp the kubeconfig's workspace or those that a token names. */
import type { Caller } from '../../auth/caller.ts';
import { constant, derive } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { memoize } from '../../lib/memo.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import { everything } from '../grants/grant.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { followNamed } from '../kcp/named-workspaces.ts';
import { emptyMembership, type Member, type Membership, type VirtualWorkspace, type Workspace } from '../membership.ts';
import type { Traits } from './definition.ts';

const traits: Traits = { wholeClusters: true, exportsKinds: false, isLifecycle: false };

const asMember = (workspace: Workspace): Member => ({ ...workspace, grant: everything });

const membershipOf = (workspaces: Iterable<Workspace>): Membership => ({
  ...emptyMembership,
  members: new Map(Array.from(workspaces, (workspace) => [workspace.id, asMember(workspace)])),
});

const openOnFleet = memoize(
  ({ clusters, delegation }: FleetBackend): VirtualWorkspace => ({
    get home() {
      return clusters.home;
    },
    membership: derive(clusters.fleet, ({ workspaces, unsynced, leftOut }) => ({
      ...membershipOf(workspaces.values()),
      unsynced,
      leftOut,
    })),
    delegation,
  }),
);

const onlyHome = memoize((home: Workspace) => {
  const name = home.path ?? home.id;
  const warning = `This covers only workspace ${name}. /services/subtree/${name} covers all workspaces beneath it too.`;
  return constant({ ...membershipOf([home]), warning });
});

async function openOnKcp(kcp: KcpBackend, caller: Caller | undefined, signal: AbortSignal): Promise<VirtualWorkspace> {
  const home = await kcp.findWorkspace(kcp.servers.workspace, signal);
  if (!home)
    throw unavailable(
      kcp.current.name,
      "it does not exist, or the gateway's credentials may not get its LogicalCluster",
    );
  const named = caller?.scope.workspaces;
  return {
    home,
    membership: named ? await followNamed(kcp, named, caller, signal) : onlyHome(home),
    delegation: kcp.delegation,
    findUnlisted: async (name, asking) => asMember(await kcp.enterWorkspace(name, caller, asking)),
  };
}

/** It needs no right of its own: each request is made with the caller's identity, and upstream RBAC decides. */
export const root = { traits, openOnFleet, openOnKcp };
