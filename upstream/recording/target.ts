/** Parses an upstream URL into the Kubernetes resource that it names. */
import type { ApiRequest, GroupResource } from '../../lib/kube/resource.ts';
import { parseOperation } from '../../lib/kube/url.ts';

/** The URL's prefix before `/api` or `/apis`. An export's name is skipped explicitly, because it may be `api`. */
const basePath = /^(?:\/services\/apiexport\/[^/]+\/[^/]+)?.*?(?=\/apis?\/)/;

/** The resource that an upstream URL names, if it names one. */
export function targetOf({ method, url }: { method: string; url: string }): ApiRequest | undefined {
  const { pathname, search } = new URL(url);
  try {
    const operation = parseOperation(method, pathname.replace(basePath, '') + search);
    return operation.type === 'resource' ? operation.request : undefined;
  } catch {
    return undefined;
  }
}

/** The same for one object, whichever endpoint or API version it came through. */
export interface ObjectPlace extends GroupResource {
  /** Missing for kcp's wildcard. */
  workspace: string | undefined;
  namespace: string;
  name: string;
}

export const objectKey = (place: ObjectPlace): string => JSON.stringify(place);

/** `cluster` is the object's own annotation, which says where an item of kcp's wildcard lives. */
export function placeOf(
  resourceUrl: string,
  { group, resource }: GroupResource,
  { cluster, namespace, name }: { cluster?: string; namespace?: string; name: string },
): ObjectPlace {
  const { origin, pathname } = new URL(resourceUrl);
  const base = basePath.exec(pathname)?.[0] ?? '';
  const onKcp = /^(?:\/services\/.+)?\/clusters\/([^/]+)$/.exec(base)?.[1];
  const workspace = onKcp === '*' || onKcp === '%2A' ? cluster : (onKcp ?? origin + base);
  // On a shard's wildcard, an identity hash follows the name of a bound resource.
  return { workspace, group, resource: resource.replace(/:.*/, ''), namespace: namespace ?? '', name };
}
