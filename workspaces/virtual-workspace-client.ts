import { type Clock, within } from '../lib/async/clock.ts';
import { constant, derive, type Live } from '../lib/async/live.ts';
import { notAMember, unavailable } from '../lib/kube/errors.ts';
import type { ApiRequest, Location, WorkspaceId } from '../lib/kube/resource.ts';
import { isWorkspaceName } from '../lib/kube/url.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { EndpointObject } from './endpoint-object.ts';
import { everything, type Grant, rulesFor } from './grants/grant.ts';
import { copyGrant, endpointObjectGrant, homeGrant } from './grants/home.ts';
import type { Baseline, DelegationRule, Member, Workspace } from './membership.ts';
import { serverNotSynced, unsyncedSource } from './sources/member-source.ts';
import type { ListQuery, Source } from './sources/source.ts';
import { VisibleMembers } from './visible-members.ts';
import { WorkspaceClient } from './workspace-client.ts';

/** The workspaces that a list, a watch or discovery covers: one, or any of the members and home. */
export type Coverage = ({ one: WorkspaceClient } | { one?: undefined; members: boolean; home: boolean }) & {
  /** The gateway's own Members API is served too. */
  withMembersApi?: boolean;
};

/** `client` reaches the object's workspace, and nothing there but the object. */
export type EndpointObjectClient = EndpointObject & { client: WorkspaceClient };

/** How long to wait for an unknown member: a client can learn of one from its server just before the gateway does. */
const newMemberMs = 1000;

/** A virtual workspace as one authorized caller may use it. */
export class VirtualWorkspaceClient extends VisibleMembers {
  #home: { workspace: Workspace; client: WorkspaceClient } | undefined;
  #endpointObject: EndpointObjectClient | undefined;

  get baseline(): Baseline {
    return this.membership.baseline;
  }

  /** Whether a member that accepted every claim would grant the request. */
  offers(request: ApiRequest): boolean {
    return rulesFor(this.baseline.offered, request).length > 0;
  }

  /** Turns true when the export or type is deleted. */
  get isDeleted(): Live<boolean> {
    return derive(this.virtual.membership, ({ refusal }) => refusal !== undefined);
  }

  /** Calls `listener` whenever the members may have changed, until the returned function is called. */
  onChange(listener: () => void): () => void {
    return this.virtual.membership.subscribe(listener);
  }

