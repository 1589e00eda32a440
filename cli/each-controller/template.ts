/** The template: a ConfigMap with the objects that each member gets. `wildgate publish` prints it, and the controller reads it. */
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { apiVersionOf, type GroupVersionResource } from '../../lib/kube/resource.ts';
import { parseDocuments } from '../publish/documents.ts';
import type { ManifestObject } from '../publish/shapes.ts';

export type CopiedKind = GroupVersionResource & { kind: string };

/** In the order in which a copy's objects are applied: no Pod runs before its policy, and Pods need their Services' addresses. */
export const copiedKinds: readonly CopiedKind[] = [
  { group: 'networking.k8s.io', version: 'v1', resource: 'networkpolicies', kind: 'NetworkPolicy' },
  { group: '', version: 'v1', resource: 'services', kind: 'Service' },
  { group: 'apps', version: 'v1', resource: 'statefulsets', kind: 'StatefulSet' },
  { group: 'apps', version: 'v1', resource: 'deployments', kind: 'Deployment' },
  { group: 'batch', version: 'v1', resource: 'cronjobs', kind: 'CronJob' },
  { group: 'policy', version: 'v1', resource: 'poddisruptionbudgets', kind: 'PodDisruptionBudget' },
];

export const copiedKindOf = ({ apiVersion, kind }: ManifestObject): CopiedKind | undefined =>
  copiedKinds.find((each) => each.kind === kind && apiVersionOf(each) === apiVersion);

export const templateName = (exportName: string): string => `wildgate-${exportName}-template`;

/** The ConfigMap's one key. */
export const templateKey = 'objects.yaml';

export type TemplateConfigMap = KubeObject & { data?: Record<string, string> };

export interface Template {
  exportName: string;
  /** The ConfigMap, which owns all copies. */
  owner: { name: string; uid: string };
  objects: { kind: CopiedKind; object: ManifestObject }[];
}

/** Throws if the ConfigMap holds anything but objects of `copiedKinds`, or none. */
export function readTemplate({ metadata, data }: TemplateConfigMap, exportName: string): Template {
  const objects = parseDocuments([{ path: templateKey, text: data?.[templateKey] ?? '' }]).map(({ origin, object }) => {
    const kind = copiedKindOf(object);
    if (kind && object.metadata.name) return { kind, object };
    throw new Error(`${origin} must have a name, and be one of: ${copiedKinds.map((each) => each.kind).join(', ')}.`);
  });
  if (objects.length === 0)
    throw new Error(`${templateKey} has no objects. To remove all copies, delete the template.`);
  return {
    exportName,
    owner: { name: metadata.name, uid: metadata.uid ?? '' },
    objects: objects.sort((a, b) => copiedKinds.indexOf(a.kind) - copiedKinds.indexOf(b.kind)),
  };
}
