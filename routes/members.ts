import { constant, derive } from '../lib/async/live.ts';
import { formOf, mediaTypeOf } from '../lib/kube/accept.ts';
import { methodNotAllowed, notFound, notServed } from '../lib/kube/errors.ts';
import { type ApiRequest, isRead, pathOf } from '../lib/kube/resource.ts';
import type { CollectionPlan } from '../views/view.ts';
import { memberKind } from '../workspaces/members-api/member-kind.ts';
import { memberItem, membersSource } from '../workspaces/members-api/source.ts';
import { serverNotSynced } from '../workspaces/sources/member-source.ts';
import { list } from './list.ts';
import { renderObject } from './render.ts';
import type { RequestContext } from './request-context.ts';
import { watch } from './watch.ts';

/** The Members API, which the gateway answers itself. */
export async function members(context: RequestContext, request: ApiRequest): Promise<void> {
  const { virtualWorkspace, response, signal } = context;
  const { membersApi } = context.services;
  if (request.version !== memberKind.version || request.namespace !== undefined || request.subresource !== undefined) {
    throw notServed(pathOf(request));
  }
  if (!isRead(request)) throw methodNotAllowed(request.method, pathOf(request));

  await virtualWorkspace.waitForSync(signal);
  const { one } = context.coverage;
  const probing = request.query.get('probe') !== 'false';
  const visible = derive(await membersApi.follow(virtualWorkspace, signal, { probing }), (all) =>
    all.filter(({ spec }) => !one || spec.id === one.id),
  );
  const unsynced = virtualWorkspace.unsynced().length > 0 ? serverNotSynced() : undefined;
  if (request.name !== undefined) {
    const member = visible.value.find(({ spec }) => spec.id === request.name);
    if (!member) throw unsynced ?? notFound(request, request.name);
    const form = formOf(request.headers.accept);
    return response.send(
      200,
      { 'content-type': mediaTypeOf(form, 'one') },
      renderObject(memberItem(member, form), form, request),
    );
  }

  // This list is how people find out what is down, so it does not fail for that.
  if (unsynced) response.warn([unsynced.message]);
  const plan: CollectionPlan = {
    type: 'collection',
    request,
    kind: memberKind,
    coverage: { members: true, home: false },
    sources: (query) => constant([membersSource(visible, query, membersApi.recent)]),
    translateOut: (item) => item,
  };
  return (request.verb === 'list' ? list : watch)(context, plan);
}
