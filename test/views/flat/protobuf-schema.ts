/** Just enough of Kubernetes' protobuf schema, and an encoder for it, to send the tests' objects as Go clients do. */
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** By package, then message. A field is its name, its number and, unless it is a string, its message or `map`. */
export const packages: Record<string, Record<string, string>> = {
  'apimachinery/pkg/apis/meta/v1': {
    ObjectMeta:
      'name 1, generateName 2, namespace 3, uid 5, labels 11 map, annotations 12 map, ownerReferences 13 OwnerReference',
    OwnerReference: 'kind 1, name 3, uid 4, apiVersion 5',
    LabelSelector: 'matchLabels 1 map, matchExpressions 2 LabelSelectorRequirement',
    LabelSelectorRequirement: 'key 1, operator 2, values 3',
  },
  'api/apps/v1': {
    DaemonSet: 'metadata 1 ObjectMeta, spec 2 DaemonSetSpec',
    DaemonSetSpec: 'selector 1 LabelSelector, template 2 PodTemplateSpec',
    Deployment: 'metadata 1 ObjectMeta, spec 2 DeploymentSpec',
    DeploymentSpec: 'selector 2 LabelSelector, template 3 PodTemplateSpec',
    ReplicaSet: 'metadata 1 ObjectMeta, spec 2 ReplicaSetSpec',
    ReplicaSetSpec: 'selector 2 LabelSelector, template 3 PodTemplateSpec',
    StatefulSet: 'metadata 1 ObjectMeta, spec 2 StatefulSetSpec',
    StatefulSetSpec:
      'selector 2 LabelSelector, template 3 PodTemplateSpec, volumeClaimTemplates 4 PersistentVolumeClaim',
  },
  'api/networking/v1': {
    NetworkPolicy: 'metadata 1 ObjectMeta, spec 2 NetworkPolicySpec',
    NetworkPolicySpec:
      'podSelector 1 LabelSelector, ingress 2 NetworkPolicyIngressRule, egress 3 NetworkPolicyEgressRule',
    NetworkPolicyIngressRule: 'from 2 NetworkPolicyPeer',
    NetworkPolicyEgressRule: 'to 2 NetworkPolicyPeer',
    NetworkPolicyPeer: 'podSelector 1 LabelSelector, namespaceSelector 2 LabelSelector',
  },
  'api/core/v1': {
    ObjectReference: 'kind 1, namespace 2, name 3, uid 4, apiVersion 5',
    Binding: 'metadata 1 ObjectMeta, target 2 ObjectReference',
    ConfigMap: 'metadata 1 ObjectMeta, data 2 map',
    Endpoints: 'metadata 1 ObjectMeta, subsets 2 EndpointSubset',
    EndpointSubset: 'addresses 1 EndpointAddress, notReadyAddresses 2 EndpointAddress',
    EndpointAddress: 'ip 1, targetRef 2 ObjectReference, nodeName 4',
    Event: 'metadata 1 ObjectMeta, involvedObject 2 ObjectReference, message 4, related 13 ObjectReference',
    Namespace: 'metadata 1 ObjectMeta',
    Node: 'metadata 1 ObjectMeta',
    PersistentVolume: 'metadata 1 ObjectMeta, spec 2 PersistentVolumeSpec',
    PersistentVolumeSpec: 'claimRef 4 ObjectReference, storageClassName 6, nodeAffinity 9 VolumeNodeAffinity',
    PersistentVolumeClaim: 'metadata 1 ObjectMeta, spec 2 PersistentVolumeClaimSpec',
    PersistentVolumeClaimSpec: 'volumeName 3, storageClassName 5',
    VolumeNodeAffinity: 'required 1 NodeSelector',
    NodeAffinity:
      'requiredDuringSchedulingIgnoredDuringExecution 1 NodeSelector, preferredDuringSchedulingIgnoredDuringExecution 2 PreferredSchedulingTerm',
    PreferredSchedulingTerm: 'preference 2 NodeSelectorTerm',
    NodeSelector: 'nodeSelectorTerms 1 NodeSelectorTerm',
    NodeSelectorTerm: 'matchExpressions 1 NodeSelectorRequirement, matchFields 2 NodeSelectorRequirement',
    NodeSelectorRequirement: 'key 1, operator 2, values 3',
    Pod: 'metadata 1 ObjectMeta, spec 2 PodSpec, status 3 PodStatus',
    PodStatus: 'nominatedNodeName 11',
    PodSpec:
      'containers 2 Container, nodeSelector 7 map, serviceAccountName 8, nodeName 10, affinity 18 Affinity, initContainers 20 Container, topologySpreadConstraints 33 TopologySpreadConstraint',
    Container: 'name 1, image 2, command 3, args 4, env 7 EnvVar',
    EnvVar: 'name 1, value 2',
    Affinity: 'nodeAffinity 1 NodeAffinity, podAffinity 2 PodAffinity, podAntiAffinity 3 PodAntiAffinity',
    PodAffinity: 'requiredDuringSchedulingIgnoredDuringExecution 1 PodAffinityTerm',
    PodAntiAffinity: 'preferredDuringSchedulingIgnoredDuringExecution 2 WeightedPodAffinityTerm',
    WeightedPodAffinityTerm: 'podAffinityTerm 2 PodAffinityTerm',
    PodAffinityTerm: 'labelSelector 1 LabelSelector, namespaceSelector 4 LabelSelector',
    TopologySpreadConstraint: 'labelSelector 4 LabelSelector',
    PodTemplate: 'metadata 1 ObjectMeta, template 2 PodTemplateSpec',
    PodTemplateSpec: 'metadata 1 ObjectMeta, spec 2 PodSpec',
    ReplicationController: 'metadata 1 ObjectMeta, spec 2 ReplicationControllerSpec',
    ReplicationControllerSpec: 'selector 2 map, template 3 PodTemplateSpec',
    Secret: 'metadata 1 ObjectMeta, type 3, data 2 map',
    Service: 'metadata 1 ObjectMeta, spec 2 ServiceSpec',
    ServiceSpec: 'selector 2 map, externalName 10',
  },
  'api/authentication/v1': {
    TokenRequest: 'metadata 1 ObjectMeta, spec 2 TokenRequestSpec',
    TokenRequestSpec: 'boundObjectRef 3 BoundObjectReference',
    BoundObjectReference: 'kind 1, name 3',
  },
  'api/authorization/v1': {
    LocalSubjectAccessReview: 'metadata 1 ObjectMeta, spec 2 SubjectAccessReviewSpec',
    SubjectAccessReview: 'metadata 1 ObjectMeta, spec 2 SubjectAccessReviewSpec',
    SubjectAccessReviewSpec: 'resourceAttributes 1 ResourceAttributes, user 3',
    SelfSubjectAccessReview: 'metadata 1 ObjectMeta, spec 2 SelfSubjectAccessReviewSpec',
    SelfSubjectAccessReviewSpec: 'resourceAttributes 1 ResourceAttributes',
    SelfSubjectRulesReview: 'metadata 1 ObjectMeta, spec 2 SelfSubjectRulesReviewSpec',
    SelfSubjectRulesReviewSpec: 'namespace 1',
    ResourceAttributes: 'namespace 1, verb 2',
  },
  'api/autoscaling/v1': { Scale: 'metadata 1 ObjectMeta' },
  'api/batch/v1': {
    CronJob: 'metadata 1 ObjectMeta, spec 2 CronJobSpec, status 3 CronJobStatus',
    CronJobSpec: 'jobTemplate 5 JobTemplateSpec',
    JobTemplateSpec: 'metadata 1 ObjectMeta, spec 2 JobSpec',
    Job: 'metadata 1 ObjectMeta, spec 2 JobSpec',
    JobSpec: 'selector 4 LabelSelector, template 6 PodTemplateSpec',
    CronJobStatus: 'active 1 ObjectReference',
  },
  'api/certificates/v1': {
    CertificateSigningRequest: 'metadata 1 ObjectMeta, spec 2 CertificateSigningRequestSpec',
    CertificateSigningRequestSpec: 'username 2, signerName 7',
  },
  'api/discovery/v1': {
    EndpointSlice: 'metadata 1 ObjectMeta, endpoints 2 Endpoint',
    Endpoint: 'hostname 3, targetRef 4 ObjectReference, nodeName 6',
  },
  'api/events/v1': { 'events.Event': 'metadata 1 ObjectMeta, regarding 8 ObjectReference, related 9 ObjectReference' },
  'api/policy/v1': {
    Eviction: 'metadata 1 ObjectMeta',
    PodDisruptionBudget: 'metadata 1 ObjectMeta, spec 2 PodDisruptionBudgetSpec',
    PodDisruptionBudgetSpec: 'selector 2 LabelSelector',
  },
  'api/rbac/v1': {
    ClusterRoleBinding: 'metadata 1 ObjectMeta, subjects 2 Subject, roleRef 3 RoleRef',
    RoleBinding: 'metadata 1 ObjectMeta, subjects 2 Subject, roleRef 3 RoleRef',
    RoleRef: 'kind 2, name 3',
    Subject: 'kind 1, name 3, namespace 4',
  },
};

