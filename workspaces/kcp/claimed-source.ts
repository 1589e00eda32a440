import { derive, type Live } from '../../lib/async/live.ts';
import { apiBindings } from '../../lib/kube/kcp.ts';
import type { APIBinding } from '../../lib/kube/kcp-shapes.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { memoize } from '../../lib/memo.ts';
import { mapChanges, SharedMap } from '../../lib/shared-map.ts';
import type { Revision } from '../../upstream/store.ts';
import { asUnavailable } from '../../upstream/upstream.ts';
import type { Grant, Limit } from '../grants/grant.ts';
import type { Member, Membership, WildcardReader } from '../membership.ts';
import { GrantFilter, limitsFor } from '../sources/grant-filter.ts';
import { GrantedSource } from '../sources/granted-source.ts';
import { withName } from '../sources/member-source.ts';
import { itemsAt } from '../sources/plain-source.ts';
import type { ListQuery, Position, Source } from '../sources/source.ts';
import { byWorkspace, type GrantOf, type Shard } from './shard.ts';
import { gatewayReader, plainQuery, shardKey, shardSource, stateOf } from './shard-sources.ts';
import type { ShardState } from './shards.ts';

export interface Bindings {
  shard: Shard;
  states: Live<readonly ShardState<APIBinding>[]>;
  /** Only a trigger: unlike `states`, it also changes when the export does. */
  membership: Live<Membership>;
  grantOf: Live<GrantOf<APIBinding>>;
}

/**
 * A claimed resource on one shard. kcp picks its objects by labels that lag, stay after an unbind and can stay after a
 * rejection, so the gateway filters them by the bindings. A position also holds the version of those bindings: from it,
 * any replica can work out what the client was allowed to see.
 */
export function claimedSource(
  { shard, states, membership, grantOf }: Bindings,
  query: ListQuery,
  reader: WildcardReader,
): Source {
  const state = (): ShardState<APIBinding> => stateOf(states.value, shard) ?? { shard, objects: SharedMap.empty };
  const members = (): SharedMap<Member> => state().shard.update(state().objects, grantOf.value);
  const [filterOf, filterOfList] = [filters(query, query.verb, reader), filters(query, 'list', reader)];
  // A position may come from a list, under rights that differ from those to watch.
  function matching(among: SharedMap<Member>, fingerprint: string | undefined): GrantFilter | undefined {
    const own = filterOf(among);
    const filter = own.fingerprint === fingerprint ? own : filterOfList(among);
    return filter.fingerprint === fingerprint ? filter : undefined;
  }

  /** By a filter's digest, a version of the bindings that gives that filter. They may have changed before it goes into a position. */
  const versions = new Map<string, string>();
  function seenAt(version: string | undefined, filter: GrantFilter | undefined): GrantFilter | undefined {
    if (filter && version) versions.set(filter.digest, version);
    return filter;
  }

  async function membersAt(version: string, signal: AbortSignal): Promise<SharedMap<Member>> {
    const bindings: Revision<APIBinding>[] = [];
    for await (const { object } of itemsAt(shardSource(shard, plainQuery(apiBindings), gatewayReader), version, signal))
      bindings.push({ after: object.value() as APIBinding });
    return SharedMap.empty.with(
      Array.from(byWorkspace(bindings), ([id, own]) => [id, state().shard.memberOf(id, own, grantOf.value)]),
    );
  }

  const unfiltered = { ...reader, sees: () => true };
  return new GrantedSource(shardKey(shard), {
    filter: derive(membership, () => seenAt(state().version, state().objects && filterOf(members()))),
    notSyncedError: () => asUnavailable(shard.wildcard, state().failure ?? 'it has not said which workspaces it holds'),
    fingerprint: (filter) => [filter.fingerprint, versions.get(filter.digest) ?? state().version ?? '0'],
    async filterAt([version, fingerprint, bindingsVersion = '0']: Position, signal) {
      let filter = seenAt(state().version, matching(members(), fingerprint));
      // etcd may have compacted the bindings' own version. If they have not changed since, the objects' version gives the same ones.
      for (const at of [bindingsVersion, version]) {
        filter ??= await membersAt(at, signal).then(
          (earlier) => seenAt(at, matching(earlier, fingerprint)),
          (error: unknown) => (hasCode(error, 410) ? undefined : Promise.reject(error)),
        );
      }
      // The cursor is from a replica that had newer bindings. Filtering by ours would show objects that it has already withdrawn.
      const own = state().version;
      if (filter && own && BigInt(own) < BigInt(bindingsVersion) && !matching(members(), fingerprint))
        throw asUnavailable(shard.wildcard, 'its latest bindings have not arrived yet');
      return filter;
    },
    upstream: (narrowing) =>
      shardSource(shard, narrowing && 'name' in narrowing ? withName(query, narrowing.name) : query, unfiltered),
    // kcp refuses all impersonation in one member of an export.
    upstreamOfMember(id) {
      const member = reader.as?.impersonate ? undefined : members().get(id);
      return member && shardSource(shard, { ...query, cache: undefined }, unfiltered, member.upstream);
    },
    clock: shard.wildcard.clock,
  });
}

/** Maps each version of the members to the query's grant filter, recomputing only the members that changed. */
function filters(
  query: ListQuery,
  verb: ListQuery['verb'],
  reader: WildcardReader,
): (members: SharedMap<Member>) => GrantFilter {
  const limitsOf = memoize((grant: Grant) => limitsFor(grant, query, verb));
  const shown = mapChanges((member: Member): readonly Limit[] | undefined => {
    const limits = reader.sees(member) ? limitsOf(member.grant) : [];
    return limits.length > 0 ? limits : undefined;
  });
  const filterOf = memoize((limits: GrantFilter['limits']) => new GrantFilter(limits));
  return (members) => filterOf(shown(members));
}
