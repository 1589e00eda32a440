import type { FastifyRequest } from 'fastify';
import { type ApiRequest, isConnect, isCursor, sameResource } from '../../lib/kube/resource.ts';
import type { Translation } from '../../views/view.ts';
import { viewOf } from '../../views/views.ts';
import { memberKind } from '../../workspaces/members-api/member-kind.ts';

/** Turns the view's names into the workspaces' own. Only the flat view has any to change. */
export function translateIn({ context }: FastifyRequest): Promise<void> | void {
  const { address, request } = context;
  // The gateway answers the Members API itself, on every view of more than one member.
  if (!request || (sameResource(request, memberKind) && address.view?.type !== 'member')) return;
  const view = viewOf(address);
  const given = request.query.size > 0 ? withoutCursor(request) : request;
  const use = (translation: Translation): void => {
    context.translation = translation;
  };
  return view.translateIn ? view.translateIn(context, given).then(use) : use({ request: given });
}

/** No server can read a cursor. A get that names one wants a state that is not older, and the latest is one. */
function withoutCursor(request: ApiRequest): ApiRequest {
  if (request.verb !== 'get' || isConnect(request) || !isCursor(request.query.get('resourceVersion') ?? ''))
    return request;
  const query = new URLSearchParams(request.query);
  query.delete('resourceVersion');
  return { ...request, query };
}
