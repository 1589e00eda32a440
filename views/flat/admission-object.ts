/** Shows a webhook one object of a review, and turns what the webhook made of it back into what the workspace stores. */
import type { JsonNode, ReadonlyJson } from '../../lib/codec/json.ts';
import { annotationOf, metaText } from '../../lib/kube/item.ts';
import { workspaceExtra } from '../../lib/kube/published.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { prefixesSeenFrom } from './names-in-text.ts';
import { type TextContext, withoutFlatNames } from './admission-text.ts';
import { serviceAccountIn, type TranslationContext } from './codecs.ts';
import { translateNode } from './custom-references.ts';
import { namesAnotherWorkspace } from './errors.ts';
import type { Shape } from './object.ts';
import type { FlatScope } from './scope.ts';
import { fromFlat, toFlat } from './translate.ts';

/** Whose review it is, and how its operator sees that workspace. */
export interface ReviewContext {
  workspace: WorkspaceId;
  shape: Shape;
  scope: FlatScope;
  /** False for an operator that knows each workspace by its real names. */
  isFlat: boolean;
  /** The annotations that name the workspace in what the operator reads. */
  annotations: readonly string[];
}

const identityMarkers = ['system:serviceaccount', '"username"', '"extra"', '\\u00'].map((sign) => Buffer.from(sign));

/**
 * The object as the operator's view shows it. Identities in it are also changed as `userInfo` is, because webhooks
 * copy the requester into an object and later compare the two.
 */
export function showObject(object: ReadonlyJson, context: ReviewContext, requester?: string): JsonNode {
  const { workspace, shape, scope, isFlat } = context;
  const shown = isFlat ? toFlat(object, shape, workspace, scope) : object.copy();
  translateIdentities(shown, context, 'read', requester);
  for (const key of context.annotations) shown.get('metadata')?.ensure('annotations').set(key, workspace);
  return shown;
}

/** Undoes `showObject` on the webhook's version of `original`. Throws 422 if that names another member. */
export function restoreObject(changed: ReadonlyJson, original: ReadonlyJson, context: ReviewContext): JsonNode {
  const { workspace, shape, scope, isFlat } = context;
  let restored = changed.copy();
  translateIdentities(restored, context, 'write');
  if (isFlat) restored = fromFlat(restored, shape, workspace, scope);
  restoreAnnotations(restored, original, context.annotations);
  if (!isFlat) return restored;
  const { value, namesOther } = withoutFlatNames(restored, textContextOf([original], context));
  if (namesOther) throw namesAnotherWorkspace(workspace);
  return value;
}

/** Home's objects may refer to any member, so to home no member is another. */
export const textContextOf = (originals: ReadonlyJson[], { workspace, scope }: ReviewContext): TextContext => ({
  workspace,
  originals,
  names: originals.flatMap((object) => metaText(object, 'namespace') || metaText(object, 'name') || []),
  lookUp: prefixesSeenFrom(workspace, scope),
});

function restoreAnnotations(object: JsonNode, original: ReadonlyJson, keys: readonly string[]): void {
  const meta = object.get('metadata');
  for (const key of keys) {
    const value = annotationOf(original, key);
    if (value === undefined) meta?.get('annotations')?.remove(key);
    else meta?.ensure('annotations').set(key, value);
  }
  if (meta?.get('annotations')?.entries().length === 0 && !original.get('metadata')?.get('annotations'))
    meta.remove('annotations');
}

function translateIdentities(
  object: JsonNode,
  { workspace, shape, scope, isFlat }: ReviewContext,
  direction: TranslationContext['direction'],
  requester?: string,
): void {
  const context = { direction, workspace, scope };
  const codec = serviceAccountIn(context);
  const visit = (node: JsonNode, field: string): void => {
    if (!node.isObject && !node.isArray) return isFlat ? translateNode(node, codec, context, field) : undefined;
    const bytes = node.bytes();
    if (!identityMarkers.some((sign) => bytes.includes(sign))) return;
    if (direction === 'read') addWorkspaceExtra(node, workspace, requester);
    else removeWorkspaceExtra(node, workspace);
    for (const item of node.items()) visit(item, field);
    for (const [key, child] of node.entries()) visit(child, key);
  };
  // The flat view translates the subjects of role bindings itself.
  const isTranslated = (field: string): boolean =>
    field === 'subjects' && shape.kind.group === 'rbac.authorization.k8s.io' && workspace !== scope.home;
  for (const [field, node] of object.entries()) if (!isTranslated(field)) visit(node, field);
}

/**
 * Marks a copy of the requester's `userInfo`. A `username` alone is none: it may be a key of a ConfigMap. Values that a
 * tenant stored under the key stay behind the true one, so that the webhook sees that they differ from `userInfo`.
 */
function addWorkspaceExtra(holder: JsonNode, workspace: WorkspaceId, requester: string | undefined): void {
  const extra = holder.get('extra');
  const stored = extra?.get(workspaceExtra);
  const isRequester =
    requester !== undefined &&
    holder.get('username')?.text() === requester &&
    (extra ? extra.isObject : holder.get('groups')?.isArray);
  if (stored ? stored.isArray : isRequester)
    holder.ensure('extra').set(workspaceExtra, [workspace, ...(stored?.items() ?? []).map((item) => item.value())]);
}

function removeWorkspaceExtra(holder: JsonNode, workspace: WorkspaceId): void {
  const extra = holder.get('extra');
  const values = extra?.get(workspaceExtra);
  const [first, ...others] = values?.items() ?? [];
  if (!extra || first?.text() !== workspace) return;
  if (others.length > 0) values?.remove(first);
  else if (extra.entries().length > 1) extra.remove(workspaceExtra);
  else holder.remove(extra);
}
