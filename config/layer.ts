/** A layer of settings: those from the flags, the environment or the config file. */
import { homedir } from 'node:os';
import { delimiter, resolve } from 'node:path';
import { parse } from 'yaml';
import type { SettingInfo } from './schema.ts';

export type Values = Record<string, unknown>;
export type Path = readonly PropertyKey[];

/** One layer's values. `locate` names a setting for an error message, by its flag, variable or line. */
export interface Layer {
  values: Values;
  locate(path: Path): string;
}

/**
 * Parses a setting given as text: paths are relative to `folder`, lists are split at commas, and other non-strings are
 * YAML. Text that cannot be parsed is returned as it is, for the schema to reject.
 */
export function fromText(key: string, text: string, { type, isPath }: SettingInfo, folder: string): unknown {
  if (isPath) {
    const paths = key === 'kubeconfig' ? text.split(delimiter) : [text];
    return paths.flatMap((path) => (path ? resolve(folder, path.replace(/^~(?=\/|$)/, homedir)) : [])).join(delimiter);
  }
  if (type === 'string') return text;
  if (type === 'array' && !text.startsWith('[')) return text.split(',').map((part) => part.trim());
  if (type === 'boolean' && (text === '1' || text === '0')) return text === '1';
  try {
    return parse(text, { logLevel: 'error' });
  } catch {
    return text;
  }
}
