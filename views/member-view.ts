/** `/clusters/<id or path>`: one member, with its names as they are. */
import { notGranted, notOffered, notServed } from '../lib/kube/errors.ts';
import { type ApiRequest, isReview, pathOf } from '../lib/kube/resource.ts';
import { isAlwaysEmpty } from '../workspaces/discovery/expected-kinds.ts';
import { isInBaseline, lookUp } from '../workspaces/discovery/served-kinds.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { namedMember } from './named-member.ts';
import { selfReviewPlan } from './reviews/self-review.ts';
import { type CollectionPlan, type View, type ViewContext } from './view.ts';

export const memberView: View = {
  async coverage(context, request) {
    const { view } = context.address;
    return { one: await namedMember(context, view?.type === 'member' ? view.workspace : '', request) };
  },
  resolveCollection: (context, { request }) => untranslatedCollection(context, request),
  async resolveObject(context, { request }) {
    const review = isReview(request) ? await selfReviewPlan(context, request, undefined) : undefined;
    const workspace = context.coverage.one as WorkspaceClient;
    return review ?? { type: 'object', request, workspace, translateOut: undefined, allowsProtobuf: true };
  },
};

/** Plans a list or a watch of the covered workspaces, with no change to names. */
export async function untranslatedCollection(
  { virtualWorkspace, coverage, signal }: ViewContext,
  request: ApiRequest,
): Promise<CollectionPlan> {
  const { one } = coverage;
  if (!isAlwaysEmpty(virtualWorkspace.baseline.expected, request)) {
    if (one && !one.allows(request)) throw notGranted(request, one.id);
    if (!one && !virtualWorkspace.offers(request)) throw notOffered(request);
  }
  const kind = await lookUp(virtualWorkspace, coverage, request, signal);
  const missing = notServed(pathOf(request));
  if (!kind || (request.namespace !== undefined && !kind.namespaced)) throw missing;
  const errorIfUnserved = isInBaseline(virtualWorkspace, kind, request.verb) ? undefined : missing;
  return { type: 'collection', request, kind, coverage, errorIfUnserved, showsAll: true, translateOut: (item) => item };
}
