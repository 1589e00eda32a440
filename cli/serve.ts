/** `wildgate serve`: runs the gateway, in this process or in several workers. */
import { Command } from 'commander';
import type { Settings } from '../config/schema.ts';
import { aborted, systemClock } from '../lib/async/clock.ts';
import { consoleDoctor } from './console-doctor.ts';
import { tuneHeap } from './heap.ts';
import { settingsOf, sourcesOf, withSettings } from './settings.ts';
import { interruptSignal } from './signals.ts';

export function serveCommand(): Command {
  const command = withSettings(new Command('serve').description('Run the gateway.'));
  return command.action(async () => {
    const interrupted = interruptSignal();
    const settings = await settingsOf(command);
    if (settings.workers > 1) return serveWithWorkers(command, settings, interrupted);
    await probeUpstreams(settings, interrupted);
    if (interrupted.aborted) return;
    const { createGateway } = await import('../server/gateway.ts');
    const gateway = await createGateway(settings, { reload: () => settingsOf(command), doctor: consoleDoctor });
    tuneHeap();
    await aborted(interrupted);
    await gateway.close();
  });
}

async function serveWithWorkers(command: Command, settings: Settings, interrupted: AbortSignal): Promise<void> {
  const { runWorkers } = await import('./workers/primary.ts');
  const failure = await runWorkers(settings, sourcesOf(command), interrupted);
  if (failure === undefined) return;
  console.error(`wildgate: ${failure}`);
  process.exitCode = 1;
}

/** Throws if no upstream is reachable: the kubeconfig is then most likely wrong, and serving 503s would hide that. */
export async function probeUpstreams(settings: Settings, signal: AbortSignal): Promise<void> {
  const [{ openBackend }, { pino }] = await Promise.all([import('../server/backend.ts'), import('pino')]);
  const { probe } = await openBackend(settings, { clock: systemClock, log: pino({ enabled: false }) });
  await probe(signal);
}
