import { derive, type Live } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { formatLabelSelector, requirementsOf } from '../../lib/kube/selectors.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { originOf, upstreamKey } from '../../upstream/upstream.ts';
import { type Grant, isUnlimited } from '../grants/grant.ts';
import type { Workspace } from '../membership.ts';
import { sharedSource } from './cache/shared-source.ts';
import { firstPages } from './first-pages.ts';
import { GrantFilter, limitsFor } from './grant-filter.ts';
import { GrantedSource } from './granted-source.ts';
import { type ListQuery, type Source, sourceKey } from './source.ts';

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
  const listFirst = firstPages(source, workspace, query);
  return {
    key,
    origin: originOf(upstream),
    watch: (from, signal) => source.watch(from, signal),
    list: (page, signal) => (page.at ? source.list(page, signal) : listFirst(page, signal)),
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
