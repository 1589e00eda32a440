/** Authenticates a caller by a TokenReview upstream. */
import { throttledBy, unauthenticated, unavailable } from '../lib/kube/errors.ts';
import { hasCode, messageOf, type StatusError } from '../lib/kube/status.ts';
import type { User } from '../lib/kube/user.ts';
import { writeJson } from '../upstream/calls.ts';
import type { Upstream } from '../upstream/upstream.ts';

export interface UserInfo {
  username?: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

interface Review {
  status?: { authenticated?: boolean; audiences?: string[]; user?: UserInfo };
}

export const userOf = ({ username, uid, groups = [], extra }: UserInfo = {}): User | undefined =>
  username && username !== 'system:anonymous' ? { name: username, uid, groups, extra } : undefined;

/** The caller is not authenticated yet, so the error does not reveal the server's name. */
export const reviewUnavailable = (error: unknown): StatusError =>
  hasCode(error, 429)
    ? throttledBy('The review of tokens', error)
    : Object.assign(unavailable('The review of tokens', 'the upstream does not answer'), { cause: messageOf(error) });

export const unknownToken = (): StatusError => unauthenticated('neither the gateway nor its upstream knows the token');

/** Sends a TokenReview to `upstream`, and gives nothing if that does not know the token. With `audience`, it must be for that. */
export async function reviewToken(
  upstream: Upstream,
  token: string,
  signal: AbortSignal,
  audience?: string,
): Promise<User | undefined> {
  const spec = { token, audiences: audience === undefined ? undefined : [audience] };
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec };
  const { status } = await writeJson<Review>(
    upstream,
    { method: 'POST', path: '/apis/authentication.k8s.io/v1/tokenreviews', body },
    signal,
  ).catch((error: unknown) => {
    if (hasCode(error, 403))
      throw unauthenticated("the token is not the gateway's, and the gateway may not create TokenReviews");
    throw reviewUnavailable(error);
  });
  const isForUs = audience === undefined || status?.audiences?.includes(audience);
  return status?.authenticated && isForUs ? userOf(status.user) : undefined;
}
