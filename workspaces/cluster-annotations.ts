/**
 * On a fleet the gateway adds `kcp.io/cluster` and `kcp.io/path` to what it reads, and strips them from what it writes.
 * kcp adds the first itself, and stores the second.
 */
import { pointerTo } from '../lib/codec/json-patch.ts';
import { JsonNode } from '../lib/codec/json.ts';
import { editBody, openBody } from '../lib/kube/body.ts';
import { clusterAnnotation, pathAnnotation } from '../lib/kube/item.ts';
import type { ApiRequest, WorkspaceId } from '../lib/kube/resource.ts';
import { metadata, objectMeta } from '../lib/kube/struct.ts';

const keys = [clusterAnnotation, pathAnnotation];
const annotationsPointer = '/metadata/annotations';
const pointers = keys.map((key) => pointerTo(annotationsPointer, key));

export const clusterPointer = pointerTo(annotationsPointer, clusterAnnotation);

/** Overwrites whatever a tenant stored under these keys. */
export function addClusterAnnotations(object: JsonNode, workspace: WorkspaceId): void {
  const meta = object.get('metadata');
  if (!meta?.get('name')) return;
  const annotations = meta.ensure('annotations');
  for (const key of keys) annotations.set(key, workspace);
}

export function stripClusterAnnotations(request: ApiRequest, workspace: WorkspaceId): ApiRequest {
  if (request.verb === 'delete' || request.verb === 'deletecollection') return request;
  return editBody(request, (body) => {
    if (body.format === 'json-patch') return stripFromPatch(body.node, workspace);
    if (body.format === 'json') return stripFromMetadata(body.node.get('metadata'));
    for (const key of keys) body.object.child(metadata)?.setEntry(objectMeta.annotations, key, undefined);
  });
}

/**
 * For kcp. A client sends `kcp.io/cluster` only to choose a workspace, perhaps by path, but kcp would record it as the
 * sender's field. So it is stripped or, where leaving it out would count as a change, set to the value that kcp shows.
 */
export function neutralizeClusterAnnotation(request: ApiRequest, workspace: WorkspaceId): ApiRequest {
  if (request.verb === 'delete' || request.verb === 'deletecollection') return request;
  const value = request.verb === 'update' ? workspace : undefined;
  return editBody(request, (body) => {
    if (body.format === 'json-patch') {
      for (const operation of body.node.items())
        if (operation.get('path')?.text() === clusterPointer && operation.get('op')?.text() !== 'test')
          operation.get('value')?.replace(workspace);
    } else if (body.format === 'json' && !value) stripFromMetadata(body.node.get('metadata'), [clusterAnnotation]);
    else {
      const meta = body.object.child(metadata);
      if (meta?.entries(objectMeta.annotations)[clusterAnnotation])
        meta.setEntry(objectMeta.annotations, clusterAnnotation, value);
    }
  });
}

/** Also removes a map that held only these keys: a server-side apply would own an empty one, and conflict with other appliers. */
function stripFromMetadata(meta: JsonNode | undefined, stripped = keys): void {
  const annotations = meta?.get('annotations');
  if (!annotations || !stripped.some((key) => annotations.get(key))) return;
  for (const key of stripped) annotations.remove(key);
  if (annotations.entries().length === 0) meta?.remove(annotations);
}

function stripFromPatch(patch: JsonNode, workspace: WorkspaceId): void {
  const operations = patch.items().flatMap((operation) => stripFromOperation(operation, workspace));
  patch.replace([]);
  for (const operation of operations) patch.push(operation);
}

const isClusterAnnotation = (pointer: string | undefined): boolean => pointers.some((each) => each === pointer);

/** The JSON patch operations that do to the stored object what `operation` does to the one that the client sees. */
function stripFromOperation(operation: JsonNode, workspace: WorkspaceId): JsonNode[] {
  const [op, path, from] = ['op', 'path', 'from'].map((key) => operation.get(key)?.text());
  const value = operation.get('value');
  // A `test` that expects another workspace is kept, and fails upstream as it should.
  if (isClusterAnnotation(path)) return op === 'test' && value?.text() !== workspace ? [operation] : [];

  const takes = op === 'copy' || op === 'move';
  if (takes && isClusterAnnotation(from)) return [JsonNode.of({ op: 'add', path, value: workspace })];
  if (takes && path === annotationsPointer) {
    // The copied value may hold the keys, which the gateway cannot see. `remove` fails on a missing key, so each is added first.
    const erase = pointers.flatMap((path) => ['add', 'remove'].map((op) => ({ op, path, value: '' })));
    return [operation, ...erase.map((step) => JsonNode.of(step))];
  }
  // An emptied map stays here, since later operations may add to it.
  const meta = path === '' ? value?.get('metadata') : path === '/metadata' ? value : undefined;
  const annotations = path === annotationsPointer ? value : meta?.get('annotations');
  for (const key of keys) annotations?.remove(key);
  return [operation];
}

/** Whether a JSON patch counts on `metadata.annotations`, which the client always sees but the server may not have. */
export function needsAnnotations(request: ApiRequest): boolean {
  const body = openBody(request);
  return (
    body?.format === 'json-patch' &&
    body.node.items().some((operation) => operation.get('path')?.text()?.startsWith(annotationsPointer))
  );
}

/** Prepends an operation that creates the map, and a `test` that fails the patch if another writer has created it meanwhile. */
export function withAnnotationsCreated(request: ApiRequest): ApiRequest {
  return editBody(request, (body) => {
    if (body.format !== 'json-patch') return;
    const patch = JsonNode.of([
      { op: 'test', path: annotationsPointer, value: null },
      { op: 'add', path: annotationsPointer, value: {} },
    ]);
    for (const operation of body.node.items()) patch.push(operation);
    body.node.replace(patch);
  });
}
