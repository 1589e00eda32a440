/** Sends an access review about a relayed user to the workspace that the user came from, and never to a namesake. */
import type { JsonNode } from '../../lib/codec/json.ts';
import { openBody } from '../../lib/kube/body.ts';
import type { ApiRequest, WorkspaceId } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { isPathSegment } from '../../lib/kube/url.ts';
import type { WorkspaceClient } from '../../workspaces/workspace-client.ts';
import { inOwnWorkspace, translate } from '../flat/codecs.ts';
import { workspaceOf } from '../flat/aliases.ts';
import {
  isSubjectReview,
  namespacesOf,
  removeWorkspaceExtra,
  translateSubjectReview,
  workspaceOfAccount,
  workspacesInExtra,
} from '../flat/review-subject.ts';
import { FlatScopes } from '../flat-scopes.ts';
import type { ObjectPlan, ViewContext } from '../view.ts';
import { answerTo } from './answer.ts';

/**
 * The plan for a SubjectAccessReview or a LocalSubjectAccessReview whose user names a workspace. Other requests get none.
 * `request` is in the client's names. On the wildcard, a namespace without a prefix is the member's own.
 */
export async function subjectReviewPlan(
  context: ViewContext,
  request: ApiRequest,
  view: 'flat' | 'wildcard',
): Promise<ObjectPlan | undefined> {
  const body = isSubjectReview(request) && request.verb === 'create' ? openBody(request) : undefined;
  if (!body || body.format === 'json-patch') return undefined;
  const { virtualWorkspace, services, coverage, signal } = context;
  const { home, baseline } = virtualWorkspace;
  const hasFlatNames = view === 'flat' || baseline.mode !== 'each';
  const scope = new FlatScopes(virtualWorkspace, services.flatRules).shared;
  // A prefix that is no member's is just a part of a namespace's name. So is any at the root, where no review is relayed.
  const prefix = hasFlatNames && !virtualWorkspace.traits.wholeClusters ? workspaceOfAccount(body, scope) : undefined;
  const ofAccount = prefix !== undefined && virtualWorkspace.isMember(prefix) ? [prefix] : [];
  const [id, ...others] = [...workspacesInExtra(body), ...ofAccount];
  if (id === undefined) return undefined;

  const workspace = id === home.id ? home : await virtualWorkspace.member(id, signal);
  const namespaces = [...namespacesOf(body), ...(request.namespace === undefined ? [] : [request.namespace])];
  const named: WorkspaceId[] = [
    ...others,
    ...(coverage.one ? [coverage.one.id] : []),
    ...(view === 'flat' ? namespaces.map((namespace) => workspaceOf(namespace, scope) ?? home.id) : []),
  ];
  if (named.some((other) => other !== workspace.id)) return notAllowed(request, workspace);

  let { namespace } = request;
  removeWorkspaceExtra(body);
  if (hasFlatNames) {
    const writing = { direction: 'write', workspace: workspace.id, scope } as const;
    try {
      translateSubjectReview(body, writing);
      namespace &&= translate(inOwnWorkspace(writing), namespace, writing, 'namespace');
    } catch (error) {
      if (hasCode(error, 422)) return notAllowed(request, workspace);
      throw error;
    }
    if (namespace !== undefined && !isPathSegment(namespace)) return notAllowed(request, workspace);
  }
  return {
    type: 'object',
    request: { ...request, namespace, body: body.bytes() },
    workspace,
    translateOut: (item) => ({ ...item, object: answer(request, item.object.get('status')?.value()) }),
  };
}

function notAllowed(request: ApiRequest, workspace: WorkspaceClient): ObjectPlan {
  const reason = `the user belongs to workspace ${workspace.name}, and the review names another workspace`;
  return { type: 'object', request, workspace, answer: answer(request, { allowed: false, denied: true, reason }) };
}

const answer = (request: ApiRequest, status: unknown): JsonNode =>
  answerTo(request, request.namespace === undefined ? 'SubjectAccessReview' : 'LocalSubjectAccessReview', status);
