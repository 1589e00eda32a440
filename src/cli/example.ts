import { Argument, Command } from 'commander';
import { SettingsError } from '../kube/settings-error.ts';

const examples = { widget: () => import('../../examples/widget/controller.ts') };

export function exampleCommand(): Command {
  return new Command('example')
    .description('Run an example controller on the kubeconfig that KUBECONFIG names.')
    .addArgument(new Argument('<name>', 'Its folder in examples/.').choices(Object.keys(examples)))
    .action(async (name: keyof typeof examples) => {
      const { KUBECONFIG } = process.env;
      // Left to itself, the client would fall back on ~/.kube/config, which may well be a production cluster.
      if (!KUBECONFIG) {
        throw new SettingsError(
          'KUBECONFIG is not set. Point it at what `wildgate kubeconfig /services/apiexport/<workspace>/widgets/flat` prints.',
        );
      }
      // It runs from here on. All that can fail while it loads is the kubeconfig; later errors it retries.
      await examples[name]().catch((error: Error) => {
        // Only the first line: the others quote the file, which holds credentials.
        const [reason] = error.message.split('\n');
        throw new SettingsError(
          `Cannot use the kubeconfig ${KUBECONFIG}: ${reason}. Make one with \`wildgate kubeconfig\`.`,
        );
      });
    });
}
