import { isAmong, type WorkspaceId } from '../lib/kube/resource.ts';
import { memoize } from '../lib/memo.ts';
import { kindLookup } from '../workspaces/discovery/served-kinds.ts';
import { namesResource } from '../workspaces/grants/grant.ts';
import type { Members } from '../workspaces/membership.ts';
import type { VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { indexAliases } from './flat/aliases.ts';
import { type FlatRules, withProfile } from './flat/rules.ts';
import type { FlatScope } from './flat/scope.ts';

const aliasesOf = memoize((members: Members) => indexAliases(Array.from(members.values(), ({ id }) => id)));

const sharedBy = memoize((_home: WorkspaceClient): FlatScopes[] => []);

export interface LiveScope extends FlatScope {
  /** The immutable values that its answers come from. Scopes with the same ones answer alike, `isMember` aside. */
  state(): readonly object[];
}

/** What the functions in `flat/` need to know of a virtual workspace. It needs no request, so any object can be translated. */
export class FlatScopes {
  /** Knows the kinds of home and of the baseline, which is enough to translate a path. */
  readonly shared: LiveScope;
  readonly #virtualWorkspace: VirtualWorkspaceClient;
  /** Only the last is kept, since a watch would otherwise hold one for every member. */
  #last: { id: WorkspaceId; scope: LiveScope } | undefined;

  /** Like the constructor, but the requests that share a `VirtualWorkspaceClient` share the result too. */
  static of(virtualWorkspace: VirtualWorkspaceClient, rules: FlatRules, showsFullNames: boolean): FlatScopes {
    // Home's client stands for the caller, the members and home, and a gateway has only one set of rules.
    const known = sharedBy(virtualWorkspace.home);
    return (known[Number(showsFullNames)] ??= new FlatScopes(virtualWorkspace, rules, showsFullNames));
  }

  constructor(virtualWorkspace: VirtualWorkspaceClient, rules: FlatRules, showsFullNames = false) {
    this.#virtualWorkspace = virtualWorkspace;
    this.shared = {
      rules: withProfile(
        withProfile(rules, virtualWorkspace.caller.scope.profile),
        virtualWorkspace.baseline.flatProfile,
      ),
      home: virtualWorkspace.home.id,
      isMember: (id) => virtualWorkspace.memberById(id) !== undefined,
      isKnown: (id) => virtualWorkspace.isMember(id),
      aliases: () => aliasesOf(virtualWorkspace.allMembers),
      showsFullNames,
      lifecycle: virtualWorkspace.traits.isLifecycle,
      isExported: (resource) => isAmong(virtualWorkspace.baseline.exported, resource),
      isClaimed: (resource) =>
        virtualWorkspace.traits.exportsKinds && namesResource(virtualWorkspace.baseline.fromHome, resource),
      kindOf: kindLookup(virtualWorkspace, []),
      state: () => {
        const { traits, allMembers, baseline, home } = virtualWorkspace;
        return [traits, allMembers, baseline, home.discoveryCache.kinds];
      },
    };
  }

  /** For the objects of one workspace, whose references may name kinds that only it has. */
  forWorkspace(id: WorkspaceId): LiveScope {
    if (this.#last?.id === id) return this.#last.scope;
    const member = this.#virtualWorkspace.memberById(id);
    if (!member) return this.shared;
    const scope: LiveScope = {
      ...this.shared,
      kindOf: kindLookup(this.#virtualWorkspace, [member]),
      state: () => [...this.shared.state(), member.discoveryCache.kinds],
    };
    this.#last = { id, scope };
    return scope;
  }
}
