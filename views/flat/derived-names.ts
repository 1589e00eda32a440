/**
 * Names that a controller derives from a namespace: Service DNS names and label values. They are translated only where
 * the settings ask for it, and then both ways, so that a controller reads back what it wrote.
 */
import type { JsonNode } from '../../lib/codec/json.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName, sameResource } from '../../lib/kube/resource.ts';
import { type Field, jsonStruct, metadata, objectMeta, type Struct } from '../../lib/kube/struct.ts';
import { isBuiltIn, namespaces } from './built-in-kinds.ts';
import { type Codec, memberNamespace, translate, translateField, type TranslationContext } from './codecs.ts';
import { type Document, nameLabel } from './metadata.ts';
import { all, at, each, type Rule } from './struct-rules.ts';

/** The namespace in `<service>.<namespace>.svc`. `kubernetes.default.svc` means each cluster's own API, and stays. */
const namespaceInHost =
  /(?<=[a-z0-9*)]\.)(?!(?<=(?<![\w.-])kubernetes\.)default\.|svc\.)[a-z0-9][a-z0-9-]*(?=\.svc(?![\w-]))/g;

const inHosts = (text: string, context: TranslationContext, field = ''): string =>
  text.includes('.svc')
    ? text.replace(namespaceInHost, (name) => translate(memberNamespace, name, context, field))
    : text;

const serviceNames: Codec = { read: inHosts, write: inHosts };

const hostsIn =
  (field: Field, shape: 'text' | 'list' | 'map'): Rule =>
  (struct, context) => {
    if (!context.scope.rules.serviceNames) return;
    const edit = (text: string): string => inHosts(text, context, field[0]);
    if (shape === 'text') translateField(struct, field, serviceNames, context);
    else if (shape === 'list') struct.mapTexts(field, edit);
    else struct.mapEntries(field, edit);
  };

const labelValue = (key: string, value: string, context: TranslationContext): string =>
  context.scope.rules.namespaceLabels.has(key) ? translate(memberNamespace, value, context, key) : value;

const labels =
  (field: Field, except?: string): Rule =>
  (struct, context) =>
    struct.mapEntries(field, (value, key) => (key === except ? value : labelValue(key, value, context)));

const selector = all(
  labels(['matchLabels', 1]),
  each(['matchExpressions', 2], (term, context) => {
    const key = term.text(['key', 1]) ?? '';
    term.mapTexts(['values', 3], (value) => labelValue(key, value, context));
  }),
);

const ownLabels = at(metadata, labels(objectMeta.labels));
/** A Namespace's name label is translated with its name. */
const namespaceLabels = at(metadata, labels(objectMeta.labels, nameLabel));

const container = all(
  hostsIn(['command', 3], 'list'),
  hostsIn(['args', 4], 'list'),
  each(['env', 7], hostsIn(['value', 2], 'text')),
);
const affinityTerm = all(at(['labelSelector', 1], selector), at(['namespaceSelector', 4], selector));
const podAffinity = all(
  each(['requiredDuringSchedulingIgnoredDuringExecution', 1], affinityTerm),
  each(['preferredDuringSchedulingIgnoredDuringExecution', 2], at(['podAffinityTerm', 2], affinityTerm)),
);

const spec: Field = ['spec', 2];
const podSpec = at(
  spec,
  each(['containers', 2], container),
  each(['initContainers', 20], container),
  at(['affinity', 18], at(['podAffinity', 2], podAffinity), at(['podAntiAffinity', 3], podAffinity)),
  each(['topologySpreadConstraints', 33], at(['labelSelector', 4], selector)),
);
const template = (number: number): Rule => at(['template', number], ownLabels, podSpec);
const selectorAt = (number: number): Rule => at(['selector', number], selector);
const job = at(spec, selectorAt(4), template(6));
const peer = all(at(['podSelector', 1], selector), at(['namespaceSelector', 2], selector));

const builtIn: ReadonlyMap<string, Rule> = new Map([
  ['configmaps', hostsIn(['data', 2], 'map')],
  ['cronjobs.batch', at(spec, at(['jobTemplate', 5], ownLabels, job))],
  ['daemonsets.apps', at(spec, selectorAt(1), template(2))],
  ['deployments.apps', at(spec, selectorAt(2), template(3))],
  ['jobs.batch', job],
  [
    'networkpolicies.networking.k8s.io',
    at(
      spec,
      at(['podSelector', 1], selector),
      each(['ingress', 2], each(['from', 2], peer)),
      each(['egress', 3], each(['to', 2], peer)),
    ),
  ],
  ['poddisruptionbudgets.policy', at(spec, selectorAt(2))],
  ['pods', podSpec],
  ['podtemplates', template(2)],
  ['replicasets.apps', at(spec, selectorAt(2), template(3))],
  ['replicationcontrollers', at(spec, labels(['selector', 2]), template(3))],
  ['services', at(spec, labels(['selector', 2]), hostsIn(['externalName', 10], 'text'))],
  ['statefulsets.apps', at(spec, selectorAt(2), template(3), each(['volumeClaimTemplates', 4], ownLabels))],
]);

/** Translates a member's object. */
export function translateDerivedNames({ object, node }: Document, kind: Kind, context: TranslationContext): void {
  const { rules } = context.scope;
  if (!rules.serviceNames && rules.namespaceLabels.size === 0) return;
  (sameResource(kind, namespaces) ? namespaceLabels : ownLabels)(object, context);
  if (isBuiltIn(kind)) builtIn.get(resourceName(kind))?.(object, context);
  else inCustomSpec(node?.get('spec'), context);
}

/**
 * A custom workload's controller compares its Pod template and selector with those of the objects that it made, so they
 * must read alike. Here they are known by their field names.
 */
function inCustomSpec(node: JsonNode | undefined, context: TranslationContext): void {
  for (const item of node?.items() ?? []) inCustomSpec(item, context);
  for (const [field, child] of node?.entries() ?? []) {
    const struct: Struct = jsonStruct(child);
    if (/template$/i.test(field) && !child.get('spec')?.get('template')) all(ownLabels, podSpec)(struct, context);
    else if (/selector$/i.test(field)) selector(struct, context);
    else inCustomSpec(child, context);
  }
}
