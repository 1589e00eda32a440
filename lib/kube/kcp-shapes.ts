/** On a fleet, a tenant can rewrite its CRDs and store anything. These say whether an object is as `kcp.ts` types it. */
import { z } from 'zod';

const text = z.string();
const texts = z.array(text).optional();
const flag = z.boolean().optional();
const listOf = (shape: z.ZodRawShape) => z.array(z.object(shape)).optional();
const kubeObject = (spec: z.ZodType, status: z.ZodRawShape = {}) =>
  z.object({ metadata: z.object({ name: text }), spec, status: z.object(status).optional() });

const claim = { group: text.optional(), resource: text, verbs: texts, identityHash: text.optional() };
const selector = z.object({
  matchAll: flag,
  matchLabels: z.record(text, text).optional(),
  matchExpressions: listOf({ key: text, operator: text, values: texts }),
});
const rules = listOf({ verbs: texts, apiGroups: texts, resources: texts, resourceNames: texts });

export const shapes = {
  apiBinding: kubeObject(
    z.object({
      reference: z.object({ export: z.object({ path: text.optional(), name: text }).optional() }).optional(),
      permissionClaims: listOf({ ...claim, selector: selector.optional() }),
    }),
    { boundResources: listOf({ group: text, resource: text }) },
  ),
  apiExport: kubeObject(
    z
      .object({ resources: listOf({ group: text, name: text, schema: text }), permissionClaims: listOf(claim) })
      .optional(),
  ),
  apiResourceSchema: kubeObject(
    z.object({
      group: text,
      names: z.object({ plural: text, kind: text, singular: text.optional(), shortNames: texts, categories: texts }),
      versions: z.array(z.object({ name: text })),
    }),
  ),
  logicalCluster: kubeObject(z.unknown().optional(), { initializers: texts, terminators: texts }),
  workspaceType: kubeObject(z.object({ initializerPermissions: rules, terminatorPermissions: rules }).optional()),
};
