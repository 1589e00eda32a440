/** Authenticates a caller by a TokenReview upstream. */
import { unauthenticated, unavailable } from '../lib/kube/errors.ts';
import { hasCode, messageOf } from '../lib/kube/status.ts';
import { writeJson } from '../upstream/calls.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Caller } from './caller.ts';

interface Review {
  status?: {
    authenticated?: boolean;
    user?: { username?: string; uid?: string; groups?: string[]; extra?: Record<string, string[]> };
  };
}

/** Sends a TokenReview to `upstream`, the kubeconfig's current context. No other server ever sees the token. */
export async function reviewToken(
  upstream: Upstream,
  token: string,
  expiresAt: number | undefined,
  signal: AbortSignal,
): Promise<Caller> {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token } };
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
  if (status?.authenticated && username && username !== 'system:anonymous') {
    return { user: { name: username, uid, groups, extra }, rights: { of: 'home', token }, scope: {}, expiresAt };
  }
  throw unauthenticated('neither the gateway nor its upstream knows the token');
}
