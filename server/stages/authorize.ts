import type { FastifyRequest } from 'fastify';
import { forbidden } from '../../lib/kube/errors.ts';
import { homeOnlyVerb } from '../../lib/kube/published.ts';
import { isSelfReview } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import type { VirtualWorkspaceClient } from '../../workspaces/virtual-workspace-client.ts';

/** Checks that the caller may use the virtual workspace, and opens it. A caller who is refused has started no watch. */
export async function authorize({ context }: FastifyRequest): Promise<void> {
  const { services, address, caller, request, signal } = context;
  const withVerb = (verb: string): Promise<VirtualWorkspaceClient> =>
    services.registry.authorize(address.endpoint, caller, verb, signal);
  try {
    // Whoever may read discovery may also ask what else they may do.
    context.virtualWorkspace = await (request && isSelfReview(request)
      ? withVerb('get').catch((error: unknown) =>
          hasCode(error, 403) ? withVerb(request.verb) : Promise.reject(error),
        )
      : withVerb(request?.verb ?? 'get'));
  } catch (error) {
    const mayUseHome = caller.rights.of === 'pod' && !caller.scope.copy;
    const homeOnly = mayUseHome && hasCode(error, 403) ? await withoutMembers(context) : undefined;
    if (homeOnly) context.virtualWorkspace = homeOnly;
    // To a controller, 404 for a named object means that it was deleted. Only its workspace may say that.
    else throw hasCode(error, 404) && request?.name !== undefined ? forbidden(error.message.replace(/\.$/, '')) : error;
  }
}

/**
 * A Pod's RBAC in home may have verbs that it has in no tenant, such as those for its Lease. With those it is served
 * as if there were no members, except for a list across namespaces, which would then look whole.
 */
async function withoutMembers(context: RequestContext): Promise<VirtualWorkspaceClient | undefined> {
  const { services, address, caller, request, signal } = context;
  const inHome = { ...caller, scope: { ...caller.scope, workspaces: [] } };
  const client = await services.registry
    .authorize(address.endpoint, inHome, homeOnlyVerb, signal)
    .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
  const isAcross = (request?.verb === 'list' || request?.verb === 'watch') && request.namespace === undefined;
  return isAcross && client?.offers(request) ? undefined : client;
}
