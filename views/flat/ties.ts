/**
 * The fields that tie a built-in object to a Node, a volume, a Service or an account. A tie only works within one
 * workspace, so this one table serves both to translate them and to check a write.
 */
import { type Field, metadata, objectMeta, objectReference, type Struct } from '../../lib/kube/struct.ts';
import { all, at, each, type Rule } from './struct-rules.ts';

export const hostnameLabel = 'kubernetes.io/hostname';
export const selectedNodeAnnotation = 'volume.kubernetes.io/selected-node';

export interface Tie {
  /** What `value` names. For a claim it is the namespace, and for an account a user's or a group's name. */
  to: 'node' | 'hostname' | 'volume' | 'claim' | 'namespace' | 'account';
  field: string;
  value: string;
  /** The rest of a reference to a claim. */
  claim?: { name?: string; uid?: string };
  /** The object only keeps away from what is named. */
  avoids?: boolean;
}

/** Returns the value that the field is to have. */
type Visit = (tie: Tie) => string;
type Walk = Rule<Visit>;

const text =
  (field: Field, to: Tie['to'], rest?: (struct: Struct) => Partial<Tie>): Walk =>
  (struct, visit) => {
    const value = struct.text(field);
    if (!value) return;
    const edited = visit({ to, field: field[0], value, ...rest?.(struct) });
    if (edited !== value) struct.setText(field, edited);
  };

const nodeSelector: Walk = (struct, visit) =>
  struct.mapEntries(['nodeSelector', 7], (value, key) =>
    key === hostnameLabel && value ? visit({ to: 'hostname', field: 'nodeSelector', value }) : value,
  );

/** A JSON patch may give a value without its key. It is then taken for a Node's, since no other can hold a flat name. */
const requirements = (field: Field, key: string, to: Tie['to']): Walk =>
  each(field, (requirement, visit) => {
    if ((requirement.text(['key', 1]) ?? key) !== key) return;
    const avoids = requirement.text(['operator', 2]) === 'NotIn';
    requirement.mapTexts(['values', 3], (value) => value && visit({ to, field: field[0], value, avoids }));
  });

const term = all(
  requirements(['matchExpressions', 1], hostnameLabel, 'hostname'),
  requirements(['matchFields', 2], 'metadata.name', 'node'),
);
const terms = each(['nodeSelectorTerms', 1], term);
const nodeAffinity = all(
  at(['requiredDuringSchedulingIgnoredDuringExecution', 1], terms),
  each(['preferredDuringSchedulingIgnoredDuringExecution', 2], at(['preference', 2], term)),
);

const spec: Field = ['spec', 2];
const pod = at(
  spec,
  text(['nodeName', 10], 'node'),
  nodeSelector,
  at(['affinity', 18], at(['nodeAffinity', 1], nodeAffinity)),
);
const template = (number: number): Walk => at(['template', number], pod);
const job = at(spec, template(6));
const binding = at(
  ['target', 2],
  text(objectReference.name, 'node', () => ({ field: 'target.name' })),
);

const claim = at(spec, text(['volumeName', 3], 'volume'));
const claimRef = text(objectReference.namespace, 'claim', (reference) => ({
  field: 'claimRef',
  claim: { name: reference.text(objectReference.name), uid: reference.text(objectReference.uid) },
}));

const namespace = (number: number, field: string): Walk => text(['namespace', number], 'namespace', () => ({ field }));
const account = (number: number): Walk => text(['name', number], 'account', () => ({ field: 'subjects' }));
const subjects = each(['subjects', 2], account(3), namespace(4, 'subjects'));
const flowSubjects = each(
  ['subjects', 1],
  at(['user', 2], account(1)),
  at(['group', 3], account(1)),
  at(['serviceAccount', 4], namespace(1, 'subjects')),
);

const service = at(['service', 1], namespace(1, 'service'));
const webhooks = (...walks: Walk[]): Walk => each(['webhooks', 2], at(['clientConfig', 2], ...walks));
const conversion = (...walks: Walk[]): Walk =>
  at(spec, at(['conversion', 9], at(['webhook', 2], at(['clientConfig', 2], ...walks))));
