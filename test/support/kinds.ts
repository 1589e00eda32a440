import { eventually } from './eventually.ts';
import type { Workspace } from './workspace.ts';

/** A custom kind whose objects may hold any `spec` and `status`. It has the status subresource. */
export interface Kind {
  group: string;
  kind: string;
  /** Default: the kind in lower case, and an `s`. */
  plural?: string;
  /** Default: `Namespaced`. */
  scope?: 'Namespaced' | 'Cluster';
  /** The first is stored. Default: `v1`. */
  versions?: string[];
}

export const widgets: Kind = { group: 'example.wildgate.dev', kind: 'Widget' };

const FREE_FORM = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const SCHEMA = { type: 'object', properties: { spec: FREE_FORM, status: FREE_FORM } };

export function pluralOf({ kind, plural }: Kind): string {
  return plural ?? `${kind.toLowerCase()}s`;
}

/** The path of a kind's collection in its first version: in one namespace, or across all. */
export function collectionOf(kind: Kind, namespace?: string): string {
  const within = namespace ? `/namespaces/${namespace}` : '';
  return `/apis/${kind.group}/${kind.versions?.[0] ?? 'v1'}${within}/${pluralOf(kind)}`;
}

export function crdManifest(kind: Kind) {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${pluralOf(kind)}.${kind.group}` },
    spec: definition(kind, { openAPIV3Schema: SCHEMA }),
  };
}

export function resourceSchemaManifest(kind: Kind, revision = 'v1') {
  return {
    apiVersion: 'apis.kcp.io/v1alpha1',
    kind: 'APIResourceSchema',
    metadata: { name: `${revision}.${pluralOf(kind)}.${kind.group}` },
    spec: { ...definition(kind, SCHEMA), conversion: { strategy: 'None' } },
  };
}

/** Creates a plain CRD, or changes it (to add a version, say), and waits until the workspace serves it. */
export async function createCrd(workspace: Workspace, kind: Kind): Promise<void> {
  const crd = crdManifest(kind);
  await workspace.client.apply(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${crd.metadata.name}`, crd);
  await untilServed(workspace, kind);
}

/** Waits until each version of a kind is in the workspace's discovery and can be listed. */
export async function untilServed({ client }: Workspace, kind: Kind): Promise<void> {
  for (const version of kind.versions ?? ['v1']) {
    const groupVersion = `/apis/${kind.group}/${version}`;
    await eventually(async () => {
      const resources = (await client.get(groupVersion)).resources as { name: string }[];
      return resources.some(({ name }) => name === pluralOf(kind)) && client.get(`${groupVersion}/${pluralOf(kind)}`);
    });
  }
}

function definition(kind: Kind, schema: object) {
  const { group, scope = 'Namespaced', versions = ['v1'] } = kind;
  return {
    group,
    scope,
    names: { kind: kind.kind, listKind: `${kind.kind}List`, plural: pluralOf(kind), singular: kind.kind.toLowerCase() },
    versions: versions.map((name, index) => ({
      name,
      served: true,
      storage: index === 0,
      schema,
      subresources: { status: {} },
    })),
  };
}
