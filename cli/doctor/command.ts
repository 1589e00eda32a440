/** `wildgate doctor`: its flags, its output and its exit code. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { loadSettings } from '../../config/load.ts';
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
      'How long a workspace may wait for an initializer or a terminator.',
      parseSeconds,
      10,
    )
    .option('--ignore <code>', 'Leave out findings with this code. Can be repeated.', parseCode);

  return withSettings(command).action(async (address: Address | undefined, flags: Flags) => {
    const settings = await loadSettings(sourcesOf(command));
    const [{ openBackend }, { runDoctor }] = await Promise.all([
      import('../../server/backend.ts'),
      import('./doctor.ts'),
    ]);
    const { type, backend, readInventories } = await openBackend(settings, { clock: systemClock, log: silentLog });
    const timeouts = { timeoutMs: flags.timeout * 1000, stuckAfterMs: flags.stuckAfter * 1000 };
    await readInventories(timeouts.timeoutMs);
    const found = await runDoctor({ type, backend, settings }, address, timeouts);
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
