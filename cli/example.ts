/** `wildgate example`: runs one of the controllers in examples/. */
import { Argument, Command } from 'commander';
import { SettingsError } from '../config/settings-error.ts';

/** Each example, and the arguments of `wildgate kubeconfig` that it needs. A webhook needs none. */
const examples = {
  widget: {
    load: () => import('../examples/widget/controller.ts'),
    view: '/services/apiexport/<workspace>/widgets/flat',
  },
  'widget-webhook': { load: () => import('../examples/widget/webhook.ts'), view: undefined },
  'space-request': {
    load: () => import('../examples/space-request/controller.ts'),
    view: '/flat --skip-unavailable',
  },
  initializer: {
    load: () => import('../examples/initializer/initializer.ts'),
    view: '/services/initializingworkspaces/<workspace>:tenant/flat --home-namespace initializer',
  },
  terminator: {
    load: () => import('../examples/initializer/terminator.ts'),
    view: '/services/terminatingworkspaces/<workspace>:tenant/flat --home-namespace initializer',
  },
};

export function exampleCommand(): Command {
  return new Command('example')
    .description('Run an example controller on the kubeconfig that KUBECONFIG names.')
    .addArgument(new Argument('<name>', 'One of the controllers in examples/.').choices(Object.keys(examples)))
    .action(async (name: keyof typeof examples) => {
      const { KUBECONFIG } = process.env;
      if (examples[name].view === undefined) {
        await examples[name].load().catch((error: Error) => {
          throw new SettingsError(
            `Cannot start ${name}: ${error.message}. WEBHOOK_CERT_DIR must hold tls.crt and tls.key.`,
          );
        });
        return;
      }
      // Without KUBECONFIG, the client would fall back on ~/.kube/config, which may be a production cluster.
      if (!KUBECONFIG) {
        throw new SettingsError(
          `KUBECONFIG is not set. Point it at what \`wildgate kubeconfig ${examples[name].view}\` prints.`,
        );
      }
      // Importing the module starts the controller. Only a bad kubeconfig fails the import; later errors are retried.
      await examples[name].load().catch((error: Error) => {
        // Only the first line: the others quote the file, which holds credentials.
        const [reason] = error.message.split('\n');
        throw new SettingsError(
          `Cannot use the kubeconfig ${KUBECONFIG}: ${reason}. Make one with \`wildgate kubeconfig\`.`,
        );
      });
    });
}
