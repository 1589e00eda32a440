/** Translates a request's body for the workspace that it goes to. */
import type { JsonNode } from '../../lib/codec/json.ts';
import { type Body, contentTypeOf, mediaTypes } from '../../lib/kube/body.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, isEvent, isReview, type WorkspaceId } from '../../lib/kube/resource.ts';
import { metadata, objectMeta } from '../../lib/kube/struct.ts';
import type { TranslationContext } from './codecs.ts';
import { differsFromPath } from './errors.ts';
import { withPrefix } from './names.ts';
import { type Shape, type Step, translateAt, translateObject } from './object.ts';
import type { FlatScope } from './scope.ts';

const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

/** Edits `body`, which belongs to the still untranslated `request`, and returns warnings for the client. */
export function translateBody(
  body: Body,
  request: ApiRequest,
  kind: Kind,
  workspace: WorkspaceId,
  scope: FlatScope,
): string[] {
  const shape = { kind, subresource: request.subresource };
  const partial = request.verb === 'patch' && contentTypeOf(request) !== mediaTypes.apply;
  const context: TranslationContext = { direction: 'write', workspace, scope, partial };
  if (body.format === 'json-patch') {
    for (const operation of body.node.items()) translateOperation(operation, shape, context);
  } else {
    checkAgainstPath(body, request, kind);
    // A strategic merge patch needs no more: no directive or merge key of a built-in kind holds a translated name.
    translateObject(body, shape, context);
  }
  const worthWarning = workspace !== scope.home && !isEvent(kind) && !isReview(kind);
  return worthWarning && storesPrefix(body, workspace) ? [storedPrefixWarning(workspace)] : [];
}

/**
 * Refuses a body whose name or namespace differs from the path's. The API server checks this too, but after translation
 * `default` and `alpha--default` look the same.
 */
function checkAgainstPath({ object }: Body, request: ApiRequest, kind: Kind): void {
  const field = kind.namespaced ? 'namespace' : 'name';
  const inBody = object?.child(metadata)?.text(objectMeta[field]);
  const inPath = request[field];
  if (inBody && inPath !== undefined && inBody !== inPath) throw differsFromPath(field, inBody, inPath);
}

/**
 * Translates a JSON patch operation's value. `move` and `copy` have none: they act on stored names, which need no
 * change.
 */
function translateOperation(operation: JsonNode, shape: Shape, context: TranslationContext): void {
  const pointer = operation.get('path')?.text();
  const value = operation.get('value');
  if (pointer === undefined || !value) return;
  const translated = translateAt(stepsOf(pointer), value, shape, context);
  if (!translated.bytes().equals(value.bytes())) value.replace(translated);
}

/** Splits a JSON pointer. A numeric token is taken for a list index, except under annotations, where it is a key. */
function stepsOf(pointer: string): Step[] {
  const isAnnotation = pointer.startsWith('/metadata/annotations/');
  return pointer
    .split('/')
    .slice(1)
    .map((token) =>
      !isAnnotation && /^(-|[-+]?\d+)$/.test(token) ? 0 : token.replaceAll('~1', '/').replaceAll('~0', '~'),
    );
}

/**
 * Whether the translated body still holds the workspace's prefix. kubectl's last-applied annotation does not count: it
 * must keep its flat names, to be compared with the next flat manifest.
 */
function storesPrefix(body: Body, workspace: WorkspaceId): boolean {
  const count = (text = ''): number => text.split(withPrefix(workspace, '')).length - 1;
  const stored = count(body.bytes().toString('latin1'));
  return stored > 0 && stored > count(body.object?.child(metadata)?.entries(objectMeta.annotations)[lastApplied]);
}

const storedPrefixWarning = (workspace: WorkspaceId): string =>
  `this write stores the prefix ${withPrefix(workspace, '')} in text that the flat view does not translate, ` +
  `where it means nothing to workspace ${workspace}. Declare the field in flat.references, or use /clusters/${workspace}`;
