/** Finds the workspace of a request for one object. */
import { contentTypeOf, mediaTypes, openBody } from '../../lib/kube/body.ts';
import { clusterAnnotation } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, isEvent, isReview, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import {
  eventSubject,
  metadata,
  objectMeta,
  objectReference,
  ownerReference,
  type Struct,
} from '../../lib/kube/struct.ts';
import { maxLabelLength, workspaceOf } from './aliases.ts';
import { namespaces } from './built-in-kinds.ts';
import { hasFlatName, referredKind, reviewAttributes, reviewedNamespace } from './built-in-references.ts';
import { separator } from './names.ts';
import { placementOf } from './placement.ts';
import type { FlatScope } from './scope.ts';

/** The flat name whose prefix selects the workspace: from the path, or else from the body of a create. */
export function routingName(request: ApiRequest, object: Struct | undefined, kind: Kind): string | undefined {
  if (kind.namespaced) return request.namespace;
  if (request.name !== undefined || !object) return request.name;
  if (isReview(kind)) return reviewAttributes(object, kind)?.text(reviewedNamespace);
  const meta = object.child(metadata);
  return meta?.text(objectMeta.name) || meta?.text(objectMeta.generateName);
}

/** Whether the request names a namespace in full that may have a shorter name. It is answered in the form that it used. */
export function usesFullName(request: ApiRequest, kind: Kind): boolean {
  const { namespace, query } = request;
  const name =
    namespace ?? (sameResource(kind, namespaces) ? routingName(request, openBody(request)?.object, kind) : '');
  const words = name ? [name] : `${query.get('fieldSelector')},${query.get('labelSelector')}`.split(/[^a-z0-9-]/);
  return words.some((word) => word.length > maxLabelLength && word.includes(separator));
}

/**
 * Where a request without a prefix goes instead of home, if anywhere: an Event follows its subject, and a create on a
 * lifecycle endpoint follows its cluster annotation or its owner.
 */
export function impliedWorkspace(
  request: ApiRequest,
  object: Struct | undefined,
  kind: Kind,
  scope: FlatScope,
): WorkspaceId | undefined {
  const followsSubject = isEvent(kind) && placementOf(kind, scope) !== 'home';
  const ofSubject = followsSubject ? subjectWorkspace(request, object, scope) : undefined;
  if (ofSubject !== undefined || !isLifecycleCreate(request, scope)) return ofSubject;
  const meta = object?.child(metadata);
  return meta?.entries(objectMeta.annotations)[clusterAnnotation] || ownerWorkspace(meta, scope);
}

/** Whether only the UID of an owner can tell where the object belongs. */
export const needsOwnerLookup = (request: ApiRequest, object: Struct | undefined, scope: FlatScope): boolean =>
  request.verb === 'create' && isLifecycleCreate(request, scope) && ownersOf(object?.child(metadata)).length > 0;

/** Server-side apply creates too. */
const isLifecycleCreate = (request: ApiRequest, { lifecycle }: FlatScope): boolean =>
  lifecycle &&
  request.subresource === undefined &&
  !isReview(request) &&
  (request.verb === 'create' || contentTypeOf(request) === mediaTypes.apply);

const ownersOf = (meta: Struct | undefined): Struct[] => meta?.children(objectMeta.ownerReferences) ?? [];

function ownerWorkspace(meta: Struct | undefined, scope: FlatScope): WorkspaceId | undefined {
  return ownersOf(meta)
    .filter((owner) => !referredKind(owner, scope)?.namespaced)
    .map((owner) => workspaceOf(owner.text(ownerReference.name) ?? '', scope))
    .find((prefix) => prefix !== undefined);
}

/**
 * The workspace of an Event's subject. Event recorders put the Events of cluster-scoped objects in a fixed namespace,
 * and count a repeat with a patch that has no subject. The Event's name then decides, as it starts with the subject's.
 */
function subjectWorkspace(request: ApiRequest, event: Struct | undefined, scope: FlatScope): WorkspaceId | undefined {
  if (request.verb === 'patch' && (request.namespace === 'default' || request.namespace === 'kube-system')) {
    const prefix = workspaceOf(request.name ?? '', scope);
    return prefix !== undefined && scope.isMember(prefix) ? prefix : undefined;
  }
  const subject = request.verb === 'create' ? event?.child(eventSubject(request.group)) : undefined;
  if (!subject) return undefined;
  const ofName = hasFlatName(subject, scope) ? workspaceOf(subject.text(objectReference.name) ?? '', scope) : undefined;
  return workspaceOf(subject.text(objectReference.namespace) ?? '', scope) ?? ofName;
}
