import { editBody, openBody } from '../lib/kube/body.ts';
import { findKind } from '../lib/kube/kinds.ts';
import { type ApiRequest, apiVersionOf } from '../lib/kube/resource.ts';
import type { DiscoveryCache } from '../upstream/discovery-cache.ts';

/**
 * kube-apiserver takes a built-in object's `apiVersion` and `kind` from the URL, so clients leave them out, as kopf
 * does in its Events. kcp's export endpoints refuse such a body, so it gets them here.
 */
export async function withImpliedKind(request: ApiRequest, discoveryCache: DiscoveryCache): Promise<ApiRequest> {
  if (!sendsBuiltInObject(request) || !lacksKind(request)) return request;
  const kind = findKind((await discoveryCache.recent()).kinds, request);
  if (!kind) return request;
  return editBody(request, (body) => {
    if (body.format !== 'json') return;
    if (!body.node.get('apiVersion')) body.node.set('apiVersion', apiVersionOf(kind));
    if (!body.node.get('kind')) body.node.set('kind', kind.kind);
  });
}

function sendsBuiltInObject({ verb, group, subresource }: ApiRequest): boolean {
  const isBuiltIn = !group.includes('.') || group.endsWith('.k8s.io');
  return isBuiltIn && (verb === 'create' || verb === 'update') && (subresource ?? 'status') === 'status';
}

function lacksKind(request: ApiRequest): boolean {
  const body = openBody(request);
  return body?.format === 'json' && !(body.node.get('apiVersion') && body.node.get('kind'));
}
