/**
 * The ways in which one string differs between a workspace and the flat view. For each, `write` undoes `read`.
 * Tenants are kept apart by `read` alone: however a value came to be stored, it never reads as another member's.
 */
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { Field, Struct } from '../../lib/kube/struct.ts';
import { crossesWorkspaces, impossibleName } from './errors.ts';
import { flatName, parseFlatName, prefixOf, separator, withoutPrefix, withPrefix } from './names.ts';
import type { FlatScope } from './scope.ts';

/** One object's passage: read from a workspace, or written to it. */
export interface TranslationContext {
  direction: 'read' | 'write';
  workspace: WorkspaceId;
  scope: FlatScope;
  /** In a patch, a field that is missing may still be in the stored object. */
  partial?: boolean;
}

export interface Codec {
  read(stored: string, context: TranslationContext): string;
  /** Throws a 422 that names `field`. */
  write(flat: string, context: TranslationContext, field: string): string;
}

export const translate = (codec: Codec, value: string, context: TranslationContext, field: string): string =>
  value === '' ? value : codec[context.direction](value, context, field);

/** Translates a string field in place. One that needs no change keeps its bytes. */
export function translateField(
  struct: Struct | undefined,
  field: Field,
  codec: Codec,
  context: TranslationContext,
): void {
  const value = struct?.text(field);
  if (value === undefined) return;
  const translated = translate(codec, value, context, field[0]);
  if (translated !== value) struct?.setText(field, translated);
}

export const verbatim: Codec = { read: (stored) => stored, write: (flat) => flat };

/** A namespace or a cluster-scoped name in the object's own member. */
export const inMember: Codec = {
  read: (stored, { workspace }) => withPrefix(workspace, stored),
  write(flat, context, field) {
    const name = withoutPrefix(context.workspace, flat);
    if (name === '') throw impossibleName(field, flat);
    return name ?? refuseForeign(flat, context, field);
  },
};

/** A namespace or a cluster-scoped name in home. */
export const inHome: Codec = {
  read: (stored, { scope }) => flatName(scope.home, stored, scope.home),
  write(flat, context, field) {
    const { workspace, name } = parseFlatName(flat, context.scope.home);
    if (workspace !== context.scope.home) return refuseForeign(flat, context, field);
    if (name === undefined) throw impossibleName(field, flat);
    return name;
  },
};

/** For names that are certain to be in the object's own workspace, which may be home. */
export const inOwnWorkspace = ({ workspace, scope }: TranslationContext): Codec =>
  workspace === scope.home ? inHome : inMember;

/** A string that a controller might take for a name. It changes only if it would then name another member. */
export const escapeForeignPrefix: Codec = {
  read: (stored, context) => (hasForeignPrefix(stored, context) ? withPrefix(context.workspace, stored) : stored),
  write: (flat, context) => (hasForeignPrefix(flat, context) ? (withoutPrefix(context.workspace, flat) ?? flat) : flat),
};

/**
 * The name of an owner whose scope is unknown. A plain name reads unchanged, since that can be written back whatever
 * the scope turns out to be, while a prefix stored in an owner's name gets the object collected.
 */
export const ofUnknownScope: Codec = {
  read(stored, context) {
    const prefix = prefixOf(stored);
    const ambiguous = prefix !== undefined && (prefix === context.workspace || isForeign(prefix, context));
    return ambiguous ? inOwnWorkspace(context).read(stored, context) : stored;
  },
  write: (flat, context, field) => inOwnWorkspace(context).write(flat, context, field),
};

/** A field that is only named like a namespace: it is one if its value could be. */
export const likelyNamespace: Codec = {
  read: (stored, context) => (isLabel(stored, context) ? inMember : escapeForeignPrefix).read(stored, context),
  write: (flat, context, field) =>
    (isLabel(withoutPrefix(context.workspace, flat) ?? flat, context) ? inMember : escapeForeignPrefix).write(
      flat,
      context,
      field,
    ),
};

/** Applies `inner` to what the pattern's second group takes, the first being all before it; else `otherwise`. */
export function within(pattern: RegExp, inner: Codec, otherwise = verbatim): Codec {
  const apply = (value: string, context: TranslationContext, field = ''): string => {
    const [whole, before = '', part = ''] = pattern.exec(value) ?? [];
    if (whole === undefined) return translate(otherwise, value, context, field);
    return before + translate(inner, part, context, field) + value.slice(before.length + part.length);
  };
  return { read: apply, write: apply };
}

/** `namespace/name`. */
export const beforeSlash = (namespace: Codec): Codec => within(/^()([^/]*)\//, namespace, escapeForeignPrefix);

/** `system:serviceaccount:<namespace>:<name>`, or the group `system:serviceaccounts:<namespace>`. */
export const serviceAccount = within(/^(system:serviceaccounts?:)([^:]*)/, inMember);

const isForeign = (prefix: string | undefined, { workspace, scope }: TranslationContext): boolean =>
  prefix !== undefined && prefix !== workspace && scope.isKnown(prefix);

function refuseForeign(flat: string, context: TranslationContext, field: string): string {
  if (isForeign(prefixOf(flat), context)) throw crossesWorkspaces(field, flat, context.workspace);
  return flat;
}

const hasForeignPrefix = (value: string, context: TranslationContext): boolean =>
  isForeign(prefixOf(value, afterOwnPrefixes(value, context)), context);

function afterOwnPrefixes(value: string, { workspace }: TranslationContext): number {
  const prefix = workspace + separator;
  let at = 0;
  while (value.startsWith(prefix, at)) at += prefix.length;
  return at;
}

/** The member's own prefixes do not count towards the 63 characters, or a write could not tell what a read had done. */
const isLabel = (value: string, context: TranslationContext): boolean =>
  value.length - afterOwnPrefixes(value, context) <= 63 && /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(value);
