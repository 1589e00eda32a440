/** `wildgate each-controller`: its flags. `wildgate publish --mode each` prints the Deployment that runs it. */
import { Command, InvalidArgumentError } from 'commander';

export interface ControllerFlags {
  server: string;
  when?: string;
  max: number;
  accountDir: string;
  gatewayDir: string;
}

export const accountFolder = '/var/run/secrets/kubernetes.io/serviceaccount';
export const gatewayFolder = '/var/run/secrets/wildgate.dev/gateway';
export const defaultMaxCopies = 1000;

export function parseMax(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a whole number from 1 to 999999.');
}

export function eachControllerCommand(): Command {
  return new Command('each-controller')
    .description('In a Pod: keep a copy of a template for each member of an export. `publish --mode each` sets it up.')
    .argument('<path>', "The export's path, such as /services/apiexport/home/widgets.")
    .requiredOption('--server <url>', 'The gateway.')
    .option('--when <resource>', 'Only for members that have an object of this resource.')
    .option('--max <count>', 'The most copies.', parseMax, defaultMaxCopies)
    .option('--account-dir <folder>', "The Pod's token, ca.crt and namespace for its own cluster.", accountFolder)
    .option('--gateway-dir <folder>', 'Its token for the gateway, and the ca.crt if there is one.', gatewayFolder)
    .action(async (path: string, flags: ControllerFlags) => {
      const { runController } = await import('./run.ts');
      await runController(path, flags);
    });
}
