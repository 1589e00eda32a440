/**
 * On a fleet, sends the review of a service account's token to the member that issued it, and not to home. A token's own
 * claims cannot name that member, since a tenant can forge them. So the gateway remembers the tokens that it passed on.
 */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { callerKey } from '../../auth/caller.ts';
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import { openBody } from '../../lib/kube/body.ts';
import { workspaceExtra } from '../../lib/kube/published.ts';
import { type ApiRequest, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import { serviceAccountIn, translate } from '../flat/codecs.ts';
import { FlatScopes } from '../flat-scopes.ts';
import type { ObjectPlan, Plan, ViewContext } from '../view.ts';
import { answerTo } from './answer.ts';

/** A service account, in its workspace's own names. */
interface Account {
  workspace: WorkspaceId;
  namespace: string;
  name: string;
}

/** By a hash of the caller and the token. */
export type IssuedTokens = LRUCache<string, Account>;

export const createIssuedTokens = (): IssuedTokens => new LRUCache({ max: 10_000 });

const serviceAccounts = { group: '', resource: 'serviceaccounts' };
const tokenReviews = { group: 'authentication.k8s.io', resource: 'tokenreviews' };

/** Notes the token that a plan's answer carries, or redirects the review of one that was noted. */
export function withTokenIssuers(context: ViewContext, plan: Plan): Plan {
  const { request } = plan;
  if (request.verb !== 'create' || plan.type !== 'object' || !context.services.issuedTokens) return plan;
  const { virtualWorkspace, coverage } = context;
  const { issuedTokens } = context.services;
  const keyOf = (token = ''): string =>
    createHash('sha256')
      .update(`${callerKey(virtualWorkspace.caller)}\n${token}`)
      .digest('base64');

  if (sameResource(request, tokenReviews) && !coverage.one) {
    const account = issuedTokens.get(keyOf(openBody(request)?.object?.child(['spec', 2])?.text(['token', 1])));
    return account ? reviewPlan(context, request, account) : plan;
  }
  const isTokenRequest = sameResource(request, serviceAccounts) && request.subresource === 'token';
  if (!isTokenRequest || plan.workspace.id === virtualWorkspace.home.id) return plan;
  const account = { workspace: plan.workspace.id, namespace: request.namespace ?? '', name: request.name ?? '' };
  return {
    ...plan,
    translateOut(item) {
      const token = item.object.get('status')?.get('token')?.text();
      if (token) issuedTokens.set(keyOf(token), account);
      return plan.translateOut?.(item) ?? item;
    },
  };
}

function reviewPlan(context: ViewContext, request: ApiRequest, account: Account): ObjectPlan {
  const { virtualWorkspace } = context;
  const member = virtualWorkspace.memberById(account.workspace);
  const workspace = member && virtualWorkspace.clientOf(member);
  const answer = (status: object): ReadonlyJson => answerTo(request, 'TokenReview', status);
  if (!workspace?.allows(request)) {
    const error = `the token is from workspace ${account.workspace}, which does not grant TokenReviews`;
    return { type: 'object', request, workspace: virtualWorkspace.home, answer: answer({ user: {}, error }) };
  }
  return {
    type: 'object',
    request,
    workspace,
    translateOut: (item) => ({ ...item, object: answer(statusOf(context, item.object.get('status'), account)) }),
  };
}

/** A tenant may run its server, so that says only whether the token holds. The names are the gateway's. */
function statusOf(
  { virtualWorkspace, services }: ViewContext,
  status: ReadonlyJson | undefined,
  account: Account,
): object {
  const { workspace, namespace, name } = account;
  const user = status?.get('user');
  const username = `system:serviceaccount:${namespace}:${name}`;
  if (status?.get('authenticated')?.value() !== true || user?.get('username')?.text() !== username)
    return { user: {}, error: status?.get('error')?.text() };
  const { shared: scope } = new FlatScopes(virtualWorkspace, services.flatRules);
  const reading = { direction: 'read', workspace, scope } as const;
  const flat = (text: string): string => translate(serviceAccountIn(reading), text, reading, '');
  return {
    authenticated: true,
    user: {
      username: flat(username),
      uid: user.get('uid')?.text(),
      groups: ['system:serviceaccounts', flat(`system:serviceaccounts:${namespace}`), 'system:authenticated'],
      extra: { [workspaceExtra]: [workspace] },
    },
    audiences: status.get('audiences')?.value(),
  };
}
