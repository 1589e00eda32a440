/** The objects that the binder reads and writes, where it needs more of them than `kube/kcp.ts` tells. */
import type * as kcp from '../../../lib/kube/kcp.ts';

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  severity?: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Reconciled extends kcp.KubeObject {
  status?: { conditions?: Condition[] };
}

export interface ExportReference {
  path?: string;
  name: string;
}

export type APIBinding = kcp.APIBinding & Reconciled;
export type APIExport = kcp.APIExport & Reconciled;
export type LogicalCluster = kcp.LogicalCluster & Reconciled;
export type WorkspaceType = kcp.WorkspaceType & Reconciled;
export type APIResourceSchema = kcp.APIResourceSchema;
export type ExportedResource = NonNullable<NonNullable<APIExport['spec']>['resources']>[number];

export interface EndpointSlice extends Reconciled {
  metadata: kcp.ObjectMeta & { ownerReferences?: { kind: string; name: string; uid: string }[] };
  spec: { export: ExportReference };
}

export interface Crd extends kcp.KubeObject {
  spec: APIResourceSchema['spec'];
  status?: { conditions?: Condition[] | null; storedVersions?: string[] | null };
}

/** On a binding from before its first CRD is made, until the binder has decided what becomes of its CRDs. */
export const bindingFinalizer = 'wildgate.dev/bound-resources';

export const crdType = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

/** How the binder knows the CRDs that it made. `purpose` is a label, and the others are annotations. */
export const marks = {
  /** `fleet` on the binder's own kinds, and `binding` on an export's. */
  purpose: 'wildgate.dev/crd',
  formatVersion: 'wildgate.dev/format-version',
  binding: 'wildgate.dev/binding',
  export: 'wildgate.dev/export',
  schema: 'wildgate.dev/schema',
  schemaUid: 'wildgate.dev/schema-uid',
} as const;
