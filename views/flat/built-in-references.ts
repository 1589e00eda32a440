/** The fields of built-in kinds that name a namespace or a cluster-scoped object. */
import { type GroupResource, parseApiVersion } from '../../lib/kube/resource.ts';
import { eventSubject, type Field, metadata, objectMeta, objectReference, type Struct } from '../../lib/kube/struct.ts';
import { workspaceOf } from './aliases.ts';
import { clusterRoles, clusterScopedKind, nodes, persistentVolumes, storageClasses } from './built-in-kinds.ts';
import {
  type Codec,
  escapeForeignPrefix,
  inMember,
  inPattern,
  memberName,
  memberNamespace,
  serviceAccount,
  translate,
  translateField,
  type TranslationContext,
  verbatim,
} from './codecs.ts';
import { hostname } from './hostnames.ts';
import { comesFromMembers } from './placement.ts';
import type { FlatScope } from './scope.ts';
import { all, at, each, type Rule } from './struct-rules.ts';
import { hostnameLabel, type Tie, tieFields } from './ties.ts';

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

/** A kubelet gives its Node's name as the UID too. That changes with the name, so the two stay equal. */
const subject: Rule = (struct, context) => {
  const uid = struct.text(objectReference.kind) === 'Node' ? struct.text(objectReference.uid) : undefined;
  const isName = uid !== undefined && uid === struct.text(objectReference.name);
  reference(struct, context);
  if (isName) struct.setText(objectReference.uid, struct.text(objectReference.name) ?? uid);
};

const address = all(at(['targetRef', 2], reference), name(['nodeName', 4], nodes));

const roleBinding = at(
  ['roleRef', 3],
  when((role) => role.text(['kind', 2]) !== 'Role', name(['name', 3], clusterRoles)),
);

const hostnameCodec = (scope: FlatScope): Codec => (comesFromMembers(nodes, scope) ? hostname : verbatim);

const node = at(metadata, (meta, context) =>
  meta.mapEntries(objectMeta.labels, (value, key) =>
    key === hostnameLabel ? translate(hostnameCodec(context.scope), value, context, key) : value,
  ),
);

const tieCodecs: Record<Tie['to'], (scope: FlatScope) => Codec> = {
  node: (scope) => nameCodec(nodes, scope),
  hostname: hostnameCodec,
  volume: (scope) => nameCodec(persistentVolumes, scope),
  claim: () => memberNamespace,
  namespace: () => memberNamespace,
  account: () => serviceAccount,
};

function translateTie({ to, field, value, avoids }: Tie, context: TranslationContext): string {
  // To keep away from another member's Node is harmless.
  if (avoids && context.direction === 'write' && workspaceOf(value, context.scope) !== context.workspace) return value;
  return translate(tieCodecs[to](context.scope), value, context, field);
}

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

const references = new Map<string, Rule>([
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
  ['events', all(at(eventSubject(''), subject), at(['related', 13], reference))],
  ['events.events.k8s.io', all(at(eventSubject('events.k8s.io'), subject), at(['related', 9], reference))],
  ['nodes', node],
  ['persistentvolumeclaims', at(spec, name(['storageClassName', 5], storageClasses))],
  ['persistentvolumes', at(spec, name(['storageClassName', 6], storageClasses))],
  ['rolebindings.rbac.authorization.k8s.io', roleBinding],
  ['serviceaccounts/token', at(spec, at(['boundObjectRef', 3], boundObject))],
]);

for (const [resource, walk] of tieFields) {
  const ties: Rule = (struct, context) => walk(struct, (tie) => translateTie(tie, context));
  const others = references.get(resource);
  references.set(resource, others ? all(ties, others) : ties);
}

/** By resource name, or by `resource/subresource` where that has a kind of its own. It includes the fields in ties.ts. */
export const builtInReferences: ReadonlyMap<string, Rule> = references;

export const reviewedNamespace: Field = ['namespace', 1];

/** The part of an access review or a rules review that has `reviewedNamespace`. */
export function reviewAttributes(review: Struct, { group, resource }: GroupResource): Struct | undefined {
  if (group !== 'authorization.k8s.io') return undefined;
  const reviewSpec = review.child(spec);
  return resource === 'selfsubjectrulesreviews' ? reviewSpec : reviewSpec?.child(['resourceAttributes', 1]);
}
