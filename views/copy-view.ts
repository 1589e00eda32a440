/** `/clusters/<id>` for a copy of an operator: one member, and the little of home that the copy needs to run. */
import { openBody } from '../lib/kube/body.ts';
import { crds } from '../lib/kube/kcp.ts';
import { type ApiRequest, isEvent, isLease, isReview, sameResource } from '../lib/kube/resource.ts';
import { copyGrant } from '../workspaces/grants/home.ts';
import { rulesForRequest } from '../workspaces/grants/grant.ts';
import { configurationCollection, configurationObject, isConfiguration } from './copy/configuration.ts';
import { type Copy, copyOf } from './copy/copy.ts';
import { eventCollection, eventObject, leaseCollection, leaseObject } from './copy/leases-and-events.ts';
import { exportedCrd } from './exported-crd.ts';
import { memberView, untranslatedCollection } from './member-view.ts';
import type { Action } from './reviews/destinations.ts';
import { selfReviewPlan } from './reviews/self-review.ts';
import { subjectReviewPlan } from './reviews/subject-review.ts';
import { type ObjectPlan, objectPlan, type View } from './view.ts';

export const copyView: View = {
  coverage: (context, request) => memberView.coverage(context, request),

  resolveCollection(context, { request }) {
    const copy = copyOf(context);
    if (isLease(request)) return leaseCollection(copy, request);
    if (isEvent(request)) return eventCollection(copy, request);
    if (isConfiguration(copy, request)) return configurationCollection(copy, request);
    return untranslatedCollection(context, request);
  },

  async resolveObject(context, { request }) {
    const copy = copyOf(context);
    if (request.subresource !== undefined) return memberView.resolveObject(context, { request });
    if (isLease(request)) return leaseObject(copy, request);
    if (isEvent(request)) return eventObject(copy, request);
    if (isConfiguration(copy, request)) return configurationObject(copy, request);
    if (isReview(request)) return reviewPlan(copy, request);
    if (sameResource(request, crds) && request.verb === 'get') return crdPlan(copy, request);
    return memberView.resolveObject(context, { request });
  },
};

/** An exported kind's CRD is made from its schema, unless the member has and grants the real one. */
function crdPlan({ context, member }: Copy, request: ApiRequest): ObjectPlan {
  const inMember = objectPlan(request, member);
  const answer = exportedCrd(context.virtualWorkspace.baseline.schemas ?? [], request.name);
  if (!answer) return inMember;
  return member.allows(request) ? { ...inMember, ifNotFound: { ...inMember, answer } } : { ...inMember, answer };
}

async function reviewPlan(copy: Copy, request: ApiRequest): Promise<ObjectPlan> {
  const { context, member, home } = copy;
  return (
    (await subjectReviewPlan(context, request, 'wildcard')) ??
    (await selfReviewPlan(context, request, undefined, (action) => isServedBesideGrant(copy, action))) ??
    objectPlan(request, guardsMetrics(copy, request) ? home : member)
  );
}

/**
 * An operator guards its metrics by a TokenReview and then a SubjectAccessReview of the path. Home answers both, unless the
 * member reviews tokens. Home answers no review of a resource: a tenant's user would get the rights of a namesake there.
 */
function guardsMetrics({ member }: Copy, request: ApiRequest): boolean {
  if (member.allows({ ...request, group: 'authentication.k8s.io', resource: 'tokenreviews' })) return false;
  if (request.resource !== 'subjectaccessreviews') return request.resource === 'tokenreviews';
  return !openBody(request)?.object?.child(['spec', 2])?.child(['resourceAttributes', 1]);
}

function isServedBesideGrant({ context, homeNamespaces }: Copy, action: Action): boolean {
  if (sameResource(action, crds))
    return action.verb === 'get' && !!exportedCrd(context.virtualWorkspace.baseline.schemas ?? [], action.name);
  return !isReview(action) && rulesForRequest(copyGrant(homeNamespaces), action).length > 0;
}
