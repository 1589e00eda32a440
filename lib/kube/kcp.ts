/** kcp's API shapes, as far as the gateway reads them. A fleet uses the same ones. */
import type { GroupVersionResource } from './resource.ts';
import type { LabelSelector } from './selectors.ts';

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

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
}

export interface KubeObject {
  metadata: ObjectMeta;
}

export interface PermissionClaim {
  group?: string;
  resource: string;
  verbs?: string[];
  identityHash?: string;
}

export interface AcceptableClaim extends PermissionClaim {
  state?: string;
  selector?: LabelSelector & { matchAll?: boolean };
}

export interface APIExport extends KubeObject {
  spec?: { resources?: { group: string; name: string; schema: string }[]; permissionClaims?: PermissionClaim[] };
}

export interface APIBinding extends KubeObject {
  spec?: { reference?: { export?: { path?: string; name: string } }; permissionClaims?: AcceptableClaim[] };
  status?: { apiExportClusterName?: string; phase?: string; boundResources?: { group: string; resource: string }[] };
}

export interface SchemaVersion {
  name: string;
  served: boolean;
  storage: boolean;
  schema?: unknown;
  subresources?: { status?: object; scale?: object };
}

export interface APIResourceSchema extends KubeObject {
  spec: {
    group: string;
    names: {
      plural: string;
      singular?: string;
      kind: string;
      listKind?: string;
      shortNames?: string[];
      categories?: string[];
    };
    scope: 'Namespaced' | 'Cluster';
    versions: SchemaVersion[];
    conversion?: { strategy?: string };
  };
}

export interface APIExportEndpointSlice extends KubeObject {
  status?: { endpoints?: { url: string }[] };
}

export interface PolicyRule {
  verbs?: string[];
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
}

export interface WorkspaceType extends KubeObject {
  spec?: {
    initializer?: boolean;
    terminator?: boolean;
    initializerPermissions?: PolicyRule[];
    terminatorPermissions?: PolicyRule[];
  };
  status?: { virtualWorkspaces?: { type?: string; url: string }[] };
}

export interface LogicalCluster extends KubeObject {
  spec?: { initializers?: string[]; terminators?: string[] };
  status?: { phase?: string; initializers?: string[]; terminators?: string[] };
}
