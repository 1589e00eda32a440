import { Command } from 'commander';
import { loadSettings } from '../config/load.ts';
import { aborted } from '../kube/clock.ts';
import { createGateway } from '../server/gateway.ts';
import { sourcesOf, withSettings } from './settings.ts';
import { interruption } from './signals.ts';

export function serveCommand(): Command {
  const command = withSettings(new Command('serve').description('Run the gateway.'));
  return command.action(async () => {
    const interrupted = interruption();
    const gateway = await createGateway(await loadSettings(sourcesOf(command)));
    await aborted(interrupted);
    await gateway.close();
  });
}
