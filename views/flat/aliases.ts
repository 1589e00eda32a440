/**
 * A namespace's flat name must stay a DNS label, since controllers put it into labels and host names. Where the member's
 * id makes it too long, a short alias stands in for the id.
 */
import { createHash } from 'node:crypto';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { prefixOf, separator, withPrefix } from './names.ts';
import type { FlatScope } from './scope.ts';

export const maxLabelLength = 63;
const aliasLength = 8;

/** The longest namespace whose flat name fits in any member. */
export const maxNamespaceLength = maxLabelLength - separator.length - aliasLength;

/** It depends on the id alone, so it is the same on every replica and after every restart. */
export function aliasOf(id: WorkspaceId): string {
  const hash = createHash('sha256').update(id).digest().readUIntBE(0, 6);
  return `w${hash
    .toString(36)
    .padStart(aliasLength, '0')
    .slice(1 - aliasLength)}`;
}

/** The members by their aliases. An alias that two members share, or that is a member's id, stands for neither. */
export function indexAliases(ids: readonly WorkspaceId[]): Aliases {
  const claimed = new Map<string, WorkspaceId | undefined>(ids.map((id) => [id, undefined]));
  const byId = new Map(ids.filter((id) => id.length > aliasLength).map((id) => [id, aliasOf(id)]));
  for (const [id, alias] of byId) claimed.set(alias, claimed.has(alias) ? undefined : id);
  return {
    memberWith: (alias) => claimed.get(alias),
    of: (id) => (claimed.get(byId.get(id) ?? '') === id ? byId.get(id) : undefined),
  };
}

export interface Aliases {
  memberWith(alias: string): WorkspaceId | undefined;
  of(id: WorkspaceId): string | undefined;
}

/** The flat name of a member's namespace. */
export function flatNamespace(workspace: WorkspaceId, name: string, scope: FlatScope): string {
  const full = withPrefix(workspace, name);
  if (full.length <= maxLabelLength || name.length > maxNamespaceLength || scope.showsFullNames) return full;
  return withPrefix(scope.aliases?.().of(workspace) ?? workspace, name);
}

/** The id that a prefix stands for. Most prefixes are told from an alias without the index, which is made on first use. */
export const idOfPrefix = (prefix: string, scope: FlatScope): WorkspaceId =>
  (prefix.length === aliasLength && prefix.startsWith('w') && scope.aliases?.().memberWith(prefix)) || prefix;

/** Like `prefixOf`, with an alias turned into its member's id. */
export function workspaceOf(flat: string, scope: FlatScope, from = 0): WorkspaceId | undefined {
  const prefix = prefixOf(flat, from);
  return prefix && idOfPrefix(prefix, scope);
}

/** The same flat name with the member's id in place of its alias. A name that fits with the id has no other form. */
export function withoutAlias(flat: string, scope: FlatScope): string {
  const prefix = prefixOf(flat);
  const full = prefix ? idOfPrefix(prefix, scope) + flat.slice(prefix.length) : flat;
  return full.length > maxLabelLength ? full : flat;
}
