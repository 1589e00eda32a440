/** Merges the layers of settings and validates the result. */
import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { fileLayer } from './file.ts';
import { fromText, type Layer, type Path, type Values } from './layer.ts';
import {
  flagOf,
  isRecord,
  jsonSchema,
  programSchema,
  type SettingInfo,
  type Settings,
  settingsSchema,
  variableOf,
} from './schema.ts';
import { SettingsError } from './settings-error.ts';

export interface SettingsInputs {
  /** By config key, as the command line gave them. */
  flags: Values;
  file: string | undefined;
  env: NodeJS.ProcessEnv;
}

/** A flag wins over a variable, and that over the file. `KUBECONFIG` comes last. */
export async function loadSettings(sources: SettingsInputs): Promise<Settings> {
  const fallback = {
    values: sources.env.KUBECONFIG ? { kubeconfig: sources.env.KUBECONFIG } : {},
    locate: () => 'KUBECONFIG',
  };
  return checkPairs(parse(settingsSchema, [fallback, ...(await layersOf(sources))]));
}

/** For commands that only use the state folder, and need no upstream. */
export async function loadStateSettings(sources: SettingsInputs): Promise<Omit<Settings, 'kubeconfig'>> {
  return parse(settingsSchema.partial({ kubeconfig: true }), await layersOf(sources));
}

/** Validates the settings that a program passes to `createGateway`. */
export function parseSettings(config: unknown): Settings {
  if (!isRecord(config))
    throw new SettingsError("The config must be an object of settings, such as { kubeconfig: 'fleet.kubeconfig' }.");
  return checkPairs(
    parse(programSchema, [{ values: config, locate: (path) => `The setting ${z.core.toDotPath(path)}` }]),
  );
}

function checkPairs(settings: Settings): Settings {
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

async function layersOf({ flags, file, env }: SettingsInputs): Promise<Layer[]> {
  refuseMisspelt(env);
  const layers = [
    textLayer((key) => env[variableOf(key)] || undefined, variableOf),
    textLayer((key) => flags[key], flagOf),
  ];
  const path = file ?? env.WILDGATE_CONFIG;
  return path ? [await fileLayer(path), ...layers] : layers;
}

function textLayer(read: (key: string) => unknown, name: (key: string) => string): Layer {
  const values: Values = {};
  for (const [key, info] of Object.entries(jsonSchema().properties ?? {})) {
    const value = read(key);
    if (value !== undefined) values[key] = typeof value === 'string' ? fromText(key, value, info, '.') : value;
  }
  return { values, locate: ([key, ...rest]) => [name(String(key)), z.core.toDotPath(rest)].filter(Boolean).join(' ') };
}

/** Refuses only near misses, because Kubernetes sets WILDGATE_PORT and the like for any Service called wildgate. */
function refuseMisspelt(env: NodeJS.ProcessEnv): void {
  const known = ['config', ...keysAt([])].map(variableOf);
  for (const name of Object.keys(env).filter((name) => name.startsWith('WILDGATE_') && !known.includes(name))) {
    const nearest = closest(name, known);
    if (distance(name, nearest) <= 2) throw new SettingsError(`${name} is not a setting. Did you mean ${nearest}?`);
  }
}

function parse<T>(schema: z.ZodType<T>, layers: readonly Layer[]): T {
  const { data, error } = schema.safeParse(Object.assign({}, ...layers.map(({ values }) => values)));
  const issue = error?.issues.find(({ code }) => code === 'unrecognized_keys') ?? error?.issues[0];
  if (!issue) return data as T;

  const unknownKey = issue.code === 'unrecognized_keys' ? issue.keys[0] : undefined;
  const path = unknownKey === undefined ? issue.path : [...issue.path, unknownKey];
  const key = String(path[0]);
  const layer = layers.findLast(({ values }) => (unknownKey === undefined ? values[key] !== undefined : key in values));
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
