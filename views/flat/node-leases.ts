/**
 * A Node's Lease is named after it, so that of `alpha--n` is `kube-node-lease/alpha--n`. A request for it is turned
 * into one for `alpha--kube-node-lease/n`, which is translated like any other. A client may also ask under that name.
 */
import { JsonNode } from '../../lib/codec/json.ts';
import { editBody, openBody } from '../../lib/kube/body.ts';
import { notFound } from '../../lib/kube/errors.ts';
import { type Item, metaText } from '../../lib/kube/item.ts';
import { type ApiRequest, isLease } from '../../lib/kube/resource.ts';
import { type FieldRequirement, formatFieldSelector, parseFieldSelector } from '../../lib/kube/selectors.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { type Field, jsonStruct, metadata, objectMeta, type Struct } from '../../lib/kube/struct.ts';
import { isPathSegment } from '../../lib/kube/url.ts';
import { nodes } from './built-in-kinds.ts';
import { deletesAcrossWorkspaces, differsFromPath, impossibleName } from './errors.ts';
import { flatName, parseFlatName, prefixOf } from './names.ts';
import { comesFromMembers, placementOf } from './placement.ts';
import type { FlatScope } from './scope.ts';

const nodeLeases = 'kube-node-lease';
const spec: Field = ['spec', 2];
/** A kubelet holds its Lease under the Node's name. */
const holder: Field = ['holderIdentity', 1];

export interface NodeLeaseRequest {
  /** In ordinary flat names. */
  request: ApiRequest;
  /** For a list or a watch: the namespace to read in every workspace. */
  namespace?: string;
  /** Takes an item in ordinary flat names, and as it is stored. Returns nothing if a list or a watch leaves it out. */
  translateOut(item: Item, stored: Item): Item | undefined;
  translateRefusal?(refusal: StatusError): StatusError;
}

/** Returns nothing for a request that cannot concern a Lease under its Node's name. */
export function nodeLeaseRequest(request: ApiRequest, scope: FlatScope): NodeLeaseRequest | undefined {
  if (!isLease(request) || (request.namespace ?? nodeLeases) !== nodeLeases) return undefined;
  if (!comesFromMembers(nodes, scope) || placementOf({ ...request, namespaced: true }, scope) === 'home')
    return undefined;
  const isCollection = request.verb === 'list' || request.verb === 'watch' || request.verb === 'deletecollection';
  if (isCollection) return forCollection(request, scope);
  return request.namespace === undefined ? undefined : forObject(request, scope);
}

function forCollection(request: ApiRequest, scope: FlatScope): NodeLeaseRequest | undefined {
  const terms = parseFieldSelector(request.query.get('fieldSelector') ?? '');
  const required = (field: string): string | undefined =>
    terms.find((term) => term.equal && term.field === field)?.value;
  const namespace = request.namespace ?? required('metadata.namespace');
  if ((namespace ?? nodeLeases) !== nodeLeases) return undefined;

  const byName = terms.filter(({ field }) => field === 'metadata.name' || field === 'metadata.namespace');
  const asking = (inNamespace: string | undefined, name: string | undefined): NodeLeaseRequest => {
    const sent: FieldRequirement[] = terms.filter((term) => !byName.includes(term));
    if (name !== undefined) sent.push({ field: 'metadata.name', equal: true, value: name });
    const query = new URLSearchParams(request.query);
    if (sent.length > 0) query.set('fieldSelector', formatFieldSelector(sent));
    else query.delete('fieldSelector');
    return {
      request: { ...request, namespace: inNamespace, query },
      translateOut(item, stored) {
        const flat = renamed(item, stored, scope);
        const holds = ({ field, equal, value }: FieldRequirement): boolean =>
          (metaText(flat.object, field === 'metadata.name' ? 'name' : 'namespace') === value) === equal;
        return byName.every(holds) ? flat : undefined;
      },
    };
  };

  const flat = required('metadata.name');
  if (namespace !== undefined && flat !== undefined) {
    const { workspace, name } = parseFlatName(flat, scope.home);
    const isExact = request.verb !== 'deletecollection' || (name !== undefined && byName.every(({ equal }) => equal));
    if (!isExact) throw deletesAcrossWorkspaces(request);
    return asking(flatName(workspace, nodeLeases, scope.home), name ?? flat);
  }
  if (request.verb === 'deletecollection') throw deletesAcrossWorkspaces(request);
  // Across namespaces, a name with a prefix may be a Node's or any other Lease's own.
  return { ...asking(undefined, flat !== undefined && prefixOf(flat) === undefined ? flat : undefined), namespace };
}

