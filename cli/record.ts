/** `wildgate record`: runs the gateway and saves its upstream traffic. */
import { Command } from 'commander';
import { aborted } from '../lib/async/clock.ts';
import { probeUpstreams } from './serve.ts';
import { settingsOf, withSettings } from './settings.ts';
import { interruptSignal } from './signals.ts';

export function recordCommand(): Command {
  const command = new Command('record')
    .description('Run the gateway, and save its upstream traffic without credentials or Secret values.')
    .argument('<capture>', 'The HAR file to write.');

  return withSettings(command).action(async (file: string) => {
    const interrupted = interruptSignal();
    const settings = await settingsOf(command);
    await probeUpstreams(settings, interrupted);
    if (interrupted.aborted) return;
    const { startRecording } = await import('../server/recording.ts');
    const gateway = await startRecording(file, settings, { reload: () => settingsOf(command) });
    console.error(`Recording to ${file} at ${gateway.url}. Stop with Ctrl-C.`);
    await aborted(interrupted);
    await gateway.close();
    console.error(`Saved ${file}.`);
  });
}
