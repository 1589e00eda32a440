/** The sources of a list or a watch across a subtree: one for many members where a shard's wildcard serves, else one for each. */
import { LRUCache } from 'lru-cache';
import { fanOut } from '../../../lib/async/fan-out.ts';
import { derive, type Live } from '../../../lib/async/live.ts';
import { asObjects } from '../../../lib/kube/accept.ts';
import { expired } from '../../../lib/kube/errors.ts';
import type { Change } from '../../../lib/kube/item.ts';
import { type GroupResource, type Location, resourceName, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { memoize } from '../../../lib/memo.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import type { DiscoveryCache } from '../../../upstream/discovery-cache.ts';
import { everything, type Limit } from '../../grants/grant.ts';
import type { Member, WildcardReader } from '../../membership.ts';
import { GrantFilter } from '../../sources/grant-filter.ts';
import { GrantedSource } from '../../sources/granted-source.ts';
import { KindCheckedSource } from '../../sources/kind-checked-source.ts';
import { memberSource, serverNotSynced, unsyncedSource, withName } from '../../sources/member-source.ts';
import { type Batch, isAbsent, type ListQuery, pageSize, type Source, sourceKey } from '../../sources/source.ts';
import type { Shard } from '../shard.ts';
import { gatewayReader, plainQuery, shardKey, shardSource } from '../shard-sources.ts';
import { withIdentity } from './directory.ts';
import type { Subtree } from './follow.ts';
import type { SubtreeMember } from './tree.ts';

/** Where one member's objects of a resource are read. Members with the same `name` share a source. */
interface Route {
  name: string;
  /** Missing if the member is asked itself. `identity` is missing for a resource that the member has not bound. */
  wildcard?: { shard: Shard; identity?: string };
}

/** The members that recent positions were read for, by their fingerprint. A position that names other members gets 410. */
export class RecentFilters extends LRUCache<string, GrantFilter> {
  constructor() {
    // Filters of different requests share no memory, so each counts in full.
    super({ max: 1000, maxSize: 500_000, sizeCalculation: ({ limits }) => limits.size + 1 });
  }
}

const unlimited: readonly Limit[] = [{}];

/** A caller's own RBAC is for kcp to apply, which it does only within a workspace. */
function routeOf({ id, upstream, apis }: SubtreeMember, resource: GroupResource, reader: WildcardReader): Route {
  const name = resourceName(resource);
  const identity = apis?.identities.get(name);
  // With the store in its name, a position from before a move is not taken for one on the new shard.
  if (!apis || reader.as || (!identity && apis.unlisted.has(name))) return { name: `${id} ${upstream.store}` };
  return { name: `${shardKeyOf(apis.shard)} ${identity}`, wildcard: { shard: apis.shard, identity } };
}

const shardKeyOf = memoize(shardKey);

function onWildcard(query: ListQuery, identity: string | undefined): ListQuery {
  const cache = query.cache?.store.takes(query.kind) ? query.cache : undefined;
  return identity ? { ...query, kind: withIdentity(query.kind, identity), cache } : query;
}

/** The members of one query, sorted into sources. It follows the subtree at the cost of only what changes. */
export class SubtreeSources {
  readonly sources: Live<readonly Source[]>;
  readonly #subtree: Live<Subtree>;
  readonly #query: ListQuery;
  readonly #reader: WildcardReader;
  readonly #recent: RecentFilters;
  /** The name of each member's route. */
  readonly #routes = new Map<WorkspaceId, string>();
  readonly #groups = new Map<string, { source: Source; filter: GrantFilter }>();
  #members: SharedMap<SubtreeMember> = SharedMap.empty;

  constructor(subtree: Live<Subtree>, query: ListQuery, reader: WildcardReader, recent: RecentFilters) {
    this.#subtree = subtree;
    this.#query = query;
    this.#reader = reader;
    this.#recent = recent;
    this.sources = derive(subtree, ({ byId, unsynced }) => {
      this.#update(byId);
      const sources = [...this.#groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, { source }]) => source);
      return [...sources, ...unsynced.map(({ upstream }) => unsyncedSource(upstream))];
    });
  }

  #update(members: SharedMap<SubtreeMember>): void {
    if (members === this.#members) return;
    const edits = new Map<string, [WorkspaceId, readonly Limit[] | undefined][]>();
    const edit = (name: string, change: [WorkspaceId, readonly Limit[] | undefined]): void => {
      if (!edits.get(name)?.push(change)) edits.set(name, [change]);
    };
    for (const id of members.differences(this.#members)) {
      const member = members.get(id);
      const route = member && this.#reader.sees(member) ? routeOf(member, this.#query.kind, this.#reader) : undefined;
      const before = this.#routes.get(id);
      if (before === route?.name) continue;
      if (before !== undefined && this.#routes.delete(id)) edit(before, [id, undefined]);
      if (!member || !route) continue;
      this.#routes.set(id, route.name);
      edit(route.name, [id, unlimited]);
      if (!this.#groups.has(route.name))
        this.#groups.set(route.name, { source: this.#open(route, member), filter: GrantFilter.nothing });
    }
    this.#members = members;
    for (const [name, changes] of edits) {
      const group = this.#groups.get(name);
      if (group) group.filter = group.filter.with(changes);
      if (group?.filter.limits.size === 0) this.#groups.delete(name);
    }
  }

  #open({ name, wildcard }: Route, first: SubtreeMember): Source {
    const filter = derive(this.sources, () => this.#groups.get(name)?.filter ?? GrantFilter.nothing);
    const source = wildcard ? this.#ofShard(name, wildcard, filter, first) : this.#ofMember(first, filter);
    return {
      key: source.key,
      origin: source.origin,
      list: (page, signal) => source.list(page, signal),
      watch: (from, signal) => this.#checked(name, source.watch(from, signal), signal),
    };
  }

  #ofMember(member: SubtreeMember, filter: Live<GrantFilter>): Source {
    const upstream = this.#reader.as ? { ...member.upstream, as: this.#reader.as } : member.upstream;
    // Once the member is read elsewhere, this source fails, and as it is no longer listed its watch ends with 410.
    const grant = derive(filter, ({ limits }) =>
      limits.size > 0 ? everything : this.#routes.has(member.id) ? undefined : [],
    );
    return memberSource({ ...member, upstream }, grant, this.#query, false);
  }

  /** A shard's wildcard holds all of its workspaces, so the members are a filter on it. */
  #ofShard(
    name: string,
    { shard, identity }: NonNullable<Route['wildcard']>,
    filter: Live<GrantFilter>,
    first: SubtreeMember,
  ): Source {
    const key = sourceKey(`subtree ${name}`);
    const query = onWildcard(this.#query, identity);
    const { wildcard } = shard;
    const granted = new GrantedSource(key, {
      filter,
      notSyncedError: serverNotSynced,
      fingerprint: (applied) => {
        this.#recent.set(applied.fingerprint, applied);
        return [applied.fingerprint];
      },
      filterAt: async ([, fingerprint = '']) =>
        filter.value.fingerprint === fingerprint ? filter.value : this.#recent.get(fingerprint),
      upstream: () => shardSource(shard, query, gatewayReader),
      upstreamOfMember: (id) =>
        shardSource(shard, { ...query, cache: undefined }, gatewayReader, {
          ...wildcard,
          basePath: wildcard.basePath.slice(0, -1) + id,
        }),
      clock: wildcard.clock,
    });
    const source = identity ? new KindCheckedSource(granted, first, this.#query) : granted;
    return {
      key,
      watch: (from, signal) => source.watch(from, signal),
      list: async (page, signal) => {
        if (page.at) return source.list(page, signal);
        if (!identity && query.form.as === 'PartialObjectMetadata' && !(await isBuiltIn(shard, query, signal)))
          return { absent: true };
        await this.#readKinds(
          Array.from(filter.value.limits, ([id]) => id),
          signal,
        );
        return source.list(page, signal);
      },
    };
  }

  /**
   * Ends a watch when a member changes its source. The old source would send its objects as deleted, perhaps after
   * the new one has added them.
   */
  async *#checked(name: string, batches: AsyncIterable<Batch>, signal: AbortSignal): AsyncGenerator<Batch> {
    const isOutOfPlace = ({ type, item }: Change): boolean => {
      const route = this.#routes.get(item.workspace);
      return route !== name && (route !== undefined || type !== 'DELETED');
    };
    for await (const batch of batches) {
      const reading = this.#readKinds(
        batch.changes.map(({ item }) => item.workspace),
        signal,
      );
      if (reading) await reading;
      this.#update(this.#subtree.value.byId);
      if (batch.changes.some(isOutOfPlace)) throw expired('member', 'a workspace has moved or left');
      yield batch;
    }
  }

  /** The flat view translates an object by its workspace's kinds, without waiting. So they are read here, the first time. */
  #readKinds(ids: readonly WorkspaceId[], signal: AbortSignal): Promise<unknown> | undefined {
    const unread = new Set<DiscoveryCache>();
    for (const id of ids) {
      const discoveryCache = this.#members.get(id)?.discoveryCache;
      if (discoveryCache?.kinds.length === 0) unread.add(discoveryCache);
    }
    return unread.size > 0 ? fanOut(unread, (discoveryCache) => discoveryCache.recent(), signal) : undefined;
  }
}

/** For metadata alone, a wildcard also serves custom kinds, with the objects of every CRD and export of that name. */
async function isBuiltIn(shard: Shard, query: ListQuery, signal: AbortSignal): Promise<boolean> {
  const whole = { ...query, form: asObjects, labelSelector: '', fields: [], cache: undefined };
  return !isAbsent(await shardSource(shard, whole, gatewayReader).list({ limit: 1 }, signal));
}

/** Asks each wildcard once who has an object of this name. Members that none answers for have to be asked themselves. */
export async function holdersIn(
  { byId }: Subtree,
  location: Location,
  signal: AbortSignal,
): Promise<(member: Member) => boolean> {
  const routes = new Map(Array.from(byId, ([id, member]) => [id, routeOf(member, location, gatewayReader)]));
  const wildcards = new Map([...routes.values()].flatMap(({ name, wildcard }) => (wildcard ? [[name, wildcard]] : [])));
  const query: ListQuery = {
    ...withName(plainQuery(location), location.name ?? ''),
    form: { as: 'PartialObjectMetadata', version: 'v1' },
  };
  const holders = new Map<string, Set<WorkspaceId>>();
  await fanOut(
    wildcards,
    async ([name, { shard, identity }]) => {
      const chunk = await shardSource(shard, onWildcard(query, identity), gatewayReader)
        .list({ limit: pageSize }, signal)
        .catch(() => undefined);
      if (chunk && isAbsent(chunk)) holders.set(name, new Set());
      else if (chunk && !chunk.continue) holders.set(name, new Set(chunk.items.map(({ workspace }) => workspace)));
    },
    signal,
  );
  return ({ id }) => holders.get(routes.get(id)?.name ?? '')?.has(id) ?? true;
}
