/** `/flat`: all members as one ordinary cluster. `flat/` translates names, and this file finds the workspaces that they name. */
import { JsonNode, type ReadonlyJson } from '../lib/codec/json.ts';
import { kindConflict, noContext, notAMember, notOffered, notServed } from '../lib/kube/errors.ts';
import { crds } from '../lib/kube/kcp.ts';
import { findKind, type Kind } from '../lib/kube/kinds.ts';
import {
  type ApiRequest,
  isReview,
  pathOf,
  resourceName,
  sameResource,
  type WorkspaceId,
} from '../lib/kube/resource.ts';
import { hasCode, type Status, type StatusError } from '../lib/kube/status.ts';
import { allExpected } from '../workspaces/discovery/expected-kinds.ts';
import { conflictWith, lookUp } from '../workspaces/discovery/served-kinds.ts';
import type { Coverage } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { exportedCrd } from './exported-crd.ts';
import { workspaceOfReferent } from './find-workspace.ts';
import { workspaceOf } from './flat/aliases.ts';
import { type TranslatedRequest, translateIn } from './flat/inbound.ts';
import { type NodeLeaseRequest, nodeLeaseRequest } from './flat/node-leases.ts';
import { translateOut, translateStatus } from './flat/outbound.ts';
import { usesFullName } from './flat/destination.ts';
import { placementOf } from './flat/placement.ts';
import type { FlatScope } from './flat/scope.ts';
import { guardWrite, storesBody } from './flat-guard/guard.ts';
import { FlatItems } from './flat-items.ts';
import { FlatScopes } from './flat-scopes.ts';
import { namedMember } from './named-member.ts';
import { selfReviewPlan } from './reviews/self-review.ts';
import { assertStrict } from './strict.ts';
import { subjectReviewPlan } from './reviews/subject-review.ts';
import { type ObjectPlan, objectPlan, type View, type ViewContext } from './view.ts';
import { workspaceHintsOf } from './workspace-hints.ts';

interface FlatTranslation extends TranslatedRequest {
  /** The request in flat names, as the client sent it. */
  original: ApiRequest;
  kind: Kind;
  scopes: FlatScopes;
  /** Set if the request concerns Nodes' Leases. `original` then has their ordinary flat names. */
  nodeLeases: NodeLeaseRequest | undefined;
}

const homeAndMembers: Coverage = { members: true, home: true, withMembersApi: true };

export const flatView: View<FlatTranslation> = {
  async translateIn(context, given) {
    const kind = await kindOf(context, given);
    const { virtualWorkspace, services } = context;
    // Aliases are asked for, because a controller that puts flat names together by itself would not know them.
    const wantsAliases = virtualWorkspace.caller.scope.strict || services.flatRules.config.aliases;
    const scopes = FlatScopes.of(virtualWorkspace, services.flatRules, !wantsAliases || usesFullName(given, kind));
    const nodeLeases = nodeLeaseRequest(given, scopes.shared);
    const original = nodeLeases?.request ?? given;
    await assertServedAsKind(context, original, kind, scopes.shared);
    const { request, target, warnings } = translateIn(original, kind, scopes.shared);
    return { request, target, warnings, original, kind, scopes, nodeLeases };
  },

  coverage: () => homeAndMembers,

  async resolveCollection(context, translation) {
    const { virtualWorkspace, response } = context;
    const { kind, scopes, nodeLeases } = translation;
    const { request, target } = await confirmTarget(context, translation);
    let coverage: Coverage = { members: false, home: false };
    if (target.type === 'all')
      coverage = { members: target.placement !== 'home', home: target.placement !== 'members' };
    if (target.type === 'one')
      coverage = isHome(target.workspace, kind, scopes.shared)
        ? { members: false, home: true }
        : { one: await namedMember(context, target.workspace, request) };
    // When members are read, their sources give these warnings.
    if (!coverage.one && !coverage.members)
      response.warn(virtualWorkspace.members().flatMap((member) => conflictWith(kind, member) ?? []));

    const items = new FlatItems(scopes, kind);
    const keep = 'keep' in target ? target.keep : undefined;
    return {
      type: 'collection',
      request: nodeLeases?.namespace ? { ...request, namespace: nodeLeases.namespace } : request,
      kind,
      coverage,
      showsAll: !keep && !nodeLeases,
      translateOut(item) {
        const flat = items.translate(item);
        if (keep && !keep(flat)) return undefined;
        return nodeLeases ? nodeLeases.translateOut(flat, item) : flat;
      },
    };
  },

  async resolveObject(context, translation) {
    const { home } = context.virtualWorkspace;
    const { original, kind, scopes, nodeLeases } = translation;
    const review = isReview(original)
      ? ((await subjectReviewPlan(context, original, 'flat')) ??
        (await selfReviewPlan(context, original, scopes.shared)))
      : undefined;
    if (review) return review;
    const { request, target, warnings } = await confirmTarget(context, translation);
    if (target.type !== 'one') throw noContext(original);
    const workspace = isHome(target.workspace, kind, scopes.shared)
      ? home
      : await namedMember(context, target.workspace, request);
    if (context.virtualWorkspace.caller.scope.strict)
      await assertStrict(context, { request, kind, workspace, scope: scopes.shared });
    context.response.warn(warnings);
    if (workspace === home && request.verb === 'get' && sameResource(request, crds)) return crdPlan(context, request);

    const inFlatNames = (status: JsonNode): JsonNode => {
      translateStatus(status, workspace.id, request, kind, scopes.shared);
      return status;
    };
    const translateRefusal = (refusal: StatusError): StatusError => {
      const flat = refusal.reworded(inFlatNames(JsonNode.of(refusal.status)).value() as Status);
      return nodeLeases?.translateRefusal?.(flat) ?? flat;
    };
    if (storesBody(request)) {
      const scope = scopes.forWorkspace(workspace.id);
      await guardWrite(context, { original, request, kind, workspace, scope, translateRefusal });
    }
    return {
      type: 'object',
      request,
      workspace,
      translateOut(item) {
        const flat = isStatus(item.object)
          ? { ...item, object: inFlatNames(item.object.copy()) }
          : translateOut(item, kind, scopes.forWorkspace(workspace.id), request.subresource);
        return nodeLeases?.translateOut(flat, item) ?? flat;
      },
      translateRefusal,
    };
  },
};

