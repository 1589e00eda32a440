/** Authenticates a token that only one of kcp's workspaces knows, by the WorkspaceAuthenticationConfigurations of its type. */
import { hasCode } from '../lib/kube/status.ts';
import { writeJson } from '../upstream/calls.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Caller } from './caller.ts';
import { reviewUnavailable, userOf, type UserInfo } from './token-review.ts';

const selfReview = {
  method: 'POST',
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
} as const;

/**
 * The caller, confined to `workspace`, if that accepts the token and lets its user in. The token itself asks who it is,
 * so the gateway needs no right there.
 *
 * Whoever writes a workspace's type can make it vouch for any name. So logs and traffic rules get a name that says
 * which workspace did, and only kcp's authorizers get the user as kcp gave it, with the scope that they hold it to.
 */
export async function workspaceCaller(
  workspace: { name: string; upstream: Upstream },
  token: string,
  expiresAt: number | undefined,
  signal: AbortSignal,
): Promise<Caller | undefined> {
  const review = await writeJson<{ status?: { userInfo?: UserInfo } }>(
    { ...workspace.upstream, as: { token } },
    selfReview,
    signal,
  ).catch((error: unknown) => (hasCode(error, 401, 403, 404) ? undefined : Promise.reject(reviewUnavailable(error))));
  const user = userOf(review?.status?.userInfo);
  if (!user) return undefined;
  const id = user.extra?.['authentication.kcp.io/cluster-name']?.[0] ?? workspace.name;
  return {
    user: { name: `wildgate:tenant:${id}:${user.name}`, groups: [] },
    rights: { of: 'home', token, user },
    scope: { workspaces: [workspace.name] },
    expiresAt,
  };
}
