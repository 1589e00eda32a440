import { noEndpointSlice } from '../../kube/errors.ts';
import { type APIBinding, type APIExportEndpointSlice, apiBindings, endpointSlices } from '../../kube/kcp.ts';
import { combine, derive, type Live } from '../../kube/live.ts';
import type { Log } from '../../kube/log.ts';
import { sameResource } from '../../kube/resource.ts';
import { hasCode } from '../../kube/status.ts';
import type { Position, Source } from '../../kube/source.ts';
import { inform } from '../../upstream/informer.ts';
import { followExport, whileUnread } from '../definition.ts';
import { exportGrant } from '../export-grant.ts';
import { asDown, type ListQuery } from '../feed.ts';
import { GrantedSource, itemsAt } from '../granted-source.ts';
import { withName } from '../member-source.ts';
import {
  emptyRoster,
  type Member,
  type Place,
  type Roster,
  type ServiceEndpoint,
  type Viewer,
  type VirtualWorkspace,
} from '../roster.ts';
import { limitsFor, Sight } from '../sight.ts';
import type { KcpServers } from './servers.ts';
import {
  gatewayViewer,
  holdersOf,
  perShard,
  plainQuery,
  selfCleaningSource,
  shardFeed,
  shardKey,
  stateOf,
} from './shard-sources.ts';
import { followShards, type Shard, type ShardState, unheardAmong } from './shards.ts';

/** An export on kcp: its endpoint slice names the shards, and their APIBindings the members. */
export function openExport(
  kcp: { servers: KcpServers; log: Log },
  endpoint: ServiceEndpoint,
  home: Place,
  signal: AbortSignal,
): VirtualWorkspace {
  const { name } = endpoint;
  const definition = followExport(home, name, kcp.log, signal);
  const slices = inform<APIExportEndpointSlice>(home.upstream, endpointSlices, { name, log: kcp.log, signal });
  const urls = derive(slices, ({ objects }) => objects?.[0]?.status?.endpoints?.map(({ url }) => url) ?? []);
  const states = followShards<APIBinding>(kcp, endpoint, urls, apiBindings, signal);

  // With a claim on apibindings, the wildcard lists the bindings to other exports too.
  const isOwn = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name && status?.apiExportClusterName === home.id;
  const membersOf = (shard: Shard, bindings: readonly APIBinding[]): Member[] => {
    if (definition.value.lacking) return [];
    const { apiExport } = definition.value.object;
    const members = new Map<string, Member>();
    for (const binding of bindings.filter(isOwn).sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))) {
      const place = shard.placeOf(binding);
      members.set(place.id, {
        ...place,
        grant: [...(members.get(place.id)?.grant ?? []), ...exportGrant(apiExport, binding)],
      });
    }
    return [...members.values()];
  };

  const roster = combine([definition, states], (): Roster => {
    if (definition.value.lacking) return definition.value.lacking;
    // kcp makes the slice a moment after the export. Without it, having no members would be a guess.
    if (slices.value.objects?.length === 0) return { ...emptyRoster, loading: true, refusal: noEndpointSlice(name) };
    const members = new Map(
      states.value.flatMap(({ shard, objects = [] }) => membersOf(shard, objects)).map((member) => [member.id, member]),
    );
    for (const { shard } of states.value) shard.keepOnly(members);
    return (
      whileUnread(home, slices.value) ?? {
        members,
        unheard: unheardAmong(states.value),
        baseline: definition.value.object.baseline,
      }
    );
  });

  return {
    home,
    roster,
    mayHold: (location, asking) => holdersOf(states, location, asking),
    wildcardSources(query, viewer, narrowed) {
      if (narrowed) return undefined;
      const exported = roster.value.baseline.exported.some((kind) => sameResource(kind, query.kind));
      return perShard(states, (shard) =>
        exported && !viewer.needsPaths
          ? selfCleaningSource(shard, query, viewer, states)
          : claimedSource({ shard, states, roster, membersOf }, query, viewer),
      );
    },
  };
}

interface Bindings {
  shard: Shard;
  states: Live<readonly ShardState<APIBinding>[]>;
  /** Changes with the export too. */
  roster: Live<Roster>;
  membersOf: (shard: Shard, bindings: readonly APIBinding[]) => Member[];
}

/**
 * A claimed resource on one shard. kcp picks its objects by labels that lag, stay after an unbind and can stay after a
 * rejection, so the gateway filters them by the bindings. A position also holds the version of those bindings: from it,
 * any replica can work out what the client was allowed to see.
 */
function claimedSource({ shard, states, roster, membersOf }: Bindings, query: ListQuery, viewer: Viewer): Source {
  const sightOf = (bindings: readonly APIBinding[], verb: ListQuery['verb']): Sight =>
    new Sight(
      membersOf(shard, bindings)
        .filter((member) => viewer.sees(member))
        .map(({ id, grant }) => [id, limitsFor(grant, query, verb)]),
    );
  const state = (): Partial<ShardState<APIBinding>> => stateOf(states.value, shard) ?? { objects: [] };
  const matching = (bindings: readonly APIBinding[], stamp: string | undefined): Sight | undefined =>
    [query.verb, 'list' as const].map((verb) => sightOf(bindings, verb)).find((sight) => sight.stamp === stamp);

  /** By digest, a version of the bindings that gives the sight. They may have moved on by the time it is stamped. */
  const versions = new Map<string, string>();
  function seenAt(version: string | undefined, sight: Sight | undefined): Sight | undefined {
    if (sight && version) versions.set(sight.digest, version);
    return sight;
  }

  async function bindingsAt(version: string, signal: AbortSignal): Promise<APIBinding[]> {
    const bindings: APIBinding[] = [];
    for await (const { object } of itemsAt(shardFeed(shard, plainQuery(apiBindings), gatewayViewer), version, signal))
      bindings.push(object.value() as APIBinding);
    return bindings;
  }

  return new GrantedSource(shardKey(shard), {
    sight: derive(roster, () => {
      const { objects, version } = state();
      return seenAt(version, objects && sightOf(objects, query.verb));
    }),
    whyUnknown: () => asDown(shard.wildcard, state().failure ?? 'it has not said which workspaces it holds'),
    stamp: (sight) => [sight.stamp, versions.get(sight.digest) ?? state().version ?? '0'],
    async recall([version, stamp, bindingsVersion = '0']: Position, signal) {
      const known = state();
      let sight = seenAt(known.version, matching(known.objects ?? [], stamp));
      // Bindings that last changed long ago are compacted at their own version, but the same at the objects'.
      for (const at of [bindingsVersion, version]) {
        sight ??= await bindingsAt(at, signal).then(
          (bindings) => seenAt(at, matching(bindings, stamp)),
          (error: unknown) => (hasCode(error, 410) ? undefined : Promise.reject(error)),
        );
      }
      // Another replica has seen later bindings. Going by these would bring back what it has taken away.
      const { version: own, objects = [] } = state();
      if (sight && own && BigInt(own) < BigInt(bindingsVersion) && !matching(objects, stamp))
        throw asDown(shard.wildcard, 'its latest bindings have not arrived yet');
      return sight;
    },
    feed: (narrowing) =>
      shardFeed(shard, narrowing && 'name' in narrowing ? withName(query, narrowing.name) : query, {
        ...viewer,
        sees: () => true,
      }),
    clock: shard.wildcard.clock,
  });
}
