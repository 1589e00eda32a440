/** Translates one object, by the same rules in both directions and for every encoding. */
import { JsonNode } from '../../lib/codec/json.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isEvent, isReview, resourceName } from '../../lib/kube/resource.ts';
import { eventSubject, jsonStruct, metadata, objectReference } from '../../lib/kube/struct.ts';
import { isBuiltIn } from './built-in-kinds.ts';
import { builtInReferences, reviewAttributes, reviewedNamespace } from './built-in-references.ts';
import { inHome, inOwnWorkspace, translateField, type TranslationContext } from './codecs.ts';
import { translateCustom } from './custom-references.ts';
import { translateDerivedNames } from './derived-names.ts';
import { pathTooDeep } from './errors.ts';
import { type Document, translateAnnotations, translateMetadataNames } from './metadata.ts';

/** The type of a document: an object of `kind`, or the request or response body of one of its subresources. */
export interface Shape {
  kind: Kind;
  subresource?: string;
}

/** A key in an object, or `0` for any element of a list. */
export type Step = string | 0;

/** Subresources whose body is of another kind. All others carry the object itself. */
const subresourcesWithOwnKind = new Set(['binding', 'eviction', 'scale', 'token']);
const maxSteps = 200;

export function translateObject(document: Document, shape: Shape, context: TranslationContext): void {
  const { object } = document;
  const { kind } = shape;
  const meta = object.child(metadata);
  if (meta) translateMetadataNames(meta, kind, context);
  if (isReview(kind))
    translateField(reviewAttributes(object, kind), reviewedNamespace, inOwnWorkspace(context), context);
  else if (context.workspace !== context.scope.home) translateReferences(document, shape, context);
  else if (isEvent(kind)) {
    // Home's references are left alone, but the API server wants this one to equal the Event's own namespace.
    translateField(object.child(eventSubject(kind.group)), objectReference.namespace, inHome, context);
  }
}

/** Translates a lone value as if it stood at `path` in an otherwise unknown object. */
export function translateAt(
  path: readonly Step[],
  value: JsonNode,
  shape: Shape,
  context: TranslationContext,
): JsonNode {
  if (path.length > maxSteps) throw pathTooDeep(maxSteps);
  const before = path.map((step) => (step === 0 ? '[' : `{${JSON.stringify(step)}:`));
  const after = path.map((step) => (step === 0 ? ']' : '}')).reverse();
  const node = JsonNode.parse(
    Buffer.concat([Buffer.from(before.join('')), value.bytes(), Buffer.from(after.join(''))]),
  );
  translateObject({ object: jsonStruct(node), node }, shape, { ...context, partial: true });
  return path.reduce((parent, step) => (step === 0 ? parent.items()[0] : parent.get(step)) ?? value, node);
}

function translateReferences(document: Document, { kind, subresource = '' }: Shape, context: TranslationContext): void {
  const name = resourceName(kind);
  const declared = context.scope.rules.references.get(name);
  translateAnnotations(document, declared, context);
  if (!subresourcesWithOwnKind.has(subresource)) translateDerivedNames(document, kind, context);
  if (subresourcesWithOwnKind.has(subresource))
    builtInReferences.get(`${name}/${subresource}`)?.(document.object, context);
  else if (isBuiltIn(kind)) builtInReferences.get(name)?.(document.object, context);
  else if (document.node) translateCustom(document.node, declared, context);
}
