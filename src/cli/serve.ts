import { Command } from 'commander';
import { aborted } from '../kube/clock.ts';
import { settingsOf, withSettings } from './settings.ts';
import { interruption } from './signals.ts';

export function serveCommand(): Command {
  const command = withSettings(new Command('serve').description('Run the gateway.'));
  return command.action(async () => {
    const interrupted = interruption();
    const settings = await settingsOf(command);
    const { createGateway } = await import('../server/gateway.ts');
    const gateway = await createGateway(settings, { reload: () => settingsOf(command) });
    await aborted(interrupted);
    await gateway.close();
  });
}
