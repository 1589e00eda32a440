import { readFile } from 'node:fs/promises';
import { delimiter, dirname, resolve } from 'node:path';
import { closest } from 'fastest-levenshtein';
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import { SettingsError } from '../kube/settings-error.ts';
import { messageOf } from '../kube/status.ts';
import { decodeText } from '../kube/text.ts';
import { flagOf, jsonSchema, type SettingInfo, type Settings, settingsSchema, variableOf } from './schema.ts';

type Values = Record<string, unknown>;
type Path = readonly PropertyKey[];

/** Settings from one place, and how to point at one of them there. */
interface Layer {
  values: Values;
  locate(path: Path): string;
}

export interface Sources {
  /** By config key, as the command line gave them. */
  flags: Values;
  file: string | undefined;
  env: NodeJS.ProcessEnv;
}

/** A flag wins over a variable, and that over the file. `KUBECONFIG` comes last. */
export async function loadSettings(sources: Sources): Promise<Settings> {
  const fallback = {
    values: sources.env.KUBECONFIG ? { kubeconfig: sources.env.KUBECONFIG } : {},
    locate: () => 'KUBECONFIG',
  };
  return checked(parse(settingsSchema, [fallback, ...(await layersOf(sources))]));
}

/** For commands that only use the state folder, and need no upstream. */
export async function loadStateSettings(sources: Sources): Promise<Omit<Settings, 'kubeconfig'>> {
  return parse(settingsSchema.partial({ kubeconfig: true }), await layersOf(sources));
}

/** Settings that a program hands over. */
export const parseSettings = (config: object): Settings =>
  checked(
    parse(settingsSchema, [{ values: config as Values, locate: (path) => `The setting ${z.core.toDotPath(path)}` }]),
  );

function checked(settings: Settings): Settings {
  const pairs = [
    ['tlsCertFile', 'tlsKeyFile'],
    ['oidcIssuer', 'oidcAudience'],
  ] as const;
  for (const [a, b] of pairs) {
    if (!settings[a] !== !settings[b])
      throw new SettingsError(`${flagOf(a)} and ${flagOf(b)} go together. Give both, or neither.`);
  }
  return settings;
}

async function layersOf({ flags, file, env }: Sources): Promise<Layer[]> {
  const known = Object.entries(jsonSchema().properties ?? {});
  const fromText = (read: (key: string) => unknown, name: (key: string) => string): Layer => ({
    values: Object.fromEntries(
      known.flatMap(([key, info]) => (read(key) === undefined ? [] : [[key, typed(read(key), info)]])),
    ),
    locate: ([key, ...rest]) => [name(String(key)), z.core.toDotPath(rest)].filter(Boolean).join(' '),
  });
  const layers = [
    fromText((key) => env[variableOf(key)] || undefined, variableOf),
    fromText((key) => flags[key], flagOf),
  ];
  const path = file ?? env.WILDGATE_CONFIG;
  return path ? [await fileLayer(path), ...layers] : layers;
}

/** Flags and variables are text. Numbers and switches are read as such, lists split at commas, and the rest is YAML. */
function typed(value: unknown, { type }: SettingInfo): unknown {
  if (typeof value !== 'string' || type === 'string') return value;
  if (type === 'array') return value.split(',').map((part) => part.trim());
  if (type === 'boolean' && (value === '1' || value === '0')) return value === '1';
  const document = parseDocument(value);
  return document.errors.length > 0 ? value : document.toJS();
}

async function fileLayer(path: string): Promise<Layer> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new SettingsError(
      `Cannot read the config file ${path}: ${messageOf(error)}. Check the path and its permissions.`,
    );
  });
  const lineCounter = new LineCounter();
  const document = parseDocument(decodeText(bytes), { lineCounter, prettyErrors: false, merge: true });
  const line = (offset: number): string => `${path}:${lineCounter.linePos(offset).line}`;
  const [error] = document.errors;
  if (error) throw new SettingsError(`${line(error.pos[0])} is not valid YAML or JSON: ${error.message}.`);
  if (document.contents && !isMap(document.contents) && document.toJS() !== null) {
    throw new SettingsError(`${path} must be a map of settings, such as "listen: 127.0.0.1:8443".`);
  }

  const { $schema: _forEditors, ...values } = (document.toJS() ?? {}) as Values;
  for (const [key, { isPath }] of Object.entries(jsonSchema().properties ?? {})) {
    const value = values[key];
    if (value === null) delete values[key];
    if (isPath && typeof value === 'string' && value)
      values[key] = value
        .split(delimiter)
        .map((each) => resolve(dirname(path), each))
        .join(delimiter);
  }
  return { values, locate: (keys) => `${line(offsetOf(document, keys))}: ${z.core.toDotPath(keys)}` };
}

/** Where the deepest key of `path` that exists stands. */
function offsetOf(document: Document, path: Path): number {
  if (path.length === 0) return 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const pair = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))
    : undefined;
  const node = pair?.key ?? document.getIn(path, true);
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1));
}

function parse<T>(schema: z.ZodType<T>, layers: readonly Layer[]): T {
  const { data, error } = schema.safeParse(Object.assign({}, ...layers.map(({ values }) => values)));
  const issue = error?.issues.find(({ code }) => code === 'unrecognized_keys') ?? error?.issues[0];
  if (!issue) return data as T;

  const unknownKey = issue.code === 'unrecognized_keys' ? issue.keys[0] : undefined;
  const path = unknownKey === undefined ? issue.path : [...issue.path, unknownKey];
  const key = String(path[0]);
  const layer = layers.findLast(({ values }) => values[key] !== undefined);
  if (!layer)
    throw new SettingsError(
      `No ${key} is given. Pass ${flagOf(key)}, set ${variableOf(key)}, or put it in the config file.`,
    );
  if (unknownKey === undefined)
    throw new SettingsError(`${layer.locate(path)} is not valid: ${issue.message.replace(/^Invalid \w+: /, '')}.`);
  throw new SettingsError(
    `${layer.locate(path)} is not a setting. Did you mean ${closest(unknownKey, keysAt(issue.path))}?`,
  );
}

function keysAt(path: Path): string[] {
  let info: SettingInfo | undefined = jsonSchema();
  for (const key of path) {
    const others: SettingInfo['additionalProperties'] = info?.additionalProperties;
    info = info?.properties?.[String(key)] ?? info?.items ?? (typeof others === 'object' ? others : undefined);
  }
  return Object.keys(info?.properties ?? {});
}
