/** kcp's objects for one export that claims ConfigMaps. All lack `kind` and `apiVersion`, which a collection adds. */
import { clusterAnnotation, pathAnnotation } from '../../lib/kube/item.ts';
import { created, deployed, managed, type ObjectField, settings, template, uidOf } from './objects.ts';
import { exportName, kcpHome, widgetVersion } from './script.ts';

const { group, version } = widgetVersion;
const schemaName = `${version}.widgets.${group}`;
const identityHash = '3460be92'.repeat(8);
const exportHash = '1tge7awlnJsnJGXc29uVViFJzS1jniqF92bQAJ';
const claim = { group: '', identityHash: '', resource: 'configmaps', verbs: ['*'] };
const reference = { export: { name: exportName, path: kcpHome.path } };

function inHome(name: string, content: object): string {
  const annotations = { [clusterAnnotation]: kcpHome.id, [pathAnnotation]: kcpHome.path };
  return JSON.stringify({ metadata: { name, uid: uidOf(0, 0), resourceVersion: '1', annotations }, ...content });
}

export const logicalCluster = inHome('cluster', { status: { phase: 'Ready' } });

export const apiExport = inHome(exportName, {
  spec: { permissionClaims: [claim], resources: [{ group, name: 'widgets', schema: schemaName }] },
  status: { identityHash },
});

export const resourceSchema = inHome(schemaName, {
  spec: {
    group,
    names: { kind: 'Widget', listKind: 'WidgetList', plural: 'widgets', singular: 'widget' },
    scope: 'Namespaced',
    versions: [{ name: version, served: true, storage: true, schema: { type: 'object' } }],
  },
});

export const endpointSlice = (urls: readonly string[]): string =>
  inHome(exportName, { spec: reference, status: { endpoints: urls.map((url) => ({ url })) } });

const applied = { ...claim, selector: { matchAll: true } };
const bound = {
  group,
  resource: 'widgets',
  schema: { UID: uidOf(0, 0), identityHash, name: schemaName },
  storageVersions: [version],
};
const conditions = [
  'Ready',
  'APIExportValid',
  'BindingUpToDate',
  'InitialBindingCompleted',
  'PermissionClaimsApplied',
  'PermissionClaimsValid',
].map((type) => ({ lastTransitionTime: created, status: 'True', type }));
const spec = { permissionClaims: [{ ...applied, state: 'Accepted' }], reference };
const status = {
  apiExportClusterName: kcpHome.id,
  appliedPermissionClaims: [applied],
  boundResources: [bound],
  conditions,
  exportPermissionClaims: [claim],
  phase: 'Bound',
};

/** Managers own the entries of these lists by key. */
const ownedClaims = { '{"group":"","identityHash":"","resource":"configmaps"}': applied };
const ownedResources = { [JSON.stringify({ group, resource: 'widgets' })]: bound };
const ownedStatus = { ...status, appliedPermissionClaims: ownedClaims, boundResources: ownedResources };
const bindingVersion = 'apis.kcp.io/v1alpha2';

export type MemberField = ObjectField | 'id' | 'path';

/** 3.4 KB, as kcp 0.32 prints one. */
export const apiBinding = template<MemberField>({
  metadata: {
    annotations: { [clusterAnnotation]: '<id>', [pathAnnotation]: '<path>' },
    creationTimestamp: created,
    finalizers: ['apis.kcp.io/apibinding-finalizer'],
    generation: 3,
    labels: { [`claimed.internal.apis.kcp.io/${exportHash}`]: exportHash, 'internal.apis.kcp.io/export': exportHash },
    managedFields: [
      managed('kcp-apibinding', bindingVersion, { status: ownedStatus }, 'status'),
      managed('kcp', bindingVersion, { status: { appliedPermissionClaims: ownedClaims } }, 'status'),
      managed('kubectl', bindingVersion, { spec: { permissionClaims: ownedClaims, reference } }),
    ],
    name: exportName,
    resourceVersion: '<version>',
    uid: '<uid>',
  },
  spec,
  status,
});

const marks = { [clusterAnnotation]: '<id>' };
export const widget = template<MemberField>(deployed(`${group}/${version}`, { spec: settings }, marks));
export const claimedConfigMap = template<MemberField>(deployed('v1', { data: settings }, marks));
