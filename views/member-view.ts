import { within } from '../lib/async/clock.ts';
import { notFound, notGranted, notServed } from '../lib/kube/errors.ts';
import { logicalClusters } from '../lib/kube/kcp.ts';
import { type ApiRequest, pathOf, sameResource } from '../lib/kube/resource.ts';
import { hasCode } from '../lib/kube/status.ts';
import type { VirtualWorkspaceClient, Coverage } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { Call, CollectionPlan, View } from '../routes/request-context.ts';
import { isInBaseline, lookUp } from '../workspaces/discovery/served-kinds.ts';

/** One member, with its names as they are. */
export function memberView(call: Call, workspace: WorkspaceClient): View {
  const coverage = { one: workspace };
  return {
    coverage,
    async collection(request) {
      if (!workspace.allows(request)) throw notGranted(request, workspace.id);
      return planAsItIs(call, coverage, request);
    },
    object: async (request) => ({ request, workspace }),
  };
}

/** A list or a watch that needs no translation. */
export async function planAsItIs(
  { virtualWorkspace, signal }: Call,
  coverage: Coverage,
  request: ApiRequest,
): Promise<CollectionPlan> {
  const kind = await lookUp(virtualWorkspace, coverage, request, signal);
  const missing = notServed(pathOf(request));
  if (!kind || (request.namespace !== undefined && !kind.namespaced)) throw missing;
  return {
    request,
    kind,
    coverage,
    whenNowhere: isInBaseline(virtualWorkspace, kind, request.verb) ? undefined : missing,
    outbound: () => true,
  };
}

/** The member that a request names. To an initializer or a terminator, the LogicalCluster of one that has left is gone. */
export async function namedMember(
  { virtualWorkspace, signal }: Call,
  name: string,
  request?: ApiRequest,
): Promise<WorkspaceClient> {
  try {
    return await virtualWorkspace.member(name, signal);
  } catch (error) {
    const wasInScope = virtualWorkspace.caller.scope.workspaces?.includes(name) ?? !virtualWorkspace.isMember(name);
    throw hasCode(error, 403) && request && isAwaitedCluster(virtualWorkspace, request) && wasInScope
      ? notFound(request, request.name ?? '')
      : error;
  }
}

/** kcp closes a workspace to its initializer a moment before the gateway hears that it has left. */
const leavingMs = 1000;

/** Whether a workspace refused the request for its LogicalCluster only because it has just left. */
export async function hasJustLeft(
  { virtualWorkspace, clock, signal }: Call,
  { isMember }: WorkspaceClient,
  request: ApiRequest,
): Promise<boolean> {
  return isAwaitedCluster(virtualWorkspace, request) && within(clock, leavingMs, isMember, (member) => !member, signal);
}

const isAwaitedCluster = ({ traits }: VirtualWorkspaceClient, request: ApiRequest): boolean =>
  traits.isLifecycle && request.name !== undefined && sameResource(request, logicalClusters);
