/** `wildgate replay`: runs the gateway on a capture, and reports requests that differ from it. */
import { Command } from 'commander';
import { until } from '../lib/async/live.ts';
import type { ReplayReport } from '../upstream/recording/replayer.ts';
import { stateSettingsOf, withSettings } from './settings.ts';
import { interruptSignal } from './signals.ts';

export function replayCommand(): Command {
  const command = new Command('replay')
    .description('Run the gateway on a capture, with no cluster. Fails if the requests differ from those recorded.')
    .argument('<capture>', 'A HAR file from `wildgate record`.')
    .option('--exit-when-done', 'Stop once every recorded write has been made, or at the first unmatched request.');

  withSettings(command, ['listen', 'externalUrl', 'stateDir', 'logLevel']);
  return command.action(async (file: string, { exitWhenDone = false }: { exitWhenDone?: boolean }) => {
    const interrupted = interruptSignal();
    const settings = await stateSettingsOf(command);
    const { startReplay } = await import('../server/recording.ts');
    const replay = await startReplay(file, settings);
    console.error(`Replaying ${file} at ${replay.url}. Run \`wildgate kubeconfig PATH\` for a kubeconfig.`);

    const waitsForWrites = exitWhenDone && replay.report.value.missing.length > 0;
    if (exitWhenDone && !waitsForWrites) console.error('The capture has no writes to wait for. Stop with Ctrl-C.');
    const isDone = ({ unmatched, missing }: ReplayReport): boolean =>
      (exitWhenDone && unmatched.length > 0) || (waitsForWrites && missing.length === 0);
    await until(replay.report, isDone, interrupted);
    await replay.close();

    const differences = differencesOf(replay.report.value);
    console.error(differences.join('\n') || 'Every request matched, and every recorded write was made.');
    if (differences.length > 0) process.exitCode = 1;
  });
}

const differencesOf = ({ unmatched, missing }: ReplayReport): string[] => [
  ...unmatched.map((explanation) => `Unmatched: ${explanation}`),
  ...missing.map((write) => `Recorded, but never sent: ${write}`),
];
