/** The schema of all settings. Flags, `WILDGATE_*` variables and the reference page are generated from it. */
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { flatSchema } from './flat.ts';
import { contextsSchema, inventorySchema } from './inventory.ts';
import type { KubeconfigObject } from './kubeconfig-object.ts';
import { trafficSchema } from './traffic.ts';

const text = z.string().min(1);
/** A path setting. In a config file, it is relative to that file's folder. */
const path = (description: string) => text.meta({ description, isPath: true });
const count = (fallback: number, description: string) =>
  z.number().int().positive().default(fallback).describe(description);
const httpsUrl = z.url({ protocol: /^https$/, error: 'expected an https:// URL' });

const listenPattern = /^(?:\[(?<v6>[0-9a-f:.]+)\]|(?<host>[\w.-]*)):(?<port>\d{1,5})$/i;

/** An empty host is every interface, as in Go. */
export function parseListen(listen: string): { host: string; port: number } | undefined {
  const { v6, host, port } = listenPattern.exec(listen)?.groups ?? {};
  return Number(port) <= 65535 ? { host: v6 ?? (host || '0.0.0.0'), port: Number(port) } : undefined;
}

export const defaultStateDir = (): string =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'wildgate');

export const settingsSchema = z.strictObject({
  kubeconfig: path('The kubeconfig of the upstream. Several files are joined as in KUBECONFIG.'),
  context: text.optional().describe("The context that is home, in place of the kubeconfig's current one."),
  contexts: contextsSchema
    .optional()
    .describe(
      'On a fleet, the contexts to enrol beside home: names or globs, and exclusions that start with !. By default all.',
    ),
  inventory: z
    .array(inventorySchema)
    .default([])
    .describe('On a fleet, where further members are found: in objects in home, or in a folder.'),
  backend: z
    .enum(['kcp', 'fleet'])
    .optional()
    .describe('Overrides the detection, which takes a server URL whose path is /clusters/<workspace> for kcp.'),
  shardContext: text
    .optional()
    .describe(
      "On kcp, the context whose CA and credentials reach the shards, if the front-proxy's do not. If it may read their wildcards, a subtree takes one watch for each shard.",
    ),
  subtreeLabelLevels: z
    .number()
    .int()
    .min(0)
    .default(1)
    .describe(
      "How many levels below a subtree's home no tenant can label Workspaces. Further down, labels can only narrow a selector.",
    ),
  manageFleet: z
    .boolean()
    .default(false)
    .describe('On a fleet, installs the CRDs for exports and lifecycles in every cluster, and runs their binder.'),
  workspaces: z
    .record(
      text,
      z.strictObject({
        id: z
          .string()
          .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, 'expected lower-case letters and digits, with single dashes between')
          .optional()
          .describe('On a fleet, its workspace id.'),
        labels: z.record(text, z.string()).optional().describe('The labels of its Member.'),
        required: z
          .boolean()
          .optional()
          .describe('On a fleet, it counts as down while it is broken, and is never left out.'),
      }),
    )
    .default({})
    .describe(
      "Settings for single workspaces: by context name or an inventory entry's key on a fleet, by path or id on kcp.",
    ),
  shardPins: z
    .record(text, z.number().int().nonnegative())
    .default({})
    .describe('Workspaces, by id or path, that belong to the controller shard of this number whatever their hash.'),
  traffic: trafficSchema
    .prefault({})
    .describe('Rate limits, breakers and injected faults. Changes in the config file apply without a restart.'),
  flat: flatSchema.prefault({}).describe('Placement and references in the flat view.'),
  webhookWorkspaces: z
    .array(text)
    .optional()
    .describe('The workspaces, by id or path, whose webhooks apply to the tenants of their exports. By default home.'),
  webhookServices: z
    .enum(['dns', 'port-forward'])
    .optional()
    .describe(
      "How a webhook's Service is reached. By default by DNS if the gateway runs in a Pod of that cluster, and else by a port-forward.",
    ),

  listen: text
    .refine((value) => parseListen(value) !== undefined, 'expected HOST:PORT, such as 127.0.0.1:8443')
    .default('127.0.0.1:8443')
    .describe('The address to serve on. Port 0 takes a free one.'),
  workers: z
    .number()
    .int()
    .positive()
    .max(64)
    .default(1)
    .describe('How many processes share that address, up to 64. Each can use one core. Only for the serve command.'),
  externalUrl: httpsUrl
    .optional()
    .describe('The URL at which clients reach the gateway. Kubeconfigs and the serving certificate name it.'),
  stateDir: path(
    'Where the CA, the serving certificate and the keys are kept. By default wildgate in the XDG state folder.',
  ).optional(),
  keysFile: path(
    'The keys that sign tokens and cursors, in place of keys.json in the state folder. Replicas share it.',
  ).optional(),
  tlsCertFile: path("A serving certificate, in place of the gateway's own.").optional(),
  tlsKeyFile: path('The key of that certificate.').optional(),
  tlsCaFile: path('The CA of that certificate, for kubeconfigs. Without it they trust the system.').optional(),

  clientCaFile: path('Accepts client certificates that this CA has signed.').optional(),
  upstreamTokens: z
    .boolean()
    .default(true)
    .describe("Accepts tokens that the kubeconfig's current context vouches for."),
  podKubeconfig: path(
    "The cluster that runs published operators, if that is not home. It reviews their Pods' tokens, and has their Services.",
  ).optional(),
  oidcIssuer: httpsUrl.optional().describe('Accepts ID tokens of this OpenID Connect issuer.'),
  oidcAudience: text.optional().describe('The audience that those tokens must have.'),
  oidcCaFile: path("The issuer's CA, if the system does not trust it.").optional(),
  oidcAlgorithms: z
    .array(z.enum(['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'ES256', 'ES384', 'ES512', 'EdDSA']))
    .min(1)
    .default(['RS256', 'ES256'])
    .describe('The signatures that are accepted.'),
  oidcUsernameClaim: text.default('sub').describe("The claim with the user's name."),
  oidcGroupsClaim: text.default('groups').describe("The claim with the user's groups."),
  oidcPrefix: z.string().default('oidc:').describe('Goes before the name and each group.'),

  logLevel: z.enum(['silent', 'error', 'warn', 'info', 'debug']).default('info').describe('Audit lines are at info.'),
  alwaysBookmarks: z
    .boolean()
    .default(false)
    .describe('Sends bookmarks to watches that did not ask for them, which saves such clients a relist.'),
  heartbeatSeconds: count(
    60,
    'How often each upstream watch is renewed, or on a large fleet checked. One that has gone mute is replaced after 1.25 times this, plus a second.',
  ),
  upstreamTimeoutSeconds: count(35, 'How long an upstream may stay silent on anything but a watch, a log or a tunnel.'),
  listTimeoutSeconds: count(
    30,
    'How long an upstream may take for one page of a list. All its pages together may take ten times that.',
  ),
  recheckSeconds: count(
    30,
    "How long the gateway believes a fleet member's right to bind or use, and a caller's right to enter a subtree's workspace.",
  ),
  idleSeconds: count(300, 'How long an unused virtual workspace is still followed.'),
  watchCacheBytes: z
    .number()
    .int()
    .nonnegative()
    .default(256 * 2 ** 20)
    .describe('The memory for the objects of shared watches. 0 switches the watch cache off.'),
  watchCacheSeconds: count(300, 'How long a resource stays in the watch cache after its last watcher.'),
  watchCacheExcludes: z
    .array(
      z
        .string()
        .regex(
          /^[a-z0-9-]+(\.[a-z0-9-]+)*$/,
          'expected a plural in lower case, such as secrets or leases.coordination.k8s.io',
        ),
    )
    .default([])
    .describe('Resources that stay out of the watch cache, such as secrets or leases.coordination.k8s.io.'),
  budgetBytes: count(
    128 * 2 ** 20,
    'The memory for answers that are read from upstreams and not yet sent. One answer may take a quarter of it.',
  ),
  maxQueuedReads: count(10_000, 'The most upstream reads that may wait for that memory. Past it, new lists get 429.'),
  maxBodyBytes: count(3 * 1024 * 1024, 'The largest request body.'),
  maxDepth: count(200, 'The deepest nesting in a request body.'),
  maxHeaderBytes: count(64 * 1024, 'The most bytes of URL and headers. A cursor takes up to 32 for each source.'),
  maxSources: count(1000, 'The most sources in one list or watch.'),
  maxWatchesPerCaller: count(5000, 'The most watches, logs and tunnels that one user or token may have open.'),
  maxReviewsPerMember: count(100, 'The most webhook calls that one workspace may have under way.'),
  maxVirtualWorkspaces: count(
    256,
    'The most exports, lifecycles and subtrees followed at once. An idle one makes room.',
  ),
  maxSubtreeCallers: count(
    200,
    'The most callers with their own RBAC that use one subtree at once. An idle one makes room.',
  ),
});

/** False for null, and for arrays, buffers, URLs and promises too. */
export const isRecord = (value: unknown): value is Record<string, unknown> =>
  Object.prototype.toString.call(value) === '[object Object]';

/** Detects a kubeconfig's text given in place of its path. An error that quoted that "path" would leak credentials. */
const isKubeconfigText = (value: string): boolean => /\n|^\s*\{\s*"/.test(value);

/** The settings as a program may give them. The content of a kubeconfig object is checked when it is loaded. */
export const programSchema = settingsSchema.extend({
  kubeconfig: z.custom<string | KubeconfigObject>(
    (value) => isRecord(value) || (typeof value === 'string' && value !== '' && !isKubeconfigText(value)),
    "expected a kubeconfig's path, or its content parsed into an object",
  ),
});

export type Settings = z.output<typeof programSchema>;
export type Config = z.input<typeof programSchema>;

const kebab = (key: string): string => key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

export const flagOf = (key: string): string => `--${kebab(key)}`;
export const variableOf = (key: string): string => `WILDGATE_${kebab(key).replaceAll('-', '_').toUpperCase()}`;

export interface SettingInfo {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  isPath?: boolean;
  required?: string[];
  properties?: Record<string, SettingInfo>;
  items?: SettingInfo;
  additionalProperties?: SettingInfo | boolean;
}

let cachedJsonSchema: SettingInfo | undefined;

export const jsonSchema = (): SettingInfo =>
  (cachedJsonSchema ??= z.toJSONSchema(settingsSchema, { io: 'input' }) as SettingInfo);
