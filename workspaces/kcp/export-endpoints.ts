/** Finds the shards that serve an export, for a caller that has chosen no endpoint slice. */
import { combine, derive, eachOf, type Live } from '../../lib/async/live.ts';
import { endpointSlices } from '../../lib/kube/kcp.ts';
import type { APIExportEndpointSlice } from '../../lib/kube/kcp-shapes.ts';
import { inform, type InformerState } from '../../upstream/informer.ts';
import {
  type Endpoints,
  endpointsIn,
  informSlice,
  isSliceOf,
  type NamedObject,
  sliceProblem,
  urlsOf,
  withoutSlice,
} from '../endpoint-slices.ts';
import { type HomeObject, whileUnread } from '../home-objects.ts';
import type { Workspace } from '../membership.ts';
import type { KcpBackend } from './backend.ts';
import { servicesUrlOf, type ShardObject, shards } from './shard-services.ts';

/** The search goes on without what the gateway may not list, and asks for it again this seldom. */
const forbiddenRetryMs = 30_000;

export interface KcpExport extends NamedObject {
  /** What follows a shard's address in the export's URL. */
  path: string;
  exists: Live<boolean>;
}

/** The slice that kcp makes under the export's name decides. Only without that one is anything else read. */
export function followEndpoints(
  kcp: KcpBackend,
  exported: KcpExport,
  signal: AbortSignal,
): Live<HomeObject<Endpoints>> {
  const namesake = informSlice(exported, kcp.log, signal);
  let isSearching = false;
  const needed = combine([namesake, exported.exists], () => {
    const { objects } = namesake.value;
    const slice = objects?.find((each) => isSliceOf(exported, exported.workspace, each));
    // A new slice lists its shards one by one, so it does not end the search unless it is meant to narrow the export.
    isSearching = exported.exists.value && (slice ? isSearching && !slice.spec.partition : objects !== undefined);
    return isSearching ? [true] : [];
  });
  const searches = eachOf(needed, (_, searching) => search(kcp, exported, namesake, searching), signal);

  let last: HomeObject<Endpoints> | undefined;
  return derive(searches, (running) => {
    const found = running.get(true) ?? endpointsIn(exported, exported, namesake.value);
    // While the next place is being read the known shards stay, so that open watches go on.
    if (!last || last.fallback || !found.fallback?.loading) last = found;
    return last;
  });
}

/**
 * In order: home's slices without a partition, all of kcp's Shards, and home's partitioned slices together.
 *
 * The Shards stand in for slices in other workspaces. Those are never searched for, because every tenant can make one,
 * and could then decide which shards the provider sees.
 */
function search(
  kcp: KcpBackend,
  exported: KcpExport,
  namesake: Live<InformerState<APIExportEndpointSlice>>,
  signal: AbortSignal,
): Live<HomeObject<Endpoints>> {
  const { workspace: home, path } = exported;
  const root = kcp.unresolved('root');
  const slices = inform<APIExportEndpointSlice>(home.upstream, endpointSlices, { forbiddenRetryMs, signal });
  const allShards = inform<ShardObject>(root.upstream, shards, { forbiddenRetryMs, signal });
  const whileUnknown = (workspace: Workspace, informed: InformerState<unknown>): HomeObject<never> | undefined => {
    const unread = informed.forbidden ? undefined : whileUnread(workspace, informed);
    return unread && { fallback: unread };
  };

  // Once in use the Shards stay so. If a slice that is still filling took over, tenants would seem to have left.
  let usesShards = false;
  return combine([slices, allShards, namesake], (): HomeObject<Endpoints> => {
    const inHome = slices.value.forbidden ? namesake.value : slices.value;
    const own = inHome.objects?.filter((slice) => isSliceOf(exported, home, slice)) ?? [];
    const usable = own.filter((slice) => !sliceProblem(slice));
    const whole = usable.filter(({ spec }) => !spec.partition).map(({ metadata }) => metadata.name);
    if (whole.length > 0 && !usesShards) return { object: { urls: usable.flatMap(urlsOf), slices: whole } };

    const unknown = whileUnknown(home, slices.value) ?? whileUnknown(root, allShards.value);
    if (unknown) return unknown;
    const urls = (allShards.value.objects ?? []).map((shard) => servicesUrlOf(shard) + path);
    usesShards = urls.length > 0;
    return usesShards ? { object: { urls, slices: whole, hasUnboundShards: true } } : together(exported, own);
  });
}

/** Without a broken slice's shards a list would be partial, so one is enough to refuse. */
function together(exported: NamedObject, slices: readonly APIExportEndpointSlice[]): HomeObject<Endpoints> {
  const { id, path = id } = exported.workspace;
  const broken = slices.find(sliceProblem);
  if (slices.length > 0 && !broken) return { object: { urls: slices.flatMap(urlsOf), slices: [] } };
  const cause = broken
    ? `APIExportEndpointSlice "${broken.metadata.name}" in workspace ${path} ${sliceProblem(broken)}. Mend or delete it`
    : `the gateway sees no APIExportEndpointSlice for it in workspace ${path}. Create one there`;
  return withoutSlice(
    exported,
    `${cause}, choose one elsewhere with --endpoint-slice, or let the gateway list and watch the Shards in root`,
  );
}
