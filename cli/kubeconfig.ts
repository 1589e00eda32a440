/** `wildgate kubeconfig`: prints a kubeconfig with a new token. */
import { Command, InvalidArgumentError, Option } from 'commander';
import { type Scope, whenDownChoices } from '../auth/caller.ts';
import type { ClientOptions } from '../server/client-config.ts';
import { State } from '../server/state.ts';
import { profiles } from '../views/flat/profiles.ts';
import { stateSettingsOf, withSettings } from './settings.ts';

interface Flags
  extends Pick<
    ClientOptions,
    | 'server'
    | 'name'
    | 'selector'
    | 'hideHomeEvents'
    | 'as'
    | 'readOnly'
    | 'whenDown'
    | 'skipUnavailable'
    | 'strict'
    | 'profile'
    | 'shard'
    | 'endpointSlice'
    | 'enter'
    | 'format'
  > {
  ttl?: number;
  asGroup?: string[];
  workspace?: string[];
  homeNamespace?: string[];
}

export const repeatable = (value: string, earlier: string[] = []): string[] => [...new Set([...earlier, value])];

/** A repeated selector narrows. If the last won, the token would reach more than the first allows. */
const allOf = (value: string, earlier?: string): string => (earlier === undefined ? value : `${earlier},${value}`);

function once(value: string, earlier?: string): string {
  if (earlier !== undefined) throw new InvalidArgumentError('It can be given only once.');
  return value;
}

export function kubeconfigCommand(): Command {
  const command = new Command('kubeconfig')
    .description('Print a kubeconfig whose token is confined to one virtual workspace and view.')
    .argument('<path>', 'Such as /flat, /clusters/alpha or /services/apiexport/<workspace>/<export>/clusters/*.')
    .option('--server <url>', 'Where the client reaches the gateway. By default, where it last listened.', parseServer)
    .option('--ttl <duration>', 'How long the token lasts, such as 90m or 30d. (default: 24h)', parseDuration)
    .option(
      '--name <name>',
      'Logs and traffic rules call it wildgate:token:<name>, and revoke-token takes the name. By default a random id.',
    )
    .option('--as <user>', "Act as this user, under upstream RBAC, and not with the gateway's own rights.")
    .option('--as-group <group>', 'A group of that user. Can be repeated.', repeatable)
    .option('--workspace <id or path>', 'Reach only this workspace. Can be repeated.', repeatable)
    .option('-l, --selector <labels>', 'Reach only the members whose labels match, such as env=prod.', allOf)
    .option('--home-namespace <namespace>', 'Open this namespace in home. Can be repeated.', repeatable)
    .option(
      '--hide-home-events',
      'Only create Events in home, outside each --home-namespace. They may tell of other tenants.',
    )
    .option('--read-only', 'Refuse writes, exec, attach, port-forward and proxy.')
    .addOption(
      new Option(
        '--when-down <choice>',
        'While a workspace is down, lists fail, give its last-known objects (stale), or skip it. (default: fail)',
      )
        .choices(whenDownChoices)
        .conflicts('skipUnavailable'),
    )
    .option('--skip-unavailable', 'The same as --when-down skip.')
    .option('--strict', 'On /flat, refuse to store a flat name, and to write to home outside each --home-namespace.')
    .addOption(new Option('--profile <name>', 'On /flat, apply this profile too.').choices([...profiles.keys()]))
    .option('--shard <i/n>', 'Reach only share I, counted from 0, of N shares of the members.', parseShard)
    .option(
      '--endpoint-slice <[workspace:]name>',
      'On an export, reach only the members on the shards that this APIExportEndpointSlice lists.',
      once,
    )
    .option('--enter <id or path>', 'Start in this workspace without being confined to it, as kubectl ws needs.')
    .addOption(
      new Option(
        '--format <format>',
        "secret: a Secret to mount in place of a service account's. console: a link that opens the console.",
      ).choices(['kubeconfig', 'secret', 'console']),
    );

  return withSettings(command, ['stateDir', 'keysFile', 'tlsCaFile']).action(async (path: string, flags: Flags) => {
    const settings = await stateSettingsOf(command);
    const { clientConfig } = await import('../server/client-config.ts');
    const { server = settings.externalUrl, ttl: ttlSeconds, name, as, asGroup: asGroups, format, enter } = flags;
    const { selector, hideHomeEvents, readOnly, whenDown, skipUnavailable, strict, profile, shard } = flags;
    const reach = {
      workspaces: flags.workspace,
      homeNamespaces: flags.homeNamespace,
      endpointSlice: flags.endpointSlice,
    };
    const scope = { ...reach, selector, hideHomeEvents, readOnly, whenDown, skipUnavailable, strict, profile, shard };
    process.stdout.write(
      await clientConfig(new State(settings), path, {
        server,
        ttlSeconds,
        name,
        as,
        asGroups,
        format,
        enter,
        ...scope,
      }),
    );
  });
}

const unitSeconds = { s: 1, m: 60, h: 3600, d: 86_400 };

export function parseDuration(text: string): number {
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)([smhd])/gy)];
  const seconds = parts.reduce(
    (sum, [, count, unit]) => sum + Number(count) * unitSeconds[unit as keyof typeof unitSeconds],
    0,
  );
  if (parts.map(([part]) => part).join('') !== text || !(seconds > 0 && seconds < 1e10))
    throw new InvalidArgumentError('Expected a duration such as 45s, 1h30m or 30d.');
  return seconds;
}

export function parseShard(text: string): Scope['shard'] {
  const [index = 0, count = 0] = /^(\d{1,3})\/(\d{1,3})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index >= count) throw new InvalidArgumentError('Expected I/N with I from 0 to N-1, such as 0/3.');
  return { index, count };
}

export function parseServer(text: string): string {
  // client-go drops the token from a kubeconfig whose server is plain http.
  if (URL.parse(text)?.protocol !== 'https:') throw new InvalidArgumentError('Expected an https:// URL.');
  return text;
}
