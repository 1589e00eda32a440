/** The virtual workspace with no prefix: every cluster of a fleet, or the kubeconfig's workspace on kcp. */
import type { Caller } from '../../auth/caller.ts';
import { constant, derive } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { memoize } from '../../lib/memo.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import { everything } from '../grants/grant.ts';
import type { KcpBackend } from '../kcp/backend.ts';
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

async function openOnKcp(kcp: KcpBackend, caller: Caller | undefined, signal: AbortSignal): Promise<VirtualWorkspace> {
  const home = await kcp.findWorkspace(kcp.servers.workspace, signal);
  if (!home)
    throw unavailable(
      kcp.current.name,
      "it does not exist, or the gateway's credentials may not get its LogicalCluster",
    );
  return {
    home,
    membership: constant(membershipOf([home])),
    delegation: kcp.delegation,
    findUnlisted: async (name, asking) => asMember(await kcp.enterWorkspace(name, caller, asking)),
  };
}

/** It needs no right of its own: each request is made with the caller's identity, and upstream RBAC decides. */
export const root = { traits, openOnFleet, openOnKcp };
