/** `wildgate doctor`: its flags, its output and its exit code. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { loadSettings } from '../../config/load.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { systemClock } from '../../lib/async/clock.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { silentLog } from '../../lib/log.ts';
import { type Address, parseAddress } from '../../workspaces/virtual/address.ts';
import { sourcesOf, withSettings } from '../settings.ts';
import { asJson, asText } from './print.ts';
import { type Code, codes } from './report.ts';

interface Flags {
  output: 'text' | 'json';
  timeout: number;
  stuckAfter: number;
  ignore?: Code[];
  as?: string;
  asGroup?: string[];
}

const maxWidth = 110;

export function doctorCommand(): Command {
  const command = new Command('doctor')
    .description('Explain why something is not served, and the fix. Changes nothing, and exits 1 on a finding.')
    .argument(
      '[path]',
      'Such as /flat or /services/apiexport/<workspace>/<export>. By default the root, and every export and type.',
      parsePath,
    )
    .addOption(
      new Option('-o, --output <format>', 'How to print the report.').choices(['text', 'json']).default('text'),
    )
    .option('--timeout <seconds>', 'How long a server may take to answer.', parseSeconds, 10)
    .option(
      '--stuck-after <seconds>',
      'How long a workspace may wait for an initializer, a terminator or a finalizer.',
      parseSeconds,
      10,
    )
    .option('--as <user>', 'On kcp: check that this user may bind the exports.')
    .option('--as-group <group>', "One of that user's groups. Can be repeated.", (group, earlier?: string[]) => [
      ...(earlier ?? []),
      group,
    ])
    .option('--ignore <code>', 'Leave out findings with this code. Can be repeated.', parseCode);

  return withSettings(command).action(async (address: Address | undefined, flags: Flags) => {
    if (flags.asGroup && !flags.as) throw new SettingsError('--as-group needs --as, which names the user.');
    const settings = await loadSettings(sourcesOf(command));
    const [{ openBackend }, { runDoctor }] = await Promise.all([
      import('../../server/backend.ts'),
      import('./doctor.ts'),
    ]);
    const { type, backend, readInventories } = await openBackend(settings, { clock: systemClock, log: silentLog });
    const timeouts = { timeoutMs: flags.timeout * 1000, stuckAfterMs: flags.stuckAfter * 1000 };
    if (flags.as && type === 'fleet')
      throw new SettingsError(
        '--as is for kcp. On a fleet each cluster binds under its own name, which is always checked.',
      );
    const user = flags.as ? { name: flags.as, groups: [...(flags.asGroup ?? []), 'system:authenticated'] } : undefined;
    await readInventories(timeouts.timeoutMs);
    const found = await runDoctor({ type, backend, settings, user }, address, timeouts);
    const report = { ...found, findings: found.findings.filter(({ code }) => !flags.ignore?.includes(code)) };
    const width = Math.min(process.stdout.columns || maxWidth, maxWidth);
    process.stdout.write(flags.output === 'json' ? asJson(report) : asText(report, width));
    process.exitCode = report.findings.length > 0 ? 1 : 0;
  });
}

function parsePath(text: string): Address {
  try {
    return parseAddress(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

function parseSeconds(text: string): number {
  if (!/^\d{1,6}(\.\d+)?$/.test(text) || Number(text) === 0)
    throw new InvalidArgumentError('Expected a number of seconds above 0.');
  return Number(text);
}

function parseCode(text: string, earlier: Code[] = []): Code[] {
  const code = codes.find((known) => known === text);
  if (!code) throw new InvalidArgumentError(`Expected one of: ${codes.join(', ')}.`);
  return [...earlier, code];
}
