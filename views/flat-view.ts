import { type Inbound, translateIn } from './flat/inbound.ts';
import { prefixOf } from './flat/names.ts';
import { translateOut, translateStatus } from './flat/outbound.ts';
import { placementOf } from './flat/placement.ts';
import type { FlatRules } from './flat/rules.ts';
import type { FlatScope } from './flat/scope.ts';
import { leftOut, noContext, notAMember, notOffered, notServed } from '../lib/kube/errors.ts';
import type { Item } from '../lib/kube/item.ts';
import { JsonNode } from '../lib/codec/json.ts';
import { crds } from '../lib/kube/kcp.ts';
import { findKind, type Kind } from '../lib/kube/kinds.ts';
import { type ApiRequest, pathOf, resourceName, sameResource, type WorkspaceId } from '../lib/kube/resource.ts';
import { hasCode, type Status, StatusError } from '../lib/kube/status.ts';
import type { Coverage } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { Call, CollectionPlan, ObjectPlan, View } from '../routes/request-context.ts';
import { workspaceHintsOf } from './workspace-hints.ts';
import { conflictWith, kindLookup, lookUp } from '../workspaces/discovery/served-kinds.ts';
import { namedMember } from './member-view.ts';
import { workspaceOfReferent } from './find-workspace.ts';

/** All members as one ordinary cluster. `flat/` translates; this finds the workspaces that its names point to. */
export class FlatView implements View {
  readonly coverage: Coverage = { members: true, home: true };
  readonly #call: Call;
  readonly #scope: FlatScope;
  readonly #scopes = new Map<WorkspaceId, FlatScope>();
  readonly #home: WorkspaceClient;

