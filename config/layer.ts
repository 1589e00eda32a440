import { homedir } from 'node:os';
import { delimiter, resolve } from 'node:path';
import { parse } from 'yaml';
import type { SettingInfo } from './schema.ts';

export type Values = Record<string, unknown>;
export type Path = readonly PropertyKey[];

/** Settings from one place, and how to point at one of them there. */
export interface Layer {
  values: Values;
  locate(path: Path): string;
}

/**
 * Reads a setting that came as text: paths count from `folder`, lists are split at commas, and all but strings is YAML.
 * What cannot be read stays text, for the schema to refuse.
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
