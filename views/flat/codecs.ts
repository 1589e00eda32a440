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
export interface Passage {
  direction: 'read' | 'write';
  workspace: WorkspaceId;
  scope: FlatScope;
  /** In a patch, a field that is missing may still be in the stored object. */
  partial?: boolean;
}

export interface Codec {
  read(stored: string, passage: Passage): string;
  /** Throws a 422 that names `field`. */
  write(flat: string, passage: Passage, field: string): string;
}

export const translate = (codec: Codec, value: string, passage: Passage, field: string): string =>
  value === '' ? value : codec[passage.direction](value, passage, field);

/** Translates a string field in place. One that needs no change keeps its bytes. */
export function translateField(struct: Struct | undefined, field: Field, codec: Codec, passage: Passage): void {
  const value = struct?.text(field);
  if (value === undefined) return;
  const translated = translate(codec, value, passage, field[0]);
  if (translated !== value) struct?.setText(field, translated);
}

export const verbatim: Codec = { read: (stored) => stored, write: (flat) => flat };

/** A namespace or a cluster-scoped name in the object's own member. */
export const inMember: Codec = {
  read: (stored, { workspace }) => withPrefix(workspace, stored),
  write(flat, passage, field) {
    const name = withoutPrefix(passage.workspace, flat);
    if (name === '') throw impossibleName(field, flat);
    return name ?? refuseForeign(flat, passage, field);
  },
};

/** A namespace or a cluster-scoped name in home. */
export const inHome: Codec = {
  read: (stored, { scope }) => flatName(scope.home, stored, scope.home),
  write(flat, passage, field) {
    const { workspace, name } = parseFlatName(flat, passage.scope.home);
    if (workspace !== passage.scope.home) return refuseForeign(flat, passage, field);
    if (name === undefined) throw impossibleName(field, flat);
    return name;
  },
};

/** For names that are certain to be in the object's own workspace, which may be home. */
export const inOwnWorkspace = ({ workspace, scope }: Passage): Codec => (workspace === scope.home ? inHome : inMember);

/** A string that a controller might take for a name. It changes only if it would then name another member. */
export const guarded: Codec = {
  read: (stored, passage) => (hidesForeign(stored, passage) ? withPrefix(passage.workspace, stored) : stored),
  write: (flat, passage) => (hidesForeign(flat, passage) ? (withoutPrefix(passage.workspace, flat) ?? flat) : flat),
};

/**
 * The name of an owner whose scope is unknown. A plain name reads unchanged, since that can be written back whatever
 * the scope turns out to be, while a prefix stored in an owner's name gets the object collected.
 */
export const ofUnknownScope: Codec = {
  read(stored, passage) {
    const prefix = prefixOf(stored);
    const ambiguous = prefix !== undefined && (prefix === passage.workspace || isForeign(prefix, passage));
    return ambiguous ? inOwnWorkspace(passage).read(stored, passage) : stored;
  },
  write: (flat, passage, field) => inOwnWorkspace(passage).write(flat, passage, field),
};

/** A field that is only named like a namespace: it is one if its value could be. */
export const likelyNamespace: Codec = {
  read: (stored, passage) => (isLabel(stored, passage) ? inMember : guarded).read(stored, passage),
  write: (flat, passage, field) =>
    (isLabel(withoutPrefix(passage.workspace, flat) ?? flat, passage) ? inMember : guarded).write(flat, passage, field),
};

/** Applies `inner` to what the pattern's second group takes, the first being all before it; else `otherwise`. */
export function within(pattern: RegExp, inner: Codec, otherwise = verbatim): Codec {
  const apply = (value: string, passage: Passage, field = ''): string => {
    const [whole, before = '', part = ''] = pattern.exec(value) ?? [];
    if (whole === undefined) return translate(otherwise, value, passage, field);
    return before + translate(inner, part, passage, field) + value.slice(before.length + part.length);
  };
  return { read: apply, write: apply };
}

/** `namespace/name`. */
export const beforeSlash = (namespace: Codec): Codec => within(/^()([^/]*)\//, namespace, guarded);

/** `system:serviceaccount:<namespace>:<name>`, or the group `system:serviceaccounts:<namespace>`. */
export const serviceAccount = within(/^(system:serviceaccounts?:)([^:]*)/, inMember);

const isForeign = (prefix: string | undefined, { workspace, scope }: Passage): boolean =>
  prefix !== undefined && prefix !== workspace && scope.isKnown(prefix);

function refuseForeign(flat: string, passage: Passage, field: string): string {
  if (isForeign(prefixOf(flat), passage)) throw crossesWorkspaces(field, flat, passage.workspace);
  return flat;
}

const hidesForeign = (value: string, passage: Passage): boolean =>
  isForeign(prefixOf(value, afterOwnPrefixes(value, passage)), passage);

function afterOwnPrefixes(value: string, { workspace }: Passage): number {
  const prefix = workspace + separator;
  let at = 0;
  while (value.startsWith(prefix, at)) at += prefix.length;
  return at;
}

/** The member's own prefixes do not count towards the 63 characters, or a write could not tell what a read had done. */
const isLabel = (value: string, passage: Passage): boolean =>
  value.length - afterOwnPrefixes(value, passage) <= 63 && /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(value);
