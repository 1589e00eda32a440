import { type Clock, within } from '../lib/async/clock.ts';
import { notAMember } from '../lib/kube/errors.ts';
import type { Caller } from '../lib/kube/identity.ts';
import { constant, derive, type Live } from '../lib/async/live.ts';
import { onceEach } from '../lib/memo.ts';
import type { ApiRequest, Location, WorkspaceId } from '../lib/kube/resource.ts';
import { type Endpoint, isWorkspaceName } from '../lib/kube/url.ts';
import { type Source, sourceKey } from './sources/source.ts';
import { type Upstream, upstreamKey } from '../upstream/upstream.ts';
import { asDown, type ListQuery } from './sources/upstream-source.ts';
import { everything, type Grant, rulesFor } from './grants/grant.ts';
import { homeGrant } from './grants/home.ts';
import { unheardOf } from './sources/member-source.ts';
import type { Backend, Baseline, Member, Members, Place, Roster, Unheard, VirtualWorkspace } from './membership.ts';
import { shareOf } from './controller-shards.ts';
import { Workspace } from './workspace-client.ts';

/** Whom a list, a watch or discovery covers. */
export type Span = ({ one: Workspace } | { one?: undefined; members: boolean; home: boolean }) & {
  /** The gateway's own Members API is served too. */
  withDirectory?: boolean;
};

/** A client can learn of a member from its server a moment before the gateway does. */
const newMemberMs = 1000;
const firstAnswerMs = 3000;

const sorted = onceEach((members: Members) => [...members.values()].sort((a, b) => (a.id < b.id ? -1 : 1)));

/** A virtual workspace as one authorized caller may use it. */
export class Access {
  /** With its workspace as an id. */
  readonly endpoint: Endpoint;
  readonly caller: Caller;
  readonly #virtual: VirtualWorkspace;
  readonly #backend: Backend;
  readonly #clock: Clock;
  #home: { place: Place; workspace: Workspace } | undefined;

  constructor(endpoint: Endpoint, virtual: VirtualWorkspace, backend: Backend, caller: Caller) {
    this.endpoint = endpoint;
    this.caller = caller;
    this.#virtual = virtual;
    this.#backend = backend;
    this.#clock = virtual.home.upstream.clock;
  }

  get baseline(): Baseline {
    return this.#roster.baseline;
  }

  /** Whether any member could grant this, were it to accept all that is asked of it. */
  offers(request: ApiRequest): boolean {
    return rulesFor(this.baseline.offered, request).length > 0;
  }