async function kindOf({ virtualWorkspace, signal }: ViewContext, request: ApiRequest): Promise<Kind> {
  const kind = await lookUp(virtualWorkspace, homeAndMembers, request, signal);
  if (kind) return kind;
  throw request.name === undefined || virtualWorkspace.offers(request)
    ? notServed(pathOf(request))
    : notOffered(request);
}

/**
 * Refuses a named object of a workspace that serves the resource as another kind, or not at all.
 * A 404 would make the object seem deleted when another tenant's CRD has merely won a conflict.
 */
async function assertServedAsKind(
  { virtualWorkspace }: ViewContext,
  { name, namespace, verb }: ApiRequest,
  kind: Kind,
  scope: FlatScope,
): Promise<void> {
  if (name === undefined) return;
  const { home } = virtualWorkspace;
  const prefix = workspaceOf(namespace ?? name, scope);
  const member = prefix === undefined ? undefined : virtualWorkspace.memberById(prefix);
  await (member ?? home).discoveryCache.recent();
  const conflict = member && conflictWith(kind, member);
  if (conflict) throw kindConflict(conflict);
  const seemsInHome = prefix === undefined && verb === 'get' && !kind.namespaced;
  const isInBaseline = scope.isExported(kind) || findKind(allExpected(virtualWorkspace.baseline.expected), kind);
  if (seemsInHome && !findKind(home.discoveryCache.kinds, kind) && !isInBaseline)
    throw kindConflict(`home does not serve ${resourceName(kind)}.`);
}

/**
 * The first translation only reads which workspace is meant. This looks that workspace up, and translates a body
 * again, since its references may name kinds that only that workspace has.
 */
async function confirmTarget(context: ViewContext, translation: FlatTranslation): Promise<TranslatedRequest> {
  const { target, original, kind, scopes } = translation;
  const { shared } = scopes;
  if (target.type === 'all' || target.type === 'none') return translation;
  const isFinal =
    target.type === 'one' &&
    (target.workspace === shared.home || (!original.body && shared.isMember(target.workspace)));
  if (isFinal) return translation;

  // An unknown workspace is refused here, unless it is just now joining, or an annotation named a member by its path.
  const workspace =
    target.type === 'one'
      ? await namedMember(context, target.workspace, original)
      : await ownerWorkspace(context, original);
  await workspace.discoveryCache.recent();
  const redirected = target.type === 'owner' || target.workspace !== workspace.id ? workspace.id : undefined;
  const final = translateIn(original, kind, scopes.forWorkspace(workspace.id), redirected);
  if (final.target.type !== 'one' || shared.isMember(final.target.workspace) || final.target.workspace === shared.home)
    return final;
  throw notAMember(final.target.workspace);
}

function ownerWorkspace(context: ViewContext, request: ApiRequest): Promise<WorkspaceClient> {
  const { referent } = workspaceHintsOf(request);
  if (!referent) throw noContext(request);
  return workspaceOfReferent(context, request, referent);
}

/** Home may be a member too. For kinds that are served from members, it is then treated as one. */
const isHome = (id: WorkspaceId, kind: Kind, scope: FlatScope): boolean =>
  id === scope.home && !(placementOf(kind, scope) === 'members' && scope.isMember(id));

/** Controllers read their CRD by its real name, and it may exist only in members, or only as an export's schema. */
async function crdPlan({ virtualWorkspace, signal }: ViewContext, request: ApiRequest): Promise<ObjectPlan> {
  const { home } = virtualWorkspace;
  for (const workspace of [home, ...virtualWorkspace.members().map((member) => virtualWorkspace.clientOf(member))]) {
    const uid = await workspace
      .find(request, 'get', signal)
      .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
    if (uid !== undefined) return objectPlan(request, workspace);
  }
  const answer = request.subresource ? undefined : exportedCrd(virtualWorkspace.baseline.schemas ?? [], request.name);
  return { ...objectPlan(request, home), answer };
}

const isStatus = (object: ReadonlyJson): boolean =>
  object.get('kind')?.text() === 'Status' && object.get('apiVersion')?.text() === 'v1';
