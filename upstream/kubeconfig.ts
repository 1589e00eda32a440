/**
 * Reads kubeconfigs by kubectl's rules. `@kubernetes/client-node` cannot stand in: it drops `tokenFile` and `as-groups`,
 * and refuses files that repeat a name.
 */
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { delimiter, dirname, resolve } from 'node:path';
import { parse, type Tags } from 'yaml';
import { z } from 'zod';
import { SettingsError } from '../config/settings-error.ts';
import { decodeText } from '../lib/codec/text.ts';
import { messageOf } from '../lib/kube/status.ts';
import { checkConnection, type Connection } from './connection.ts';

export interface Kubeconfig {
  currentContext: string | undefined;
  contexts: ReadonlyMap<string, Connection>;
  /** The text of every file that went into it, by path; `undefined` for one of several that is missing. */
  files: ReadonlyMap<string, string | undefined>;
}

/** A kubeconfig holds no numbers, and a context called `1.10` or `007` must keep its name. */
const withoutNumbers = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !/:(int|float)$/.test(tag.tag));
const name = z.union([z.string(), z.boolean()], 'Invalid input: expected string').transform(String);
const optional = <T extends z.ZodType>(type: T) => type.nullish().transform((value) => value ?? undefined);
const text = optional(z.string());
const list = <T extends z.ZodType>(type: T) =>
  z
    .array(type)
    .nullish()
    .transform((value) => value ?? []);

const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': optional(z.boolean()),
  'tls-server-name': text,
  'proxy-url': text,
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-groups': list(z.string()),
  username: text,
  'auth-provider': optional(z.unknown()),
  exec: optional(
    z.object({
      apiVersion: z.string(),
      command: z.string(),
      args: list(name),
      env: list(z.object({ name: z.string(), value: name })),
      provideClusterInfo: optional(z.boolean()),
    }),
  ),
});

const fileSchema = z.object({
  'current-context': optional(name),
  clusters: list(z.object({ name, cluster: clusterSchema })),
  users: list(z.object({ name, user: optional(userSchema) })),
  contexts: list(z.object({ name, context: z.object({ cluster: name, user: optional(name) }) })),
});

/** An entry, and the folder that its relative paths start from. */
type Entry<T> = T & { folder: string };
type Document = Entry<z.infer<typeof fileSchema>>;
/** Reads the file that `field` of an entry names. */
type Read = (path: string, what: string, field: string) => Promise<string>;

/** Paths joined as in `KUBECONFIG`, or a kubeconfig that a program gave as an object. */
export type KubeconfigSource = string | Document;

/** Checks and copies an object, so that later changes to it or to the working directory have no effect. */
export const kubeconfigSource = (setting: string | object): KubeconfigSource =>
  typeof setting === 'string' ? setting : { ...checkShape('The kubeconfig object', setting), folder: process.cwd() };

/** What messages and logs call a kubeconfig. An object holds credentials, so it is never shown. */
export const kubeconfigName = (source: string | object): string =>
  typeof source === 'string' ? source : 'the kubeconfig object';

/**
 * Loads one file, or several joined as in `KUBECONFIG`, where the first to define a name wins and some may be missing.
 * A file that `previous` was loaded from must still exist: to controllers, losing its clusters would look like
 * deletion. For an object, only the files that it names are read.
 */
export async function loadKubeconfig(source: KubeconfigSource, previous?: Kubeconfig): Promise<Kubeconfig> {
  const files = new Map<string, string | undefined>();
  const read: Read = async (path, what, field) => {
    const content = await readFile(path)
      .then(decodeText)
      .catch((error: NodeJS.ErrnoException) => {
        // A program can easily put a key or a token where its path belongs, so an object's paths are not quoted.
        const failure =
          typeof source === 'string' ? `${path}: ${messageOf(error)}` : `the file that ${field} names: ${error.code}`;
        throw new SettingsError(`Cannot read ${what} ${failure}. Check the path and its permissions.`);
      });
    files.set(path, content);
    return content;
  };

  const parsed: Document[] = typeof source === 'string' ? [] : [source];
  const listed =
    typeof source === 'string' ? source.split(delimiter).flatMap((path) => (path ? resolve(path) : [])) : [];
  const missing = listed.filter((path) => !existsSync(path) && previous?.files.get(path) === undefined);
  for (const path of listed) {
    if (missing.includes(path) && missing.length < listed.length) files.set(path, undefined);
    else parsed.push({ ...parseFile(path, await read(path, 'the kubeconfig', 'kubeconfig')), folder: dirname(path) });
  }
  const clusters = parsed.flatMap(({ clusters, folder }) => clusters.map((entry) => ({ ...entry, folder })));
  const users = parsed.flatMap(({ users, folder }) => users.map((entry) => ({ ...entry, folder })));

  const contexts = new Map<string, Connection>();
  for (const { name, context } of parsed.flatMap((file) => file.contexts)) {
    if (contexts.has(name)) continue;
    const cluster = clusters.find((entry) => entry.name === context.cluster);
    const user = users.find((entry) => entry.name === context.user);
    if (!cluster || (context.user && !user)) {
      const lacking = cluster ? `user "${context.user}"` : `cluster "${context.cluster}"`;
      throw new SettingsError(
        `Context "${name}" in ${kubeconfigName(source)} names ${lacking}, which is not defined. Add it, or remove the context.`,
      );
    }
    const connection = {
      ...(await serverOf(name, { ...cluster.cluster, folder: cluster.folder }, read)),
      ...(user?.user && (await credentialsOf(name, { ...user.user, folder: user.folder }, read))),
    };
    checkConnection(name, connection);
    contexts.set(name, connection);
  }
  if (contexts.size === 0)
    throw new SettingsError(
      `The kubeconfig ${typeof source === 'string' ? source : 'object'} has no contexts. Add one for each cluster.`,
    );
  return { currentContext: parsed.map((file) => file['current-context']).find(Boolean), contexts, files };
}