  /** Turns true when the export or type is deleted. */
  get withdrawn(): Live<boolean> {
    return derive(this.#virtual.roster, ({ refusal }) => refusal !== undefined);
  }

  /** Calls `listener` whenever the members may have changed, until the returned function is called. */
  onChange(listener: () => void): () => void {
    return this.#virtual.roster.subscribe(listener);
  }

  /** Home, with what the caller may do there as a member and as its controller. */
  get home(): Workspace {
    const place = this.#virtual.home;
    if (this.#home?.place !== place) this.#home = { place, workspace: this.#homeAt(place) };
    return this.#home.workspace;
  }

  #homeAt(home: Place): Workspace {
    const isOutOfScope = this.isMember(home.id) && !this.#sees(home);
    const own =
      this.caller.rights.of === 'gateway' || isOutOfScope ? homeGrant(this.caller.scope.homeNamespaces) : everything;
    // On an export or a lifecycle, other callers use their own RBAC in home, and a member's grant adds nothing to it.
    const grant =
      own === everything ? constant(own) : derive(this.#grantOf(home.id), (member) => [...(member ?? []), ...own]);
    return this.#workspace(home, grant, 'root');
  }

  /** The members that the caller may see, by id. */
  members(): Member[] {
    return sorted(this.#roster.members).filter((member) => this.#sees(member));
  }

  /** Whether this is a member, whether or not the caller may see it. */
  isMember(id: WorkspaceId): boolean {
    return this.#roster.members.has(id);
  }

  /** A member that the caller may see. */
  memberById(id: WorkspaceId): Member | undefined {
    const member = this.#roster.members.get(id);
    return member && this.#sees(member) ? member : undefined;
  }

  /** Servers that may hold further members for this caller. */
  unheard(): Unheard[] {
    const { unheard } = this.#roster;
    const named = this.caller.scope.workspaces;
    if (unheard.length === 0 || named?.every((name) => this.#named(name))) return [];
    return unheard.filter(({ place }) => !place || this.#sees(place));
  }

  /** Waits, briefly, for servers that are being asked for the first time. */
  async settle(signal: AbortSignal): Promise<void> {
    await within(
      this.#clock,
      firstAnswerMs,
      this.#virtual.roster,
      () => !this.unheard().some(({ pending }) => pending),
      signal,
    );
  }

  /** The member of this id or path. Throws 403 if there is none for the caller, and 503 if that is not certain. */
  async member(name: string, signal: AbortSignal): Promise<Workspace> {
    // It may come from a body, and goes into a URL.
    if (!isWorkspaceName(name)) throw notAMember(name);
    if (!this.#named(name) && this.#virtual.reach) {
      const reached = await this.#virtual.reach(name, signal);
      if (!this.#sees(reached)) throw notAMember(name);
      return this.#workspace(reached, constant(reached.grant), 'root');
    }
    // A member outside the token's scope takes as long to refuse as a stranger.
    const visible = (): Member | undefined => [this.#named(name)].find((member) => member && this.#sees(member));
    if (!visible() && this.endpoint.type !== 'root') {
      await within(this.#clock, newMemberMs, this.#virtual.roster, () => visible() !== undefined, signal);
      if (!visible()) await this.settle(signal);
    }
    const member = visible();
    if (member) return this.workspaceOf(member);
    throw this.unheard().some(({ place }) => !place || place.id === name) ? unheardOf() : notAMember(name);
  }

  workspaceOf(member: Place): Workspace {
    return this.#workspace(member, this.#grantOf(member.id, member.upstream), this.endpoint.type);
  }

  /** The members in which an object may be. */
  async candidates(location: Location, signal: AbortSignal): Promise<Workspace[]> {
    await this.settle(signal);
    const mayHold = (await this.#virtual.mayHold?.(location, signal)) ?? (() => true);
    return this.members()
      .filter(mayHold)
      .map((member) => this.workspaceOf(member));
  }

  /** The sources of a list or a watch. Each keeps its identity for as long as it is listed. */
  sources(query: ListQuery, span: Span): Live<readonly Source[]> {
    const homePlace = this.#virtual.home;
    const homeSources = !span.one && span.home ? [this.home.source(query)] : [];
    // When home moves to another server, its source leaves, and so the watch ends.
    const home = (): Source[] => (this.#virtual.home === homePlace ? homeSources : []);
    if (!span.one && !span.members) return derive(this.#virtual.roster, home);

    const sees = (place: Pick<Place, 'id' | 'path'>): boolean =>
      span.one ? place.id === span.one.id : this.#sees(place) && !(span.home && place.id === homePlace.id);
    const as = this.#backend.delegation(undefined, this.caller, this.endpoint.type);
    const narrowed = span.one !== undefined || this.caller.scope.workspaces !== undefined;
    const needsPaths = Object.keys(this.caller.scope.shard?.pins ?? {}).length > 0;
    const wildcard = this.#virtual.wildcardSources?.(query, { as, sees, needsPaths }, narrowed);
    if (span.one) return this.#oneSource(span.one, query, wildcard);
    return derive(wildcard ?? this.#memberSources(query, sees), (sources) => [...home(), ...sources]);
  }

  #oneSource(
    workspace: Workspace,
    query: ListQuery,
    wildcard: Live<readonly Source[]> | undefined,
  ): Live<readonly Source[]> {
    if (wildcard) return constant(wildcard.value);
    const listed = [workspace.source(query)];
    return derive(workspace.membership, (granted) => (granted ? listed : []));
  }

  #memberSources(query: ListQuery, sees: (place: Place) => boolean): Live<readonly Source[]> {
    let known = new Map<Upstream, Source>();
    return derive(this.#virtual.roster, () => {
      const listed = [...this.members().map((place) => ({ place, upstream: place.upstream })), ...this.unheard()];
      const sources = listed
        .filter(({ place }) => !place || sees(place))
        .map(
          ({ place, upstream }) =>
            [
              upstream,
              known.get(upstream) ?? (place ? this.workspaceOf(place).source(query) : silentSource(upstream)),
            ] as const,
        );
      known = new Map(sources);
      return [...known.values()];
    });
  }

  get #roster(): Roster {
    return this.#virtual.roster.value;
  }

  #sees({ id, path }: Pick<Place, 'id' | 'path'>): boolean {
    const { workspaces, shard } = this.caller.scope;
    if (shard && shareOf({ id, path }, shard) !== shard.index) return false;
    return workspaces?.some((name) => name === id || name === path) ?? true;
  }

  #named(name: string): Member | undefined {
    const { members } = this.#roster;
    if (!name.includes(':')) return members.get(name);
    return (
      members.get(name) ??
      (members.withPath ? members.withPath(name) : sorted(members).find(({ path }) => path === name))
    );
  }

  /** With `upstream`, the grant also ends when the workspace moves to another server. */
  #grantOf(id: WorkspaceId, upstream?: Upstream): Live<Grant | undefined> {
    const isThere = (other: Upstream): boolean =>
      !upstream || (other.server === upstream.server && other.basePath === upstream.basePath);
    return derive(this.#virtual.roster, ({ unheard }) => {
      const member = this.memberById(id);
      if (member && isThere(member.upstream)) return member.grant;
      return unheard.some(({ place }) => place?.id === id && isThere(place.upstream)) ? undefined : [];
    });
  }

  #workspace(place: Place, grant: Live<Grant | undefined>, through: Endpoint['type']): Workspace {
    const as = this.#backend.delegation(place.id, this.caller, through);
    return new Workspace(place, { grant, as, marksObjects: this.#backend.marksObjects });
  }
}

/** Stands in for the members of a shard that has not been heard from, so that no list passes for whole. */
function silentSource(upstream: Upstream): Source {
  const fail = (): never => {
    throw asDown(upstream, 'it has not said which workspaces it holds');
  };
  return { key: sourceKey(upstreamKey(upstream)), list: async () => fail(), watch: fail };
}
