/** Decides whether a copy's Lease or Event is in its member or in home. */
import { metaText } from '../../lib/kube/item.ts';
import { type ApiRequest, isRead } from '../../lib/kube/resource.ts';
import { rulesForRequest } from '../../workspaces/grants/grant.ts';
import { untranslatedCollection } from '../member-view.ts';
import { type CollectionPlan, type ObjectPlan, objectPlan } from '../view.ts';
import { workspaceHintsOf } from '../workspace-hints.ts';
import { collectionWithHome, type Copy, isHomeNamespace, nameOf, reachesHomeNamespace } from './copy.ts';
import { keptObject, keptSource } from './kept-in-home.ts';

/**
 * A Lease of a home namespace is in home whatever the grant: the tenant may lack that namespace, and has no say in who leads.
 * The request's own verb plays no part, or a Lease could be read in one place and written in the other.
 */
function isMembersLease(copy: Copy, namespace: string | undefined, name: string | undefined): boolean {
  const lease = { group: 'coordination.k8s.io', resource: 'leases', namespace, name };
  const isGranted = (verb: string): boolean => rulesForRequest(copy.member.grant, { ...lease, verb }).length > 0;
  return !isHomeNamespace(copy, namespace) && ['get', 'create', 'update', 'patch'].some(isGranted);
}

export const leaseObject = (copy: Copy, request: ApiRequest): ObjectPlan =>
  isMembersLease(copy, request.namespace, nameOf(request))
    ? objectPlan(request, copy.member)
    : keptObject(copy, request);

export function leaseCollection(copy: Copy, request: ApiRequest): Promise<CollectionPlan> {
  if (!reachesHomeNamespace(copy, request) && isMembersLease(copy, request.namespace, undefined))
    return untranslatedCollection(copy.context, request);
  const readsMember = copy.member.allows(request) && !isHomeNamespace(copy, request.namespace);
  return collectionWithHome(
    copy,
    request,
    (query) => keptSource(copy, query),
    readsMember ? ({ object }) => !isHomeNamespace(copy, metaText(object, 'namespace')) : undefined,
  );
}

export function eventObject(copy: Copy, request: ApiRequest): ObjectPlan {
  const [subject] = isRead(request) ? [] : (workspaceHintsOf(request).referent ?? []);
  const isAboutKeptLease = subject?.kind === 'Lease' && !isMembersLease(copy, subject.namespace, subject.name);
  if (isAboutKeptLease || !copy.member.allows(request)) return keptObject(copy, request);
  const inMember = objectPlan(request, copy.member);
  // An Event about the operator itself is for a namespace that the tenant may lack.
  const mayBeInHome = isHomeNamespace(copy, request.namespace) && request.verb !== 'deletecollection';
  return mayBeInHome ? { ...inMember, ifNotFound: keptObject(copy, request) } : inMember;
}

export const eventCollection = (copy: Copy, request: ApiRequest): Promise<CollectionPlan> =>
  copy.member.allows(request)
    ? untranslatedCollection(copy.context, request)
    : collectionWithHome(copy, request, (query) => keptSource(copy, query));
