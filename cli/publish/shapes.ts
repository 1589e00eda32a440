/** The fields of a manifest's objects that `publish` reads. All others pass through as they are. */
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';

const text = z.string();
const name = text.min(1);
const texts = z.array(text).optional();
const textMap = z.record(text, text).optional();
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).optional();

export const objectShape = z.looseObject({
  apiVersion: name,
  kind: name,
  metadata: z.looseObject({
    name: text.default(''),
    generateName: text.optional(),
    namespace: text.optional(),
    labels: textMap,
    annotations: textMap,
  }),
});

export const clientConfigShape = z.looseObject({
  url: text.optional(),
  service: z.looseObject({ name, namespace: text.optional(), path: text.optional() }).optional(),
  caBundle: text.optional(),
});

const crdName = text.regex(/^[a-z]([-a-z0-9]*[a-z0-9])?$/i, 'expected ASCII letters, digits and inner hyphens');

export const crdShape = objectShape.extend({
  spec: z.looseObject({
    group: name,
    names: z.looseObject({ plural: crdName, kind: crdName, singular: text.optional(), listKind: text.optional() }),
    scope: z.enum(['Namespaced', 'Cluster']),
    versions: z
      .array(
        z.looseObject({
          name,
          served: z.boolean(),
          storage: z.boolean(),
          schema: z.object({ openAPIV3Schema: z.looseObject({}) }),
          selectableFields: listOf(z.object({ jsonPath: text })),
          subresources: z
            .object({ status: z.looseObject({}).optional(), scale: z.looseObject({}).optional() })
            .optional(),
        }),
      )
      .refine(
        (versions) => versions.filter(({ storage }) => storage).length === 1,
        'exactly one must have storage: true',
      ),
    conversion: z
      .object({
        strategy: z.enum(['None', 'Webhook']).default('None'),
        webhook: z.object({ conversionReviewVersions: z.array(text), clientConfig: clientConfigShape }).optional(),
      })
      .refine(({ strategy, webhook }) => strategy === 'None' || webhook, 'the strategy Webhook needs a webhook')
      .optional(),
  }),
});

const ruleShape = z.object({
  apiGroups: texts,
  resources: texts,
  resourceNames: texts,
  nonResourceURLs: texts,
  verbs: z.array(text),
});

export const selectorShape = z.object({
  matchLabels: textMap,
  matchExpressions: listOf(
    z.object({ key: text, operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']), values: texts }),
  ),
});

export const roleShape = objectShape.extend({
  rules: listOf(ruleShape),
  aggregationRule: z.object({ clusterRoleSelectors: listOf(selectorShape) }).optional(),
});

export const bindingShape = objectShape.extend({
  roleRef: z.looseObject({ kind: z.enum(['Role', 'ClusterRole']), name }),
  subjects: listOf(z.object({ kind: name, apiGroup: text.optional(), namespace: text.optional(), name })),
});

export const webhooksShape = objectShape.extend({
  webhooks: listOf(
    z.looseObject({
      name,
      clientConfig: clientConfigShape,
      rules: listOf(z.looseObject({ operations: texts, apiGroups: texts, resources: texts })),
      matchConditions: listOf(z.unknown()),
    }),
  ),
});

const containerShape = z.looseObject({
  name,
  env: listOf(z.looseObject({ name })),
  volumeMounts: listOf(z.looseObject({ name, mountPath: text })),
});

export const podShape = z.looseObject({
  serviceAccountName: text.optional(),
  serviceAccount: text.optional(),
  automountServiceAccountToken: z.boolean().optional(),
  initContainers: listOf(containerShape),
  containers: z.array(containerShape),
  volumes: listOf(z.looseObject({ name, secret: z.looseObject({ secretName: text.optional() }).optional() })),
});

export type ManifestObject = z.infer<typeof objectShape>;
export type ClientConfig = z.infer<typeof clientConfigShape>;
export type ManifestCrd = z.infer<typeof crdShape>;
export type PolicyRule = z.infer<typeof ruleShape>;
export type Role = z.infer<typeof roleShape>;
export type Binding = z.infer<typeof bindingShape>;
export type WebhookConfiguration = z.infer<typeof webhooksShape>;
export type PodSpec = z.infer<typeof podShape>;

/** Returns the object as `shape` reads it, or throws an error that names the document and the field. */
export function checked<T>(shape: z.ZodType<T>, { origin, object }: { origin: string; object: unknown }): T {
  const result = shape.safeParse(object);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0] as z.core.$ZodIssue;
  const field = path.length > 0 ? `${z.core.toDotPath(path)}: ` : '';
  const hint = /expected string, received (boolean|number|bigint)/.test(message) ? ' Put the value in quotes.' : '';
  throw new SettingsError(`${origin}: ${field}${message.replace(/^Invalid input: /, '')}.${hint}`);
}