export const fieldsOf = (description: string) =>
  description.split(', ').map((field) => {
    const [name = '', number, type = 'string'] = field.split(' ');
    return { name, number: Number(number), type };
  });

const messages = new Map(Object.values(packages).flatMap((messages) => Object.entries(messages)));
messages.set('map', 'key 1, value 2');

function encode(message: string, object: object): Uint8Array {
  const fields = fieldsOf(messages.get(message) ?? '');
  const writer = new BinaryWriter();
  for (const [key, value] of Object.entries(object)) {
    const field = fields.find(({ name }) => name === key);
    if (!field) throw new Error(`the tests' schema has no ${message}.${key}`);
    const entries = field.type === 'map' && Object.entries(value).map(([key, value]) => ({ key, value }));
    for (const element of entries || [value].flat()) {
      const content = field.type === 'string' ? Buffer.from(element) : encode(field.type, element);
      writer.tag(field.number, WireType.LengthDelimited).bytes(content);
    }
  }
  return writer.finish();
}

/** The object in Kubernetes' envelope. */
export function toProtobuf(message: string, object: unknown): Buffer {
  const envelope = new BinaryWriter().tag(2, WireType.LengthDelimited).bytes(encode(message, object as object));
  return Buffer.concat([Buffer.from('k8s\0'), envelope.finish()]);
}
