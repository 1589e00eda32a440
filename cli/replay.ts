/** `wildgate replay`: runs the gateway on a capture, and reports requests that differ from it. */
import { Command } from 'commander';
import { systemClock, within } from '../lib/async/clock.ts';
import { until } from '../lib/async/live.ts';
import type { ReplayReport } from '../upstream/recording/replayer.ts';
import { stateSettingsOf, withSettings } from './settings.ts';
import { interruptSignal } from './signals.ts';

interface Flags {
  exitWhenDone?: boolean;
  rules?: string;
}

/** How long `--exit-when-done` goes on after the last recorded write, so that a further write is noticed. */
const afterLastWriteMs = 1000;

export function replayCommand(): Command {
  const command = new Command('replay')
    .description('Run the gateway on a capture, with no cluster. Fails if the requests differ from those recorded.')
    .argument('<capture>', 'A HAR file from `wildgate record`.')
    .option('--exit-when-done', 'Stop once every recorded write has been made, or at the first unmatched request.')
    .option('--rules <file>', 'A YAML file of fields and patterns to ignore, such as random names and host names.');

  withSettings(command, ['listen', 'externalUrl', 'stateDir', 'logLevel']);
  return command.action(async (file: string, { exitWhenDone = false, rules }: Flags) => {
    const interrupted = interruptSignal();
    const settings = await stateSettingsOf(command);
    const { startReplay } = await import('../server/recording.ts');
    const replay = await startReplay(file, settings, { rules });
    console.error(`Replaying ${file} at ${replay.url}. Run \`wildgate kubeconfig PATH\` for a kubeconfig.`);

    const waitsForWrites = exitWhenDone && replay.report.value.missing.length > 0;
    if (exitWhenDone && !waitsForWrites) console.error('The capture has no writes to wait for. Stop with Ctrl-C.');
    const hasFailed = ({ unmatched }: ReplayReport): boolean => exitWhenDone && unmatched.length > 0;
    const isDone = (report: ReplayReport): boolean =>
      hasFailed(report) || (waitsForWrites && report.missing.length === 0);
    await until(replay.report, isDone, interrupted);
    await within(systemClock, afterLastWriteMs, replay.report, hasFailed, interrupted);
    // The controller may be in the middle of repeating its last writes.
    await until(replay.report, isDone, interrupted);
    await replay.close();

    const differences = differencesOf(replay.report.value);
    console.error(differences.join('\n') || 'Every request matched, and every recorded write was made.');
    if (differences.length > 0) process.exitCode = 1;
  });
}

function differencesOf({ unmatched, missing }: ReplayReport): string[] {
  const advice = [
    unmatched.length > 0 &&
      'If a value varies from run to run, such as a random name or a host name, ignore it in a file for --rules.',
    unmatched.length === 0 &&
      missing.length > 0 &&
      "Look for the first of these writes in the controller's log. The later ones may only be waiting for it.",
    unmatched.length + missing.length > 0 &&
      'If the controller is meant to behave this way, make a new capture with `wildgate record`. If not, fix it.',
  ];
  return [
    ...unmatched.map((explanation) => `Unmatched: ${explanation}`),
    ...missing.map((write) => `Recorded, but never sent: ${write}`),
    ...advice.filter((line) => line !== false),
  ];
}
