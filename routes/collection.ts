import { callerKey } from '../auth/caller.ts';
import type { Live } from '../lib/async/live.ts';
import { freeTurn, hasTime } from '../lib/async/turns.ts';
import { formOf } from '../lib/kube/accept.ts';
import { badParameter, tooLarge } from '../lib/kube/errors.ts';
import { type ApiRequest, resourceName } from '../lib/kube/resource.ts';
import { parseFieldSelector, parseLabelSelector } from '../lib/kube/selectors.ts';
import { memoize, memoizeByText } from '../lib/memo.ts';
import type { CollectionPlan } from '../views/view.ts';
import { createCursors, type Cursors, withPlainVersions } from '../workspaces/sources/cursor.ts';
import type { SnapshotOptions } from '../workspaces/sources/merged-list.ts';
import type { ListQuery, Positions, Source } from '../workspaces/sources/source.ts';
import { endpointKey } from '../workspaces/virtual/address.ts';
import type { RequestContext } from './request-context.ts';

/** What a list and a watch have in common. */
export interface Collection
  extends Pick<CollectionPlan, 'request' | 'kind' | 'coverage' | 'translateOut' | 'showsAll'> {
  query: ListQuery;
  sources: Live<readonly Source[]>;
  /** The route can only ever mean one workspace. */
  single: boolean;
  cursors: Cursors;
  snapshotOptions: SnapshotOptions;
}

const cursorsUnder = memoize(({ cursorSecret }: { cursorSecret: string }) =>
  memoizeByText((subject) => createCursors(cursorSecret, subject)),
);

export async function openCollection(context: RequestContext, plan: CollectionPlan): Promise<Collection> {
  const { virtualWorkspace } = context;
  const { workspaces, shard, selector, whenDown, skipUnavailable: skipsByToken } = virtualWorkspace.caller.scope;
  const { settings, keys, watchCache, crdNames, clock } = context.services;
  const { request, kind, coverage } = plan;
  const labelSelector = request.query.get('labelSelector')?.trim() ?? '';
  parseLabelSelector(labelSelector);
  const form = formOf(request.headers.accept);
  const includeObject = form.as === 'Table' ? request.query.get('includeObject') : null;
  if (includeObject && !['None', 'Metadata', 'Object'].includes(includeObject))
    throw badParameter('includeObject', includeObject, 'it must be None, Metadata or Object');
  for (const name of ['limit', 'timeoutSeconds']) countParameter(request, name);
  const query: ListQuery = {
    kind,
    verb: request.verb === 'watch' ? 'watch' : 'list',
    namespace: request.namespace,
    labelSelector,
    fields: parseFieldSelector(request.query.get('fieldSelector') ?? ''),
    form,
    wholeObjects: includeObject === 'Object',
    headers: request.headers,
    heartbeatSeconds: settings.heartbeatSeconds,
    caller: callerKey(virtualWorkspace.caller),
    cache: watchCache && { store: watchCache, acceptsLastKnown: whenDown === 'stale' },
    crdNames,
  };

  const single = coverage.one !== undefined || !coverage.members;
  if (!single) await virtualWorkspace.waitForSync(context.signal);
  if (!single && !plan.sources) context.response.warn(virtualWorkspace.coverageWarnings());
  if (!single && !hasTime(clock)) await freeTurn(clock);
  const sources = plan.sources?.(query) ?? virtualWorkspace.sources(query, coverage);
  const [only, ...others] = sources.value;
  if (others.length >= settings.maxSources)
    throw tooLarge('The number of sources to merge', settings.maxSources, 'maxSources');

  const skipUnavailable = skipsByToken || whenDown === 'skip' || request.query.get('skipUnavailable') === 'true';
  // On kcp a source spans members, so a cursor holds only for the labels that it was made under.
  const selection = selector ? [selector, settings.workspaces] : [];
  const merged = cursorsUnder(keys.value)(
    JSON.stringify([endpointKey(virtualWorkspace.endpoint), resourceName(kind), workspaces, shard, ...selection]),
  );
  const cursors = single && only && others.length === 0 ? withPlainVersions(merged, only.key) : merged;
  if (query.cache) query.cache.notOlderThan = oldestAccepted(request, cursors);
  return {
    request,
    kind,
    coverage,
    translateOut: plan.translateOut,
    showsAll: plan.showsAll,
    query,
    sources,
    single,
    cursors,
    snapshotOptions: { skipUnavailable: skipUnavailable && !coverage.one, errorIfUnserved: plan.errorIfUnserved },
  };
}

/** Undefined if the request asks for the newest state, or names a version that says nothing about the sources. */
function oldestAccepted({ query }: ApiRequest, cursors: Cursors): Positions | undefined {
  const version = query.get('resourceVersion') ?? '';
  return version === '0' ? new Map() : cursors.read(version);
}

/** A count from the query. Zero or less, like none, means no bound. */
export function countParameter({ query }: ApiRequest, name: string): number | undefined {
  const text = query.get(name) || '0';
  if (!/^-?\d{1,18}$/.test(text)) throw badParameter(name, text, 'it must be a whole number');
  return Math.max(Number(text), 0) || undefined;
}
