/** Argo CD's cluster Secrets. */
import { z } from 'zod';
import type { InventorySettings } from '../../../config/inventory.ts';
import type { Live } from '../../../lib/async/live.ts';
import { memoize } from '../../../lib/memo.ts';
import type { Connection } from '../../../upstream/connection.ts';
import { clusterSchema, userSchema } from '../../../upstream/kubeconfig-document.ts';
import { accessBy, type Entry, type InventoryState } from './inventory.ts';
import { asInventory, entryIn, followSecrets, type Reading, type Secret, subjectOf, valueOf } from './objects.ts';
import { onlyListed, untrustedConnection } from './untrusted.ts';

const typeLabel = 'argocd.argoproj.io/secret-type';
/** What Argo CD calls the cluster that it runs in. */
const inCluster = 'https://kubernetes.default.svc';

const text = z.string().nullish();
const configSchema = z.object({
  username: text,
  password: text,
  bearerToken: text,
  proxyUrl: text,
  disableCompression: z.boolean().nullish(),
  tlsClientConfig: z
    .object({ insecure: z.boolean().nullish(), serverName: text, certData: text, keyData: text, caData: text })
    .nullish(),
  awsAuthConfig: z.object({ clusterName: text, roleARN: text, profile: text }).nullish(),
  execProviderConfig: z
    .object({
      command: z.string(),
      args: z.array(z.string()).nullish(),
      env: z.record(z.string(), z.string()).nullish(),
      apiVersion: z.string(),
    })
    .nullish(),
});
type ArgoConfig = z.infer<typeof configSchema>;

export const followArgoCd = (reading: Reading): Live<InventoryState> =>
  asInventory(
    followSecrets(reading, `${typeLabel}=cluster`),
    memoize((secret: Secret) => entryOf(secret, reading.settings)),
  );

const textOf = (secret: Secret, key: string): string =>
  Buffer.from(secret.data?.[key] ?? '', 'base64')
    .toString()
    .trim();

function entryOf(secret: Secret, settings: InventorySettings): Entry {
  const { name, labels: { [typeLabel]: _type, ...labels } = {} } = secret.metadata;
  // A project's members can add and edit its clusters through Argo CD's API.
  const ownerIsTenant = textOf(secret, 'project') !== '';
  const access = accessBy(() => connectionOf(secret, settings));
  return {
    ...entryIn(settings, { name, labels, ownerIsTenant }, access),
    name: textOf(secret, 'name') || name,
    isHome: textOf(secret, 'server').replace(/\/+$/, '') === inCluster,
  };
}

function connectionOf(secret: Secret, { plugins }: InventorySettings): Connection {
  const subject = subjectOf('Secret', secret);
  if (/[^\s,]/.test(textOf(secret, 'namespaces')))
    throw new Error(`${subject} confines Argo CD to some namespaces, and a member is a whole cluster.`);
  const config = configOf(secret);
  const { tlsClientConfig: tls, username, password, bearerToken: token } = config;
  const exec = pluginOf(config);
  const cluster = clusterSchema.parse({
    server: valueOf(secret, 'server').toString(),
    'certificate-authority-data': tls?.caData,
    'insecure-skip-tls-verify': tls?.insecure,
    'tls-server-name': tls?.serverName,
    'proxy-url': config.proxyUrl,
    'disable-compression': config.disableCompression,
  });
  const user = userSchema.parse({
    'client-certificate-data': tls?.certData,
    'client-key-data': tls?.keyData,
    // Unlike in a kubeconfig, a plugin wins over a token.
    ...(exec ? { exec } : { token, username, password }),
  });
  return untrustedConnection(subject, { ...cluster, ...user }, onlyListed(subject, plugins));
}

function configOf(secret: Secret): ArgoConfig {
  try {
    return configSchema.parse(JSON.parse(textOf(secret, 'config') || '{}'));
  } catch (error) {
    // The parser's own message quotes the text.
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const why = issue ? `${z.core.toDotPath(issue.path) || 'its top level'}: ${issue.message}` : 'it is not JSON';
    throw new Error(`The config in ${subjectOf('Secret', secret)} is not valid: ${why}.`);
  }
}

function pluginOf({ awsAuthConfig: aws, execProviderConfig: given }: ArgoConfig): object | undefined {
  if (!aws)
    return given
      ? { ...given, env: Object.entries(given.env ?? {}).map(([name, value]) => ({ name, value })) }
      : undefined;
  const flags = { '--cluster-name': aws.clusterName, '--role-arn': aws.roleARN, '--profile': aws.profile };
  const args = ['aws', ...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, value] : []))];
  return { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'argocd-k8s-auth', args };
}
