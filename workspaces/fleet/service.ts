/** The members of a virtual workspace that a fleet's clusters ask to join, by creating an object. */
import { combine, derive, eachOf, type Live } from '../../lib/async/live.ts';
import { noSuchVirtualWorkspace } from '../../lib/kube/errors.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import type { Grant } from '../grants/grant.ts';
import type { HomeObject } from '../home-objects.ts';
import {
  type Baseline,
  emptyMembership,
  type Member,
  type Membership,
  type UnsyncedServer,
  type VirtualWorkspace,
  type Workspace,
} from '../membership.ts';
import type { FleetBackend } from './backend.ts';
import { type MembershipRequest, reviewMembership } from './membership-review.ts';

export interface FleetService<Request, Defining> {
  /** The object with which a cluster asks to be a member, and the right that it needs in home. */
  request: Pick<MembershipRequest<Request>, 'resource' | 'shape' | 'right' | 'applies'>;
  /** The object in home that defines the virtual workspace. */
  homeObject: Live<HomeObject<Defining>>;
  /** A cluster whose grant is empty is no member. */
  grantsUnder(object: Defining): { baseline: Baseline; grantOf(requests: readonly Request[]): Grant };
}

export function openFleetService<Request extends KubeObject, Defining>(
  { clusters: { workspaces, fleet }, recheckMs, log }: FleetBackend,
  home: Workspace,
  signal: AbortSignal,
  service: FleetService<Request, Defining>,
): VirtualWorkspace {
  const { homeObject } = service;
  const request = { ...service.request, home, recheckMs, log };
  const clusters = derive(workspaces, (current) => [...current.values()]);
  const reviews = eachOf(clusters, (cluster, following) => reviewMembership(cluster, request, following), signal);

  const membership = combine([homeObject, reviews], (): Membership => {
    if (workspaces.value.get(home.id) !== home)
      return { ...emptyMembership, refusal: noSuchVirtualWorkspace(`workspace ${home.id} has left the fleet`) };
    if (homeObject.value.fallback) return homeObject.value.fallback;
    const grants = service.grantsUnder(homeObject.value.object);
    const members = new Map<string, Member>();
    const unsynced: UnsyncedServer[] = [...fleet.value.unsynced];
    for (const [workspace, result] of reviews.value) {
      if (typeof result === 'string')
        unsynced.push({ workspace, upstream: workspace.upstream, pending: result === 'pending' });
      else if (result.length > 0) {
        const grant = grants.grantOf(result);
        if (grant.length > 0) members.set(workspace.id, { ...workspace, grant, requests: result });
      }
    }
    return { members, unsynced, leftOut: fleet.value.leftOut, baseline: grants.baseline };
  });

  // A provider has no account in its tenants' clusters. The gateway's own credentials are used, limited to the grant.
  return { home, membership, delegation: () => undefined };
}
