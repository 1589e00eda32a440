/** The schema of the settings that choose a fleet's clusters. */
import { z } from 'zod';
import { selectorProblem } from '../lib/kube/member-labels.ts';

const text = z.string().min(1);

export const contextsSchema = z.array(
  z.string().regex(/^!?[^!]/, 'expected a name or a glob. Put quotes around one that starts with !'),
);

const command = text
  .regex(/^(\/.*|[^/]+)$/, 'expected an absolute path, or a name to look for in PATH')
  .describe('An absolute path, or a name to look for in PATH.');

const pluginSchema = z.strictObject({
  command,
  args: z
    .array(z.string())
    .default([])
    .describe('All its arguments. A * at the end of one stands for a plain word, such as a name or an ARN.'),
  env: z
    .record(text, z.string())
    .optional()
    .describe('The variables that a Secret may set, with values as in args. One without a * is always set.'),
});

const providerSchema = z.strictObject({
  name: text.describe("The name in a ClusterProfile's status.accessProviders."),
  execConfig: z
    .strictObject({
      apiVersion: text.default('client.authentication.k8s.io/v1').describe('As in a kubeconfig.'),
      command,
      args: z.array(z.string()).default([]).describe('As in a kubeconfig.'),
      env: z
        .array(
          z.strictObject({ name: text.describe("The variable's name."), value: z.string().describe('Its value.') }),
        )
        .default([])
        .describe('As in a kubeconfig.'),
      provideClusterInfo: z.boolean().default(true).describe("Tells the plugin the cluster's address and extension."),
    })
    .describe('The plugin that logs in.'),
});

const fields = z.strictObject({
  type: z.enum(['cluster-api', 'argocd', 'multicluster-runtime', 'cluster-profile', 'folder']).describe('Its format.'),
  namespace: z
    .string()
    .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "expected a namespace's name")
    .optional()
    .describe('Where it is in home. Every type but folder needs it.'),
  path: text.meta({ description: 'For folder: a folder with a kubeconfig for each cluster.', isPath: true }).optional(),
  selector: text
    .superRefine((value, context) => {
      const message = selectorProblem(value);
      if (message) context.addIssue({ code: 'custom', message });
    })
    .optional()
    .describe('Enrols only the entries whose own labels match.'),
  prefix: text.optional().describe("Goes before each entry's name, in its workspace id."),
  labels: z.record(text, z.string()).optional().describe("Labels for all its members, which win over an entry's own."),
  trustLabels: z
    .boolean()
    .optional()
    .describe(
      "Whether an entry's own labels can make it match a token's selector. By default they can, unless an Argo CD project owns it.",
    ),
  plugins: z.array(pluginSchema).optional().describe('The exec plugins that its Secrets may name.'),
  providers: z
    .array(providerSchema)
    .min(1)
    .optional()
    .describe('For cluster-profile: how to log in. The first that a profile offers is used.'),
  secretLabel: text
    .optional()
    .describe(
      'For multicluster-runtime: the label that is "true", if not sigs.k8s.io/multicluster-runtime-kubeconfig.',
    ),
  secretKey: text.optional().describe("For multicluster-runtime: the Secret's key, if not kubeconfig."),
});

export type InventorySettings = z.output<typeof fields>;
export type AllowedPlugin = z.output<typeof pluginSchema>;

type Key = keyof InventorySettings;
const keysByType: Record<InventorySettings['type'], { needs: Key[]; takes: Key[] }> = {
  'cluster-api': { needs: ['namespace'], takes: ['plugins', 'selector', 'trustLabels'] },
  argocd: { needs: ['namespace'], takes: ['plugins', 'selector', 'trustLabels'] },
  'multicluster-runtime': {
    needs: ['namespace'],
    takes: ['plugins', 'selector', 'trustLabels', 'secretLabel', 'secretKey'],
  },
  'cluster-profile': { needs: ['namespace', 'providers'], takes: ['selector', 'trustLabels'] },
  folder: { needs: ['path'], takes: [] },
};

export const inventorySchema = fields.superRefine((settings, context) => {
  const { needs, takes } = keysByType[settings.type];
  const allowed: string[] = ['type', 'prefix', 'labels', ...needs, ...takes];
  for (const key of needs.filter((key) => settings[key] === undefined))
    context.addIssue({ code: 'custom', message: `the type ${settings.type} needs ${key}` });
  for (const [key, value] of Object.entries(settings))
    if (value !== undefined && !allowed.includes(key))
      context.addIssue({ code: 'custom', path: [key], message: `the type ${settings.type} has no such setting` });
});
