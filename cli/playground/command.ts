/** `wildgate playground`: its flags, and the message that it prints once it is ready. */
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { SettingsError } from '../../config/settings-error.ts';
import { interruptSignal, stopWithNpm } from '../signals.ts';
import type { Playground } from './playground.ts';

interface Flags {
  dir: string;
  clusters: number;
  kcp?: boolean;
}

const names = ['home', 'alpha', 'beta', 'gamma', 'delta', 'epsilon', 'zeta', 'eta', 'theta', 'iota'];

export function playgroundCommand(): Command {
  return new Command('playground')
    .description('Run real local clusters, the gateway, a demo export and an example controller.')
    .option(
      '--dir <path>',
      'Where to keep playground/, with the kubeconfig, data and logs. Each run starts afresh.',
      '.wildgate',
    )
    .option('--clusters <number>', 'How many workspaces: home, and tenants that bind its export.', parseCount, 3)
    .option('--kcp', 'Use workspaces in a kcp, from KCP_BIN or PATH, in place of clusters.')
    .action(async ({ dir, clusters, kcp = false }: Flags) => {
      const signal = interruptSignal();
      stopWithNpm();
      const { runPlayground } = await import('./playground.ts');
      await runPlayground({
        dir,
        kcp,
        signal,
        names: names.slice(0, clusters),
        example: [...process.argv.slice(1, 2), 'example'],
        progress: console.error,
        ready: (playground) => console.log(readyMessage(playground, names.slice(1, clusters))),
      }).catch((error: Error) => {
        throw new SettingsError(error.message, { cause: error });
      });
    });
}

function parseCount(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 2 && Number(text) <= names.length) return Number(text);
  throw new InvalidArgumentError(`Expected a number from 2 to ${names.length}.`);
}

function readyMessage(
  { url, refusal, console: link, kubeconfig, kubectl, data }: Playground,
  tenants: string[],
): string {
  const run = `${quoted(kubectl)} --kubeconfig ${quoted(kubeconfig)}`;
  return `
Ready in ${process.uptime().toFixed(1)} s. One controller that knows nothing of workspaces serves the Widget "demo" in ${new Intl.ListFormat('en').format(tenants)}.
Its webhook judges every tenant's Widgets. It has just told ${tenants[0]}:

  ${refusal}

  Gateway     ${url}
  Kubeconfig  ${kubeconfig}
  Logs        ${data}
  State       ${join(data, 'state')}, as --state-dir for \`wildgate each\` and \`wildgate kubeconfig\`

Try these in another terminal:

  # Every tenant's Widgets in one list
  ${run} get widgets -A

  # Change one, as its tenant
  ${run} --context alpha patch widget demo --type merge -p '{"spec":{"colour":"green"}}'

  # What the controller sees: one ordinary cluster
  ${run} --context flat get widgets,configmaps -A

The console is at this link. Your browser will ask you to trust the gateway's own certificate.

  ${link}

Ctrl-C stops everything.`;
}

const quoted = (word: string): string => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
