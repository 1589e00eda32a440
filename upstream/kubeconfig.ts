/**
 * Reads kubeconfigs by kubectl's rules. `@kubernetes/client-node` cannot stand in: it drops `tokenFile` and `as-groups`,
 * and refuses files that repeat a name.
 */
import { existsSync, readFileSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { delimiter, dirname, resolve } from 'node:path';
import { SettingsError } from '../config/settings-error.ts';
import { decodeText } from '../lib/codec/text.ts';
import { messageOf } from '../lib/kube/status.ts';
import { memoize } from '../lib/memo.ts';
import type { Connection, ExecPlugin } from './connection.ts';
import { isInstalled, notInstalled } from './exec-plugin.ts';
import { connectionFrom, type Surroundings } from './kubeconfig-context.ts';
import {
  checkShape,
  type ClusterFields,
  clusterSchema,
  contextSchema,
  documentSchema,
  type KubeconfigDocument,
  parseKubeconfig,
  type UserFields,
  userSchema,
} from './kubeconfig-document.ts';

export interface Kubeconfig {
  currentContext: string | undefined;
  /** The contexts that can be used. */
  contexts: ReadonlyMap<string, Connection>;
  /** The others, each with the reason. */
  broken: ReadonlyMap<string, string>;
  /** The names of both, in the order of the files. */
  names: readonly string[];
  /** The text of every file that went into it, by path; `undefined` for one that cannot be read. */
  files: ReadonlyMap<string, string | undefined>;
  /** Of several kubeconfigs, those that do not exist. */
  missingFiles: readonly string[];
  /** The plugins that are not installed. */
  missingPlugins: readonly ExecPlugin[];
}

/** With the folder that its relative paths start from, and its name in errors. */
type Document = KubeconfigDocument & { folder: string; subject: string };

/** Paths joined as in `KUBECONFIG`, one path that is never split, or a kubeconfig that a program gave as an object. */
export type KubeconfigSource = string | [string] | Document;

type Folders = Record<'cluster' | 'user', string>;

const maxAliasCount = 100_000;

/** Checks and copies an object, so that later changes to it or to the working directory have no effect. */
export function kubeconfigSource(setting: string | object): KubeconfigSource {
  if (typeof setting === 'string') return setting;
  const subject = 'The kubeconfig object';
  const document = JSON.parse(JSON.stringify(checkShape(documentSchema, setting, subject))) as KubeconfigDocument;
  return { ...document, folder: process.cwd(), subject };
}

const isObject = (source: string | object): source is Document => typeof source === 'object' && !Array.isArray(source);

/** What messages and logs call a kubeconfig. An object holds credentials, so it is never shown. */
export const kubeconfigName = (source: string | object): string =>
  isObject(source) ? 'the kubeconfig object' : [source as string | [string]].join();

/** The connection of a context, or `undefined` if there is none of that name. Throws why a broken one is broken. */
export function usableContext({ contexts, broken }: Kubeconfig, name: string): Connection | undefined {
  const problem = broken.get(name);
  if (problem !== undefined) throw new SettingsError(problem);
  return contexts.get(name);
}

/** The current context, or else the only one. */
export const defaultContext = ({
  currentContext,
  names,
}: Pick<Kubeconfig, 'currentContext' | 'names'>): string | undefined =>
  currentContext ?? (names.length === 1 ? names[0] : undefined);

/**
 * Loads one file, or several joined as in `KUBECONFIG`, where the first to define a name wins and some may be missing.
 * A file that `previous` was loaded from must still exist: to controllers, losing its clusters would look like
 * deletion. For an object, only the files that it names are read.
 */
export async function loadKubeconfig(source: KubeconfigSource, previous?: Kubeconfig): Promise<Kubeconfig> {
  const files = new Map<string, string | undefined>();
  const documents = isObject(source) ? [source] : [];
  const given = typeof source === 'string' ? source.split(delimiter) : isObject(source) ? [] : source;
  const listed = given.flatMap((path) => (path ? resolve(path) : []));
  const absent = listed.filter((path) => !existsSync(path) && previous?.files.get(path) === undefined);
  const missingFiles = absent.length < listed.length ? absent : [];
  for (const path of listed) {
    files.set(path, undefined);
    if (missingFiles.includes(path)) continue;
    const content = await readFile(path)
      .then(decodeText)
      .catch((error: unknown) => Promise.reject(unreadable(`the kubeconfig ${path}: ${messageOf(error)}`)));
    files.set(path, content);
    documents.push({ ...parseKubeconfig(content, path, maxAliasCount), folder: dirname(path), subject: path });
  }

  const names = [...new Set(documents.flatMap(({ contexts }) => contexts.map(({ name }) => name)))];
  if (names.length === 0)
    throw new SettingsError(
      `The kubeconfig ${isObject(source) ? 'object' : kubeconfigName(source)} has no contexts. Add one for each cluster.`,
    );
  const [contexts, broken, missingPlugins] = [
    new Map<string, Connection>(),
    new Map<string, string>(),
    new Set<ExecPlugin>(),
  ];
  for (const name of names) {
    try {
      const { fields, folders } = fieldsOf(documents, name, kubeconfigName(source));
      const surroundings = onDisk(name, folders, { files, previous, missingPlugins, quotesPaths: !isObject(source) });
      contexts.set(name, connectionFrom(`context "${name}"`, fields, surroundings));
    } catch (error) {
      broken.set(name, messageOf(error));
    }
  }
  const currentContext = documents.map((document) => document['current-context']).find(Boolean);
  return { currentContext, contexts, broken, names, files, missingFiles, missingPlugins: [...missingPlugins] };
}

/** A file's times are coarse, so they cannot tell apart two changes within this long. */
const coarseTimeMs = 5000;

/** Changes whenever the file does, or a symbolic link on its path. Undefined if the file is missing or has just changed. */
async function stampOf(path: string): Promise<string | undefined> {
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile() || Date.now() - found.ctimeMs < coarseTimeMs) return undefined;
  return [found.dev, found.ino, found.size, found.mtimeMs, found.ctimeMs].join();
}

