/** OpenAPI v3 for one group version, put together from the documents of those who serve its kinds. */
import type { Kind } from '../../lib/kube/kinds.ts';
import { apiVersionOf, type GroupVersion, groupVersionPath } from '../../lib/kube/resource.ts';

export interface OpenApiDocument {
  paths?: Record<string, unknown>;
  components?: { schemas?: Record<string, unknown> };
}

const schemaPrefix = '#/components/schemas/';
const objectMeta = 'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta';

/** The paths of the document that belong to the kind, or to a subresource that is served. */
export function pathsOf({ paths = {} }: OpenApiDocument, kind: Kind): [string, unknown][] {
  const prefix = `${groupVersionPath(kind)}/`;
  return Object.entries(paths).filter(([path]) => {
    const [resource, , subresource] = path
      .slice(prefix.length)
      .replace(/^(watch\/)?(namespaces\/\{namespace\}\/)?/, '')
      .split('/');
    const served = subresource === undefined || kind.subresources.some(({ name }) => name === subresource);
    return path.startsWith(prefix) && resource === kind.resource && served;
  });
}

/**
 * Each kind's paths come from its own document, with just the schemas that they lead to: the rest may describe what
 * was not granted. `shared` fills in the schemas that every API has.
 */
export function mergeOpenApi(
  groupVersion: GroupVersion,
  parts: readonly { kind: Kind; document: OpenApiDocument }[],
  shared: OpenApiDocument,
): object {
  const paths = new Map<string, unknown>();
  const schemas = new Map<string, unknown>();
  for (const { kind, document } of parts) {
    const collect = (value: unknown): void => {
      for (const name of referencesIn(value)) {
        if (schemas.has(name)) continue;
        schemas.set(
          name,
          document.components?.schemas?.[name] ?? shared.components?.schemas?.[name] ?? { type: 'object' },
        );
        collect(schemas.get(name));
      }
    };
    for (const [path, operations] of pathsOf(document, kind)) {
      paths.set(path, operations);
      collect(operations);
    }
  }
  const info = { title: 'Kubernetes', version: apiVersionOf(groupVersion) };
  return {
    openapi: '3.0.0',
    info,
    paths: Object.fromEntries(paths),
    components: { schemas: Object.fromEntries(schemas) },
  };
}

const referencesIn = (value: unknown): string[] =>
  Array.from(JSON.stringify(value).matchAll(/"\$ref":"#\/components\/schemas\/([^"\\]+)"/g), ([, name = '']) => name);

/** A document for a kind that no server describes yet, with as much as `kubectl apply` and `explain` look for. */
export function describeKind(
  kind: Kind,
  schema: unknown = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
): OpenApiDocument {
  const identity = { group: kind.group, version: kind.version, kind: kind.kind };
  const name = [...kind.group.split('.').reverse(), kind.version, kind.kind].join('.');
  const content = { 'application/json': { schema: { $ref: schemaPrefix + name } } };
  const operation = { responses: { 200: { description: 'OK', content } }, 'x-kubernetes-group-version-kind': identity };
  const parameters = ['dryRun', 'fieldManager', 'fieldValidation'].map((parameter) => ({
    name: parameter,
    in: 'query',
    schema: { type: 'string' },
  }));
  const patches = {
    'application/merge-patch+json': { schema: { type: 'object' } },
    'application/apply-patch+yaml': { schema: { type: 'object' } },
  };
  const collection = `${groupVersionPath(kind)}${kind.namespaced ? '/namespaces/{namespace}' : ''}/${kind.resource}`;

  const given = schema as { properties?: object };
  const properties = {
    ...given.properties,
    apiVersion: { type: 'string', description: 'The group and version of this schema.' },
    kind: { type: 'string', description: 'The kind of this object.' },
    metadata: { description: "The object's standard metadata.", allOf: [{ $ref: schemaPrefix + objectMeta }] },
  };
  return {
    paths: {
      [collection]: { post: { ...operation, parameters, requestBody: { content } } },
      [`${collection}/{name}`]: {
        get: operation,
        patch: { ...operation, parameters, requestBody: { content: patches } },
      },
    },
    components: { schemas: { [name]: { ...given, properties, 'x-kubernetes-group-version-kind': [identity] } } },
  };
}
