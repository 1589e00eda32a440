/** The one-to-one map between flat names and the namespaces or cluster-scoped names of each workspace. */
import type { WorkspaceId } from '../../lib/kube/resource.ts';

/** No workspace id contains `--` or ends in `-`, so the first occurrence ends the prefix, even in `alpha---x`. */
export const separator = '--';

export interface ParsedFlatName {
  workspace: WorkspaceId;
  /** Missing if no object can have this flat name: `alpha--`, or `<home>--x`, whose only flat name is `x`. */
  name?: string;
}

export const withPrefix = (workspace: WorkspaceId, name: string): string => workspace + separator + name;

export const flatName = (workspace: WorkspaceId, name: string, home: WorkspaceId): string =>
  workspace === home && !name.includes(separator) ? name : withPrefix(workspace, name);

/** The text from `from` to the next `--`, whether or not it is a workspace's id. */
export function prefixOf(flat: string, from = 0): string | undefined {
  const end = flat.indexOf(separator, from);
  return end < 0 ? undefined : flat.slice(from, end);
}

/** The text without one prefix of this workspace, if it has one. */
export const withoutPrefix = (workspace: WorkspaceId, flat: string): string | undefined =>
  flat.startsWith(workspace + separator) ? flat.slice(workspace.length + separator.length) : undefined;

/** The inverse of `flatName`. */
export function parseFlatName(flat: string, home: WorkspaceId): ParsedFlatName {
  const workspace = prefixOf(flat);
  if (workspace === undefined) return { workspace: home, name: flat };
  const name = withoutPrefix(workspace, flat);
  return name && flatName(workspace, name, home) === flat ? { workspace, name } : { workspace };
}
