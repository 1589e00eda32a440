/** The schema of the config's `flat` key. */
import { z } from 'zod';

const resourceName = z
  .string()
  .regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/, 'expected a resource name such as configmaps or deployments.apps');

const condition = z.strictObject({
  field: z.string().min(1).describe('A field beside the reference, such as kind.'),
  equals: z.string().describe('The value that it must have.'),
});

const reference = z.strictObject({
  path: z
    .string()
    .min(1)
    .describe('The field, such as spec.targets[].namespace or metadata.annotations.example.com/source.'),
  type: z
    .enum(['namespace', 'name', 'namespace/name', 'name.namespace'])
    .default('namespace')
    .describe("What it holds: a namespace, a cluster-scoped object's name, namespace/name, or name.namespace."),
  when: condition.optional().describe('Makes the field a reference only while a sibling has some value.'),
  resolve: z
    .enum(['member', 'home', 'ignore'])
    .default('member')
    .describe("Where the named thing is: in the object's own member, in home, or outside Kubernetes (ignore)."),
  to: resourceName
    .optional()
    .describe('The cluster-scoped resource that a name refers to. While only home serves it, the name resolves there.'),
});

export const flatSchema = z.strictObject({
  placement: z
    .record(resourceName, z.enum(['home', 'members', 'both']))
    .default({})
    .describe('Where the flat view serves a resource from, by resource name, such as deployments.apps.'),
  references: z
    .record(resourceName, z.array(reference))
    .default({})
    .describe('Fields that name a namespace or a cluster-scoped object, by the resource that has them.'),
  serviceNames: z
    .boolean()
    .default(false)
    .describe(
      'Translate Service DNS names, such as db.shop.svc, in Pod templates, ConfigMaps and ExternalName Services.',
    ),
  namespaceLabels: z
    .array(z.string().min(1))
    .default([])
    .describe('Labels whose value is a namespace. They are translated in metadata, Pod templates and selectors.'),
  namespaceAnnotations: z
    .array(z.string().min(1))
    .default([])
    .describe('Annotations whose value is a namespace, on any kind.'),
  aliases: z
    .boolean()
    .default(false)
    .describe(
      "Show all callers, as strict tokens are shown, a member's short alias where its id makes a namespace too long.",
    ),
  profiles: z
    .array(z.string())
    .default([])
    .describe('Ready-made settings for known operators, such as cert-manager. The other keys win over them.'),
});
