/** The resources of kcp's API, and the types of their objects. A fleet uses the same ones. */
import type { GroupVersionResource } from './resource.ts';

export type * from './kcp-shapes.ts';

export const apiBindings = { group: 'apis.kcp.io', version: 'v1alpha2', resource: 'apibindings' } as const;
export const apiExports = { group: 'apis.kcp.io', version: 'v1alpha2', resource: 'apiexports' } as const;
export const apiResourceSchemas = {
  group: 'apis.kcp.io',
  version: 'v1alpha1',
  resource: 'apiresourceschemas',
} as const;
export const endpointSlices = {
  group: 'apis.kcp.io',
  version: 'v1alpha1',
  resource: 'apiexportendpointslices',
} as const;
export const logicalClusters = { group: 'core.kcp.io', version: 'v1alpha1', resource: 'logicalclusters' } as const;
export const workspaceTypes = { group: 'tenancy.kcp.io', version: 'v1alpha1', resource: 'workspacetypes' } as const;
export const crds: GroupVersionResource = {
  group: 'apiextensions.k8s.io',
  version: 'v1',
  resource: 'customresourcedefinitions',
};

/** Every workspace's LogicalCluster has this name. */
export const logicalClusterName = 'cluster';

/** An API server adds it for `--cascade=orphan`, and the garbage collector removes it moments later. */
export const orphanFinalizer = 'orphan';
