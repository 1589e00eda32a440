/** Answers a SelfSubjectAccessReview as the request that it asks about would be answered. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { openBody } from '../../lib/kube/body.ts';
import { type ApiRequest, changesNothing, sameResource } from '../../lib/kube/resource.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import { originOf } from '../../upstream/upstream.ts';
import { type Grant, readVerbs, rulesFor, rulesForRequest } from '../../workspaces/grants/grant.ts';
import { memberKind } from '../../workspaces/members-api/member-kind.ts';
import type { FlatScope } from '../flat/scope.ts';
import { isClosedInHome } from '../strict.ts';
import type { ObjectPlan, ViewContext } from '../view.ts';
import { answerTo, askWith } from './answer.ts';
import { type Action, type Destination, type Destinations, destinationsOf, isCollection } from './destinations.ts';
import { mayUseVerb, rulesReviewPlan } from './rules-review.ts';

interface Verdict {
  allowed: boolean;
  reason?: string;
}

const yes: Verdict = { allowed: true };
const no = (reason: string): Verdict => ({ allowed: false, reason });
const notGranted = no('the virtual workspace does not grant it');

/** The protobuf numbers of a review's `spec.resourceAttributes`. */
const attributeFields = { namespace: 1, verb: 2, group: 3, version: 4, resource: 5, subresource: 6, name: 7 } as const;

/**
 * The plan for a review of the caller's own rights. It gives none where the review can simply be sent on: for a path
 * that is no resource, and for one whole cluster. `scope` is given on the flat view. `isAlsoServed` tells what a
 * one-member view serves beside the member's grant.
 */
export async function selfReviewPlan(
  context: ViewContext,
  request: ApiRequest,
  scope: FlatScope | undefined,
  isAlsoServed?: (action: Action) => boolean,
): Promise<ObjectPlan | undefined> {
  if (request.group !== 'authorization.k8s.io' || request.verb !== 'create') return undefined;
  if (request.resource === 'selfsubjectrulesreviews') return rulesReviewPlan(context, request, scope);
  const action = request.resource === 'selfsubjectaccessreviews' ? actionOf(request) : undefined;
  if (!action) return undefined;

  const { virtualWorkspace, coverage } = context;
  const { caller, traits, home } = virtualWorkspace;
  const answer = (verdict: Verdict, workspace = coverage.one ?? home): ObjectPlan => ({
    type: 'object',
    request,
    workspace,
    answer: answerTo(request, 'SelfSubjectAccessReview', verdict),
  });
  if (caller.scope.readOnly && !changesNothing(action)) return answer(no('the token is read-only'));
  if (coverage.withMembersApi && sameResource(action, memberKind))
    return answer(readVerbs.includes(action.verb) ? yes : no('Members are read-only'));
  if (coverage.one && traits.wholeClusters) return undefined;

  const found = await destinationsOf(context, action, scope);
  const { destinations } = found;
  // A Pod's RBAC in home may have verbs that it has in no tenant.
  const isPodInHome = caller.rights.of === 'pod' && !found.spansMembers && destinations[0]?.workspace === home;
  if (!isPodInHome && !(await mayUseVerb(context, action.verb)))
    return answer(no(`the caller may not ${action.verb} in this virtual workspace`));
  if (isAlsoServed?.(action)) return answer(yes);
  const verdict = await decide(context, request, action, found, scope !== undefined);
  return answer(verdict, destinations.length === 1 ? destinations[0]?.workspace : undefined);
}

/** As in a list, one workspace that allows it is enough, unless the review stands for a request to each. */
async function decide(
  context: ViewContext,
  request: ApiRequest,
  action: Action,
  { destinations, spansMembers, needsAll = false }: Destinations,
  isFlat: boolean,
): Promise<Verdict> {
  const { virtualWorkspace, signal } = context;
  // An export or a lifecycle serves what it offers before any member has granted it.
  const isOffered = !virtualWorkspace.traits.wholeClusters && grants(virtualWorkspace.baseline.offered, action);
  if (spansMembers && isOffered) return yes;

  let decisive: Verdict | undefined;
  let failure: StatusError | undefined;
  const ask = async (destination: Destination, asking: AbortSignal): Promise<Verdict | undefined> => {
    if (decisive) return undefined;
    const verdict = await verdictOf(context, request, destination, isFlat, asking).catch((error: unknown) => {
      if (!hasCode(error, 503)) throw error;
      failure = error;
      return undefined;
    });
    if (verdict?.allowed === !needsAll) decisive ??= verdict;
    return verdict;
  };
  const verdicts = await fanOut(destinations, ask, signal, ({ workspace }) =>
    originOf(workspace.discoveryCache.upstream),
  );
  if (!decisive && failure) throw failure;
  return decisive ?? verdicts[0] ?? notGranted;
}

async function verdictOf(
  { virtualWorkspace }: ViewContext,
  request: ApiRequest,
  { workspace, action }: Destination,
  isFlat: boolean,
  signal: AbortSignal,
): Promise<Verdict> {
  const { caller, traits, home } = virtualWorkspace;
  if (!grants(workspace.grant, action)) return notGranted;
  if (isFlat && workspace.id === home.id && isClosedInHome(caller, action))
    return no('a strict token writes to home only in its --home-namespace');
  if (!traits.wholeClusters && workspace !== home && workspace !== virtualWorkspace.endpointObject?.client) return yes;
  const status = await askWith(workspace, request, { resourceAttributes: action }, signal).catch((error: unknown) =>
    hasCode(error, 403) ? no(error.message) : Promise.reject(error),
  );
  const { allowed, reason } = (status ?? {}) as Partial<Record<keyof Verdict, unknown>>;
  return { allowed: allowed === true, reason: typeof reason === 'string' ? reason : undefined };
}

/** A list is served if the grant shows any objects of it. */
function grants(grant: Grant, action: Action): boolean {
  const { namespace } = action;
  if (!isCollection(action)) return rulesForRequest(grant, action).length > 0;
  return rulesFor(grant, action).some(({ namespaces }) => !namespace || (namespaces?.includes(namespace) ?? true));
}

function actionOf(request: ApiRequest): Action | undefined {
  const attributes = openBody(request)?.object?.child(['spec', 2])?.child(['resourceAttributes', 1]);
  if (!attributes) return undefined;
  const given = Object.entries(attributeFields).flatMap(([name, number]) => {
    const value = attributes.text([name, number]);
    return value ? [[name, value] as const] : [];
  });
  return { verb: '', group: '', resource: '', ...Object.fromEntries(given) };
}