  constructor(call: Call, rules: FlatRules) {
    const { virtualWorkspace } = call;
    this.#call = call;
    this.#home = virtualWorkspace.home;
    this.#scope = {
      rules,
      home: this.#home.id,
      isMember: (id) => virtualWorkspace.memberById(id) !== undefined,
      isKnown: (id) => virtualWorkspace.isMember(id),
      lifecycle: virtualWorkspace.traits.isLifecycle,
      isExported: (resource) => virtualWorkspace.baseline.exported.some((kind) => sameResource(kind, resource)),
      kindOf: kindLookup(virtualWorkspace, []),
    };
  }

  async collection(given: ApiRequest): Promise<CollectionPlan> {
    const kind = await this.#kindOf(given);
    const { request, target } = await this.#translate(given, kind);
    const keep = 'keep' in target ? target.keep : undefined;
    const outbound = (item: Item): boolean => {
      translateOut(item, kind, this.#scopeIn(item.workspace));
      return keep?.(item) ?? true;
    };
    let coverage: Coverage = { members: false, home: false };
    if (target.type === 'all')
      coverage = { members: target.placement !== 'home', home: target.placement !== 'members' };
    if (target.type === 'one')
      coverage = this.#isHome(target.workspace, kind)
        ? { members: false, home: true }
        : { one: await this.#member(target.workspace, request) };
    // Members that are asked say this themselves.
    if (!coverage.one && !coverage.members)
      this.#call.response.warn(
        this.#call.virtualWorkspace.members().flatMap((member) => conflictWith(kind, member) ?? []),
      );
    return { request, kind, coverage, outbound };
  }

  async object(given: ApiRequest): Promise<ObjectPlan> {
    const kind = await this.#kindOf(given);
    await this.#assertAgrees(given, kind);
    const { request, target, warnings } = await this.#translate(given, kind);
    if (target.type !== 'one') throw noContext(given);
    const workspace = this.#isHome(target.workspace, kind) ? this.#home : await this.#member(target.workspace, request);
    this.#call.response.warn(warnings);
    if (workspace === this.#home && request.verb === 'get' && sameResource(request, crds))
      return { request, workspace: await this.#crdHolder(request) };

    const inStatus = (status: JsonNode): void => translateStatus(status, workspace.id, request, kind, this.#scope);
    return {
      request,
      workspace,
      outbound: (item) =>
        isStatus(item.object)
          ? inStatus(item.object)
          : translateOut(item, kind, this.#scopeIn(workspace.id), request.subresource),
      explain(refusal) {
        const status = JsonNode.of(refusal.status);
        inStatus(status);
        const { code, message, reason, details } = status.value() as Status;
        return new StatusError(code, message, { reason, details });
      },
    };
  }

  async #kindOf(request: ApiRequest): Promise<Kind> {
    const { virtualWorkspace, signal } = this.#call;
    const kind = await lookUp(virtualWorkspace, this.coverage, request, signal);
    if (kind) return kind;
    throw request.name === undefined || virtualWorkspace.offers(request)
      ? notServed(pathOf(request))
      : notOffered(request);
  }

  /** When a tenant's kind has won a conflict, the objects of the others must not seem to be gone. */
  async #assertAgrees({ name, namespace, verb }: ApiRequest, kind: Kind): Promise<void> {
    if (name === undefined) return;
    const { virtualWorkspace } = this.#call;
    const prefix = prefixOf(namespace ?? name);
    const member = prefix === undefined ? undefined : virtualWorkspace.memberById(prefix);
    await (member ?? this.#home).discoveryCache.recent();
    const conflict = member && conflictWith(kind, member);
    if (conflict) throw leftOut(conflict);
    const seemsInHome = prefix === undefined && verb === 'get' && !kind.namespaced;
    if (seemsInHome && !findKind(this.#home.discoveryCache.kinds, kind) && !this.#scope.isExported(kind))
      throw leftOut(`home does not serve ${resourceName(kind)}.`);
  }

  /** Translates once to learn the workspace. A body is then translated again, with the kinds that only that workspace has. */
  async #translate(request: ApiRequest, kind: Kind): Promise<Inbound> {
    const inbound = translateIn(request, kind, this.#scope);
    const { target } = inbound;
    if (target.type === 'all' || target.type === 'none') return inbound;
    const isReady =
      target.type === 'one' &&
      (target.workspace === this.#home.id || (!request.body && this.#scope.isMember(target.workspace)));
    if (isReady) return inbound;

    // A stranger is refused here, unless it is just now joining, or an annotation named a member by its path.
    const workspace =
      target.type === 'one' ? await this.#member(target.workspace, request) : await this.#ownerOf(request);
    await workspace.discoveryCache.recent();
    const isFollowed = target.type === 'owner' || target.workspace !== workspace.id;
    const final = translateIn(request, kind, this.#scopeIn(workspace.id), isFollowed ? workspace.id : undefined);
    if (
      final.target.type !== 'one' ||
      this.#scope.isMember(final.target.workspace) ||
      final.target.workspace === this.#home.id
    )
      return final;
    throw notAMember(final.target.workspace);
  }

  #ownerOf(request: ApiRequest): Promise<WorkspaceClient> {
    const { referent } = workspaceHintsOf(request);
    if (!referent) throw noContext(request);
    return workspaceOfReferent(this.#call, request, referent);
  }

  #scopeIn(id: WorkspaceId): FlatScope {
    const { virtualWorkspace } = this.#call;
    let scope = this.#scopes.get(id);
    if (!scope) {
      const member = virtualWorkspace.memberById(id);
      scope = member ? { ...this.#scope, kindOf: kindLookup(virtualWorkspace, [member]) } : this.#scope;
      if (member) this.#scopes.set(id, scope);
    }
    return scope;
  }

  /** Home may be a member too, and serves members' kinds as one. */
  #isHome(id: WorkspaceId, kind: Kind): boolean {
    return id === this.#home.id && !(placementOf(kind, this.#scope) === 'members' && this.#scope.isMember(id));
  }

  #member(id: WorkspaceId, request: ApiRequest): Promise<WorkspaceClient> {
    return namedMember(this.#call, id, request);
  }

  /** Controllers read their CRD by its real name, and only members may have it. */
  async #crdHolder(request: ApiRequest): Promise<WorkspaceClient> {
    const { virtualWorkspace, signal } = this.#call;
    for (const workspace of [
      this.#home,
      ...virtualWorkspace.members().map((member) => virtualWorkspace.workspaceOf(member)),
    ]) {
      const uid = await workspace
        .find(request, 'get', signal)
        .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
      if (uid !== undefined) return workspace;
    }
    return this.#home;
  }
}

const isStatus = (object: JsonNode): boolean =>
  object.get('kind')?.text() === 'Status' && object.get('apiVersion')?.text() === 'v1';
