/** The kinds that `publish` knows without a cluster to ask: Kubernetes' own, and well-known CRDs. */
import type { ExpectedKind } from '../../lib/kube/published.ts';
import { type GroupResource, parseApiVersion, resourceName } from '../../lib/kube/resource.ts';

/** An API version, its namespaced kinds, and its cluster-scoped ones. */
type Row = [apiVersion: string, namespaced: string, clusterScoped?: string];

const kubernetes: Row[] = [
  [
    'v1',
    'ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount',
    'ComponentStatus Namespace Node PersistentVolume',
  ],
  [
    'admissionregistration.k8s.io/v1',
    '',
    'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration',
  ],
  ['apiextensions.k8s.io/v1', '', 'CustomResourceDefinition'],
  ['apiregistration.k8s.io/v1', '', 'APIService'],
  ['apps/v1', 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet'],
  ['authentication.k8s.io/v1', '', 'SelfSubjectReview TokenReview'],
  [
    'authorization.k8s.io/v1',
    'LocalSubjectAccessReview',
    'SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview',
  ],
  ['autoscaling/v2', 'HorizontalPodAutoscaler'],
  ['autoscaling/v1', 'HorizontalPodAutoscaler'],
  ['batch/v1', 'CronJob Job'],
  ['certificates.k8s.io/v1', '', 'CertificateSigningRequest'],
  ['certificates.k8s.io/v1beta1', '', 'ClusterTrustBundle'],
  ['coordination.k8s.io/v1', 'Lease'],
  ['discovery.k8s.io/v1', 'EndpointSlice'],
  ['events.k8s.io/v1', 'Event'],
  ['flowcontrol.apiserver.k8s.io/v1', '', 'FlowSchema PriorityLevelConfiguration'],
  ['networking.k8s.io/v1', 'Ingress NetworkPolicy', 'IngressClass IPAddress ServiceCIDR'],
  ['node.k8s.io/v1', '', 'RuntimeClass'],
  ['policy/v1', 'PodDisruptionBudget'],
  ['rbac.authorization.k8s.io/v1', 'Role RoleBinding', 'ClusterRole ClusterRoleBinding'],
  ['resource.k8s.io/v1', 'ResourceClaim ResourceClaimTemplate', 'DeviceClass ResourceSlice'],
  ['scheduling.k8s.io/v1', '', 'PriorityClass'],
  ['storage.k8s.io/v1', 'CSIStorageCapacity', 'CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass'],
];

/** None of OpenShift's: operators take those for a sign that they run on it. */
const wellKnown: Row[] = [
  ['autoscaling.k8s.io/v1', 'VerticalPodAutoscaler'],
  ['cert-manager.io/v1', 'Certificate CertificateRequest Issuer', 'ClusterIssuer'],
  [
    'gateway.networking.k8s.io/v1',
    'BackendTLSPolicy Gateway GRPCRoute HTTPRoute ListenerSet ReferenceGrant TLSRoute',
    'GatewayClass',
  ],
  ['gateway.networking.k8s.io/v1beta1', 'Gateway HTTPRoute ReferenceGrant', 'GatewayClass'],
  ['gateway.networking.k8s.io/v1alpha2', 'TCPRoute TLSRoute UDPRoute'],
  ['monitoring.coreos.com/v1', 'PodMonitor Probe PrometheusRule ServiceMonitor'],
  ['snapshot.storage.k8s.io/v1', 'VolumeSnapshot', 'VolumeSnapshotClass VolumeSnapshotContent'],
];

function pluralOf(kind: string): string {
  const name = kind.toLowerCase();
  return name === 'endpoints' ? name : `${name.replace(/s$/, 'se').replace(/(?<!a)y$/, 'ie')}s`;
}

function kindsOf([apiVersion, namespaced, clusterScoped = '']: Row): ExpectedKind[] {
  const listed = (names: string, isNamespaced: boolean): ExpectedKind[] =>
    (names.match(/\w+/g) ?? []).map((kind) => ({
      ...parseApiVersion(apiVersion),
      resource: pluralOf(kind),
      kind,
      namespaced: isNamespaced,
    }));
  return [...listed(namespaced, true), ...listed(clusterScoped, false)];
}

/** Both have an entry for each version of a kind. */
export const kubernetesKinds = kubernetes.flatMap(kindsOf);
export const wellKnownKinds = wellKnown.flatMap(kindsOf);

/** Whether a group has only Kubernetes' own kinds. `extensions` has none left, but roles still name it. */
export const isKubernetesGroup = (group: string): boolean =>
  group === 'extensions' || kubernetesKinds.some((kind) => kind.group === group);

/** Of the kinds that the flat view reads from members, those that kcp v0.32 lets an export claim without an identityHash. */
const claimableOnKcp = new Set([
  'certificatesigningrequests.certificates.k8s.io',
  'configmaps',
  'events',
  'events.events.k8s.io',
  'localsubjectaccessreviews.authorization.k8s.io',
  'namespaces',
  'resourcequotas',
  'rolebindings.rbac.authorization.k8s.io',
  'roles.rbac.authorization.k8s.io',
  'secrets',
  'serviceaccounts',
  'subjectaccessreviews.authorization.k8s.io',
]);

/** Those of the kinds that only a copy reads from its member. */
const claimableForCopies = new Set([
  'clusterrolebindings.rbac.authorization.k8s.io',
  'clusterroles.rbac.authorization.k8s.io',
  'customresourcedefinitions.apiextensions.k8s.io',
  'leases.coordination.k8s.io',
]);

export const isClaimableOnKcp = (resource: GroupResource): boolean =>
  claimableOnKcp.has(resourceName(resource)) || claimableForCopies.has(resourceName(resource));

const kcpGroups =
  /^(admissionregistration|apiextensions|authentication|authorization|certificates|coordination|rbac\.authorization)\.k8s\.io$/;

/** Whether every kcp workspace serves this kind of Kubernetes. */
export const isServedByKcp = (resource: GroupResource): boolean =>
  isClaimableOnKcp(resource) || kcpGroups.test(resource.group);
