/** Authenticates a Pod by its projected service-account token. */
import { unauthenticated } from '../lib/kube/errors.ts';
import { audiencePrefix, podUser } from '../lib/kube/published.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Caller } from './caller.ts';
import { reviewToken, unknownToken } from './token-review.ts';

/** The cluster that runs operators' Pods. */
export interface PodCluster {
  cluster: () => Upstream;
  isHome: boolean;
}

/** The audience by which a token asks for a virtual workspace and view, if it has one. */
export const gatewayAudience = (audiences: unknown): string | undefined =>
  [audiences].flat().find((each): each is string => typeof each === 'string' && each.startsWith(`${audiencePrefix}/`));

/**
 * In-cluster configuration has no URL path, so the audience holds it. Any Pod can ask for any audience: it confines the
 * token and grants nothing. The account's rights come from RBAC in home, by its name alone.
 */
export async function podCaller(
  { cluster, isHome }: PodCluster,
  token: string,
  audience: string,
  expiresAt: number | undefined,
  signal: AbortSignal,
): Promise<Caller> {
  const user = await reviewToken(cluster(), token, signal, audience);
  if (!user) throw unknownToken();
  const { name: account, extra } = user;
  // kcp vouches for the accounts of all its workspaces, so there a name does not tell the provider's from a tenant's.
  if (extra?.['authentication.kcp.io/cluster-name'])
    throw unauthenticated("a Pod's token cannot be one of kcp's. Set podKubeconfig to the cluster that runs the Pods");
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(account) ?? [];
  if (!namespace || !name)
    throw unauthenticated(`a token with the audience ${audiencePrefix}... must be a service account's`);
  return {
    user: { name: isHome ? account : podUser(namespace, name), groups: [] },
    rights: { of: 'pod', namespace },
    scope: { path: audience.slice(audiencePrefix.length), strict: true, whenDown: 'stale' },
    expiresAt,
  };
}
