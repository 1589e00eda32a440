import { noEndpointSlice } from '../../lib/kube/errors.ts';
import {
  type APIBinding,
  type APIExport,
  type APIExportEndpointSlice,
  apiBindings,
  endpointSlices,
} from '../../lib/kube/kcp.ts';
import { combine, derive } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import { onceEach, onceEachText } from '../../lib/memo.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import { inform } from '../../upstream/informer.ts';
import { followExport, whileUnread } from './home-objects.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import { emptyRoster, type Place, type Roster, type ServiceEndpoint, type VirtualWorkspace } from '../membership.ts';
import { claimedSource } from '../kcp/claimed-source.ts';
import type { KcpServers } from '../kcp/servers.ts';
import { type GrantOf, identityOf } from '../kcp/shard.ts';
import { holdersOf, perShard, selfCleaningSource } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unheardAmong } from '../kcp/shards.ts';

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
  const states = followShards<APIBinding>(kcp, endpoint, urls, { resource: apiBindings, trim }, signal);

  // With a claim on apibindings, the wildcard lists the bindings to other exports too.
  const isOwn = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name && status?.apiExportClusterName === home.id;
  const grantsOf = onceEach((apiExport: APIExport) => grantsUnder(apiExport, isOwn));
  const grantOf = derive(definition, (defined) => (defined.lacking ? noGrants : grantsOf(defined.object.apiExport)));

  const roster = combine([definition, states], (): Roster => {
    if (definition.value.lacking) return definition.value.lacking;
    // kcp makes the slice a moment after the export. Without it, having no members would be a guess.
    if (slices.value.objects?.length === 0) return { ...emptyRoster, loading: true, refusal: noEndpointSlice(name) };
    const members = membersAmong(states.value, grantOf.value);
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
          : claimedSource({ shard, states, roster, grantOf }, query, viewer),
      );
    },
  };
}

/** The same for equal grants, which most members have: that saves memory, and discovery looks at each only once. */
function grantsUnder(apiExport: APIExport, isOwn: (binding: APIBinding) => boolean): GrantOf<APIBinding> {
  const shared = onceEachText((text) => JSON.parse(text) as Grant);
  return (bindings) => {
    const own = bindings.filter(isOwn);
    return own.length > 0
      ? shared(JSON.stringify(own.flatMap((binding) => exportGrant(apiExport, binding))))
      : undefined;
  };
}

const noGrants: GrantOf<APIBinding> = () => undefined;

/** Its conditions, labels and applied claims are most of a binding. */
function trim(binding: APIBinding): APIBinding {
  const { apiExportClusterName, boundResources } = binding.status ?? {};
  const bound = boundResources?.map(({ group, resource }) => ({ group, resource }));
  return { metadata: identityOf(binding), spec: binding.spec, status: { apiExportClusterName, boundResources: bound } };
}
