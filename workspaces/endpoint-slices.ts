/** Reads APIExportEndpointSlices, which tell the URLs of an export. Both backends have them, in the same shape. */
import { derive, type Live } from '../lib/async/live.ts';
import { unavailable } from '../lib/kube/errors.ts';
import { endpointSlices } from '../lib/kube/kcp.ts';
import type { APIExportEndpointSlice } from '../lib/kube/kcp-shapes.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import { inform, type InformerState } from '../upstream/informer.ts';
import { type HomeObject, whileUnread } from './home-objects.ts';
import { emptyMembership, type Workspace } from './membership.ts';

/** An export or a slice, by where it is. */
export interface NamedObject {
  workspace: Workspace;
  name: string;
}

/** Where an export is served. */
export interface Endpoints {
  urls: readonly string[];
  /** The names of the slices that stand for the same members. */
  slices: readonly string[];
  /** `urls` also has the shards on which nobody is bound, which a slice leaves out. */
  hasUnboundShards?: true;
}

const nameOf = ({ id, path = id }: Workspace): string => path;

/** The 503 for an export whose shards cannot be told. `why` gives the cause and the fix. */
export const noUsableSlice = (exported: NamedObject, why: string): StatusError =>
  unavailable(`The export "${exported.name}"`, `it has no usable endpoint slice: ${why}`);

export const withoutSlice = (exported: NamedObject, why: string): HomeObject<never> => ({
  fallback: { ...emptyMembership, refusal: noUsableSlice(exported, why) },
});

/** Whether a slice that is in `workspace` refers to the export. */
export function isSliceOf(exported: NamedObject, workspace: Workspace, { spec }: APIExportEndpointSlice): boolean {
  const path = spec?.export?.path || workspace.id;
  return spec?.export?.name === exported.name && (path === exported.workspace.id || path === exported.workspace.path);
}

/** Why the slice's URLs cannot be believed. kcp empties them when its export or its Partition is missing. */
export function sliceProblem({ status }: APIExportEndpointSlice): string | undefined {
  const failed = status?.conditions?.find(
    (condition) => condition.status === 'False' && ['APIExportValid', 'PartitionValid'].includes(condition.type),
  );
  return failed && `has the condition ${failed.type}=False (${failed.message ?? failed.reason})`;
}

export const urlsOf = ({ status }: APIExportEndpointSlice): string[] => status?.endpoints?.map(({ url }) => url) ?? [];

export const informSlice = (
  { workspace, name }: NamedObject,
  log: Log,
  signal: AbortSignal,
): Live<InformerState<APIExportEndpointSlice>> => inform(workspace.upstream, endpointSlices, { name, log, signal });

/** What the one slice at `location` says about the export. */
export function endpointsIn(
  exported: NamedObject,
  location: NamedObject,
  informed: InformerState<APIExportEndpointSlice>,
): HomeObject<Endpoints> {
  const { workspace, name } = location;
  const unread = whileUnread(workspace, informed);
  if (unread) return { fallback: unread };
  const refuse = (problem: string, fix: string): HomeObject<never> =>
    withoutSlice(exported, `APIExportEndpointSlice "${name}" in workspace ${nameOf(workspace)} ${problem}. ${fix}`);
  const slice = informed.objects?.[0];
  if (!slice) return refuse('does not exist', 'Create it, or choose another with --endpoint-slice');
  if (!isSliceOf(exported, workspace, slice))
    return refuse('is for another export', 'Choose another with --endpoint-slice');
  const problem = sliceProblem(slice);
  if (problem) return refuse(problem, 'Mend what it refers to, or choose another with --endpoint-slice');
  return { object: { urls: urlsOf(slice), slices: [name] } };
}

/** Follows the slice that a token has chosen. No other ever stands in for it. */
export const followChosenSlice = (
  exported: NamedObject,
  chosen: NamedObject,
  log: Log,
  signal: AbortSignal,
): Live<HomeObject<Endpoints>> =>
  derive(informSlice(chosen, log, signal), (informed) => endpointsIn(exported, chosen, informed));