/** By path, the stamp with which a file was last found unchanged. A large fleet's kubeconfig is too large to read each second. */
const checkedStamps = memoize((_kubeconfig: Kubeconfig) => new Map<string, string | undefined>());

/** Whether loading it again would give the same. */
export async function isCurrent(kubeconfig: Kubeconfig): Promise<boolean> {
  const { files, missingPlugins } = kubeconfig;
  const checked = checkedStamps(kubeconfig);
  for (const [path, content] of files) {
    const stamp = await stampOf(path);
    if (stamp !== undefined && stamp === checked.get(path)) continue;
    const now = await readFile(path)
      .then(decodeText)
      .catch(() => undefined);
    if (now !== content) return false;
    checked.set(path, stamp);
  }
  return !missingPlugins.some(isInstalled);
}

/** The fields of a context's cluster and user, and the folders of the files that define those two. */
export function fieldsOf(
  documents: readonly Document[],
  name: string,
  where: string,
): { fields: ClusterFields & UserFields; folders: Folders } {
  const find = (kind: 'context' | 'cluster' | 'user', wanted: string) => {
    for (const { subject, folder, [`${kind}s` as const]: entries } of documents) {
      const index = entries.findIndex((entry) => entry.name === wanted);
      const value = (entries[index] as Record<string, unknown> | undefined)?.[kind] ?? {};
      if (index >= 0) return { value, subject, folder, path: [`${kind}s`, index, kind] };
    }
    throw new SettingsError(
      kind === 'context'
        ? `There is no context "${name}" in ${where}.`
        : `Context "${name}" in ${where} names ${kind} "${wanted}", which is not defined. Add it, or remove the context.`,
    );
  };
  const context = find('context', name);
  const named = checkShape(contextSchema, context.value, context.subject, context.path);
  const cluster = find('cluster', named.cluster);
  const user = named.user ? find('user', named.user) : { ...cluster, value: {} };
  return {
    fields: {
      ...checkShape(clusterSchema, cluster.value, cluster.subject, cluster.path),
      ...checkShape(userSchema, user.value, user.subject, user.path),
    },
    folders: { cluster: cluster.folder, user: user.folder },
  };
}

const unreadable = (what: string): Error =>
  new SettingsError(`Cannot read ${what}. Check the path and its permissions.`);

interface Reading {
  files: Map<string, string | undefined>;
  previous: Kubeconfig | undefined;
  missingPlugins: Set<ExecPlugin>;
  /** A program can easily put a key or a token where its path belongs, so an object's paths are not quoted. */
  quotesPaths: boolean;
}

/** Reads what one context names, and notes it so that a change is noticed. */
function onDisk(
  context: string,
  folders: Folders,
  { files, previous, missingPlugins, quotesPaths }: Reading,
): Surroundings {
  return {
    read(field, given) {
      const isCa = field === 'certificate-authority';
      const path = resolve(isCa ? folders.cluster : folders.user, given);
      try {
        const content = files.get(path) ?? decodeText(readFileSync(path));
        files.set(path, content);
        return content;
      } catch (error) {
        files.set(path, undefined);
        const failure = quotesPaths
          ? `${path}: ${messageOf(error)}`
          : `the file that ${field} names: ${(error as NodeJS.ErrnoException).code}`;
        throw unreadable(`the ${isCa ? 'CA' : 'credentials'} of context "${context}", ${failure}`);
      }
    },
    hadTokenFile: (given) => previous?.files.get(resolve(folders.user, given)) !== undefined,
    plugin(named) {
      const command = named.command.includes('/') ? resolve(folders.user, named.command) : named.command;
      const plugin = { ...named, command };
      if (isInstalled(plugin)) return plugin;
      missingPlugins.add(plugin);
      throw new SettingsError(`Context "${context}" cannot log in: ${notInstalled(plugin)}.`);
    },
  };
}
