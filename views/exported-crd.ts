/** Operators wait for their own CRDs, or read them. An exported kind has none in home, so one is made from its schema. */
import { JsonNode } from '../lib/codec/json.ts';
import type { APIResourceSchema } from '../lib/kube/kcp-shapes.ts';

const crdNameOf = ({ spec }: APIResourceSchema): string => `${spec.names.plural}.${spec.group}`;

/** The CRD of this name, if it is one of the export's kinds. It has no conversion webhook, since that is the relay's. */
export function exportedCrd(schemas: readonly APIResourceSchema[], name: string | undefined): JsonNode | undefined {
  const schema = schemas.find((each) => crdNameOf(each) === name);
  if (!schema) return undefined;
  const { uid, creationTimestamp, resourceVersion } = schema.metadata;
  const { group, names, scope, versions } = schema.spec;
  return JsonNode.of({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name, uid, creationTimestamp, resourceVersion },
    spec: {
      group,
      names,
      scope,
      versions: versions.map((version) => ({ ...version, schema: { openAPIV3Schema: version.schema } })),
    },
    status: {
      acceptedNames: names,
      storedVersions: versions.filter(({ storage }) => storage).map((version) => version.name),
      conditions: ['NamesAccepted', 'Established'].map((type) => ({ type, status: 'True' })),
    },
  });
}
