/** `wildgate bind`: its flags, and its exit code. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { SettingsError } from '../../config/settings-error.ts';
import { type LabelRequirement, parseLabelSelector } from '../../lib/kube/selectors.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { isWorkspaceName } from '../../lib/kube/url.ts';
import { settingsOf, withSettings } from '../settings.ts';
import type { BindFlags, ExportName } from './options.ts';

export function bindCommand(): Command {
  const command = new Command('bind')
    .description('Bind workspaces to an export and accept its claims, or unbind them. Exits 1 if any workspace fails.')
    .argument('<workspace/export>', 'Such as home/cert-manager, or root:org:home/cert-manager on kcp.', parseExport)
    .addOption(new Option('--all', "Every workspace but the export's own.").conflicts(['to', 'selector']))
    .addOption(new Option('--to <a,b>', 'These workspaces, by id or path.').argParser(parseNames).conflicts('selector'))
    .option(
      '--selector <labels>',
      'Workspaces with these labels: from --config on a fleet, and of the Workspace objects on kcp.',
      parseSelector,
    )
    .option(
      '--under <path>',
      "On kcp, the subtree to look in. By default the parent of the export's workspace.",
      parseName,
    )
    .option('--dry-run', 'Show what would happen, and change nothing.')
    .option('--timeout <seconds>', 'How long to wait for each workspace.', parseSeconds, 120)
    .addOption(new Option('--overwrite', "Replace a tenant's own rejections and limits too.").conflicts('remove'))
    .option('--remove', "Unbind. This deletes the export's objects in those workspaces.")
    .option('--keep-data', 'With --remove, on a fleet: keep the objects and their CRDs.')
    .option('--force', 'With --remove: do not wait for the operator, and remove its finalizers.')
    .option('-y, --yes', 'With --remove: do not ask.');

  const settings = ['kubeconfig', 'context', 'backend', 'workspaces', 'upstreamTimeoutSeconds'] as const;
  return withSettings(command, settings).action(async (exported: ExportName, flags: BindFlags) => {
    if (!flags.all && !flags.to && !flags.selector)
      throw new SettingsError('Say which workspaces are meant, with --all, --to or --selector.');
    if (!flags.remove && (flags.keepData || flags.force))
      throw new SettingsError(`${flags.keepData ? '--keep-data' : '--force'} needs --remove.`);
    const { runBind } = await import('./run.ts');
    process.exitCode = (await runBind(exported, flags, await settingsOf(command))) ? 0 : 1;
  });
}

function parseExport(text: string): ExportName {
  const [, workspace = '', name = ''] = /^([^/]+)\/([a-z0-9][-a-z0-9.]*)$/.exec(text) ?? [];
  if (!isWorkspaceName(workspace))
    throw new InvalidArgumentError("Expected a workspace's id or path, a slash, and the name of an APIExport there.");
  return { workspace, name };
}

function parseName(text: string): string {
  if (!isWorkspaceName(text)) throw new InvalidArgumentError(`"${text}" is not a workspace's id or path.`);
  return text;
}

const parseNames = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map((name) => parseName(name.trim())),
];

function parseSelector(text: string): LabelRequirement[] {
  // An empty selector, as from an unset shell variable, would match every workspace.
  if (text.trim() === '') throw new InvalidArgumentError('It is empty. For every workspace, use --all.');
  try {
    return parseLabelSelector(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

function parseSeconds(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Expected a whole number of seconds above 0.');
  return Number(text);
}
