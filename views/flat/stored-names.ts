/** Finds the flat names that a translated write would leave in a member. */
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import type { Body } from '../../lib/kube/body.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName, type WorkspaceId } from '../../lib/kube/resource.ts';
import { metadata, objectMeta } from '../../lib/kube/struct.ts';
import { openEnvelope } from '../../lib/codec/protobuf.ts';
import { separator } from './names.ts';
import { flatNamesIn, prefixesSeenFrom } from './names-in-text.ts';
import type { Shape } from './object.ts';
import type { FlatScope } from './scope.ts';

export interface StoredName {
  name: string;
  workspace: WorkspaceId;
}

/** In these annotations a client keeps its last manifest, to compare it with the next. They must keep their flat names. */
const clientCopies = [
  'kubectl.kubernetes.io/last-applied-configuration',
  'kopf.zalando.org/last-handled-configuration',
];

/** The fields that JSON holds in base64, and protobuf as they are. */
const encodedFields = new Map([
  ['secrets', 'data'],
  ['configmaps', 'binaryData'],
]);

/** A status is the controller's report, so it may speak of the member's own objects by their flat names. */
export function flatNamesStoredBy(body: Body, shape: Shape, workspace: WorkspaceId, scope: FlatScope): StoredName[] {
  const lookUp = prefixesSeenFrom(workspace, scope);
  const names =
    body.format === 'protobuf'
      ? flatNamesIn(protobufText(body.bytes()), lookUp, true)
      : flatNamesIn(jsonTexts(body, shape.kind).join('\n'), lookUp);
  return Array.from(names, ([name, id]) => ({ name, workspace: id })).filter(
    (stored) => shape.subresource !== 'status' || stored.workspace !== workspace,
  );
}

/** Tells whether a stored object has a name already. One that was read from protobuf may have run into the next field. */
export function flatNamesHeldBy(
  object: ReadonlyJson,
  kind: Kind,
  workspace: WorkspaceId,
  scope: FlatScope,
  isProtobuf: boolean,
): (stored: StoredName) => boolean {
  const held = flatNamesIn(textsOf(object, [], kind).join('\n'), prefixesSeenFrom(workspace, scope));
  if (!isProtobuf) return ({ name }) => held.has(name);
  return ({ name }) => Array.from(name, (_, index) => name.slice(0, index + 1)).some((start) => held.has(start));
}

function protobufText(bytes: Buffer): string {
  const { object } = openEnvelope(bytes);
  for (const key of clientCopies) object.child(metadata)?.setEntry(objectMeta.annotations, key, undefined);
  return Buffer.from(object.bytes()).toString('latin1');
}

function jsonTexts({ format, node }: Exclude<Body, { format: 'protobuf' }>, kind: Kind): string[] {
  if (format === 'json') return textsOf(node, [], kind);
  return node.items().flatMap((operation) => {
    const [path, value] = [operation.get('path')?.text() ?? '', operation.get('value')];
    const keys = path.split('/').map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));
    return value && ['add', 'replace'].includes(operation.get('op')?.text() ?? '')
      ? [path, ...textsOf(value, keys.slice(1), kind)]
      : [];
  });
}

/** The keys and strings at and under `path` that may hold a flat name. A null removes its key, and so stores nothing. */
function textsOf(node: ReadonlyJson, path: readonly string[], kind: Kind): string[] {
  const [top, field, key = ''] = path;
  if (top === 'metadata' && (field === 'managedFields' || (field === 'annotations' && clientCopies.includes(key))))
    return [];
  const isEncoded = top !== undefined && encodedFields.get(resourceName(kind)) === top;
  const text = node.text();
  if (text !== undefined) return [isEncoded ? Buffer.from(text, 'base64').toString('latin1') : text];
  const under = (child: ReadonlyJson, name: string): string[] => textsOf(child, [...path.slice(0, 3), name], kind);
  return [
    ...node.items().flatMap((item) => under(item, '')),
    ...node
      .entries()
      .flatMap(([name, child]) =>
        (name.includes(separator) && child.value() !== null ? [name] : []).concat(under(child, name)),
      ),
  ];
}
