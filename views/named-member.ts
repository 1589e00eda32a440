/** Finds the member that a request names, and tells a member that has finished its lifecycle from a forbidden one. */
import { within } from '../lib/async/clock.ts';
import { notFound } from '../lib/kube/errors.ts';
import { logicalClusters } from '../lib/kube/kcp.ts';
import { type ApiRequest, sameResource } from '../lib/kube/resource.ts';
import { hasCode } from '../lib/kube/status.ts';
import type { VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { ViewContext } from './view.ts';

/** To an initializer or a terminator, the LogicalCluster of a workspace that has left is 404, so that it stops retrying. */
export async function namedMember(
  { virtualWorkspace, signal }: ViewContext,
  name: string,
  request?: ApiRequest,
): Promise<WorkspaceClient> {
  try {
    return await virtualWorkspace.member(name, signal);
  } catch (error) {
    const wasInScope = virtualWorkspace.caller.scope.workspaces?.includes(name) ?? !virtualWorkspace.isMember(name);
    throw hasCode(error, 403) && request && isLifecycleCluster(virtualWorkspace, request) && wasInScope
      ? notFound(request, request.name ?? '')
      : error;
  }
}

/** kcp closes a workspace to its initializer up to this long before the gateway sees that it has left. */
const leavingMs = 1000;

/** Whether a workspace refused the request for its LogicalCluster only because it has just left. */
export async function hasJustLeft(
  { virtualWorkspace, services, signal }: ViewContext,
  { isMember }: WorkspaceClient,
  request: ApiRequest,
): Promise<boolean> {
  return (
    isLifecycleCluster(virtualWorkspace, request) &&
    within(services.clock, leavingMs, isMember, (member) => !member, signal)
  );
}

const isLifecycleCluster = ({ traits }: VirtualWorkspaceClient, request: ApiRequest): boolean =>
  traits.isLifecycle && request.name !== undefined && sameResource(request, logicalClusters);
