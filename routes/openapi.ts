import { mediaTypes } from '../lib/kube/body.ts';
import { notServed } from '../lib/kube/errors.ts';
import { findKind, type Kind, kindKey, sameKindAndScope } from '../lib/kube/kinds.ts';
import { apiVersionOf, type GroupVersion, groupVersionPath } from '../lib/kube/resource.ts';
import { hasCode, StatusError } from '../lib/kube/status.ts';
import { maxParsedBytes, parseAnswer, readReply } from '../upstream/calls.ts';
import { streamOf } from '../upstream/message.ts';
import { asUnavailable, send, type Upstream } from '../upstream/upstream.ts';
import { advertised } from '../workspaces/discovery/advertised.ts';
import { describeKind, mergeOpenApi, type OpenApiDocument, pathsOf } from '../workspaces/discovery/merge-openapi.ts';
import { memberKind, memberSchema } from '../workspaces/members-api/member-kind.ts';
import { relay } from './object.ts';
import type { RequestContext } from './request-context.ts';

const documentPath = (groupVersion: GroupVersion): string => `/openapi/v3${groupVersionPath(groupVersion)}`;

/** The document that `ObjectMeta` and the like are taken from. It is small, and every server has it. */
const sharedSchemas = { group: 'coordination.k8s.io', version: 'v1' };

export async function openApiIndex(context: RequestContext): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const { kinds, warnings } = await advertised(virtualWorkspace, coverage, undefined, signal);
  const entries = kinds.map(
    (kind) => [groupVersionPath(kind).slice(1), { serverRelativeURL: documentPath(kind) }] as const,
  );
  context.workspace = coverage.one;
  response.warn(warnings);
  response.json({ paths: Object.fromEntries(entries.toSorted(([a], [b]) => (a < b ? -1 : 1))) });
}

/** Each kind's schema comes from the first server, in discovery's order of precedence, that serves it. */
export async function openApiDocument(context: RequestContext, groupVersion: GroupVersion): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const { kinds, warnings, failure, contributions } = await advertised(
    virtualWorkspace,
    coverage,
    groupVersion,
    signal,
  );
  if (kinds.length === 0) throw failure ?? notServed(apiVersionOf(groupVersion));

  const documents = new Map<Upstream, Promise<OpenApiDocument | StatusError>>();
  const documentOf = (upstream: Upstream): Promise<OpenApiDocument | StatusError> => {
    const document = documents.get(upstream) ?? fetchDocument(upstream, groupVersion, signal);
    documents.set(upstream, document);
    return document;
  };
  const own = [...virtualWorkspace.baseline.exported, { ...memberKind, schema: memberSchema }];
  let needsShared = false;
  const describe = async (kind: Kind): Promise<{ kind: Kind; document: OpenApiDocument } | StatusError> => {
    const defined = own.find((each) => findKind([each], kind));
    const servers = defined ? [] : contributions.filter((each) => each.kinds.some((other) => isSame(other, kind)));
    let down: StatusError | undefined;
    for (const { discoveryCache } of servers) {
      const document = await documentOf(discoveryCache.upstream);
      if (document instanceof StatusError) down ??= document;
      else if (pathsOf(document, kind).length > 0) return { kind, document };
    }
    // With a made-up schema for a built-in kind, kubectl apply would replace the lists that it should merge.
    if (down) return down;
    // A server's OpenAPI lags behind its discovery, and an export has its kinds before any server does.
    needsShared = true;
    return { kind, document: describeKind(kind, defined?.schema) };
  };
  const outcomes = await Promise.all(kinds.map(describe));
  const parts = outcomes.flatMap((outcome) => (outcome instanceof StatusError ? [] : [outcome]));
  const failures = outcomes.filter((outcome) => outcome instanceof StatusError);
  if (failures[0] && parts.length === 0) throw failures[0];

  const shared = needsShared
    ? await fetchDocument(virtualWorkspace.home.discoveryCache.upstream, sharedSchemas, signal)
    : {};
  context.workspace = coverage.one;
  response.warn([...warnings, ...failures.map(({ message }) => `${message} Its kinds are not described.`)]);
  response.json(mergeOpenApi(groupVersion, parts, shared instanceof StatusError ? {} : shared));
}

const isSame = (a: Kind, b: Kind): boolean => kindKey(a) === kindKey(b) && sameKindAndScope(a, b);

/** Empty if the server has none for the gateway, and a 503 if it could not say. */
async function fetchDocument(
  upstream: Upstream,
  groupVersion: GroupVersion,
  signal: AbortSignal,
): Promise<OpenApiDocument | StatusError> {
  try {
    const request = { method: 'GET', path: documentPath(groupVersion), headers: { accept: mediaTypes.json } };
    const body = await readReply(upstream.name, await send(upstream, request, signal), maxParsedBytes);
    // For a few group versions, kcp answers 200 with nothing.
    return body.length === 0 ? {} : parseAnswer<OpenApiDocument>(upstream.name, body);
  } catch (error) {
    return hasCode(error, 403, 404) ? {} : asUnavailable(upstream, error);
  }
}

/** `/version` and `/openapi/v2` cannot be merged. They are home's, unless the view is one whole cluster. */
export async function homeDocument(context: RequestContext, path: string): Promise<void> {
  const { virtualWorkspace, coverage, signal } = context;
  const workspace = (virtualWorkspace.traits.wholeClusters && coverage.one) || virtualWorkspace.home;
  const { upstream } = workspace.discoveryCache;
  const reply = await send(upstream, { method: 'GET', path, headers: { accept: context.headers.accept } }, signal);
  if (reply.code !== 200)
    await readReply(upstream.name, reply).catch((error: unknown) =>
      Promise.reject(reply.code === 406 ? error : asUnavailable(upstream, error)),
    );
  await relay(context, workspace.name, reply.code, { 'content-type': reply.headers['content-type'] }, streamOf(reply));
}
