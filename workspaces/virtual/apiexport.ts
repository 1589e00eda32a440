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
import { memoize, memoizeByText } from '../../lib/memo.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import { inform } from '../../upstream/informer.ts';
import { followExport, whileUnread } from '../home-objects.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import {
  emptyMembership,
  type Workspace,
  type Membership,
  type ServiceEndpoint,
  type VirtualWorkspace,
} from '../membership.ts';
import { claimedSource } from '../kcp/claimed-source.ts';
import type { KcpServers } from '../kcp/servers.ts';
import { type GrantOf, identityOf } from '../kcp/shard.ts';
import { holdersOf, perShard, exportedKindSource } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unsyncedAmong } from '../kcp/shards.ts';

/** An export on kcp: its endpoint slice names the shards, and their APIBindings the members. */
export function openExport(
  kcp: { servers: KcpServers; log: Log },
  endpoint: ServiceEndpoint,
  home: Workspace,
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
  const grantsOf = memoize((apiExport: APIExport) => grantsUnder(apiExport, isOwn));
  const grantOf = derive(definition, (defined) => (defined.lacking ? noGrants : grantsOf(defined.object.apiExport)));

  const membership = combine([definition, states], (): Membership => {
    if (definition.value.lacking) return definition.value.lacking;
    // kcp makes the slice a moment after the export. Without it, having no members would be a guess.
    if (slices.value.objects?.length === 0)
      return { ...emptyMembership, loading: true, refusal: noEndpointSlice(name) };
    const members = membersAmong(states.value, grantOf.value);
    return (
      whileUnread(home, slices.value) ?? {
        members,
        unsynced: unsyncedAmong(states.value),
        baseline: definition.value.object.baseline,
      }
    );
  });

  return {
    home,
    membership,
    mayHold: (location, asking) => holdersOf(states, location, asking),
    wildcardSources(query, reader, narrowed) {
      if (narrowed) return undefined;
      const exported = membership.value.baseline.exported.some((kind) => sameResource(kind, query.kind));
      return perShard(states, (shard) =>
        exported && !reader.needsPaths
          ? exportedKindSource(shard, query, reader, states)
          : claimedSource({ shard, states, membership, grantOf }, query, reader),
      );
    },
  };
}

/** The same for equal grants, which most members have: that saves memory, and discovery looks at each only once. */
function grantsUnder(apiExport: APIExport, isOwn: (binding: APIBinding) => boolean): GrantOf<APIBinding> {
  const shared = memoizeByText((text) => JSON.parse(text) as Grant);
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
