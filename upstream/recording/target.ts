/** Parses an upstream URL into the Kubernetes resource that it names. */
import type { ApiRequest } from '../../lib/kube/resource.ts';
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
