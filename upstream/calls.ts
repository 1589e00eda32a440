/** JSON calls for the gateway's own use. Each throws a `StatusError`: upstream's refusal, or a 503. */
import { mediaTypes } from '../lib/kube/body.ts';
import { unavailable } from '../lib/kube/errors.ts';
import { statusFromProtobuf } from '../lib/kube/protobuf-status.ts';
import { hasCode, messageOf, readStatus } from '../lib/kube/status.ts';
import type { User } from '../lib/kube/user.ts';
import { type HttpRequest, readAll, type Reply, type SizeLimit } from './message.ts';
import { assertReady, send, type Upstream } from './upstream.ts';

/** Reads a successful answer whole, and throws any other as a Status. `failed` words an answer that breaks off. */
export async function readReply(name: string, reply: Reply, limit?: SizeLimit, failed = unavailable): Promise<Buffer> {
  const body = await readAll(reply.body, limit).catch((error: unknown) => {
    throw Object.assign(failed(name, `its answer broke off (${messageOf(error)})`), { cause: error });
  });
  if (reply.code < 300) return body;
  const refusal = readStatus(reply.code, refusalAsJson(reply, body), reply.headers.warning);
  const retryAfterSeconds = Number(reply.headers['retry-after']);
  if (retryAfterSeconds > 0) refusal.status.details = { ...refusal.status.details, retryAfterSeconds };
  throw refusal;
}

function refusalAsJson({ headers }: Reply, body: Buffer): Buffer {
  if (headers['content-type'] !== mediaTypes.protobuf) return body;
  try {
    return Buffer.from(JSON.stringify(statusFromProtobuf(body)));
  } catch {
    return Buffer.alloc(0);
  }
}

export function parseAnswer<T>(name: string, body: Buffer): T {
  try {
    return JSON.parse(body.toString()) as T;
  } catch (cause) {
    const why = 'its answer is not JSON; check that the URL is that of a Kubernetes API server';
    throw Object.assign(unavailable(name, why), { cause });
  }
}

/** The size limit of an answer that goes through `JSON.parse`, which takes several times that on the heap. */
export const maxParsedBytes = 32 * 2 ** 20;

async function call<T>(upstream: Upstream, request: HttpRequest, signal: AbortSignal): Promise<T> {
  const reply = await send(upstream, { ...request, headers: { accept: mediaTypes.json, ...request.headers } }, signal);
  return parseAnswer<T>(upstream.name, await readReply(upstream.name, reply, maxParsedBytes));
}

export const getJson = <T>(
  upstream: Upstream,
  path: string,
  signal: AbortSignal,
  accept: string = mediaTypes.json,
): Promise<T> => call<T>(upstream, { method: 'GET', path, headers: { accept } }, signal);

/** Like `getJson`, but a 404 gives `undefined`. */
export const findJson = <T>(upstream: Upstream, path: string, signal: AbortSignal): Promise<T | undefined> =>
  getJson<T>(upstream, path, signal).catch((error: unknown) =>
    hasCode(error, 404) ? undefined : Promise.reject(error),
  );

export interface Write {
  method: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  body: unknown;
  contentType?: string;
}

export function writeJson<T>(upstream: Upstream, write: Write, signal: AbortSignal): Promise<T> {
  const { method, path, body, contentType = method === 'PATCH' ? mediaTypes.mergePatch : mediaTypes.json } = write;
  return call<T>(
    upstream,
    { method, path, headers: { 'content-type': contentType }, body: Buffer.from(JSON.stringify(body)) },
    signal,
  );
}

export interface ResourceAttributes {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
  name: string;
}

export type Right = ResourceAttributes | { verb: string; path: string };

/** Asks the upstream's authorizers, with a SubjectAccessReview. */
export async function isAllowed(upstream: Upstream, user: User, right: Right, signal: AbortSignal): Promise<boolean> {
  const attributes = 'path' in right ? { nonResourceAttributes: right } : { resourceAttributes: right };
  const spec = { user: user.name, groups: user.groups, uid: user.uid, extra: user.extra, ...attributes };
  const body = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec };
  const review = async (): Promise<boolean> => {
    const write = { method: 'POST', path: '/apis/authorization.k8s.io/v1/subjectaccessreviews', body } as const;
    return (await writeJson<{ status: { allowed: boolean } }>(upstream, write, signal)).status.allowed;
  };
  if (await review()) return true;
  // A server that is starting has not read its RBAC yet.
  await assertReady(upstream, signal);
  return review();
}
