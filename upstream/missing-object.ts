import type { HttpRequest, Reply } from './message.ts';

const maxStatusBytes = 4096;
/** A named object without a subresource. The groups are the API group, the resource, the name and the query. */
const objectPath = /^\/(?:api|apis\/([^/]+))\/[^/]+(?:\/namespaces\/[^/]+)?\/([^/?]+)\/([^/?]+)(?:\?(.*))?$/;

/**
 * Whether the reply is the 404 of a server's storage for the very object that a GET named. That is true whatever state
 * the server is in. The false 404s of one that is starting come from its router, and name no object or another one.
 */
export function isObjectMissing({ method, path }: HttpRequest, { code, body }: Reply): boolean {
  if (method !== 'GET' || code !== 404 || !Buffer.isBuffer(body) || body.length > maxStatusBytes) return false;
  const [, group = '', resource, name, query = ''] = objectPath.exec(path) ?? [];
  // A version lets the server answer from a cache. kcp looks up its own kinds and CRDs in caches for every request.
  if (!name || query.includes('resourceVersion') || /(^|\.)kcp\.io$|^apiextensions\./.test(group)) return false;
  try {
    const { message } = JSON.parse(body.toString()) as { message?: unknown };
    return message === `${resource}${group && `.${group}`} "${decodeURIComponent(name)}" not found`;
  } catch {
    return false;
  }
}
