/** What a request's body tells about its workspace. */
import { JsonNode } from '../lib/codec/json.ts';
import { openBody } from '../lib/kube/body.ts';
import { clusterAnnotation } from '../lib/kube/item.ts';
import { preconditionsOf } from '../lib/kube/preconditions.ts';
import { type ApiRequest, type GroupVersion, isEvent, parseApiVersion } from '../lib/kube/resource.ts';
import {
  eventSubject,
  jsonStruct,
  metadata,
  objectMeta,
  objectReference,
  ownerReference,
  type Struct,
} from '../lib/kube/struct.ts';
import { isPathSegment } from '../lib/kube/url.ts';
import { clusterPointer } from '../workspaces/cluster-annotations.ts';

/** An owner, or an Event's subject. */
export interface Referent extends GroupVersion {
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
}

export interface WorkspaceHints {
  annotation?: string;
  /** The object's own UID. */
  uid?: string;
  /** An Event's subject, or else the owners. */
  referent?: Referents;
}

export type Referents = readonly [Referent, ...Referent[]];

/** Looking up each owner may cost a request to every member. */
const mostOwners = 8;

export function workspaceHintsOf(request: ApiRequest): WorkspaceHints {
  if (request.verb === 'deletecollection') return {};
  if (request.verb === 'delete') return { uid: preconditionsOf(request).uid };
  const body = openBody(request);
  const object = body?.format === 'json-patch' ? jsonStruct(statedBy(body.node)) : body?.object;
  const meta = object?.child(metadata);
  const subject = isEvent(request) ? object?.child(eventSubject(request.group)) : undefined;
  const owners = meta?.children(objectMeta.ownerReferences).slice(0, mostOwners) ?? [];
  const [first, ...others] = subject
    ? referentOf(subject, objectReference, subject.text(objectReference.namespace) || request.namespace)
    : owners.flatMap((owner) => referentOf(owner, ownerReference, request.namespace));
  return {
    annotation: meta?.entries(objectMeta.annotations)[clusterAnnotation] || undefined,
    uid: (request.verb !== 'create' && meta?.text(objectMeta.uid)) || undefined,
    referent: first && [first, ...others],
  };
}

/** The part of an object that a JSON patch writes or tests, as far as it can name a workspace. */
function statedBy(patch: JsonNode): JsonNode {
  const object = JsonNode.of({});
  for (const operation of patch.items()) {
    const [path = '-', value] = [operation.get('path')?.text(), operation.get('value')];
    const [, key] = /^\/metadata\/(annotations|uid|ownerReferences)$/.exec(path) ?? [];
    if (!value) continue;
    if (path === '') object.replace(value);
    else if (path === '/metadata') object.set('metadata', value);
    else if (key) object.ensure('metadata').set(key, value);
    else if (path === clusterPointer) object.ensure('metadata').ensure('annotations').set(clusterAnnotation, value);
    else if (/^\/metadata\/ownerReferences\/[^/]+$/.test(path)) {
      const meta = object.ensure('metadata');
      (meta.get('ownerReferences') ?? meta.set('ownerReferences', [])).push(value);
    }
  }
  return object;
}

function referentOf(
  reference: Struct,
  fields: typeof ownerReference | typeof objectReference,
  namespace: string | undefined,
): Referent[] {
  const [kind, name] = [reference.text(fields.kind), reference.text(fields.name)];
  if (!kind || !name || ![name, namespace ?? '-'].every(isPathSegment)) return [];
  const groupVersion = parseApiVersion(reference.text(fields.apiVersion) || 'v1');
  return [{ ...groupVersion, kind, name, namespace, uid: reference.text(fields.uid) || undefined }];
}