const policyBinding = at(spec, at(['paramRef', 2], namespace(2, 'paramRef')));

/** By resource name, or by `resource/subresource` where that has a kind of its own. */
export const tieFields: ReadonlyMap<string, Walk> = new Map([
  ['apiservices.apiregistration.k8s.io', at(spec, service)],
  ['bindings', binding],
  ['clusterrolebindings.rbac.authorization.k8s.io', subjects],
  ['cronjobs.batch', at(spec, at(['jobTemplate', 5], job))],
  ['customresourcedefinitions.apiextensions.k8s.io', conversion(service)],
  ['daemonsets.apps', at(spec, template(2))],
  ['deployments.apps', at(spec, template(3))],
  ['flowschemas.flowcontrol.apiserver.k8s.io', at(spec, each(['rules', 4], flowSubjects))],
  ['ingressclasses.networking.k8s.io', at(spec, at(['parameters', 2], namespace(5, 'parameters')))],
  ['ipaddresses.networking.k8s.io', at(spec, at(['parentRef', 1], namespace(3, 'parentRef')))],
  ['jobs.batch', job],
  ['mutatingadmissionpolicybindings.admissionregistration.k8s.io', policyBinding],
  ['mutatingwebhookconfigurations.admissionregistration.k8s.io', webhooks(service)],
  ['persistentvolumeclaims', claim],
  ['persistentvolumes', at(spec, at(['claimRef', 4], claimRef), at(['nodeAffinity', 9], at(['required', 1], terms)))],
  ['pods', all(pod, at(['status', 3], text(['nominatedNodeName', 11], 'node')))],
  ['pods/binding', binding],
  ['podtemplates', template(2)],
  ['replicasets.apps', at(spec, template(3))],
  ['replicationcontrollers', at(spec, template(3))],
  ['resourceslices.resource.k8s.io', at(spec, text(['nodeName', 3], 'node'), at(['nodeSelector', 4], terms))],
  ['rolebindings.rbac.authorization.k8s.io', subjects],
  ['statefulsets.apps', at(spec, template(3), each(['volumeClaimTemplates', 4], claim))],
  ['validatingadmissionpolicybindings.admissionregistration.k8s.io', policyBinding],
  ['validatingwebhookconfigurations.admissionregistration.k8s.io', webhooks(service)],
  [
    'volumeattachments.storage.k8s.io',
    at(spec, text(['nodeName', 3], 'node'), at(['source', 2], text(['persistentVolumeName', 1], 'volume'))),
  ],
]);

const selectedNode = at<Visit>(metadata, (meta, visit) => {
  const value = meta.entries(objectMeta.annotations)[selectedNodeAnnotation];
  if (value) visit({ to: 'node', field: selectedNodeAnnotation, value });
});

const serviceUrl: Walk = (clientConfig, visit) => {
  const [, value] = /^https:\/\/[^./]+\.([^./]+)\.svc(?![\w-])/.exec(clientConfig.text(['url', 3]) ?? '') ?? [];
  if (value) visit({ to: 'namespace', field: 'url', value });
};

/** Ties that this table does not translate: annotations go with the metadata, and a URL is free text. */
const checkedOnly: ReadonlyMap<string, Walk> = new Map([
  ['customresourcedefinitions.apiextensions.k8s.io', conversion(serviceUrl)],
  ['mutatingwebhookconfigurations.admissionregistration.k8s.io', webhooks(serviceUrl)],
  ['persistentvolumeclaims', selectedNode],
  ['validatingwebhookconfigurations.admissionregistration.k8s.io', webhooks(serviceUrl)],
]);

/** What a whole or partial object is tied to. `name` is a key of `tieFields`. */
export function tiesOf(object: Struct, name: string): Tie[] {
  const ties: Tie[] = [];
  const collect: Visit = (tie) => {
    if (!tie.avoids) ties.push(tie);
    return tie.value;
  };
  for (const table of [tieFields, checkedOnly]) table.get(name)?.(object, collect);
  return ties;
}
