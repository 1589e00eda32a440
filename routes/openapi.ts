import { mediaTypes } from '../lib/kube/body.ts';
import { groupsOf } from '../lib/kube/discovery-write.ts';
import { notServed } from '../lib/kube/errors.ts';
import { findKind, type Kind, kindKey, sameKindAndScope, versionsOf } from '../lib/kube/kinds.ts';
import { apiVersionOf, type GroupVersion, groupVersionPath } from '../lib/kube/resource.ts';
import { hasCode, StatusError } from '../lib/kube/status.ts';
import { maxParsedBytes, parseAnswer, readReply } from '../upstream/calls.ts';
import { streamOf } from '../upstream/message.ts';
import { asUnavailable, send, type Upstream } from '../upstream/upstream.ts';
import { advertised } from '../workspaces/discovery/advertised.ts';
import type { Discovered } from '../workspaces/discovery/served-kinds.ts';
import { describeKind, mergeOpenApi, type OpenApiDocument, pathsOf } from '../workspaces/discovery/merge-openapi.ts';
import { memberKind, memberSchema } from '../workspaces/members-api/member-kind.ts';
import { cachedForGood, revalidated, sendDocument } from './document.ts';
import { hashOfDocument, type Origin, readIndexes } from './openapi-hashes.ts';
import type { RequestContext } from './request-context.ts';

const documentPath = (groupVersion: GroupVersion): string => `/openapi/v3${groupVersionPath(groupVersion)}`;

/** The document that `ObjectMeta` and the like are taken from. It is small, and every server has it. */
const sharedSchemas = { group: 'coordination.k8s.io', version: 'v1' };

/** A server's document, with its ETag, which is also its hash in that server's index. */
type Fetched = OpenApiDocument & { etag?: string };

/** Where a kind's schema may be had: from the gateway itself, or else from these servers in discovery's order of precedence. */
function describers(
  { virtualWorkspace }: RequestContext,
  { contributions }: Discovered,
  kind: Kind,
): { own?: { schema: unknown }; servers: Upstream[] } {
  const own = [...virtualWorkspace.baseline.exported, { ...memberKind, schema: memberSchema }].find((each) =>
    findKind([each], kind),
  );
  if (own) return { own: { schema: own.schema }, servers: [] };
  const serving = contributions.filter(({ kinds }) => versionsOf(kinds, kind).some((other) => isSame(other, kind)));
  return { servers: serving.map(({ discoveryCache }) => discoveryCache.upstream) };
}

export async function openApiIndex(context: RequestContext): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const discovered = await advertised(virtualWorkspace, coverage, undefined, signal);
  const described = new Map(discovered.kinds.map((kind) => [kind, describers(context, discovered, kind)]));
  const originIn = await readIndexes(
    new Set([...described.values()].flatMap(({ servers }) => servers.slice(0, 1))),
    signal,
  );
  const partOf = (kind: Kind): { kind: Kind; origin: Origin } => {
    const { own, servers: [first] = [] } = described.get(kind) ?? {};
    return { kind, origin: own ?? (first && originIn(first, kind)) };
  };
  const entries = groupsOf(discovered.kinds).flatMap(({ name: group, versions }) =>
    versions
      .filter(({ kinds }) => kinds.length > 0)
      .map(({ version, kinds }) => {
        const hash = hashOfDocument(kinds.map(partOf));
        const serverRelativeURL = documentPath({ group, version }) + (hash ? `?hash=${hash}` : '');
        return [groupVersionPath({ group, version }).slice(1), { serverRelativeURL }] as const;
      }),
  );
  context.workspace = coverage.one;
  response.warn(discovered.warnings);
  sendDocument(context, { paths: Object.fromEntries(entries.toSorted(([a], [b]) => (a < b ? -1 : 1))) });
}

