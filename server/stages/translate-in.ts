import type { FastifyRequest } from 'fastify';
import { sameResource } from '../../lib/kube/resource.ts';
import { viewOf } from '../../views/views.ts';
import { memberKind } from '../../workspaces/members-api/member-kind.ts';

/** Turns the view's names into the workspaces' own. Only the flat view has any to change. */
export async function translateIn({ context }: FastifyRequest): Promise<void> {
  const { address, request } = context;
  // The gateway answers the Members API itself, on every view of more than one member.
  if (!request || (sameResource(request, memberKind) && address.view?.type !== 'member')) return;
  const view = viewOf(address);
  context.translation = view.translateIn ? await view.translateIn(context, request) : { request };
}
