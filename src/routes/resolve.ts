/** Finds the one workspace of a wildcard request that no header or token has narrowed. It never guesses. */
import { contentTypeOf, mediaTypes } from '../kube/body.ts';
import {
  ambiguousName,
  badParameter,
  noContext,
  noSuchReferent,
  notFound,
  notGranted,
  notOffered,
} from '../kube/errors.ts';
import { fanOut } from '../kube/fan-out.ts';
import { clusterAnnotation } from '../kube/item.ts';
import { withPreconditions } from '../kube/preconditions.ts';
import { type ApiRequest, isConnect, isLease, isReview, type Location, type Verb } from '../kube/resource.ts';
import { hasCode, type StatusError } from '../kube/status.ts';
import { isWorkspaceName } from '../kube/url.ts';
import { discover, kindLookup } from './kinds.ts';
import { unheardOf } from '../workspaces/member-source.ts';
import type { Workspace } from '../workspaces/workspace.ts';
import type { Call, ObjectPlan } from './call.ts';
import { cluesOf, type Referent } from './clues.ts';
import { namedMember } from './member-view.ts';

export async function resolve(call: Call, request: ApiRequest): Promise<ObjectPlan> {
  const { access } = call;
  const { annotation, uid, referent } = cluesOf(request);
  const { home } = access;
  // Leader election also reports on its Lease, in an Event.
  const belongsHome =
    isLease(request) || isReview(request) || (referent?.group === 'coordination.k8s.io' && referent.kind === 'Lease');

  if (annotation !== undefined && !(belongsHome && [home.id, home.path].includes(annotation))) {
    if (!isWorkspaceName(annotation))
      throw badParameter(`The ${clusterAnnotation} annotation`, annotation, "it must be a workspace's id or path");
    return { request, workspace: await namedMember(call, annotation, request) };
  }
  if (request.verb === 'deletecollection') throw noContext(request);
  if (belongsHome) return { request, workspace: home };
  if (!access.offers(request)) throw notOffered(request);
  if (referent && !uid) return { request, workspace: await holderOf(call, request, referent) };
  if (request.name === undefined) throw noContext(request);

  const found = await findOne(call, request, request.verb, {
    uid,
    certain: request.verb !== 'get' || isConnect(request),
  });
  if (!found) throw missing(call, request, request.name, uid);
  const pins = request.verb === 'update' || request.verb === 'patch' || request.verb === 'delete';
  return {
    request: pins && !isConnect(request) ? withPreconditions(request, { uid: found.uid }) : request,
    workspace: found.workspace,
  };
}

function missing({ access }: Call, request: ApiRequest, name: string, uid: string | undefined): StatusError {
  const members = access.members().map((member) => access.workspaceOf(member));
  const [first] = members;
  const isExported = access.baseline.exported.some(
    ({ resource, group }) => resource === request.resource && group === request.group,
  );
  // Nobody was asked, so nobody has said that it does not exist.
  if (first && !isExported && !members.some((member) => member.allows(request))) return notGranted(request, first.id);
  return contentTypeOf(request) === mediaTypes.apply && request.verb === 'patch' && !uid && !request.subresource
    ? noContext(request)
    : notFound(request, name);
}

/** The workspace of an owner or of an Event's subject. */
export async function holderOf(call: Call, request: ApiRequest, referent: Referent): Promise<Workspace> {
  const { access, signal } = call;
  const { group, version, kind: kindName, name, uid } = referent;
  const known = (): ReturnType<ReturnType<typeof kindLookup>> => kindLookup(access)(group, kindName);
  if (!known() && [group || 'core', version].every((part) => /^[a-z0-9][a-z0-9.-]*$/.test(part))) {
    await discover(access, { members: true, home: false }, referent, signal);
  }
  const kind = known();
  const location = kind && {
    group,
    version,
    resource: kind.resource,
    namespace: kind.namespaced ? referent.namespace : undefined,
    name,
  };
  const found = location && (await findOne(call, location, 'get', { uid, certain: true }));
  if (!found) throw noSuchReferent(request, kindName, name);
  return found.workspace;
}

/** `certain`: every member must answer, even when one has the object. */
async function findOne(
  { access, response, signal }: Call,
  location: Location,
  verb: Verb,
  { uid, certain }: { uid?: string; certain: boolean },
): Promise<{ workspace: Workspace; uid: string } | undefined> {
  const candidates = await access.candidates(location, signal);
  const failures: StatusError[] = access.unheard().length > 0 ? [unheardOf()] : [];
  const denials: StatusError[] = [];
  const ask = async (workspace: Workspace, asking: AbortSignal): Promise<{ workspace: Workspace; uid: string }[]> => {
    try {
      const own = await workspace.find(location, verb, asking);
      return own !== undefined && (!uid || own === uid) ? [{ workspace, uid: own }] : [];
    } catch (error) {
      if (!hasCode(error, 403, 503)) throw error;
      (error.code === 403 ? denials : failures).push(error);
      return [];
    }
  };
  const found = (await fanOut(candidates, ask, signal)).flat();
  if (found.length > 1)
    throw ambiguousName(
      location,
      location.name ?? '',
      found.map(({ workspace }) => workspace.name),
    );
  if (failures[0] && (certain || found.length === 0)) throw failures[0];
  // Nobody has said that it does not exist.
  if (denials[0] && denials.length === candidates.length) throw denials[0];
  response.warn(failures.map(({ message }) => `${message} It may hold an object of this name too.`));
  return found[0];
}
