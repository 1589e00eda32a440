import type { KindLookup } from '../../lib/kube/kinds.ts';
import type { GroupResource, WorkspaceId } from '../../lib/kube/resource.ts';
import type { Aliases } from './aliases.ts';
import type { FlatRules } from './rules.ts';

/** What flat translation needs to know about one caller's virtual workspace. */
export interface FlatScope {
  rules: FlatRules;
  home: WorkspaceId;
  /** Whether the caller may reach this member now. Home may or may not be one. */
  isMember(id: WorkspaceId): boolean;
  /** Whether the virtual workspace has this member, even outside the caller's token. */
  isKnown(id: WorkspaceId): boolean;
  /** The known members' aliases. Without it there are none. */
  aliases?: () => Aliases;
  /** Set to show every namespace with its member's id, however long that makes it. */
  showsFullNames?: boolean;
  /** Whether this is an initializer's or a terminator's endpoint. */
  lifecycle: boolean;
  isExported(resource: GroupResource): boolean;
  /** Whether this is an export that claims the resource, or one of its subresources. */
  isClaimed(resource: GroupResource): boolean;
  /** Returns undefined for a kind that discovery has not seen. */
  kindOf: KindLookup;
}
