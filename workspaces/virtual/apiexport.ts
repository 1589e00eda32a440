/** `/services/apiexport/<workspace>/<export>`: the workspaces that are bound to an APIExport. */
import { combine, constant, derive } from '../../lib/async/live.ts';
import { apiBindings, apiExports, orphanFinalizer } from '../../lib/kube/kcp.ts';
import { type APIBinding, type APIExport, shapes } from '../../lib/kube/kcp-shapes.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import { memoize, memoizeByText } from '../../lib/memo.ts';
import { sliceObject } from '../endpoint-object.ts';
import { followChosenSlice, type NamedObject } from '../endpoint-slices.ts';
import type { FleetBackend } from '../fleet/backend.ts';
import { openFleetService } from '../fleet/service.ts';
import { exportGrant } from '../grants/export.ts';
import type { Grant } from '../grants/grant.ts';
import { followExport } from '../home-objects.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { claimedSource } from '../kcp/claimed-source.ts';
import { followEndpoints } from '../kcp/export-endpoints.ts';
import { type GrantOf, identityOf } from '../kcp/shard.ts';
import { exportedKindSource, holdersOf, perShard } from '../kcp/shard-sources.ts';
import { followShards, membersAmong, unsyncedAmong } from '../kcp/shards.ts';
import type { Membership, VirtualWorkspace, Workspace } from '../membership.ts';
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
function openOnFleet(
  fleet: FleetBackend,
  home: Workspace,
  name: string,
  signal: AbortSignal,
  slice?: NamedObject,
): VirtualWorkspace {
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
  const exported = followExport(home, name, fleet.log, signal);
  // A fleet has no partitions, so a chosen slice narrows nothing. It only has to be usable.
  const chosen = slice && followChosenSlice({ workspace: home, name }, slice, fleet.log, signal);
  const homeObject = chosen
    ? combine([exported, chosen], () =>
        chosen.value.fallback && !exported.value.fallback ? chosen.value : exported.value,
      )
    : exported;
  const service = openFleetService(fleet, home, signal, {
    request,
    homeObject,
    grantsUnder: ({ apiExport, baseline }) => ({
      baseline,
      grantOf: (bindings) => bindings.flatMap((binding) => exportGrant(apiExport, binding)),
    }),
  });
  return { ...service, endpointObject: sliceObject(slice?.workspace ?? home, constant([slice?.name ?? name])) };
}

/** The export's endpoints name the shards, and the APIBindings on each shard name the members. */
function openOnKcp(
  kcp: KcpBackend,
  home: Workspace,
  name: string,
  signal: AbortSignal,
  slice?: NamedObject,
): VirtualWorkspace {
  const homeObject = followExport(home, name, kcp.log, signal);
  const path = servicePath(url, { workspace: home.id, name });
  const exported = { workspace: home, name, path, exists: derive(homeObject, ({ fallback }) => !fallback) };
  const endpoints = slice
    ? followChosenSlice(exported, slice, kcp.log, signal)
    : followEndpoints(kcp, exported, signal);
  const urls = derive(endpoints, (found) => (found.fallback ? [] : found.object.urls));
  const followed = followShards<APIBinding>(
    kcp,
    urls,
    { path, resource: apiBindings, trim, sharesDiscovery: true },
    signal,
  );
  // A shard on which nobody is bound does not serve the export's kinds.
  const states = derive(followed, (all) =>
    !endpoints.value.fallback && endpoints.value.object.hasUnboundShards
      ? all.filter(({ objects }) => objects?.size !== 0)
      : all,
  );

  // With a claim on apibindings, the wildcard lists the bindings to other exports too.
  const isOwn = ({ spec, status }: APIBinding): boolean =>
    spec?.reference?.export?.name === name && status?.apiExportClusterName === home.id;
  const grantsOf = memoize((apiExport: APIExport) => grantsUnder(apiExport, isOwn));
  const grantOf = derive(homeObject, (found) => (found.fallback ? noGrants : grantsOf(found.object.apiExport)));

  const membership = combine([homeObject, states], (): Membership => {
    if (homeObject.value.fallback) return homeObject.value.fallback;
    if (endpoints.value.fallback) return endpoints.value.fallback;
    return {
      members: membersAmong(states.value, grantOf.value),
      unsynced: unsyncedAmong(states.value),
      baseline: homeObject.value.object.baseline,
    };
  });

  return {
    home,
    membership,
    endpointObject: sliceObject(
      slice?.workspace ?? home,
      derive(endpoints, (found) => (found.fallback ? [] : found.object.slices)),
    ),
    // kcp refuses all impersonation in one member of an export, and on the wildcard needs rights that only an
    // administrator has. Where it is not used, the gateway's own credentials are, after the access review.
    delegation: (workspace, caller) =>
      caller.rights.of === 'home' || (caller.rights.of === 'user' && workspace === undefined)
        ? kcp.delegation(workspace, caller)
        : undefined,
    mayHold: (location, asking) => holdersOf(states, location, asking),
    wildcardSources(query, reader, narrowed) {
      const exportedKind = membership.value.baseline.exported.find((kind) => sameResource(kind, query.kind));
      // kcp's wildcard refuses a cached resource, so that is read member by member.
      if (narrowed || exportedKind?.cachedBy) return undefined;
      return perShard(states, (shard) =>
        exportedKind && !reader.needsPaths
          ? exportedKindSource(shard, query, reader, states)
          : claimedSource({ shard, states, membership, grantOf }, query, reader),
      );
    },
  };
}

/** Equal grants, which most members have, are one object. That saves memory, and discovery looks at each only once. */
function grantsUnder(apiExport: APIExport, isOwn: (binding: APIBinding) => boolean): GrantOf<APIBinding> {
  const shared = memoizeByText((text) => JSON.parse(text) as Grant);
  const grantOf = (own: readonly APIBinding[]): Grant =>
    shared(JSON.stringify(own.flatMap((binding) => exportGrant(apiExport, binding))));
  /** Bindings that share their `spec` object differ in nothing that a grant reads: see `trim`. */
  const bySpec = new WeakMap<object, Grant>();
  return (bindings) => {
    const own = bindings.filter(isOwn);
    const spec = own.length === 1 ? own[0]?.spec : undefined;
    if (!spec) return own.length > 0 ? grantOf(own) : undefined;
    const grant = bySpec.get(spec) ?? grantOf(own);
    bySpec.set(spec, grant);
    return grant;
  };
}

const noGrants: GrantOf<APIBinding> = () => undefined;

const sharedTerms = memoizeByText((text) => JSON.parse(text) as Pick<APIBinding, 'spec' | 'status'>);

/**
 * Keeps only what a grant needs. Conditions, labels and applied claims make up most of a binding's size. Bindings with
 * the same name, spec and status, as most are, share one copy of the last two.
 */
function trim(binding: APIBinding): APIBinding {
  const { apiExportClusterName, boundResources } = binding.status ?? {};
  const bound = boundResources?.map((each) => ({ group: each.group, resource: each.resource }));
  const metadata = identityOf(binding);
  const terms = { name: metadata.name, spec: binding.spec, status: { apiExportClusterName, boundResources: bound } };
  const { spec, status } = sharedTerms(JSON.stringify(terms));
  return { metadata, spec, status };
}