  /** Home, with what the caller may do there as a member and as its controller. */
  get home(): WorkspaceClient {
    const workspace = this.virtual.home;
    if (this.#home?.workspace !== workspace) this.#home = { workspace, client: this.#homeAt(workspace) };
    return this.#home.client;
  }

  #homeAt(home: Workspace): WorkspaceClient {
    const { copy, homeNamespaces, selector } = this.caller.scope;
    if (this.traits.withoutHome) return this.#client(home, constant([]), this.backend.delegation);
    if (copy) return this.#client(home, constant(copyGrant(homeNamespaces)), this.backend.delegation);
    const isLimited = (): boolean =>
      this.caller.rights.of === 'gateway' ||
      ((this.traits.wholeClusters || this.isMember(home.id)) && !this.sees(home));
    // On an export or a lifecycle, other callers use their own RBAC in home, and a member's grant adds nothing to it.
    if (!isLimited() && !selector) return this.#client(home, constant(everything), this.backend.delegation);
    const own = homeGrant(this.caller.scope);
    const limited = derive(this.#grantOf(home.id), (member) => [...(member ?? []), ...own]);
    // Home can start or stop matching the selector under an open watch.
    const grant = selector
      ? derive(this.virtual.membership, () => (isLimited() ? limited.value : everything))
      : limited;
    return this.#client(home, grant, this.backend.delegation);
  }

  /** The export's slice or the lifecycle's type. A caller with an identity of its own needs RBAC for it too. */
  get endpointObject(): EndpointObjectClient | undefined {
    const object = this.virtual.endpointObject;
    if (object && !this.#endpointObject) {
      const grant = derive(object.names, (names) => endpointObjectGrant(object.kind, names));
      this.#endpointObject = { ...object, client: this.#client(object.workspace, grant, this.backend.delegation) };
    }
    return this.#endpointObject;
  }

  /** Waits for servers that are being asked for the first time. One that is silent soon fails. */
  async waitForSync(signal: AbortSignal): Promise<void> {
    await within(
      this.#clock,
      this.virtual.home.upstream.server.timeoutMs,
      this.virtual.membership,
      () => !this.unsynced().some(({ pending }) => pending),
      signal,
    );
  }

  /** The member of this id or path. Throws 403 if there is none for the caller, and 503 if that is not certain. */
  async member(name: string, signal: AbortSignal): Promise<WorkspaceClient> {
    const known = this.memberById(name);
    return known ? this.clientOf(known) : this.#findMember(name, signal);
  }

  async #findMember(name: string, signal: AbortSignal): Promise<WorkspaceClient> {
    // The name may come from a request's body, and will be part of an upstream URL.
    if (!isWorkspaceName(name)) throw notAMember(name);
    if (!this.memberByName(name) && this.virtual.findUnlisted) {
      const unlisted = await this.virtual.findUnlisted(name, signal);
      if (!this.sees(unlisted)) throw notAMember(name);
      return this.#client(unlisted, constant(unlisted.grant), this.backend.delegation);
    }
    // A member outside the token's scope is refused as slowly as an unknown name, so that timing does not reveal it.
    const visible = (): Member | undefined => [this.memberByName(name)].find((member) => member && this.sees(member));
    if (!visible() && (!this.traits.wholeClusters || this.virtual.onUnknownMember)) {
      this.virtual.onUnknownMember?.(name);
      await within(this.#clock, newMemberMs, this.virtual.membership, () => visible() !== undefined, signal);
    }
    if (!visible()) await this.waitForSync(signal);
    const member = visible();
    if (member) return this.clientOf(member);
    const leftOut = this.leftOut().find(({ id, path }) => id === name || path === name);
    if (leftOut) throw unavailable(`workspace ${name}`, leftOut.problem.replace(/\.$/, ''));
    throw this.unsynced().some(({ workspace }) => !workspace || workspace.id === name)
      ? serverNotSynced()
      : notAMember(name);
  }

  clientOf(member: Workspace): WorkspaceClient {
    return this.#client(member, this.#grantOf(member.id, member.upstream), this.virtual.delegation);
  }

  /** The members in which an object may be. */
  async candidates(location: Location, signal: AbortSignal): Promise<WorkspaceClient[]> {
    await this.waitForSync(signal);
    const mayHold = (await this.virtual.mayHold?.(location, signal)) ?? (() => true);
    return this.members()
      .filter(mayHold)
      .map((member) => this.clientOf(member));
  }

  /** The sources of a list or a watch. Each keeps its identity for as long as it is listed. */
  sources(query: ListQuery, coverage: Coverage): Live<readonly Source[]> {
    const homeWorkspace = this.virtual.home;
    const homeSources = !coverage.one && coverage.home ? [this.home.source(this.#inHome(query))] : [];
    // When home moves to another server, its source leaves, and so the watch ends.
    const home = (): Source[] => (this.virtual.home === homeWorkspace ? homeSources : []);
    if (!coverage.one && !coverage.members) return derive(this.virtual.membership, home);

    const sees = (workspace: Pick<Workspace, 'id' | 'path'>): boolean =>
      coverage.one
        ? workspace.id === coverage.one.id
        : this.sees(workspace) && !(coverage.home && workspace.id === homeWorkspace.id);
    const as = this.virtual.delegation(undefined, this.caller);
    const narrowed = coverage.one !== undefined || this.caller.scope.workspaces !== undefined;
    const { shard, selector } = this.caller.scope;
    const needsPaths = selector !== undefined || Object.keys(shard?.pins ?? {}).length > 0;
    const ignoresPaths = !needsPaths && this.caller.scope.workspaces === undefined;
    const wildcard = this.virtual.wildcardSources?.(query, { as, sees, needsPaths, ignoresPaths }, narrowed);
    if (coverage.one) return this.#oneSource(coverage.one, query, wildcard);
    return derive(wildcard ?? this.#memberSources(query, sees), (sources) => [...home(), ...sources]);
  }

  /** An operator's RBAC in home covers its own namespace, so that is all that its lists across namespaces read there. */
  #inHome(query: ListQuery): ListQuery {
    const { rights } = this.caller;
    const isAcross =
      query.kind.namespaced &&
      query.namespace === undefined &&
      !query.fields.some(({ field, equal }) => field === 'metadata.namespace' && equal);
    return rights.of === 'pod' && isAcross && !this.traits.wholeClusters
      ? { ...query, namespace: rights.namespace }
      : query;
  }

  #oneSource(
    workspace: WorkspaceClient,
    query: ListQuery,
    wildcard: Live<readonly Source[]> | undefined,
  ): Live<readonly Source[]> {
    if (wildcard) return constant(wildcard.value);
    const listed = [workspace.source(query)];
    const { isMember, id } = workspace;
    const store = this.#storeOf(id);
    return derive(this.virtual.membership, () => (isMember.value && this.#storeOf(id) === store ? listed : []));
  }

  get #clock(): Clock {
    return this.virtual.home.upstream.clock;
  }

  #storeOf(id: WorkspaceId): string | undefined {
    return this.membership.members.get(id)?.upstream.store;
  }

  #memberSources(query: ListQuery, sees: (workspace: Workspace) => boolean): Live<readonly Source[]> {
    let known = new Map<Upstream, Source>();
    return derive(this.virtual.membership, () => {
      const listed = [
        ...this.members().map((workspace) => ({ workspace, upstream: workspace.upstream })),
        ...this.unsynced(),
      ];
      const sources = listed
        .filter(({ workspace }) => !workspace || sees(workspace))
        .map(
          ({ workspace, upstream }) =>
            [
              upstream,
              known.get(upstream) ?? (workspace ? this.clientOf(workspace).source(query) : unsyncedSource(upstream)),
            ] as const,
        );
      known = new Map(sources);
      return [...known.values()];
    });
  }

  /** With `upstream`, the grant also ends when the workspace moves to another server. */
  #grantOf(id: WorkspaceId, upstream?: Upstream): Live<Grant | undefined> {
    const isSameServer = (other: Upstream): boolean =>
      !upstream || (other.server === upstream.server && other.basePath === upstream.basePath);
    return derive(this.virtual.membership, ({ unsynced }) => {
      const member = this.memberById(id);
      if (member && isSameServer(member.upstream)) return member.grant;
      return unsynced.some(({ workspace }) => workspace?.id === id && isSameServer(workspace.upstream))
        ? undefined
        : [];
    });
  }

  #client(workspace: Workspace, given: Live<Grant | undefined>, delegation: DelegationRule): WorkspaceClient {
    const { store } = workspace.upstream;
    // Once the workspace is in another store, the grant is unknown and not empty, so that no object is sent as deleted.
    const grant =
      store === undefined
        ? given
        : derive(this.virtual.membership, () =>
            (this.#storeOf(workspace.id) ?? store) === store ? given.value : undefined,
          );
    const as = delegation(workspace.id, this.caller);
    return new WorkspaceClient(workspace, { grant, as, annotatesObjects: this.backend.annotatesObjects });
  }
}
