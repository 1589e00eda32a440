import { eventually } from './eventually.ts';
import { API_EXPORTS, type Export } from './exports.ts';
import type { KubeObject } from './objects.ts';
import { createWhenServed, untilObject, type Workspace } from './workspace.ts';

export const SLICES = '/apis/apis.kcp.io/v1alpha1/apiexportendpointslices';
const PARTITIONS = '/apis/topology.kcp.io/v1alpha1/partitions';

export const urlsIn = ({ status }: KubeObject) =>
  ((status?.endpoints ?? []) as { url: string }[]).map(({ url }) => url);

/** Creates a slice of the export, and waits until it has been checked. */
export async function createSlice({ client }: Workspace, name: string, exported: Export, partition?: string) {
  await createWhenServed(client, SLICES, {
    apiVersion: 'apis.kcp.io/v1alpha1',
    kind: 'APIExportEndpointSlice',
    metadata: { name },
    spec: { export: { path: exported.home.path, name: exported.name }, partition },
  });
  await untilObject(client, `${SLICES}/${name}`, ({ status }) => status?.conditions);
}

/** On kcp: a Partition with one shard. */
export const createPartition = ({ client }: Workspace, name: string, shard: string | undefined) =>
  createWhenServed(client, PARTITIONS, {
    apiVersion: 'topology.kcp.io/v1alpha1',
    kind: 'Partition',
    metadata: { name },
    spec: { selector: { matchLabels: { name: shard } } },
  });

/** Deletes the slice that was made under the export's name, for good. */
export async function removeNamesake({ home: { client }, name }: Export): Promise<void> {
  await eventually(() => client.get(`${SLICES}/${name}`));
  const annotations = { 'apiexports.apis.kcp.io/skip-endpointslice': 'true' };
  await client.patch(`${API_EXPORTS}/${name}`, { metadata: { annotations } });
  await eventually(async () => (await client.request('DELETE', `${SLICES}/${name}`)).status === 404);
}
