/**
 * Codecs translate one string between its stored form and its flat form. In each, `write` undoes `read`. Tenant
 * isolation rests on `read` alone: no stored value ever reads as a name in another member.
 */
import { type GroupResource, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import type { Field, Struct } from '../../lib/kube/struct.ts';
import { flatNamespace, workspaceOf } from './aliases.ts';
import { namespaces } from './built-in-kinds.ts';
import { crossesWorkspaces, impossibleName } from './errors.ts';
import { flatName, parseFlatName, separator, withoutPrefix, withPrefix } from './names.ts';
import type { FlatScope } from './scope.ts';

/** Which way an object is translated, and for which workspace: read from it, or written to it. */
export interface TranslationContext {
  direction: 'read' | 'write';
  workspace: WorkspaceId;
  scope: FlatScope;
  /** Set for a patch, where a missing field may still be in the stored object. */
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

/** A cluster-scoped name in the object's own member. */
export const inMember: Codec = {
  read: (stored, { workspace }) => withPrefix(workspace, stored),
  write(flat, context, field) {
    const name = withoutOwnPrefix(flat, context);
    if (name === '') throw impossibleName(field, flat);
    return name ?? refuseForeign(flat, context, field);
  },
};

/** A namespace in the object's own member. Only these are read with an alias. */
export const memberNamespace: Codec = {
  read: (stored, { workspace, scope }) => flatNamespace(workspace, stored, scope),
  write: (flat, context, field) => inMember.write(flat, context, field),
};

/** The codec for the name of a member's cluster-scoped object of this resource. */
export const memberName = (resource: GroupResource): Codec =>
  sameResource(resource, namespaces) ? memberNamespace : inMember;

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

/** For a namespace, or a name of `resource`, that is certain to be in the object's own workspace, which may be home. */
export const inOwnWorkspace = ({ workspace, scope }: TranslationContext, resource = namespaces): Codec =>
  workspace === scope.home ? inHome : memberName(resource);

/**
 * For any string that a controller might use as a name. If it starts with another member's prefix, after any number of
 * its own, a read adds its own prefix and a write removes that. Other strings are unchanged.
 */
export const escapeForeignPrefix: Codec = {
  read: (stored, context) => (hasForeignPrefix(stored, context) ? withPrefix(context.workspace, stored) : stored),
  write: (flat, context) => (hasForeignPrefix(flat, context) ? (withoutPrefix(context.workspace, flat) ?? flat) : flat),
};

/**
 * For the name of an owner whose kind may or may not be namespaced. A plain name reads unchanged, which is safe to
 * write back in either case. A prefix stored in an owner's name would get the object garbage-collected.
 */
export const ofUnknownScope: Codec = {
  read(stored, context) {
    const prefix = workspaceOf(stored, context.scope);
    const ambiguous = prefix !== undefined && (prefix === context.workspace || isForeign(prefix, context));
    return ambiguous ? flatName(context.workspace, stored, context.scope.home) : stored;
  },
  write: (flat, context, field) => inOwnWorkspace(context).write(flat, context, field),
};

/** For a field whose name suggests a namespace. It is translated as one if its value is a DNS label. */
export const likelyNamespace: Codec = {
  read: (stored, context) => (isLabel(stored, context) ? memberNamespace : escapeForeignPrefix).read(stored, context),
  write: (flat, context, field) =>
    (isLabel(withoutOwnPrefix(flat, context) ?? flat, context) ? inMember : escapeForeignPrefix).write(
      flat,
      context,
      field,
    ),
};

/**
 * Applies `inner` to the pattern's second group; the first must hold all text before it. With no match, `otherwise`.
 */
export function inPattern(pattern: RegExp, inner: Codec, otherwise = verbatim): Codec {
  const apply = (value: string, context: TranslationContext, field = ''): string => {
    const [whole, before = '', part = ''] = pattern.exec(value) ?? [];
    if (whole === undefined) return translate(otherwise, value, context, field);
    return before + translate(inner, part, context, field) + value.slice(before.length + part.length);
  };
  return { read: apply, write: apply };
}

/** For `namespace/name`: translates the namespace. */
export const beforeSlash = (namespace: Codec): Codec => inPattern(/^()([^/]*)\//, namespace, escapeForeignPrefix);

/** For `name.namespace`, which may end in `.cluster.local`: translates the namespace. */
export const afterLastDot = (namespace: Codec): Codec =>
  inPattern(/^(.*?\.)([^.]*)(?=(\.cluster\.local)?$)/s, namespace, escapeForeignPrefix);

/** `system:serviceaccount:<namespace>:<name>`, or the group `system:serviceaccounts:<namespace>`. */
const accountPattern = /^(system:serviceaccounts?:)([^:]*)/;

export const serviceAccount = inPattern(accountPattern, memberNamespace);

/** For a service account of the object's own workspace, which may be home. */
export const serviceAccountIn = (context: TranslationContext): Codec =>
  inPattern(accountPattern, inOwnWorkspace(context));

const isForeign = (prefix: string | undefined, { workspace, scope }: TranslationContext): boolean =>
  prefix !== undefined && prefix !== workspace && scope.isKnown(prefix);

/** The text without the workspace's id or alias, if it starts with one of them. */
const withoutOwnPrefix = (flat: string, { workspace, scope }: TranslationContext): string | undefined =>
  workspaceOf(flat, scope) === workspace ? flat.slice(flat.indexOf(separator) + separator.length) : undefined;

function refuseForeign(flat: string, context: TranslationContext, field: string): string {
  if (isForeign(workspaceOf(flat, context.scope), context)) throw crossesWorkspaces(field, flat, context.workspace);
  return flat;
}

const hasForeignPrefix = (value: string, context: TranslationContext): boolean =>
  isForeign(workspaceOf(value, context.scope, afterOwnPrefixes(value, context)), context);

function afterOwnPrefixes(value: string, { workspace }: TranslationContext): number {
  const prefix = workspace + separator;
  let at = 0;
  while (value.startsWith(prefix, at)) at += prefix.length;
  return at;
}

/**
 * Whether a value is a DNS label. The member's own prefixes do not count towards the 63 characters, so that a read and
 * the write that undoes it decide alike.
 */
const isLabel = (value: string, context: TranslationContext): boolean =>
  value.length - afterOwnPrefixes(value, context) <= 63 && /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(value);
