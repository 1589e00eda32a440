/** Authenticates a caller by a TokenReview upstream. */
import { unauthenticated, unavailable } from '../lib/kube/errors.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import type { User } from '../lib/kube/user.ts';
import { writeJson } from '../upstream/calls.ts';
import type { Upstream } from '../upstream/upstream.ts';

interface Review {
  status?: {
    authenticated?: boolean;
    audiences?: string[];
    user?: { username?: string; uid?: string; groups?: string[]; extra?: Record<string, string[]> };
  };
}

/** Sends a TokenReview to `upstream`. No other server ever sees the token. With `audience`, the token must be for that. */
export async function reviewToken(
  upstream: Upstream,
  token: string,
  signal: AbortSignal,
  audience?: string,
): Promise<User> {
  const spec = { token, audiences: audience === undefined ? undefined : [audience] };
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec };
  const { status } = await writeJson<Review>(
    upstream,
    { method: 'POST', path: '/apis/authentication.k8s.io/v1/tokenreviews', body },
    signal,
  ).catch((error: unknown) => {
    if (hasCode(error, 403))
      throw unauthenticated("the token is not the gateway's, and the gateway may not create TokenReviews");
    // The caller is not authenticated yet, so the error does not reveal the server's name.
    throw Object.assign(unavailable('The review of tokens', 'the upstream does not answer'), {
      cause: messageOf(error),
    });
  });
  const { username, uid, groups = [], extra } = status?.user ?? {};
  const isForUs = audience === undefined || status?.audiences?.includes(audience);
  if (status?.authenticated && isForUs && username && username !== 'system:anonymous')
    return { name: username, uid, groups, extra };
  throw unauthenticated('neither the gateway nor its upstream knows the token');
}