function forObject(request: ApiRequest, scope: FlatScope): NodeLeaseRequest | undefined {
  const meta = request.name === undefined ? openBody(request)?.object?.child(metadata) : undefined;
  const flat = request.name ?? (meta?.text(objectMeta.name) || meta?.text(objectMeta.generateName));
  if (flat === undefined || prefixOf(flat) === undefined) return undefined;
  const { workspace, name } = parseFlatName(flat, scope.home);
  if (name === undefined || !isPathSegment(name))
    throw request.name === undefined ? impossibleName('metadata.name', flat) : notFound(request, flat);

  const namespace = flatName(workspace, nodeLeases, scope.home);
  const edit = (lease: Struct): void => {
    const given = lease.child(metadata)?.text(objectMeta.name);
    if (given && given !== flat) throw differsFromPath('name', given, flat);
    replace(lease.child(metadata), objectMeta.name, flat, name);
    replace(lease.child(metadata), objectMeta.generateName, flat, name);
    replace(lease.child(metadata), objectMeta.namespace, nodeLeases, namespace);
    replace(lease.child(spec), holder, flat, name);
  };
  const moved = { ...request, namespace, name: request.name && name };
  return {
    request:
      request.verb === 'delete'
        ? moved
        : editBody(moved, (body) => (body.format === 'json-patch' ? editPatch(body.node, edit) : edit(body.object))),
    translateOut: (item, stored) =>
      stored.object.get('metadata')?.get('name') ? renamed(item, stored, scope) : renamedStatus(item, name, flat),
    translateRefusal(refusal) {
      const { message, details } = refusal.status;
      const named = details?.name === name ? { ...details, name: flat } : details;
      return refusal.reworded({ message: message.replace(`"${name}"`, `"${flat}"`), details: named });
    },
  };
}

function replace(struct: Struct | undefined, field: Field, from: string, to: string): void {
  if (struct?.text(field) === from) struct.setText(field, to);
}

/** Edits each operation's value as a part of an otherwise empty Lease. */
function editPatch(patch: JsonNode, edit: (lease: Struct) => void): void {
  for (const operation of patch.items()) {
    const [path = '-', value] = [operation.get('path')?.text(), operation.get('value')];
    if (!value || !/^(\/\w+){0,2}$/.test(path)) continue;
    const lease = JsonNode.of({});
    const keys = path.split('/').slice(1);
    const part = keys.reduce((parent, key) => parent.ensure(key), lease);
    part.replace(value);
    edit(jsonStruct(lease));
    value.replace(part);
  }
}

function renamed(item: Item, stored: Item, { home }: FlatScope): Item {
  const name = metaText(stored.object, 'name');
  if (name === undefined || metaText(stored.object, 'namespace') !== nodeLeases) return item;
  const { workspace } = item;
  const flat = flatName(workspace, name, home);
  if (flat === name) return item;
  const object = item.object.copy();
  const lease = jsonStruct(object);
  const meta = lease.ensure(metadata);
  meta.setText(objectMeta.name, flat);
  meta.setText(objectMeta.namespace, nodeLeases);
  replace(lease.child(spec), holder, name, flat);
  const row = item.row && { ...item.row, cells: item.row.cells.map((cell) => (cell === name ? flat : cell)) };
  return { workspace, object, row };
}

/** A delete is answered with a Status, which has the name in its details. */
function renamedStatus(item: Item, name: string, flat: string): Item {
  const object = item.object.copy();
  if (object.get('details')?.get('name')?.text() === name) object.get('details')?.set('name', flat);
  return { ...item, object };
}
