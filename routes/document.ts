/** Sends discovery and OpenAPI documents in a way that clients can cache. */
import { createHash } from 'node:crypto';
import { mediaTypes } from '../lib/kube/body.ts';
import type { RequestContext } from './request-context.ts';

export const hashOf = (content: Buffer | string): string => createHash('sha256').update(content).digest('hex');

/** For a URL that names its document's hash. What a document shows depends on the caller, so no shared cache may keep it. */
export const cachedForGood = 'private, max-age=31536000, immutable';
export const revalidated = 'no-cache, private';

interface DocumentOptions {
  contentType?: string;
  cacheControl?: string;
}

/** Answers 304 if the client has the document already. */
export function sendDocument(
  { headers, response }: RequestContext,
  document: object,
  { contentType = mediaTypes.json, cacheControl = revalidated }: DocumentOptions = {},
): void {
  const body = Buffer.from(JSON.stringify(document));
  const etag = `"${hashOf(body)}"`;
  const caching = { etag, 'cache-control': cacheControl, vary: 'Accept' };
  if (headers['if-none-match']?.includes(etag)) response.send(304, caching);
  else response.sendObject(200, { ...caching, 'content-type': contentType }, body);
}