function parseFile(path: string, content: string): z.infer<typeof fileSchema> {
  let document: unknown;
  try {
    document = parse(content, { customTags: withoutNumbers, uniqueKeys: false, merge: true, logLevel: 'error' });
  } catch (error) {
    // Only the first line: the others quote the file, which holds credentials.
    throw new SettingsError(`The kubeconfig ${path} is not valid YAML: ${messageOf(error).split(':\n')[0]}.`);
  }
  return checkShape(path, document ?? {});
}

function checkShape(subject: string, document: unknown): z.infer<typeof fileSchema> {
  const { data, error } = fileSchema.safeParse(document);
  if (data) return data;
  const [issue] = error.issues;
  throw new SettingsError(
    `${subject} is not a valid kubeconfig: ${z.core.toDotPath(issue?.path ?? []) || 'its top level'}: ${issue?.message}.`,
  );
}

async function inlineOrFile(
  data: string | undefined,
  path: string | undefined,
  folder: string,
  read: Read,
  what: string,
  field: string,
): Promise<string | undefined> {
  if (data) return Buffer.from(data, 'base64').toString();
  return path ? read(resolve(folder, path), what, field) : undefined;
}

async function serverOf(
  context: string,
  cluster: Entry<z.infer<typeof clusterSchema>>,
  read: Read,
): Promise<Connection> {
  const url = URL.parse(cluster.server.includes('://') ? cluster.server.trim() : `https://${cluster.server.trim()}`);
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    throw new SettingsError(`The server of context "${context}" is not an http(s) URL. Write it as https://HOST:PORT.`);
  }
  if (cluster['proxy-url']) {
    throw new SettingsError(
      `Context "${context}" sets proxy-url, which is not supported. Run the gateway where it reaches the server directly.`,
    );
  }
  const what = `the CA of context "${context}",`;
  return {
    origin: url.origin,
    basePath: url.pathname.replace(/\/+$/, ''),
    ca: await inlineOrFile(
      cluster['certificate-authority-data'],
      cluster['certificate-authority'],
      cluster.folder,
      read,
      what,
      'certificate-authority',
    ),
    insecure: cluster['insecure-skip-tls-verify'],
    serverName: cluster['tls-server-name'],
  };
}

async function credentialsOf(
  context: string,
  user: Entry<z.infer<typeof userSchema>>,
  read: Read,
): Promise<Partial<Connection>> {
  if (user['auth-provider'] || user.username) {
    throw new SettingsError(
      `Context "${context}" logs in with auth-provider or a password, which is not supported. Use a token, a certificate or an exec plugin.`,
    );
  }
  const { folder, exec } = user;
  const what = `the credentials of context "${context}",`;
  const token = (await inlineOrFile(undefined, user.tokenFile, folder, read, what, 'tokenFile')) ?? user.token;
  return {
    token: token?.trim(),
    cert: await inlineOrFile(
      user['client-certificate-data'],
      user['client-certificate'],
      folder,
      read,
      what,
      'client-certificate',
    ),
    key: await inlineOrFile(user['client-key-data'], user['client-key'], folder, read, what, 'client-key'),
    exec: exec && { ...exec, command: exec.command.includes('/') ? resolve(folder, exec.command) : exec.command },
    as: user.as ? { name: user.as, groups: user['as-groups'] } : undefined,
  };
}
