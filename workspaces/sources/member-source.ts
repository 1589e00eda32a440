import { LRUCache } from 'lru-cache';
import type { Clock } from '../../lib/async/clock.ts';
import { derive, type Live } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { formatLabelSelector, requirementsOf } from '../../lib/kube/selectors.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { asUnavailable, type Upstream, upstreamKey } from '../../upstream/upstream.ts';
import { type Grant, isUnlimited } from '../grants/grant.ts';
import type { Workspace } from '../membership.ts';
import { sharedSource } from './cache/shared-source.ts';
import { GrantFilter, limitsFor } from './grant-filter.ts';
import { GrantedSource, type Grants } from './granted-source.ts';
import { KindCheckedSource } from './kind-checked-source.ts';
import type { SharedSource } from './plain-source.ts';
import { type ListQuery, type Position, type Source, sourceKey } from './source.ts';

/** The 503 for a server whose membership is not known yet. It may be no member, so the client is not told its name. */
export const serverNotSynced = (): StatusError =>
  unavailable(
    'A server that may hold members',
    "it has not answered since the gateway started; the gateway's log names it",
  );

/** A source that is always down, for a shard whose members are unknown. Without it a partial list would look complete. */
export function unsyncedSource(upstream: Upstream): Source {
  const fail = (): never => {
    throw asUnavailable(upstream, 'it has not said which workspaces it holds');
  };
  return { key: sourceKey(upstreamKey(upstream)), list: async () => fail(), watch: fail };
}

/** Most grants show all objects, and a filter is too large for every watch to have its own for every member. */
const wholeFilters = new LRUCache<string, GrantFilter>({
  max: 10_000,
  memoMethod: (id) => GrantFilter.nothing.with([[id, [{}]]]),
});

/** One workspace as a source, under its live grant. */
export function memberSource(
  workspace: Workspace,
  grant: Live<Grant | undefined>,
  query: ListQuery,
  annotatesObjects: boolean,
): Source {
  const grants = new MemberGrants(workspace, grant, query, annotatesObjects);
  return new KindCheckedSource(new GrantedSource(grants.key, grants), workspace, query);
}

/** A class, as the closures of an object would take several times the memory, for every member of every watch. */
class MemberGrants implements Grants {
  readonly key: string;
  readonly filter: Live<GrantFilter | undefined>;
  readonly clock: Clock;
  readonly notSyncedError = serverNotSynced;
  readonly #workspace: Workspace;
  readonly #grant: Live<Grant | undefined>;
  readonly #query: ListQuery;
  readonly #annotatesObjects: boolean;

  constructor(workspace: Workspace, grant: Live<Grant | undefined>, query: ListQuery, annotatesObjects: boolean) {
    this.key = sourceKey(`${workspace.id}\n${upstreamKey(workspace.upstream)}`);
    this.filter = derive(grant, (rules) => rules && this.#filterOf(rules, this.#query.verb));
    this.clock = workspace.upstream.clock;
    this.#workspace = workspace;
    this.#grant = grant;
    this.#query = query;
    this.#annotatesObjects = annotatesObjects;
  }

  fingerprint(filter: GrantFilter): string[] {
    return this.showsAll(filter) ? [] : [filter.fingerprint];
  }

  showsAll(filter: GrantFilter): boolean {
    return filter.limits.get(this.#workspace.id)?.some(isUnlimited) === true;
  }

  /** A position may come from a list, and the grant for `list` can differ from that for `watch`. */
  async filterAt([, ...given]: Position): Promise<GrantFilter | undefined> {
    return [this.#query.verb, 'list' as const]
      .map((verb) => this.#filterOf(this.#grant.value ?? [], verb))
      .find((filter) => this.fingerprint(filter).join() === given.join());
  }

  upstream(narrowing?: { filter: GrantFilter } | { name: string }): SharedSource {
    const { id, upstream } = this.#workspace;
    const query = !narrowing
      ? this.#query
      : 'name' in narrowing
        ? withName(this.#query, narrowing.name)
        : pushedDown(this.#query, narrowing.filter, id);
    return sharedSource({ key: this.key, upstream, query, workspace: id, annotatesObjects: this.#annotatesObjects });
  }

  #filterOf(rules: Grant, verb: ListQuery['verb']): GrantFilter {
    const [{ id }, limits] = [this.#workspace, limitsFor(rules, this.#query, verb)];
    return limits.some(isUnlimited) ? wholeFilters.memo(id) : GrantFilter.nothing.with([[id, limits]]);
  }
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
  if (!limit || isUnlimited(limit) || others.length > 0) return query;
  const only = (values: readonly string[] = []): string | undefined => (values.length === 1 ? values[0] : undefined);
  const labelSelector = [formatLabelSelector(requirementsOf(limit.selector ?? {})), query.labelSelector]
    .filter(Boolean)
    .join(',');
  const narrowed = { ...query, labelSelector, namespace: query.namespace ?? only(limit.namespaces) };
  const name = only(limit.names);
  return name === undefined ? narrowed : withName(narrowed, name);
}
