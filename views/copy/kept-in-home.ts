/**
 * The Leases and Events that home keeps for a copy. All are in one namespace, as `<name>.<namespace>.copy.<member>`.
 * Neither a namespace nor a member's id has a dot, so no name that one copy chooses can be another's.
 */
import { randomBytes } from 'node:crypto';
import { editBody } from '../../lib/kube/body.ts';
import { badBody, badPath, forbidden } from '../../lib/kube/errors.ts';
import { annotationOf, type Item, metaText } from '../../lib/kube/item.ts';
import { type ApiRequest, type GroupResource, isEvent, pathOf, resourceName } from '../../lib/kube/resource.ts';
import { eventSubject, metadata, objectMeta, objectReference } from '../../lib/kube/struct.ts';
import { mappedSource } from '../../workspaces/sources/mapped-source.ts';
import type { ListQuery, Source } from '../../workspaces/sources/source.ts';
import type { ObjectPlan } from '../view.ts';
import type { Copy } from './copy.ts';

/** An API server wants an Event in its subject's namespace, so the subject moves too. This holds where it really is. */
const subjectNamespaceAnnotation = 'wildgate.dev/subject-namespace';

const keepingNamespace = ({ homeNamespaces }: Copy): string => homeNamespaces[0] ?? 'default';
const markOf = ({ member }: Copy): string => `.copy.${member.id}`;

export function keptObject(copy: Copy, request: ApiRequest): ObjectPlan {
  if (request.verb === 'deletecollection')
    throw forbidden(`a copy deletes its ${resourceName(request)} one by one, since home holds the other copies' too`);
  if (!request.namespace || request.namespace.includes('.'))
    throw badPath(pathOf(request), `${resourceName(request)} need the name of a namespace`);
  const suffix = `.${request.namespace}${markOf(copy)}`;
  return {
    type: 'object',
    request: asStored(request, keepingNamespace(copy), suffix),
    workspace: copy.home,
    translateOut(stored) {
      const item = asShown(copy, request, stored);
      if (item) return item;
      // A delete may be answered with a Status, which has the name in its details.
      const object = stored.object.copy();
      object.get('details')?.set('name', request.name);
      return { ...stored, object };
    },
    translateRefusal(refusal) {
      const { message, details } = refusal.status;
      const name = details?.name?.endsWith(suffix) ? details.name.slice(0, -suffix.length) : details?.name;
      return refusal.reworded({
        message: message.replaceAll(`${suffix}"`, '"'),
        details: details && { ...details, name },
      });
    },
  };
}

/** The fields that differ as stored, so that home cannot select by them. */
const shownFields = new Map<string, (item: Item) => string | undefined>([
  ['metadata.name', ({ object }) => metaText(object, 'name')],
  ['metadata.namespace', ({ object }) => metaText(object, 'namespace')],
  ['involvedObject.namespace', ({ object }) => annotationOf(object, subjectNamespaceAnnotation)],
  ['regarding.namespace', ({ object }) => annotationOf(object, subjectNamespaceAnnotation)],
]);

export function keptSource(copy: Copy, query: ListQuery): Source {
  const fields = query.fields.filter(({ field }) => !shownFields.has(field));
  const own = query.fields.filter(({ field }) => shownFields.has(field));
  if (query.namespace !== undefined) own.push({ field: 'metadata.namespace', equal: true, value: query.namespace });
  return mappedSource(copy.home.source({ ...query, fields, namespace: keepingNamespace(copy) }), (stored) => {
    const item = asShown(copy, query.kind, stored);
    return item && own.every(({ field, equal, value }) => (shownFields.get(field)?.(item) === value) === equal)
      ? item
      : undefined;
  });
}

function asStored(request: ApiRequest, namespace: string, suffix: string): ApiRequest {
  const moved = { ...request, namespace, name: request.name && request.name + suffix };
  if (request.verb === 'delete') return moved;
  return editBody(moved, ({ object }) => {
    const meta = object?.child(metadata);
    const prefix = request.verb === 'create' && meta?.text(objectMeta.generateName);
    const name = meta?.text(objectMeta.name) || (prefix && prefix + randomBytes(3).toString('hex'));
    if (name) meta?.setText(objectMeta.name, name + suffix);
    else if (request.verb === 'create') throw badBody('it needs metadata.name or metadata.generateName');
    if (meta?.text(objectMeta.namespace)) meta.setText(objectMeta.namespace, namespace);

    const subject = isEvent(request) ? object?.child(eventSubject(request.group)) : undefined;
    if (!subject) return;
    meta?.setEntry(objectMeta.annotations, subjectNamespaceAnnotation, subject.text(objectReference.namespace) ?? '');
    subject.setText(objectReference.namespace, namespace);
  });
}

/** The object as the copy wrote it, or nothing if it is not this copy's. */
function asShown(copy: Copy, resource: GroupResource, item: Item): Item | undefined {
  const stored = metaText(item.object, 'name');
  const mark = markOf(copy);
  const [, name, namespace] = (stored?.endsWith(mark) && /^(.+)\.([^.]+)$/s.exec(stored.slice(0, -mark.length))) || [];
  if (!name) return undefined;
  const object = item.object.copy();
  object.get('metadata')?.set('name', name);
  object.get('metadata')?.set('namespace', namespace);
  const subject = isEvent(resource) ? object.get(eventSubject(resource.group)[0]) : undefined;
  const subjectNamespace = annotationOf(object, subjectNamespaceAnnotation);
  if (subjectNamespace) subject?.set('namespace', subjectNamespace);
  else subject?.remove('namespace');
  const row = item.row && { ...item.row, cells: item.row.cells.map((cell) => (cell === stored ? name : cell)) };
  return { workspace: item.workspace, object, row };
}
