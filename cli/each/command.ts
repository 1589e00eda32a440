/** `wildgate each`: runs a copy of a command for each member. */
import { Command, InvalidArgumentError } from 'commander';
import { parseDuration, parseServer, parseShard, repeatable } from '../kubeconfig.ts';
import { stateSettingsOf, withSettings } from '../settings.ts';
import { interruptSignal, stopWithNpm } from '../signals.ts';
import type { EachFlags } from './run.ts';

const help = `
Each copy gets KUBECONFIG and WILDGATE_WORKSPACE. In the command, {workspace} becomes the member's id,
and {port} a free port on 127.0.0.1. For further ports there are {port2} to {port9}.

Example:
  wildgate each /services/apiexport/home/widgets --when widgets -- ./operator --metrics=127.0.0.1:{port}`;

export function eachCommand(): Command {
  const command = new Command('each')
    .description('Run a copy of a command for each member, with a KUBECONFIG that is confined to that member.')
    .usage('<path> [options] -- <command...>')
    .argument('<path>', 'A virtual workspace, such as / or /services/apiexport/<workspace>/<export>.')
    .argument('<command...>', 'The program and its arguments.')
    .option('--when <resource>', 'Run a copy only while its member has such an object. Can be repeated.', resources)
    .option('--max <n>', 'Run at most this many copies. Other members wait their turn.', parseCount)
    .option('--grace <duration>', 'How long a copy has between SIGTERM and SIGKILL. (default: 5s)', parseDuration)
    .option('--server <url>', 'Where the gateway is reached. By default, where it last listened.', parseServer)
    .option('--ttl <duration>', 'How long a token lasts. It is renewed halfway. (default: 24h)', parseDuration)
    .option('--name <name>', 'Logs and traffic rules call the tokens wildgate:token:<name>. (default: each)')
    .option('--as <user>', "Act as this user, under upstream RBAC, and not with the gateway's own rights.")
    .option('--as-group <group>', 'A group of that user. Can be repeated.', repeatable)
    .option('--workspace <id or path>', 'Run a copy only for this member. Can be repeated.', repeatable)
    .option('--home-namespace <namespace>', "The operator's own namespace in home. Can be repeated.", repeatable)
    .option('--read-only', 'Refuse writes, exec, attach, port-forward and proxy.')
    .option('--shard <i/n>', 'Serve only share I, counted from 0, of N shares of the members.', parseShard)
    .addHelpText('after', help);

  return withSettings(command, ['stateDir', 'keysFile', 'tlsCaFile']).action(
    async (path: string, words: string[], flags: EachFlags) => {
      const signal = interruptSignal();
      stopWithNpm();
      const settings = await stateSettingsOf(command);
      const { runEach } = await import('./run.ts');
      await runEach(settings, path, words, flags, signal);
    },
  );
}

function resources(text: string, earlier: string[] = []): string[] {
  const names = text.split(',');
  if (names.includes('')) throw new InvalidArgumentError('Expected a resource, such as widgets or deployments.apps.');
  return [...earlier, ...names];
}

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Expected a whole number from 1.');
  return Number(text);
}
