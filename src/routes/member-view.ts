import { notFound, notGranted, notServed } from '../kube/errors.ts';
import { logicalClusters } from '../kube/kcp.ts';
import { type ApiRequest, pathOf, sameResource } from '../kube/resource.ts';
import { hasCode } from '../kube/status.ts';
import type { Span } from '../workspaces/access.ts';
import { isInBaseline, lookUp } from './kinds.ts';
import type { Workspace } from '../workspaces/workspace.ts';
import type { Call, CollectionPlan, View } from './call.ts';

/** One member, with its names as they are. */
export function memberView(call: Call, workspace: Workspace): View {
  const span = { one: workspace };
  return {
    span,
    async collection(request) {
      if (!workspace.allows(request)) throw notGranted(request, workspace.id);
      return planAsItIs(call, span, request);
    },
    object: async (request) => ({ request, workspace }),
  };
}

/** A list or a watch that needs no translation. */
export async function planAsItIs({ access, signal }: Call, span: Span, request: ApiRequest): Promise<CollectionPlan> {
  const kind = await lookUp(access, span, request, signal);
  const missing = notServed(pathOf(request));
  if (!kind || (request.namespace !== undefined && !kind.namespaced)) throw missing;
  return {
    request,
    kind,
    span,
    whenNowhere: isInBaseline(access, kind, request.verb) ? undefined : missing,
    outbound: () => true,
  };
}

/** The member that a request names. To an initializer or a terminator, the LogicalCluster of one that has left is gone. */
export async function namedMember({ access, signal }: Call, name: string, request?: ApiRequest): Promise<Workspace> {
  try {
    return await access.member(name, signal);
  } catch (error) {
    const isLifecycle = access.endpoint.type === 'initializing' || access.endpoint.type === 'terminating';
    const isItsCluster = request?.name !== undefined && sameResource(request, logicalClusters);
    const wasInScope = access.caller.scope.workspaces?.includes(name) ?? !access.isMember(name);
    throw hasCode(error, 403) && isLifecycle && isItsCluster && wasInScope
      ? notFound(request, request.name ?? '')
      : error;
  }
}
