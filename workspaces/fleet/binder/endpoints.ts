/** Publishes the gateway's URLs where controllers written for kcp look for them. */
import { apiExports, endpointSlices, workspaceTypes } from '../../../lib/kube/kcp.ts';
import type { APIExport, APIExportEndpointSlice, WorkspaceType } from '../../../lib/kube/kcp-shapes.ts';
import { apiVersionOf } from '../../../lib/kube/resource.ts';
import { formatEndpoint } from '../../virtual/address.ts';
import type { Endpoint } from '../../virtual/definitions.ts';
import { condition, type Problem } from './conditions.ts';
import { findCluster, type ReconcileContext } from './fleet.ts';
import type { Outcome } from './loop.ts';
import { notFound } from './reference.ts';

const skipAnnotation = 'apiexports.apis.kcp.io/skip-endpointslice';

const urlOf = ({ externalUrl }: ReconcileContext, endpoint: Endpoint): string =>
  `${externalUrl}${formatEndpoint(endpoint)}`;

function urlProblem({ externalUrl }: ReconcileContext): Problem | undefined {
  if (externalUrl) return undefined;
  return { reason: 'ErrorGeneratingURLs', message: 'The gateway does not know its URL. Start it with --external-url.' };
}

export async function ensureSlice({ metadata }: APIExport, { cluster, inputs }: ReconcileContext): Promise<void> {
  const { name, uid, annotations = {}, deletionTimestamp } = metadata;
  if (deletionTimestamp || skipAnnotation in annotations || inputs.find(cluster.slices, name)) return;
  const owner = { apiVersion: apiVersionOf(apiExports), kind: 'APIExport', name, uid, controller: true };
  await cluster.api.create(endpointSlices, {
    apiVersion: apiVersionOf(endpointSlices),
    kind: 'APIExportEndpointSlice',
    metadata: { name, ownerReferences: [owner] },
    spec: { export: { name } },
  });
}

export async function reconcileSlice(slice: APIExportEndpointSlice, context: ReconcileContext): Promise<Outcome> {
  const { cluster, inputs } = context;
  if (isOrphan(slice, context)) {
    if (!slice.metadata.deletionTimestamp) await cluster.api.delete(endpointSlices, slice);
    return 'settled';
  }
  const { path, name } = slice.spec.export;
  const workspace = path || cluster.id;
  const provider = findCluster(context, workspace);
  const missing = provider && inputs.find(provider.exports, name) ? undefined : notFound('APIExport', workspace, name);
  const problem = missing ?? urlProblem(context);
  const endpoints = problem ? undefined : [{ url: urlOf(context, { type: 'apiexport', workspace, name }) }];
  await cluster.api.setStatus(endpointSlices, slice, { endpoints }, [
    condition('APIExportValid', missing),
    condition('EndpointURLsReady', problem),
  ]);
  return 'settled';
}

/** Whether the export that it was made for is gone. A bare API server has no garbage collector to see to that. */
function isOrphan({ metadata }: APIExportEndpointSlice, { cluster, inputs }: ReconcileContext): boolean {
  const owner = metadata.ownerReferences?.find(({ kind, name }) => kind === 'APIExport' && name === metadata.name);
  return owner !== undefined && owner.uid !== inputs.find(cluster.exports, metadata.name)?.metadata.uid;
}

export async function reconcileType(workspaceType: WorkspaceType, context: ReconcileContext): Promise<Outcome> {
  const problem = urlProblem(context);
  const urls = (['initializing', 'terminating'] as const).map((type) => ({
    type,
    url: urlOf(context, { type, workspace: context.cluster.id, name: workspaceType.metadata.name }),
  }));
  await context.cluster.api.setStatus(
    workspaceTypes,
    workspaceType,
    { virtualWorkspaces: problem ? undefined : urls },
    [condition('Ready', problem), condition('VirtualWorkspaceURLsReady', problem)],
  );
  return 'settled';
}
