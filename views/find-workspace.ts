/** Finds the one workspace of a wildcard request that no header or token has narrowed. It never guesses. */
import { fanOut } from '../lib/async/fan-out.ts';
import { contentTypeOf, mediaTypes } from '../lib/kube/body.ts';
import {
  ambiguousName,
  badParameter,
  kindConflict,
  noContext,
  notFound,
  notGranted,
  notOffered,
  referenceNotFound,
} from '../lib/kube/errors.ts';
import { clusterAnnotation } from '../lib/kube/item.ts';
import { withPreconditions } from '../lib/kube/preconditions.ts';
import {
  type ApiRequest,
  isConnect,
  isEvent,
  isLease,
  isReview,
  type Location,
  type Verb,
} from '../lib/kube/resource.ts';
import { isTransient, type StatusError } from '../lib/kube/status.ts';
import { isWorkspaceName } from '../lib/kube/url.ts';
import { originOf } from '../upstream/upstream.ts';
import { discover, kindLookup, whyLeftOut } from '../workspaces/discovery/served-kinds.ts';
import { serverNotSynced } from '../workspaces/sources/member-source.ts';
import type { LookupResult, WorkspaceClient } from '../workspaces/workspace-client.ts';
import { namedMember } from './named-member.ts';
import { type ObjectPlan, objectPlan, type ViewContext } from './view.ts';
import { type Referent, type Referents, workspaceHintsOf } from './workspace-hints.ts';

export async function findWorkspace(context: ViewContext, request: ApiRequest): Promise<ObjectPlan> {
  const { virtualWorkspace } = context;
  const { annotation, uid, referent } = workspaceHintsOf(request);
  const { home } = virtualWorkspace;
  // Leader election also reports on its Lease, in an Event.
  const belongsHome = isLease(request) || isReview(request) || (isEvent(request) && referent?.some(isALease));

  if (annotation !== undefined && !(belongsHome && [home.id, home.path].includes(annotation))) {
    if (!isWorkspaceName(annotation))
      throw badParameter(`The ${clusterAnnotation} annotation`, annotation, "it must be a workspace's id or path");
    return objectPlan(request, await namedMember(context, annotation, request));
  }
  if (request.verb === 'deletecollection') throw noContext(request);
  if (belongsHome) return objectPlan(request, home);
  if (!virtualWorkspace.offers(request)) throw notOffered(request);
  if (referent && !uid) return objectPlan(request, await workspaceOfReferent(context, request, referent));
  if (request.name === undefined) throw noContext(request);

  const { found, refusal } = await findOne(context, request, request.verb, {
    uid,
    certain: request.verb !== 'get' || isConnect(request),
  });
  if (!found) throw refusal ?? whyNotFound(context, request, request.name, uid);
  // The object that was found may be replaced before the write arrives.
  const needsUid = request.verb === 'update' || request.verb === 'patch' || request.verb === 'delete';
  const pinned = needsUid && !isConnect(request) ? withPreconditions(request, { uid: found.uid }) : request;
  return objectPlan(pinned, found.workspace);
}

const isALease = ({ group, kind }: Referent): boolean => group === 'coordination.k8s.io' && kind === 'Lease';

function whyNotFound(
  { virtualWorkspace }: ViewContext,
  request: ApiRequest,
  name: string,
  uid: string | undefined,
): StatusError {
  const members = virtualWorkspace.members().map((member) => virtualWorkspace.clientOf(member));
  const [first] = members;
  const isExported = virtualWorkspace.baseline.exported.some(
    ({ resource, group }) => resource === request.resource && group === request.group,
  );
  // No member grants the request, so none was asked, and a 404 would be a guess.
  if (first && !isExported && !members.some((member) => member.allows(request))) return notGranted(request, first.id);
  return contentTypeOf(request) === mediaTypes.apply && request.verb === 'patch' && !uid && !request.subresource
    ? noContext(request)
    : notFound(request, name);
}

/** The workspace of an Event's subject, or of the first owner that exists. */
export async function workspaceOfReferent(
  context: ViewContext,
  request: ApiRequest,
  referents: Referents,
): Promise<WorkspaceClient> {
  for (const referent of referents) {
    const location = await locate(context, referent);
    const { found } = location ? await findOne(context, location, 'get', { uid: referent.uid, certain: true }) : {};
    if (found) return found.workspace;
  }
  throw referenceNotFound(request, referents[0].kind, referents[0].name);
}

async function locate({ virtualWorkspace, signal }: ViewContext, referent: Referent): Promise<Location | undefined> {
  const { group, version, name } = referent;
  if (![group || 'core', version].every((part) => /^[a-z0-9][a-z0-9.-]*$/.test(part))) return undefined;
  let kind = kindLookup(virtualWorkspace, virtualWorkspace.members())(group, referent.kind);
  if (!kind) {
    const { failure } = await discover(virtualWorkspace, { members: true, home: false }, referent, signal);
    kind = kindLookup(virtualWorkspace, virtualWorkspace.members())(group, referent.kind);
    if (!kind && failure) throw failure;
  }
  const namespace = kind?.namespaced ? referent.namespace : undefined;
  return kind && { group, version, resource: kind.resource, namespace, name };
}

interface Search {
  found?: { workspace: WorkspaceClient; uid: string };
  /** Why the object could not be used or looked for. With it, finding nothing does not mean 404. */
  refusal?: StatusError;
}

/** `certain`: every member must answer, even when one has the object. */
async function findOne(
  { virtualWorkspace, response, signal }: ViewContext,
  location: Location,
  verb: Verb,
  { uid: wanted, certain }: { uid?: string; certain: boolean },
): Promise<Search> {
  const candidates = await virtualWorkspace.candidates(location, signal);
  const failures: StatusError[] = virtualWorkspace.unsynced().length > 0 ? [serverNotSynced()] : [];
  const ask = async (
    workspace: WorkspaceClient,
    asking: AbortSignal,
  ): Promise<LookupResult & { workspace: WorkspaceClient }> => {
    try {
      return { workspace, ...(await workspace.lookUp(location, verb, asking)) };
    } catch (error) {
      if (!isTransient(error)) throw error;
      failures.push(error);
      return { workspace };
    }
  };
  const results = await fanOut(candidates, ask, signal, ({ discoveryCache }) => originOf(discoveryCache.upstream));
  const holders = results.flatMap(({ workspace, uid, refusal }) => {
    if (uid === undefined || uid !== (wanted ?? uid)) return [];
    const conflict = whyLeftOut(virtualWorkspace, workspace, location);
    return [{ workspace, uid, refusal: refusal ?? (conflict === undefined ? undefined : kindConflict(conflict)) }];
  });
  const granted = holders.filter(({ refusal }) => !refusal);
  const names = granted.map(({ workspace }) => workspace.name);
  if (names.length > 1) throw ambiguousName(location, location.name ?? '', names);
  if (failures[0] && (certain || granted.length === 0)) throw failures[0];
  response.warn(failures.map(({ message }) => `${message} It may hold an object of this name too.`));

  // As in a list, a member that denies the caller is left out, unless all do.
  const allDeny = results.every(({ uid, refusal }) => refusal && uid === undefined);
  return { found: granted[0], refusal: (allDeny ? results : holders)[0]?.refusal };
}
