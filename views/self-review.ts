/** Answers a controller's SelfSubjectAccessReview by its grant, so that the answer agrees with the request that it asks about. */
import { JsonNode } from '../lib/codec/json.ts';
import { openBody } from '../lib/kube/body.ts';
import { type ApiRequest, apiVersionOf, isLease, isReview, sameResource } from '../lib/kube/resource.ts';
import { discover } from '../workspaces/discovery/served-kinds.ts';
import { type Grant, rulesFor, rulesForRequest } from '../workspaces/grants/grant.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { withoutAlias } from './flat/aliases.ts';
import { parseFlatName } from './flat/names.ts';
import { isServedFrom, placementOf } from './flat/placement.ts';
import type { FlatScope } from './flat/scope.ts';
import type { ObjectPlan, ViewContext } from './view.ts';

type Attributes = Record<'namespace' | 'verb' | 'group' | 'resource' | 'subresource' | 'name', string | undefined>;

/** The request that a review asks about. */
export type Action = Attributes & Record<'verb' | 'group' | 'resource', string>;

/** The protobuf numbers of a review's `spec.resourceAttributes`. */
const attributeFields = { namespace: 1, verb: 2, group: 3, resource: 5, subresource: 6, name: 7 } as const;

/**
 * The plan for such a review on an export or a lifecycle. It gives none where upstream RBAC alone decides: at the root,
 * for a path that is no resource, and in home for a caller who acts there under its own name.
 * `isAlsoServed` tells what a one-member view serves beside the member's grant.
 */
export async function selfReviewPlan(
  context: ViewContext,
  request: ApiRequest,
  scope: FlatScope | undefined,
  isAlsoServed?: (action: Action) => boolean,
): Promise<ObjectPlan | undefined> {
  const { virtualWorkspace, coverage, signal } = context;
  const isSelfReview = request.group === 'authorization.k8s.io' && request.resource === 'selfsubjectaccessreviews';
  const asked = isSelfReview && !virtualWorkspace.traits.wholeClusters ? attributesOf(request) : undefined;
  if (!asked) return undefined;

  const { home, baseline } = virtualWorkspace;
  const answer = (allowed: boolean, workspace: WorkspaceClient = home): ObjectPlan => {
    const reason = allowed ? undefined : 'the virtual workspace does not grant it';
    const spec = { resourceAttributes: asked };
    const review = { kind: 'SelfSubjectAccessReview', apiVersion: apiVersionOf(request), metadata: {}, spec };
    return { type: 'object', request, workspace, answer: JsonNode.of({ ...review, status: { allowed, reason } }) };
  };
  const action = { ...asked, verb: asked.verb ?? '', group: asked.group ?? '', resource: asked.resource ?? '' };
  const grants = (grant: Grant, where: Partial<Attributes> = {}): boolean =>
    rulesForRequest(grant, { ...action, namespace: asked.namespace, name: asked.name, ...where }).length > 0;

  if (!scope) {
    if (isAlsoServed?.(action)) return answer(true, coverage.one);
    if (!isAlsoServed && (isLease(action) || isReview(action))) return undefined;
    return coverage.one ? answer(grants(coverage.one.grant), coverage.one) : answer(grants(baseline.offered));
  }

  // On the flat view a namespace, or else a cluster-scoped name, tells the workspace.
  const field = asked.namespace === undefined ? 'name' : 'namespace';
  const located = asked[field] === undefined ? undefined : parseFlatName(withoutAlias(asked[field], scope), home.id);
  const { kinds } = await discover(virtualWorkspace, { members: true, home: true }, undefined, signal);
  const namespaced = kinds.find((kind) => sameResource(kind, action))?.namespaced ?? true;
  const resource = { ...action, namespaced };
  if (located && located.workspace !== home.id) {
    const member = virtualWorkspace.memberById(located.workspace);
    const isServed = member !== undefined && isServedFrom(member.id, resource, scope);
    return answer(isServed && grants(member.grant, { [field]: located.name }));
  }
  const placement = placementOf(resource, scope);
  if (!located && placement !== 'home' && rulesFor(baseline.offered, action).length > 0) return answer(true);
  return placement !== 'members' && grants(home.grant) ? undefined : answer(false);
}

function attributesOf(request: ApiRequest): Attributes | undefined {
  const attributes = openBody(request)?.object?.child(['spec', 2])?.child(['resourceAttributes', 1]);
  if (!attributes) return undefined;
  const entries = Object.entries(attributeFields).map(([name, number]) => [
    name,
    attributes.text([name, number]) || undefined,
  ]);
  return Object.fromEntries(entries) as Attributes;
}
