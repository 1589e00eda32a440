/** Translates one object, with no request around it. The object that is given stays as it is. */
import type { JsonNode, ReadonlyJson } from '../../lib/codec/json.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { jsonStruct } from '../../lib/kube/struct.ts';
import type { TranslationContext } from './codecs.ts';
import { type Shape, translateObject } from './object.ts';
import type { FlatScope } from './scope.ts';

/** An object of `workspace`, as the flat view shows it. */
export const toFlat = (object: ReadonlyJson, shape: Shape, workspace: WorkspaceId, scope: FlatScope): JsonNode =>
  translateCopy(object, shape, { direction: 'read', workspace, scope });

/** An object in flat names, as `workspace` stores it. Throws 422 if it refers to another member. */
export const fromFlat = (object: ReadonlyJson, shape: Shape, workspace: WorkspaceId, scope: FlatScope): JsonNode =>
  translateCopy(object, shape, { direction: 'write', workspace, scope });

function translateCopy(object: ReadonlyJson, shape: Shape, context: TranslationContext): JsonNode {
  const node = object.copy();
  translateObject({ object: jsonStruct(node), node }, shape, context);
  return node;
}
