/** The fields of built-in kinds that name a namespace or a cluster-scoped object. */
import { type GroupResource, parseApiVersion } from '../../lib/kube/resource.ts';
import { eventSubject, type Field, objectReference, type Struct } from '../../lib/kube/struct.ts';
import { clusterRoles, clusterScopedKind, nodes, persistentVolumes, storageClasses } from './built-in-kinds.ts';
import {
  type Codec,
  escapeForeignPrefix,
  inMember,
  inPattern,
  memberName,
  memberNamespace,
  serviceAccount,
  translateField,
  verbatim,
} from './codecs.ts';
import { comesFromMembers } from './placement.ts';
import type { FlatScope } from './scope.ts';
import { all, at, each, type Rule } from './struct-rules.ts';

/** The codec for the name of a cluster-scoped object of this resource. */
export const nameCodec = (resource: GroupResource, scope: FlatScope): Codec =>
  comesFromMembers(resource, scope) ? memberName(resource) : verbatim;

/** What an ObjectReference or an OwnerReference points at, as far as discovery or the built-in kinds tell. */
export function referredKind(reference: Struct, scope: FlatScope): ReturnType<FlatScope['kindOf']> {
  const { group } = parseApiVersion(reference.text(objectReference.apiVersion) ?? '');
  const kind = reference.text(objectReference.kind) ?? '';
  return scope.kindOf(group, kind) ?? clusterScopedKind(group, kind);
}

/**
 * Whether an ObjectReference's name takes a prefix. The kind's scope decides, not the namespace field, because kopf
 * sets that for cluster-scoped objects too. An unknown kind without a namespace gets a prefix, so it stays in its
 * member.
 */
export function hasFlatName(reference: Struct, scope: FlatScope): boolean {
  const kind = referredKind(reference, scope);
  return kind ? !kind.namespaced && comesFromMembers(kind, scope) : !reference.text(objectReference.namespace);
}

const text =
  (field: Field, codec: Codec): Rule =>
  (struct, context) =>
    translateField(struct, field, codec, context);

const name =
  (field: Field, resource: GroupResource): Rule =>
  (struct, context) =>
    translateField(struct, field, nameCodec(resource, context.scope), context);

const when =
  (holds: (struct: Struct, scope: FlatScope) => boolean, rule: Rule): Rule =>
  (struct, context) => {
    if (holds(struct, context.scope)) rule(struct, context);
  };

const spec: Field = ['spec', 2];
const namespace = text(objectReference.namespace, memberNamespace);
const referredName: Rule = (struct, context) => {
  const kind = referredKind(struct, context.scope);
  translateField(struct, objectReference.name, kind ? memberName(kind) : inMember, context);
};
const reference = all(when(hasFlatName, referredName), namespace);
const address = all(at(['targetRef', 2], reference), name(['nodeName', 4], nodes));
const binding = at(['target', 2], name(objectReference.name, nodes));

const roleBinding = all(
  each(['subjects', 2], text(['name', 3], serviceAccount), text(['namespace', 4], memberNamespace)),
  at(
    ['roleRef', 3],
    when((role) => role.text(['kind', 2]) !== 'Role', name(['name', 3], clusterRoles)),
  ),
);

const boundObject = when((bound) => bound.text(['kind', 1]) === 'Node', name(['name', 3], nodes));

/**
 * A signer is `<resource>.<group>/<path>`. For an issuer of cert-manager or of its plug-ins, the path is
 * `<namespace>.<name>`, or a cluster issuer's name. Any other path is only kept from naming another member.
 */
function signerCodec(signer: string, scope: FlatScope): Codec {
  const [resource = '', ...group] = (signer.split('/')[0] ?? '').split('.');
  const isNamespaced = resource.endsWith('issuers') && !resource.includes('cluster');
  const isInMember = comesFromMembers({ group: group.join('.'), resource }, scope);
  if (isNamespaced) return inPattern(/^([^/]*\/)([^.]+|.*)/s, memberNamespace);
  return inPattern(/^([^/]*\/)(.*)/s, isInMember ? inMember : escapeForeignPrefix);
}

export const signerName: Codec = {
  read: (stored, context) => signerCodec(stored, context.scope).read(stored, context),
  write: (flat, context, field) => signerCodec(flat, context.scope).write(flat, context, field),
};

/** By resource name, or by `resource/subresource` where that has a kind of its own. */
export const builtInReferences: ReadonlyMap<string, Rule> = new Map([
  ['bindings', binding],
  [
    'certificatesigningrequests.certificates.k8s.io',
    at(spec, text(['signerName', 7], signerName), text(['username', 2], serviceAccount)),
  ],
  ['clusterrolebindings.rbac.authorization.k8s.io', roleBinding],
  ['cronjobs.batch', at(['status', 3], each(['active', 1], namespace))],
  ['endpoints', each(['subsets', 2], each(['addresses', 1], address), each(['notReadyAddresses', 2], address))],
  [
    'endpointslices.discovery.k8s.io',
    each(['endpoints', 2], at(['targetRef', 4], reference), name(['nodeName', 6], nodes)),
  ],
  ['events', all(at(eventSubject(''), reference), at(['related', 13], reference))],
  ['events.events.k8s.io', all(at(eventSubject('events.k8s.io'), reference), at(['related', 9], reference))],
  [
    'persistentvolumeclaims',
    at(spec, name(['volumeName', 3], persistentVolumes), name(['storageClassName', 5], storageClasses)),
  ],
  ['persistentvolumes', at(spec, at(['claimRef', 4], namespace), name(['storageClassName', 6], storageClasses))],
  ['pods', at(spec, name(['nodeName', 10], nodes))],
  ['pods/binding', binding],
  ['rolebindings.rbac.authorization.k8s.io', roleBinding],
  ['serviceaccounts/token', at(spec, at(['boundObjectRef', 3], boundObject))],
]);

export const reviewedNamespace: Field = ['namespace', 1];

/** The part of an access review or a rules review that has `reviewedNamespace`. */
export function reviewAttributes(review: Struct, { group, resource }: GroupResource): Struct | undefined {
  if (group !== 'authorization.k8s.io') return undefined;
  const reviewSpec = review.child(spec);
  return resource === 'selfsubjectrulesreviews' ? reviewSpec : reviewSpec?.child(['resourceAttributes', 1]);
}
