/**
 * Translates references in custom kinds: declared fields, and fields named like a namespace. Other strings in the spec
 * are escaped, so that they cannot name another member.
 */
import type { JsonNode } from '../../lib/codec/json.ts';
import {
  afterLastDot,
  beforeSlash,
  type Codec,
  escapeForeignPrefix,
  inHome,
  inMember,
  likelyNamespace,
  memberName,
  memberNamespace,
  translate,
  type TranslationContext,
  verbatim,
} from './codecs.ts';
import { comesFromMembers } from './placement.ts';
import type { Reference, ReferenceTree } from './rules.ts';

/** The field that the traversal has reached. The elements of a list share the list's position. */
interface FieldPosition {
  field: string;
  declared: ReferenceTree | undefined;
  /** The object that has the field. */
  parent: JsonNode;
  /** The codec for a string that no other rule applies to. */
  fallback: Codec;
  inLabels: boolean;
}

const labelMap = /^(labels|annotations|nodeSelector)$|(Labels|Annotations)$/;

/** JSON with none of these has no undeclared reference, so it can be skipped. `\u00` covers their escaped spellings. */
const nameMarkers = /amespace|--|\\u00/;

const isNamespaceField = (field: string): boolean => field === 'namespace' || field.endsWith('Namespace');

/** Translates all of a member's custom object but its metadata. */
export function translateCustom(object: JsonNode, tree: ReferenceTree | undefined, context: TranslationContext): void {
  for (const [field, node] of object.entries()) {
    if (field === 'metadata') continue;
    const fallback = field === 'spec' ? escapeForeignPrefix : verbatim;
    visitField(node, { field, declared: tree?.fields.get(field), parent: object, fallback, inLabels: false }, context);
  }
}

export function declaredCodec({ type, resolve, to }: Reference, { scope }: TranslationContext): Codec {
  if (resolve === 'ignore') return verbatim;
  const member = type !== 'name' ? memberNamespace : to ? memberName(to) : inMember;
  const codec = resolve === 'home' || (to && !comesFromMembers(to, scope)) ? inHome : member;
  if (type === 'name.namespace') return afterLastDot(codec);
  return type === 'namespace/name' ? beforeSlash(codec) : codec;
}

/** Translates the node in place if it is a string. */
export function translateNode(node: JsonNode, codec: Codec, context: TranslationContext, field: string): void {
  const value = codec === verbatim ? undefined : node.text();
  if (value === undefined) return;
  const translated = translate(codec, value, context, field);
  if (translated !== value) node.replace(translated);
}

function visitField(node: JsonNode, position: FieldPosition, context: TranslationContext): void {
  const reference = position.declared?.here.find(({ when }) => conditionHolds(when, position.parent, context));
  const namesNamespace = !node.isArray && !position.inLabels && isNamespaceField(position.field);
  const undeclared = namesNamespace ? likelyNamespace : position.fallback;
  visit(node, reference ? declaredCodec(reference, context) : undeclared, position, context);
}

function visit(node: JsonNode, codec: Codec, position: FieldPosition, context: TranslationContext): void {
  if (!node.isObject && !node.isArray) return translateNode(node, codec, context, position.field);
  if (!position.declared && !node.mayMatch(nameMarkers)) return;
  for (const item of node.items()) visit(item, codec, position, context);
  const { declared, fallback } = position;
  const inLabels = labelMap.test(position.field);
  for (const [field, child] of node.entries()) {
    visitField(child, { field, declared: declared?.fields.get(field), parent: node, fallback, inLabels }, context);
  }
}

/**
 * Whether a reference's `when` condition holds. If a patch omits the field that it tests, it is assumed to hold,
 * because only a reference would carry a prefix.
 */
function conditionHolds(when: Reference['when'], parent: JsonNode, { partial = false }: TranslationContext): boolean {
  if (!when) return true;
  const sibling = parent.get(when.field);
  return sibling ? sibling.text() === when.equals : partial;
}
