/** Adds the settings to a command as flags, and loads them when it runs. */
import { type Command, Option } from 'commander';
import type { SettingsInputs } from '../config/load.ts';
import { flagOf, jsonSchema, type Settings } from '../config/schema.ts';

/** Gives a command `--config`, and a flag for each of these settings or for all. */
export function withSettings(command: Command, keys?: readonly (keyof Settings)[]): Command {
  command.option('--config <file>', 'A YAML or JSON file of settings. Flags and WILDGATE_* variables win over it.');
  for (const [key, { type, description = '', default: fallback, isPath, enum: choices }] of Object.entries(
    jsonSchema().properties ?? {},
  )) {
    if (keys && !keys.includes(key as keyof Settings)) continue;
    const value =
      type === 'boolean'
        ? '[true|false]'
        : `<${choices?.join('|') ?? (isPath ? 'path' : type === 'integer' ? 'number' : type === 'object' ? 'yaml' : 'value')}>`;
    const shown = fallback === undefined || type === 'object' ? '' : ` (default: ${JSON.stringify(fallback)})`;
    command.addOption(new Option(`${flagOf(key)} ${value}`, description + shown));
  }
  return command;
}

export async function settingsOf(command: Command): Promise<Settings> {
  const { loadSettings } = await import('../config/load.ts');
  return loadSettings(sourcesOf(command));
}

export async function stateSettingsOf(command: Command): Promise<Omit<Settings, 'kubeconfig'>> {
  const { loadStateSettings } = await import('../config/load.ts');
  return loadStateSettings(sourcesOf(command));
}

export function sourcesOf(command: Command): SettingsInputs {
  const flags = command.opts<{ config?: string }>();
  return { flags, file: flags.config, env: process.env };
}
