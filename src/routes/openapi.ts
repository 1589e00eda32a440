import { notServed } from '../kube/errors.ts';
import { findKind, type Kind } from '../kube/kinds.ts';
import { memberKind, memberSchema } from '../kube/member.ts';
import { apiVersionOf, type GroupVersion, groupVersionPath } from '../kube/resource.ts';
import { describeKind, mergeOpenApi, type OpenApiDocument, pathsOf } from '../merge/openapi.ts';
import { findJson, readReply } from '../upstream/calls.ts';
import { send, type Upstream } from '../upstream/upstream.ts';
import { asDown } from '../workspaces/feed.ts';
import { discover } from './kinds.ts';
import type { Call, View } from './call.ts';
import { relay } from './object.ts';

const documentPath = (groupVersion: GroupVersion): string => `/openapi/v3${groupVersionPath(groupVersion)}`;

/** Small, always there, and holds `ObjectMeta`. */
const sharedSchemas = { group: 'coordination.k8s.io', version: 'v1' };

export async function openApiIndex({ access, response, signal }: Call, { span }: View): Promise<void> {
  const { kinds, warnings } = await discover(access, span, undefined, signal);
  const entries = kinds.map(
    (kind) => [groupVersionPath(kind).slice(1), { serverRelativeURL: documentPath(kind) }] as const,
  );
  response.warn(warnings);
  response.json({ paths: Object.fromEntries(entries.toSorted(([a], [b]) => (a < b ? -1 : 1))) });
}

/** Each kind is described by whoever ranks first among those who serve it. */
export async function openApiDocument(
  { access, response, signal }: Call,
  { span }: View,
  groupVersion: GroupVersion,
): Promise<void> {
  const { kinds, warnings, failure, contributions } = await discover(access, span, groupVersion, signal);
  if (kinds.length === 0) throw failure ?? notServed(apiVersionOf(groupVersion));

  const documents = new Map<Upstream, Promise<OpenApiDocument>>();
  const fetch = async (upstream: Upstream, wanted: GroupVersion): Promise<OpenApiDocument> =>
    (await findJson<OpenApiDocument>(upstream, documentPath(wanted), signal).catch(() => undefined)) ?? {};
  let described = false;
  const describe = async (kind: Kind): Promise<{ kind: Kind; document: OpenApiDocument }> => {
    const exported = [...access.baseline.exported, { ...memberKind, schema: memberSchema }].find((each) =>
      findKind([each], kind),
    );
    for (const {
      catalogue: { upstream },
      kinds: served,
    } of exported ? [] : contributions) {
      if (!findKind(served, kind)) continue;
      if (!documents.has(upstream)) documents.set(upstream, fetch(upstream, groupVersion));
      const document = (await documents.get(upstream)) ?? {};
      if (pathsOf(document, kind).length > 0) return { kind, document };
    }
    // A server's OpenAPI lags behind its discovery, and an export has its kinds before any server does.
    described = true;
    return { kind, document: describeKind(kind, exported?.schema) };
  };
  const parts = await Promise.all(kinds.map(describe));
  response.warn(warnings);
  response.json(
    mergeOpenApi(groupVersion, parts, described ? await fetch(access.home.catalogue.upstream, sharedSchemas) : {}),
  );
}

/** `/version` and `/openapi/v2` cannot be merged. They are home's, unless the view is one whole cluster. */
export async function homeDocument(
  call: Call,
  { span }: View,
  path: string,
  accept: string | undefined,
): Promise<void> {
  const { access, signal } = call;
  const workspace = (access.endpoint.type === 'root' && span.one) || access.home;
  const { upstream } = workspace.catalogue;
  const reply = await send(upstream, { method: 'GET', path, headers: { accept } }, signal);
  if (reply.code !== 200)
    await readReply(upstream.name, reply).catch((error: unknown) =>
      Promise.reject(reply.code === 406 ? error : asDown(upstream, error)),
    );
  await relay(call, workspace.name, reply.code, { 'content-type': reply.headers['content-type'] }, reply.body);
}
