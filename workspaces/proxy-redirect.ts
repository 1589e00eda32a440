import { outcomeUnknown, unavailable } from '../lib/kube/errors.ts';
import { type ApiRequest, pathOf } from '../lib/kube/resource.ts';
import { discard, type Reply } from '../upstream/message.ts';
import { originOf, type Upstream } from '../upstream/upstream.ts';

/**
 * Where a reply from the `proxy` subresource redirects to, as the part of the URL after `/proxy`. Undefined if it does not.
 * It throws for any place outside the same proxy, where a client would follow with its credentials for the gateway.
 */
export function redirectOf(upstream: Upstream, request: ApiRequest, reply: Reply): string | undefined {
  const { location } = reply.headers;
  if (reply.code < 300 || reply.code >= 400 || reply.code === 304 || location === undefined) return undefined;
  const proxy = pathOf({ ...request, rest: '' });
  const asked = new URL(originOf(upstream) + upstream.basePath + pathOf(request));
  const target = URL.canParse(String(location), asked.href) ? new URL(String(location), asked) : undefined;
  // An API server behind a front proxy does not know the path that leads to it.
  const root = [upstream.basePath + proxy, proxy].find((path) => `${target?.pathname}/`.startsWith(`${path}/`));
  if (root && target?.origin === asked.origin) return target.pathname.slice(root.length) + target.search + target.hash;
  discard(reply);
  throw (request.method === 'GET' ? unavailable : outcomeUnknown)(
    upstream.name,
    'it sent a redirect that leaves this proxy, which the gateway does not pass on',
  );
}
