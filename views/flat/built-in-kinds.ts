/** Static facts about Kubernetes' and kcp's own kinds, which discovery may omit under a narrow grant. */
import type { GroupResource } from '../../lib/kube/resource.ts';

export const namespaces: GroupResource = { group: '', resource: 'namespaces' };
export const nodes: GroupResource = { group: '', resource: 'nodes' };
export const persistentVolumes: GroupResource = { group: '', resource: 'persistentvolumes' };
export const storageClasses: GroupResource = { group: 'storage.k8s.io', resource: 'storageclasses' };
export const clusterRoles: GroupResource = { group: 'rbac.authorization.k8s.io', resource: 'clusterroles' };
export const signingRequests: GroupResource = { group: 'certificates.k8s.io', resource: 'certificatesigningrequests' };

/** Every built-in group, with its cluster-scoped kinds. Other groups under k8s.io are CRDs. */
const kubernetesKinds = new Map<string, readonly string[]>([
  ['', ['Namespace', 'Node', 'PersistentVolume', 'ComponentStatus']],
  [
    'admissionregistration.k8s.io',
    [
      'MutatingAdmissionPolicy',
      'MutatingAdmissionPolicyBinding',
      'MutatingWebhookConfiguration',
      'ValidatingAdmissionPolicy',
      'ValidatingAdmissionPolicyBinding',
      'ValidatingWebhookConfiguration',
    ],
  ],
  ['apiextensions.k8s.io', ['CustomResourceDefinition']],
  ['apiregistration.k8s.io', ['APIService']],
  ['apps', []],
  ['authentication.k8s.io', []],
  ['authorization.k8s.io', []],
  ['autoscaling', []],
  ['batch', []],
  ['certificates.k8s.io', ['CertificateSigningRequest', 'ClusterTrustBundle']],
  ['coordination.k8s.io', []],
  ['discovery.k8s.io', []],
  ['events.k8s.io', []],
  ['flowcontrol.apiserver.k8s.io', ['FlowSchema', 'PriorityLevelConfiguration']],
  ['internal.apiserver.k8s.io', ['StorageVersion']],
  ['networking.k8s.io', ['IngressClass', 'IPAddress', 'ServiceCIDR']],
  ['node.k8s.io', ['RuntimeClass']],
  ['policy', []],
  ['rbac.authorization.k8s.io', ['ClusterRole', 'ClusterRoleBinding']],
  ['resource.k8s.io', ['DeviceClass', 'DeviceTaintRule', 'ResourceSlice']],
  ['scheduling.k8s.io', ['PriorityClass']],
  ['storage.k8s.io', ['CSIDriver', 'CSINode', 'StorageClass', 'VolumeAttachment', 'VolumeAttributesClass']],
  ['storagemigration.k8s.io', ['StorageVersionMigration']],
]);

const kcpKinds = new Map<string, readonly string[]>([
  ['apis.kcp.io', ['APIBinding', 'APIExport', 'APIExportEndpointSlice', 'APIResourceSchema']],
  ['core.kcp.io', ['LogicalCluster', 'Shard']],
  ['tenancy.kcp.io', ['Workspace', 'WorkspaceType']],
]);

/** Built-in kinds have fixed fields and may be sent as protobuf. All others are custom, kcp's too. */
export const isBuiltIn = ({ group }: { group: string }): boolean => kubernetesKinds.has(group);

/** The resource of a well-known cluster-scoped kind. */
export function clusterScopedKind(group: string, kind: string): (GroupResource & { namespaced: false }) | undefined {
  if (!(kubernetesKinds.get(group) ?? kcpKinds.get(group))?.includes(kind)) return undefined;
  const resource = `${kind.toLowerCase().replace(/s$/, 'se').replace(/y$/, 'ie')}s`;
  return { group, resource, namespaced: false };
}
