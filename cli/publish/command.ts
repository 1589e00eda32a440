/** `wildgate publish`: its flags. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { workspacePlaceholder } from '../../lib/kube/copy-names.ts';
import { isWorkspaceName } from '../../lib/kube/url.ts';
import { defaultMaxCopies, parseMax } from '../each-controller/command.ts';
import { stateSettingsOf, withSettings } from '../settings.ts';
import type { Mode, Subject } from './settings.ts';

export interface PublishFlags {
  filename: string[];
  name: string;
  workspace: string;
  backend?: 'fleet' | 'kcp';
  mode?: Mode;
  controllerImage?: string;
  when?: string;
  max?: number;
  shareSecrets?: boolean;
  namespace?: string;
  workloads?: string;
  exportClusterScoped?: string[];
  gatewayAccount?: Subject;
  allowBind?: Subject[];
  webhookUrl?: string;
  webhookCaFile?: string;
  previous?: string;
  allowLoss?: boolean;
  server?: string;
}

const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function publishCommand(): Command {
  const command = new Command('publish')
    .description("Turn an operator's install manifest into an APIExport and all that it needs. Reaches no cluster.")
    .requiredOption('-f, --filename <path>', 'A file, a folder, or - for standard input. Can be repeated.', repeatable)
    .requiredOption('--name <name>', "The APIExport's name.", parseLabel)
    .requiredOption('--workspace <id or path>', 'Home: where the output will be applied.', parseWorkspace)
    .addOption(
      new Option('--backend <backend>', 'By default kcp if the workspace is root or has a colon.').choices([
        'fleet',
        'kcp',
      ]),
    )
    .addOption(
      new Option(
        '--mode <mode>',
        "One operator for all tenants, or a copy for each. (default: a known operator's own, else flat)",
      ).choices(['flat', 'each']),
    )
    .option('--controller-image <image>', "Mode each: the gateway's image, which runs the copies' controller.")
    .option('--when <resource>', 'Mode each: a copy only for tenants that have an object of this resource.', parseWhen)
    .option('--max <count>', `Mode each: the most copies. (default: ${defaultMaxCopies})`, parseMax)
    .option('--share-secrets', "Mode each: let every copy read the Secrets of the operator's namespace in home.")
    .option('-n, --namespace <namespace>', 'The namespace of objects that name none.', parseLabel)
    .option(
      '--workloads <file>',
      'Write the workloads here, for a cluster other than home. (default on kcp: <name>-workloads.yaml)',
    )
    .option(
      '--export-cluster-scoped <resource>',
      'Give tenants this cluster-scoped kind too. Can be repeated.',
      repeatable,
    )
    .option(
      '--gateway-account <account>',
      'Who the gateway is upstream: NAMESPACE/NAME or user:NAME. (default: wildgate/wildgate)',
      parseGatewayAccount,
    )
    .option(
      '--allow-bind <account>',
      'Who may bind: NAMESPACE/NAME, user:NAME or group:NAME. Can be repeated. (default on a fleet: every cluster)',
      (text, earlier?: Subject[]) => [...(earlier ?? []), parseAccount(text)],
    )
    .option(
      '--webhook-url <url>',
      "Replaces the webhooks' Service addresses. Their paths are added to it. In the mode each it holds {workspace}.",
      (text) => parseUrl(text.replaceAll('{workspace}', workspacePlaceholder)),
    )
    .option('--webhook-ca-file <file>', "The CA of the webhooks' certificate, if nothing injects it.")
    .option('--previous <file>', 'The output for the release in use. A change that would lose data is refused.')
    .option('--allow-loss', 'With --previous: publish such a change all the same.')
    .option('--server <url>', 'Where the Pods reach the gateway. By default, where it last listened.', parseUrl);

  return withSettings(command, ['stateDir', 'tlsCaFile']).action(async (flags: PublishFlags) => {
    const { runPublish } = await import('./run.ts');
    await runPublish(flags, await stateSettingsOf(command));
  });
}

function parseLabel(text: string): string {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError('Expected up to 63 lower-case letters, digits and inner hyphens.');
}

function parseWorkspace(text: string): string {
  if (isWorkspaceName(text)) return text;
  throw new InvalidArgumentError("Expected a workspace's id or path, such as home or root:providers.");
}

function parseUrl(text: string): string {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:' || url.href !== url.origin + url.pathname)
    throw new InvalidArgumentError('Expected an https:// URL with no user, query or fragment.');
  return url.href.replace(/\/+$/, '');
}

function parseWhen(text: string, earlier: string | undefined): string {
  if (earlier === undefined && !text.includes(',')) return text;
  throw new InvalidArgumentError('Unlike `wildgate each`, publish takes only one resource.');
}

function parseAccount(text: string): Subject {
  const [, type, name] = /^(user|group):(\S(?:.*\S)?)$/.exec(text) ?? [];
  if (name) return { kind: type === 'user' ? 'User' : 'Group', apiGroup: 'rbac.authorization.k8s.io', name };
  const [, namespace, account] = /^([a-z0-9-]+)\/([a-z0-9.-]+)$/.exec(text) ?? [];
  if (account) return { kind: 'ServiceAccount', namespace, name: account };
  throw new InvalidArgumentError('Expected NAMESPACE/NAME for a service account, user:NAME or group:NAME.');
}

function parseGatewayAccount(text: string): Subject {
  const account = parseAccount(text);
  if (account.kind === 'Group') throw new InvalidArgumentError('Expected NAMESPACE/NAME or user:NAME, not a group.');
  return account;
}
