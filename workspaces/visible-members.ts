import type { Caller } from '../auth/caller.ts';
import { type MemberLabels, selects } from '../lib/kube/member-labels.ts';
import type { WorkspaceId } from '../lib/kube/resource.ts';
import { parseLabelSelector } from '../lib/kube/selectors.ts';
import { memoize, memoizeByText } from '../lib/memo.ts';
import type { Backend } from './backend.ts';
import { controllerShardOf } from './controller-shards.ts';
import type {
  LeftOut,
  Member,
  Members,
  Membership,
  UnsyncedServer,
  VirtualWorkspace,
  Workspace,
} from './membership.ts';
import type { Traits } from './virtual/definition.ts';
import { type Endpoint, traitsOf } from './virtual/definitions.ts';

/** So that these warnings leave room for others. */
const maxNamedLeftOut = 10;

const requirementsIn = memoizeByText(parseLabelSelector);

const sorted = memoize((members: Members) => [...members.values()].sort((a, b) => (a.id < b.id ? -1 : 1)));

/** A virtual workspace's members, as far as one caller's workspaces, shard and selector show them. */
export class VisibleMembers {
  /** Names home by its id, never by its path. */
  readonly endpoint: Endpoint;
  readonly traits: Traits;
  readonly caller: Caller;
  protected readonly virtual: VirtualWorkspace;
  protected readonly backend: Backend;

  constructor(endpoint: Endpoint, virtual: VirtualWorkspace, backend: Backend, caller: Caller) {
    this.endpoint = endpoint;
    this.traits = traitsOf(endpoint);
    this.caller = caller;
    this.virtual = virtual;
    this.backend = backend;
  }

  /** The members that the caller may see, sorted by id. */
  members(): Member[] {
    return sorted(this.membership.members).filter((member) => this.sees(member));
  }

  /** The clusters that are left out of the root, and that the caller may see. */
  leftOut(): LeftOut[] {
    return this.traits.wholeClusters ? this.#leftOut() : [];
  }

  /** What a list or a watch of all members says about the workspaces that it does not cover. */
  coverageWarnings(): string[] {
    const { warning } = this.membership;
    const leftOut = leftOutWarnings(this.#leftOut(), this.traits);
    return warning ? [warning, ...leftOut] : leftOut;
  }

  #leftOut(): LeftOut[] {
    const { selector } = this.caller.scope;
    return this.membership.leftOut?.filter((each) => this.sees(each) && !(selector && each.hasUnknownLabels)) ?? [];
  }

  /** The path is the member's own, since one that an object gives may be a tenant's invention. */
  labelsOf(workspace: Pick<Workspace, 'id' | 'path'>): MemberLabels {
    const member = this.membership.members.get(workspace.id);
    return member?.labels ?? this.backend.labelsOf(member ?? workspace);
  }

  /** Also those that the caller may not see. */
  get allMembers(): Members {
    return this.membership.members;
  }

  /** Whether this is a member, whether or not the caller may see it. */
  isMember(id: WorkspaceId): boolean {
    return this.membership.members.has(id);
  }

  /** A member that the caller may see. */
  memberById(id: WorkspaceId): Member | undefined {
    const member = this.membership.members.get(id);
    return member && this.sees(member) ? member : undefined;
  }

  /** Servers that may hold further members for this caller. */
  unsynced(): UnsyncedServer[] {
    const { unsynced } = this.membership;
    const named = this.caller.scope.workspaces;
    if (unsynced.length === 0 || named?.every((name) => this.memberByName(name))) return [];
    return unsynced.filter(({ workspace }) => !workspace || this.sees(workspace));
  }

  protected get membership(): Membership {
    return this.virtual.membership.value;
  }

  protected sees({ id, path }: Pick<Workspace, 'id' | 'path'>): boolean {
    const { workspaces, shard, selector } = this.caller.scope;
    if (selector !== undefined && !selects(requirementsIn(selector), this.labelsOf({ id, path }))) return false;
    if (shard && controllerShardOf({ id, path }, shard) !== shard.index) return false;
    return workspaces?.some((name) => name === id || name === path) ?? true;
  }

  /** By its id or path, whether or not the caller may see it. */
  protected memberByName(name: string): Member | undefined {
    const { members } = this.membership;
    if (!name.includes(':')) return members.get(name);
    return (
      members.get(name) ??
      (members.withPath ? members.withPath(name) : sorted(members).find(({ path }) => path === name))
    );
  }
}

function leftOutWarnings(leftOut: readonly LeftOut[], { wholeClusters }: Traits): string[] {
  if (leftOut.length === 0) return [];
  // They may be no members, so the client is not told their names.
  if (!wholeClusters) return ["A cluster that may be a member is left out; the gateway's log names it."];
  const named = leftOut
    .slice(0, maxNamedLeftOut)
    .map(({ id, path = id, problem }) => `workspace ${path} is left out: ${problem}`);
  const others = leftOut.length - named.length;
  return others > 0 ? [...named, `Further workspaces are left out (${others}). Their Members say why.`] : named;
}
