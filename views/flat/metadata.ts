/** Translates what every kind has: its name, namespace, owners and annotations. */
import type { JsonNode } from '../../lib/codec/json.ts';
import { entryKey, entryValue } from '../../lib/codec/protobuf.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { parseApiVersion, sameResource } from '../../lib/kube/resource.ts';
import { metadata, objectMeta, ownerReference, type Struct } from '../../lib/kube/struct.ts';
import { separator } from './names.ts';
import { isBuiltIn, namespaces, nodes } from './built-in-kinds.ts';
import { referredKind } from './built-in-references.ts';
import {
  type Codec,
  escapeForeignPrefix,
  inMember,
  inOwnWorkspace,
  memberNamespace,
  ofUnknownScope,
  translate,
  translateField,
  type TranslationContext,
  verbatim,
} from './codecs.ts';
import { declaredCodec, translateNode } from './custom-references.ts';
import { comesFromMembers } from './placement.ts';
import { referencesAt, type ReferenceTree } from './rules.ts';
import { selectedNodeAnnotation } from './ties.ts';

/** A whole or partial object that can be edited in place. One that came as protobuf has no `node`. */
export interface Document {
  object: Struct;
  node?: JsonNode;
}

/** The label in which a Namespace repeats its name. */
export const nameLabel = 'kubernetes.io/metadata.name';

/** Annotations with none of these hold no prefix and no selected Node. `\u00` covers an escaped character. */
const worthReading = /--|selected-node|\\u00/;

export function translateMetadataNames(meta: Struct, kind: Kind, context: TranslationContext): void {
  const codec = inOwnWorkspace(context, kind.namespaced ? namespaces : kind);
  if (kind.namespaced) translateField(meta, objectMeta.namespace, codec, context);
  else {
    translateField(meta, objectMeta.name, codec, context);
    translateField(meta, objectMeta.generateName, codec, context);
    // Charts give cluster-scoped objects a namespace too. The server drops it, so it must not count as a stored flat name.
    if (context.direction === 'write' && meta.text(objectMeta.namespace)?.includes(separator))
      meta.setText(objectMeta.namespace, '');
  }
  if (sameResource(kind, namespaces)) translateNameLabel(meta, context);
  for (const owner of meta.children(objectMeta.ownerReferences))
    translateField(owner, ownerReference.name, ownerCodec(owner, kind, context), context);
}

export function translateAnnotations(
  { object, node }: Document,
  tree: ReferenceTree | undefined,
  context: TranslationContext,
): void {
  const declared = referencesAt(tree, ['metadata', 'annotations']);
  const codecOf = (key: string): Codec => {
    const reference = declared?.fields.get(key)?.here[0];
    if (reference) return declaredCodec(reference, context);
    if (key === selectedNodeAnnotation && comesFromMembers(nodes, context.scope)) return inMember;
    return context.scope.rules.namespaceAnnotations.has(key) ? memberNamespace : escapeForeignPrefix;
  };
  // Edit the entries directly: `setEntry` searches the map on each call, which is quadratic for many annotations.
  if (node) {
    const annotations = node.get('metadata')?.get('annotations');
    const hasDeclared = declared !== undefined || context.scope.rules.namespaceAnnotations.size > 0;
    if (!annotations || !(hasDeclared || annotations.mayMatch(worthReading))) return;
    for (const [key, value] of annotations.entries()) translateNode(value, codecOf(key), context, key);
  } else {
    for (const entry of object.child(metadata)?.children(objectMeta.annotations) ?? []) {
      translateField(entry, entryValue, codecOf(entry.text(entryKey) ?? ''), context);
    }
  }
}

function translateNameLabel(meta: Struct, context: TranslationContext): void {
  const value = meta.entries(objectMeta.labels)[nameLabel] ?? '';
  const translated = translate(inOwnWorkspace(context), value, context, nameLabel);
  if (translated !== value) meta.setEntry(objectMeta.labels, nameLabel, translated);
}

/**
 * The codec for an owner's name. A cluster-scoped owner gets a prefix whatever its placement, or a garbage collector
 * would look for it in home, miss it, and delete the dependent.
 */
function ownerCodec(owner: Struct, dependent: Kind, context: TranslationContext): Codec {
  const kind = referredKind(owner, context.scope);
  if (!dependent.namespaced) return inOwnWorkspace(context, kind ?? { group: '', resource: '' });
  if (kind) return kind.namespaced ? verbatim : inOwnWorkspace(context, kind);
  const apiVersion = owner.text(ownerReference.apiVersion);
  return apiVersion && owner.text(ownerReference.kind) && isBuiltIn(parseApiVersion(apiVersion))
    ? verbatim
    : ofUnknownScope;
}
