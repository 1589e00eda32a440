/** `/services/apiexport/<workspace>/<export>`: the workspaces that are bound to an APIExport. */
import { combine, derive } from '../../lib/async/live.ts';
import { noEndpointSlice } from '../../lib/kube/errors.ts';
import { apiBindings, apiExports, endpointSlices, orphanFinalizer } from '../../lib/kube/kcp.ts';
import { type APIBinding, type APIExport, type APIExportEndpointSlice, shapes } from '../../lib/kube/kcp-shapes.ts';
import { isAmong } from '../../lib/kube/resource.ts';
import { memoize, memoizeByText } from '../../lib/memo.ts';
import { inform } from '../../upstream/informer.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import { openFleetService } from '../fleet/service.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import { followExport, whileUnread } from '../home-objects.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { claimedSource } from '../kcp/claimed-source.ts';
import { type GrantOf, identityOf } from '../kcp/shard.ts';
import { exportedKindSource, holdersOf, perShard } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unsyncedAmong } from '../kcp/shards.ts';
import { emptyMembership, type Membership, type VirtualWorkspace, type Workspace } from '../membership.ts';
import { type ServiceDefinition, servicePath, type ServiceUrl } from './definition.ts';

const url: ServiceUrl = {
  service: 'apiexport',
  shape: '<workspace>/<export>',
  parse: (next) => ({ workspace: next(), name: next() }),
  format: ({ workspace, name }) => `${workspace}/${name}`,
};

const { group, resource } = apiExports;

export const apiExport: ServiceDefinition = {
  url,
  traits: { wholeClusters: false, exportsKinds: true, isLifecycle: false },
  requiredRight: (name, verb) => ({ verb, group, resource, subresource: 'content', name }),
  openOnFleet,
  openOnKcp,
};

/** A cluster is a member while it has an APIBinding to the export, and home allows it to `bind`. */
function openOnFleet(fleet: FleetBackend, home: Workspace, name: string, signal: AbortSignal): VirtualWorkspace {
  const request = {
    resource: apiBindings,
    shape: shapes.apiBinding,
    right: { verb: 'bind', group, resource, name },
    applies({ metadata, spec }: APIBinding, cluster: Workspace): boolean {
      // An orphaning deletion leaves the provider nothing to clean up.
      if (metadata.deletionTimestamp && metadata.finalizers?.includes(orphanFinalizer)) return false;
      const wanted = spec?.reference?.export;
      return wanted?.name === name && (wanted.path || cluster.id) === home.id;
    },
  };
  return openFleetService(fleet, home, signal, {
    request,
    homeObject: followExport(home, name, fleet.log, signal),
    grantsUnder: ({ apiExport, baseline }) => ({
      baseline,
      grantOf: (bindings) => bindings.flatMap((binding) => exportGrant(apiExport, binding)),
    }),
  });
}

/** The export's endpoint slice names the shards, and the APIBindings on each shard name the members. */
function openOnKcp(kcp: KcpBackend, home: Workspace, name: string, signal: AbortSignal): VirtualWorkspace {
  const homeObject = followExport(home, name, kcp.log, signal);
  const slices = inform<APIExportEndpointSlice>(home.upstream, endpointSlices, { name, log: kcp.log, signal });
  const urls = derive(slices, ({ objects }) => objects?.[0]?.status?.endpoints?.map((endpoint) => endpoint.url) ?? []);
  const path = servicePath(url, { workspace: home.id, name });
  const states = followShards<APIBinding>(
    kcp,
    urls,
    { path, resource: apiBindings, trim, sharesDiscovery: true },
    signal,
  );

  // With a claim on apibindings, the wildcard lists the bindings to other exports too.
  const isOwn = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name && status?.apiExportClusterName === home.id;
  const grantsOf = memoize((apiExport: APIExport) => grantsUnder(apiExport, isOwn));
  const grantOf = derive(homeObject, (found) => (found.fallback ? noGrants : grantsOf(found.object.apiExport)));

  const membership = combine([homeObject, states], (): Membership => {
    if (homeObject.value.fallback) return homeObject.value.fallback;
    // kcp makes the slice a moment after the export. Without it, having no members would be a guess.
    if (slices.value.objects?.length === 0)
      return { ...emptyMembership, loading: true, refusal: noEndpointSlice(name) };
    const members = membersAmong(states.value, grantOf.value);
    return (
      whileUnread(home, slices.value) ?? {
        members,
        unsynced: unsyncedAmong(states.value),
        baseline: homeObject.value.object.baseline,
      }
    );
  });

  return {
    home,
    membership,
    // kcp refuses all impersonation in one member of an export, and on the wildcard needs rights that only an
    // administrator has. Where it is not used, the gateway's own credentials are, after the access review.
    delegation: (workspace, caller) =>
      caller.rights.of === 'home' || (caller.rights.of === 'user' && workspace === undefined)
        ? kcp.delegation(workspace, caller)
        : undefined,
    mayHold: (location, asking) => holdersOf(states, location, asking),
    wildcardSources(query, reader, narrowed) {
      if (narrowed) return undefined;
      const exported = isAmong(membership.value.baseline.exported, query.kind);
      return perShard(states, (shard) =>
        exported && !reader.needsPaths
          ? exportedKindSource(shard, query, reader, states)
          : claimedSource({ shard, states, membership, grantOf }, query, reader),
      );
    },
  };
}

/** Equal grants, which most members have, are one object. That saves memory, and discovery looks at each only once. */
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

/** Keeps only what a grant needs. Conditions, labels and applied claims make up most of a binding's size. */
function trim(binding: APIBinding): APIBinding {
  const { apiExportClusterName, boundResources } = binding.status ?? {};
  const bound = boundResources?.map((each) => ({ group: each.group, resource: each.resource }));
  return { metadata: identityOf(binding), spec: binding.spec, status: { apiExportClusterName, boundResources: bound } };
}