/** Each kind's schema comes from the first server that describes it. */
export async function openApiDocument(context: RequestContext, groupVersion: GroupVersion): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const discovered = await advertised(virtualWorkspace, coverage, groupVersion, signal);
  const { warnings, failure } = discovered;
  const kinds = discovered.kinds.filter(({ resource }) => resource);
  if (kinds.length === 0) throw failure ?? notServed(apiVersionOf(groupVersion));

  const documents = new Map<Upstream, Promise<Fetched | StatusError>>();
  const documentOf = (upstream: Upstream): Promise<Fetched | StatusError> => {
    const document = documents.get(upstream) ?? fetchDocument(upstream, groupVersion, signal);
    documents.set(upstream, document);
    return document;
  };
  let needsShared = false;
  const describe = async (
    kind: Kind,
  ): Promise<{ kind: Kind; document: OpenApiDocument; origin: Origin } | StatusError> => {
    const { own, servers } = describers(context, discovered, kind);
    let down: StatusError | undefined;
    for (const upstream of servers) {
      const document = await documentOf(upstream);
      if (document instanceof StatusError) down ??= document;
      else if (pathsOf(document, kind).length > 0)
        return { kind, document, origin: document.etag ? { hash: document.etag } : undefined };
    }
    // With a made-up schema for a built-in kind, kubectl apply would replace the lists that it should merge.
    if (down) return down;
    // A server's OpenAPI lags behind its discovery, and an export has its kinds before any server does.
    needsShared = true;
    return { kind, document: describeKind(kind, own?.schema), origin: own };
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
  const hash = shared instanceof StatusError ? undefined : hashOfDocument(parts);
  const isNamed = hash !== undefined && context.url.includes(`hash=${hash}`);
  const merged = mergeOpenApi(groupVersion, parts, shared instanceof StatusError ? {} : shared);
  sendDocument(context, merged, { cacheControl: isNamed ? cachedForGood : revalidated });
}

const isSame = (a: Kind, b: Kind): boolean => kindKey(a) === kindKey(b) && sameKindAndScope(a, b);

/** Empty if the server has none for the gateway, and a 503 or 429 if it could not say. */
async function fetchDocument(
  upstream: Upstream,
  groupVersion: GroupVersion,
  signal: AbortSignal,
): Promise<Fetched | StatusError> {
  try {
    const request = { method: 'GET', path: documentPath(groupVersion), headers: { accept: mediaTypes.json } };
    const reply = await send(upstream, request, signal);
    const body = await readReply(upstream.name, reply, maxParsedBytes);
    const etag = /\w{16,}/.exec(String(reply.headers.etag))?.[0];
    // For a few group versions, kcp answers 200 with nothing.
    return body.length === 0 ? {} : { ...parseAnswer<OpenApiDocument>(upstream.name, body), etag };
  } catch (error) {
    return hasCode(error, 403, 404) ? {} : asUnavailable(upstream, error);
  }
}

/** `/version` and `/openapi/v2` cannot be merged. They are home's, unless the view is one whole cluster. */
export async function homeDocument(context: RequestContext, path: string): Promise<void> {
  const { virtualWorkspace, coverage, response, signal } = context;
  const workspace = (virtualWorkspace.traits.wholeClusters && coverage.one) || virtualWorkspace.home;
  const { upstream } = workspace.discoveryCache;
  // A recording must hold the document, whatever its client had cached.
  const known = upstream.health?.isRecorded ? undefined : context.headers['if-none-match'];
  const headers = { accept: context.headers.accept, 'if-none-match': known };
  const reply = await send(upstream, { method: 'GET', path, headers }, signal);
  if (reply.code !== 200 && reply.code !== 304)
    await readReply(upstream.name, reply).catch((error: unknown) =>
      Promise.reject(reply.code === 406 ? error : asUnavailable(upstream, error)),
    );
  const passed = Object.entries(reply.headers).filter(([name]) => name === 'content-type' || name === 'etag');
  response.begin(reply.code, { ...Object.fromEntries(passed), 'cache-control': revalidated, vary: 'Accept' });
  try {
    for await (const chunk of streamOf(reply) as AsyncIterable<Buffer>) {
      response.write(chunk);
      await response.ready(signal);
    }
  } catch (error) {
    throw asUnavailable(upstream, error);
  }
  response.end();
}
