/** Connects `wildgate each` to the gateway, and runs the copies until it is told to stop. */
import type { Scope } from '../../auth/caller.ts';
import type { Settings } from '../../config/schema.ts';
import { SettingsError } from '../../config/settings-error.ts';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import { derive, until } from '../../lib/async/live.ts';
import { StatusError } from '../../lib/kube/status.ts';
import { checkedAddress, defaultTtlSeconds } from '../../server/client-config.ts';
import { followKeys } from '../../server/keys-reload.ts';
import { State } from '../../server/state.ts';
import { Server } from '../../upstream/server.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { formatEndpoint } from '../../workspaces/virtual/address.ts';
import { formatList } from '../doctor/wording.ts';
import { runCopies } from './copies.ts';
import { keepRunning } from './copy.ts';
import { log, report } from './output.ts';
import { assertRunnable } from './process-group.ts';
import { Tokens } from './tokens.ts';
import { followWanted, gatewayTimeoutSeconds, type WantedMember } from './wanted.ts';

export interface EachFlags extends Pick<Scope, 'readOnly' | 'shard'> {
  when?: string[];
  max?: number;
  /** In seconds, like `ttl`. */
  grace?: number;
  ttl?: number;
  server?: string;
  name?: string;
  as?: string;
  asGroup?: string[];
  workspace?: string[];
  homeNamespace?: string[];
}

export async function runEach(
  settings: Omit<Settings, 'kubeconfig'>,
  path: string,
  words: readonly string[],
  flags: EachFlags,
  stopping: AbortSignal,
): Promise<void> {
  const { when, max, grace = 5, ttl: ttlSeconds = defaultTtlSeconds, name = 'each', as, asGroup: asGroups } = flags;
  const { workspace: workspaces, homeNamespace: homeNamespaces, readOnly, shard } = flags;
  const { endpoint, view } = checkedAddress(path, { workspaces, homeNamespaces, name, as, asGroups });
  const only = view?.type === 'member' ? [view.workspace] : workspaces;
  const prefix = formatEndpoint(endpoint);
  await assertRunnable(words[0] ?? '');

  const lifetime = new Lifetime(stopping);
  await lifetime.run(async (signal) => {
    const state = new State(settings);
    const { keys } = await followKeys(state, { clock: systemClock, log, signal });
    const url = (flags.server ?? settings.externalUrl ?? (await state.announcedUrl()))?.replace(/\/+$/, '');
    if (!url)
      throw new SettingsError(`No gateway has listened with the state in ${state.folder}. Pass its URL with --server.`);
    const ca = await state.clientCa();
    const tokens = new Tokens(keys, { name, ttlSeconds, as: as ? { name: as, groups: asGroups ?? [] } : undefined });

    // `only` is no part of this scope: a token for one workspace cannot list the members while that one is none.
    const scope = { path: `${prefix}/clusters/*`, shard, readOnly: true };
    const gateway = await connect(url, prefix, ca, tokens, scope, lifetime);
    const wanted = await followWanted(gateway, { when, log, signal }).catch((error: unknown) => {
      if (stopping.aborted) return undefined;
      if (!(error instanceof StatusError)) throw error;
      const advice = error.code === 503 ? ' Check that `wildgate serve` runs, or pass its URL with --server.' : '';
      throw new SettingsError(`Cannot follow the members of ${prefix || '/'}: ${error.message}${advice}`);
    });
    if (!wanted) return;

    const isNamed = ({ id, path }: WantedMember, name: string): boolean => name === id || name === path;
    const isChosen = (member: WantedMember): boolean => only?.some((name) => isNamed(member, name)) ?? true;
    const run = (member: WantedMember, running: AbortSignal): Promise<void> => {
      const path = `${prefix}/clusters/${member.id}`;
      const access = { server: url + path, ca, tokens, scope: { path, copy: true, homeNamespaces, readOnly } };
      return keepRunning(member, { words, access, graceMs: grace * 1000 }, running);
    };
    const condition = when ? ` that has ${new Intl.ListFormat('en', { type: 'disjunction' }).format(when)}` : '';
    report(`Running a copy for each member of ${prefix || '/'}${condition}.`);
    void until(wanted, (members) => members !== undefined, signal).then(() => {
      const absent = only?.filter((name) => wanted.value?.every((member) => !isNamed(member, name))) ?? [];
      if (absent.length > 0) report(`Waiting for ${formatList(absent)}: there is no such member${condition} yet.`);
    });
    await runCopies(
      derive(wanted, (members) => members?.filter(isChosen) ?? []),
      { run, max },
      signal,
    );
  });
}

/** The virtual workspace at the gateway, with a token that is renewed until `lifetime` ends. */
async function connect(
  url: string,
  prefix: string,
  ca: string | undefined,
  tokens: Tokens,
  scope: Scope & { path: string },
  lifetime: Lifetime,
): Promise<Upstream> {
  const { origin, pathname } = new URL(url);
  const healthPath = pathname.replace(/\/$/, '');
  const connection = { origin, basePath: healthPath + prefix, ca };
  let token = await tokens.issue(scope);
  const server = new Server({ ...connection, token: token.text }, { timeoutMs: gatewayTimeoutSeconds * 1000 });
  lifetime.defer(() => server.close());
  const renew = async (): Promise<void> => {
    while (await tokens.untilAged(token, 0.5, lifetime.signal)) {
      token = await tokens.issue(scope);
      if (!lifetime.signal.aborted) server.rotate({ ...connection, token: token.text });
    }
  };
  void renew();
  return { name: `The gateway at ${url}`, server, basePath: connection.basePath, healthPath, clock: systemClock };
}
