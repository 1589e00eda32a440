/** Makes one member's object from the template's. Pure functions. */
import { memberLabel, memberLabelValue, nameInCopy, workspacePlaceholder } from '../../lib/kube/copy-names.ts';
import { exportLabel } from '../../lib/kube/published.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { ManifestObject } from '../publish/shapes.ts';
import type { Template } from './template.ts';

export interface Copy {
  template: Template;
  namespace: string;
  member: WorkspaceId;
  /** The cluster IP of each of the copy's Services that has one, by the Service's name in the template. */
  addresses: ReadonlyMap<string, string>;
}

type Fields = Record<string, unknown>;

/** On each of a copy's objects: the whole id, which a label may be too short for. */
export const workspaceAnnotation = 'wildgate.dev/workspace';

const podTemplates: Partial<Record<string, string>> = {
  Deployment: 'spec.template',
  StatefulSet: 'spec.template',
  CronJob: 'spec.jobTemplate.spec.template',
};

/** The label selectors of each kind that must select the copy's own Pods and no other's. */
const selectors: Partial<Record<string, string>> = {
  Deployment: 'spec.selector',
  StatefulSet: 'spec.selector',
  PodDisruptionBudget: 'spec.selector',
  NetworkPolicy: 'spec.podSelector',
};

/** Left as they are, these would count all copies as replicas of one, and allow as many tenants as there are Nodes. */
const spreadingSelectors = [
  'affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.labelSelector',
  'affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm.labelSelector',
  'topologySpreadConstraints.labelSelector',
];

/** The objects at a path with dots, through any lists on the way. */
function at(root: unknown, path: string | undefined): Fields[] {
  const objectsIn = (value: unknown): Fields[] =>
    [value].flat().filter((each): each is Fields => typeof each === 'object' && each !== null);
  return path?.split('.').reduce((found, key) => found.flatMap((each) => objectsIn(each[key])), objectsIn(root)) ?? [];
}

function add(parent: Fields, key: string, entries: object): void {
  parent[key] = { ...(parent[key] as object), ...entries };
}

export function render(source: ManifestObject, copy: Copy): ManifestObject {
  const { template, namespace, member } = copy;
  const object = JSON.parse(JSON.stringify(source).replaceAll(workspacePlaceholder, member)) as ManifestObject;
  const labels = { [exportLabel]: template.exportName, [memberLabel]: memberLabelValue(member) };
  object.metadata = {
    name: nameInCopy(source.metadata.name, member),
    namespace,
    labels: { ...object.metadata.labels, ...labels },
    annotations: { ...object.metadata.annotations, [workspaceAnnotation]: member },
    ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', ...template.owner, controller: true }],
  };

  const [spec = {}] = at(object, 'spec');
  if (object.kind === 'Service') add(spec, 'selector', labels);
  if (object.kind === 'NetworkPolicy') spec.podSelector ??= {};
  if (typeof spec.serviceName === 'string') spec.serviceName = nameInCopy(spec.serviceName, member);
  for (const selector of at(object, selectors[object.kind])) add(selector, 'matchLabels', labels);
  for (const peer of [...at(spec, 'ingress.from'), ...at(spec, 'egress.to')])
    for (const selector of peer.namespaceSelector ? [] : at(peer, 'podSelector')) add(selector, 'matchLabels', labels);

  for (const podTemplate of at(object, podTemplates[object.kind])) {
    podTemplate.metadata ??= {};
    for (const metadata of at(podTemplate, 'metadata')) add(metadata, 'labels', labels);
    for (const pod of at(podTemplate, 'spec')) adaptPod(pod, labels, copy);
  }
  return object;
}

function adaptPod(pod: Fields, labels: object, { namespace, addresses }: Copy): void {
  for (const selector of spreadingSelectors.flatMap((path) => at(pod, path))) add(selector, 'matchLabels', labels);
  // A Pod gets several variables for each Service of its namespace. With many copies they name every tenant, and no longer fit.
  pod.enableServiceLinks ??= false;
  // Programs know each other by the template's Service names, often from a default in their code.
  const aliases = Array.from(addresses, ([name, ip]) => ({
    ip,
    hostnames: ['', `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`].map((end) => name + end),
  }));
  if (aliases.length > 0) pod.hostAliases = [...at(pod, 'hostAliases'), ...aliases];
}
