import { derive, type Live } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { disagreement, findKind, sameKindAndScope } from '../../lib/kube/kinds.ts';
import { isAmong, resourceName } from '../../lib/kube/resource.ts';
import { formatLabelSelector, requirementsOf } from '../../lib/kube/selectors.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import { originOf, upstreamKey } from '../../upstream/upstream.ts';
import { type Grant, isUnlimited } from '../grants/grant.ts';
import type { Workspace } from '../membership.ts';
import { sharedSource } from './cache/shared-source.ts';
import { GrantFilter, limitsFor } from './grant-filter.ts';
import { GrantedSource } from './granted-source.ts';
import { type Absence, type Chunk, isAbsent, type ListQuery, type Source, sourceKey } from './source.ts';

/** The 503 for a server whose membership is not known yet. It may be no member, so the client is not told its name. */
export const serverNotSynced = (): StatusError =>
  unavailable(
    'A server that may hold members',
    "it has not answered since the gateway started; the gateway's log names it",
  );

/** One workspace as a source, under its live grant. */
export function memberSource(
  workspace: Workspace,
  grant: Live<Grant | undefined>,
  query: ListQuery,
  annotatesObjects: boolean,
): Source {
  const { id, upstream } = workspace;
  const key = sourceKey(`${id}\n${upstreamKey(upstream)}`);
  const filterOf = (rules: Grant, verb: ListQuery['verb']): GrantFilter =>
    GrantFilter.nothing.with([[id, limitsFor(rules, query, verb)]]);
  const fingerprint = (filter: GrantFilter): string[] =>
    filter.limits.get(id)?.some(isUnlimited) ? [] : [filter.fingerprint];

  const source = new GrantedSource(key, {
    filter: derive(grant, (rules) => rules && filterOf(rules, query.verb)),
    notSyncedError: serverNotSynced,
    fingerprint,
    // A position may come from a list, and the grant for `list` can differ from that for `watch`.
    filterAt: async ([, ...given]) =>
      [query.verb, 'list' as const]
        .map((verb) => filterOf(grant.value ?? [], verb))
        .find((filter) => fingerprint(filter).join() === given.join()),
    upstream(narrowing) {
      const narrowed = !narrowing
        ? query
        : 'name' in narrowing
          ? withName(query, narrowing.name)
          : pushedDown(query, narrowing.filter, id);
      return sharedSource({ key, upstream, query: narrowed, workspace: id, annotatesObjects });
    },
    clock: upstream.clock,
  });
  /** The last answer, if it said that the member lacks the resource. */
  let lacking: { absence: Absence; at: number } | undefined;
  return {
    key,
    origin: originOf(upstream),
    watch: (from, signal) => source.watch(from, signal),
    async list(page, signal) {
      if (page.at) return source.list(page, signal);
      if (lacking && !mayHaveAppeared(workspace, query, lacking.at)) return lacking.absence;
      const result = await source.list(page, signal).then(
        (listed) => skipIfKindDiffers(listed, workspace, query),
        (error: unknown) => lastKnownAbsence(error, workspace, query),
      );
      const isLacking = isAbsent(result) && result.refusal?.code === 404 && query.verb === 'watch';
      lacking = isLacking ? { absence: result, at: upstream.clock.now() } : undefined;
      return result;
    },
  };
}

export const withName = (query: ListQuery, value: string): ListQuery => ({
  ...query,
  fields: [...query.fields, { field: 'metadata.name', equal: true, value }],
});

/**
 * The query with the member's limit added as selectors, if it has only one, so that the upstream does the filtering.
 */
function pushedDown(query: ListQuery, filter: GrantFilter, id: string): ListQuery {
  const [limit, ...others] = filter.limits.get(id) ?? [];
  if (!limit || others.length > 0) return query;
  const only = (values: readonly string[] = []): string | undefined => (values.length === 1 ? values[0] : undefined);
  const labelSelector = [formatLabelSelector(requirementsOf(limit.selector ?? {})), query.labelSelector]
    .filter(Boolean)
    .join(',');
  const narrowed = { ...query, labelSelector, namespace: query.namespace ?? only(limit.namespaces) };
  const name = only(limit.names);
  return name === undefined ? narrowed : withName(narrowed, name);
}

function mayHaveAppeared({ upstream, discoveryCache }: Workspace, { kind, crdNames }: ListQuery, at: number): boolean {
  return !crdNames || crdNames.isDue(upstream, kind, at) || findKind(discoveryCache.kinds, kind) !== undefined;
}

/** A member that is down, and lacked the resource when it last answered, has no last-known objects. Else it throws. */
function lastKnownAbsence(error: unknown, { discoveryCache }: Workspace, { kind, cache }: ListQuery): Absence {
  const { kinds } = discoveryCache;
  const acceptsOlder = cache?.store.takes(kind) && (cache.acceptsLastKnown || cache.notOlderThan);
  if (!hasCode(error, 503) || !acceptsOlder || kinds.length === 0 || isAmong(kinds, kind)) throw error;
  return { absent: true, warnings: [`${error.message} It did not serve ${resourceName(kind)} when it last answered.`] };
}

/** A member that serves another kind under the resource's name, or lacks the version, is left out with a warning. */
async function skipIfKindDiffers(
  result: Chunk | Absence,
  { upstream, discoveryCache }: Workspace,
  { kind }: ListQuery,
): Promise<Chunk | Absence> {
  if (isAbsent(result) && result.refusal?.code !== 404) return result;
  const { kinds } = await discoveryCache.recent();
  let own = findKind(kinds, kind);
  if (own ? !sameKindAndScope(own, kind) : !isAbsent(result))
    own = findKind((await discoveryCache.groupVersion(kind)).kinds, kind);

  if (own && !sameKindAndScope(own, kind)) return { absent: true, warnings: [disagreement(upstream.name, own, kind)] };
  if (own || !isAbsent(result) || !isAmong(kinds, kind)) return result;
  return {
    ...result,
    warnings: [`${upstream.name} is left out of ${resourceName(kind)}: it does not serve version ${kind.version}.`],
  };
}
