/** A kubeconfig's text and shape. An entry's content is checked only when a context uses it, so it can break no other. */
import { Lexer, parseDocument, type Tags } from 'yaml';
import { z } from 'zod';
import { SettingsError } from '../config/settings-error.ts';
import { kubernetesYaml } from '../lib/codec/yaml.ts';
import { messageOf } from '../lib/kube/status.ts';

export const execExtension = 'client.authentication.k8s.io/exec';

const name = z.union([z.string(), z.boolean()], 'Invalid input: expected string').transform(String);
const optional = <T extends z.ZodType>(type: T) => type.nullish().transform((value) => value ?? undefined);
const text = optional(name.transform((value) => value || undefined));
const list = <T extends z.ZodType>(type: T) =>
  z
    .array(type)
    .nullish()
    .transform((value) => value ?? []);
/** kubectl reads YAML 1.1, which has more words for true and false. */
const flag = optional(
  z.union(
    [z.boolean(), z.stringbool({ truthy: ['true', 'yes', 'y', 'on'], falsy: ['false', 'no', 'n', 'off'] })],
    'Invalid input: expected true or false',
  ),
);

export const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: list(z.object({ name, extension: z.unknown().optional() })),
});

export const userSchema = z.object({
  token: text,
  tokenFile: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  as: text,
  'as-uid': text,
  'as-groups': list(name),
  'as-user-extra': optional(z.record(z.string(), list(name))),
  username: text,
  password: text,
  'auth-provider': optional(z.unknown()),
  exec: optional(
    z.object({
      apiVersion: z.string(),
      command: name,
      args: list(name),
      env: list(z.object({ name, value: text.transform((value) => value ?? '') })),
      provideClusterInfo: flag,
      installHint: text,
    }),
  ),
});

export const contextSchema = z.object({ cluster: name, user: text });

const entryName = text.transform((value) => value ?? '');
const content = z.unknown().optional();

export const documentSchema = z.object({
  'current-context': text,
  clusters: list(z.object({ name: entryName, cluster: content })),
  users: list(z.object({ name: entryName, user: content })),
  contexts: list(z.object({ name: entryName, context: content })),
});

export type ClusterFields = z.infer<typeof clusterSchema>;
export type UserFields = z.infer<typeof userSchema>;
export type KubeconfigDocument = z.infer<typeof documentSchema>;

/** Checks the part of a kubeconfig at `path`. The error quotes no value. */
export function checkShape<T>(schema: z.ZodType<T>, value: unknown, subject: string, path: PropertyKey[] = []): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  const where = z.core.toDotPath([...path, ...(issue?.path ?? [])]) || 'its top level';
  throw new SettingsError(`${subject} is not a valid kubeconfig: ${where}: ${issue?.message}.`);
}

/** A context called `1.10` or `007` must keep its name. */
const withoutNumbers = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !/:(int|float)$/.test(tag.tag));

/** Reads the first document, as kubectl does. `maxAliasCount` bounds the aliases, and how often they may repeat one value. */
export function parseKubeconfig(source: string, subject: string, maxAliasCount: number): KubeconfigDocument {
  // Counted first, since the library's own check takes time by the square of their number.
  if ([...new Lexer().lex(source)].filter((token) => token.startsWith('*')).length > maxAliasCount)
    throw new SettingsError(`The kubeconfig ${subject} has more than ${maxAliasCount} YAML aliases.`);
  const read = (options: Parameters<typeof parseDocument>[1]): KubeconfigDocument => {
    const document = parseDocument(source, { ...options, uniqueKeys: false, prettyErrors: false, logLevel: 'error' });
    const invalid = (why: string): Error => new SettingsError(`The kubeconfig ${subject} is not valid YAML: ${why}.`);
    const error = document.errors.find(({ code }) => code !== 'MULTIPLE_DOCS');
    // Only the code: the library's message may quote the text, which holds credentials.
    if (error) {
      const line = source.slice(0, error.pos[0]).split('\n').length;
      throw invalid(`${error.code.toLowerCase().replaceAll('_', ' ')} at line ${line}`);
    }
    try {
      return (document.toJS({ maxAliasCount }) ?? {}) as KubeconfigDocument;
    } catch (error) {
      throw invalid(messageOf(error).split(':')[0] ?? '');
    }
  };
  const document = checkShape(documentSchema, read({ customTags: withoutNumbers, merge: true }), subject);
  if (!source.includes(execExtension)) return document;

  // A plugin gets its extension as JSON, with the numbers and booleans that kubectl would read in it.
  const typed = read({ ...kubernetesYaml, intAsBigInt: false });
  const clusters = document.clusters.map((entry, index) => {
    const { extensions } = (typed.clusters[index]?.cluster ?? {}) as { extensions?: unknown };
    return extensions ? { ...entry, cluster: { ...(entry.cluster as object), extensions } } : entry;
  });
  return { ...document, clusters };
}
