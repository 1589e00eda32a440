/** What a request's body tells about its workspace. */
import { type Body, openBody } from '../kube/body.ts';
import { clusterAnnotation } from '../kube/item.ts';
import { preconditionsOf } from '../kube/preconditions.ts';
import { type ApiRequest, type GroupVersion, isEvent, parseApiVersion } from '../kube/resource.ts';
import { eventSubject, metadata, objectMeta, objectReference, ownerReference, type Struct } from '../kube/struct.ts';
import { isPathSegment } from '../kube/url.ts';
import { clusterPointer } from '../workspaces/marks.ts';

/** An owner, or an Event's subject. */
export interface Referent extends GroupVersion {
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
}

export interface Clues {
  annotation?: string;
  /** That of the object itself. */
  uid?: string;
  referent?: Referent;
}

export function cluesOf(request: ApiRequest): Clues {
  if (request.verb === 'deletecollection') return {};
  const uid = request.verb === 'create' ? undefined : preconditionsOf(request).uid;
  const body = request.verb === 'delete' ? undefined : openBody(request);
  return { annotation: body && annotationIn(body), uid, referent: body?.object && referentOf(request, body.object) };
}

function annotationIn(body: Body): string | undefined {
  if (body.format !== 'json-patch')
    return body.object.child(metadata)?.entries(objectMeta.annotations)[clusterAnnotation] || undefined;
  return body.node
    .items()
    .find((operation) => operation.get('path')?.text() === clusterPointer)
    ?.get('value')
    ?.text();
}

function referentOf(request: ApiRequest, object: Struct): Referent | undefined {
  const [owner] = object.child(metadata)?.children(objectMeta.ownerReferences) ?? [];
  const subject = isEvent(request) ? object.child(eventSubject(request.group)) : undefined;
  const [reference, fields] = subject ? [subject, objectReference] : [owner, ownerReference];
  const [kind, name] = [reference?.text(fields.kind), reference?.text(fields.name)];
  const namespace = subject?.text(objectReference.namespace) || request.namespace;
  if (!kind || !name || ![name, namespace ?? '-'].every(isPathSegment)) return undefined;
  return {
    ...parseApiVersion(reference?.text(fields.apiVersion) || 'v1'),
    kind,
    name,
    namespace,
    uid: reference?.text(fields.uid) || undefined,
  };
}
