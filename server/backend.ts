/** Picks the backend that a kubeconfig stands for, and keeps it in step with that file. */
import { closest } from 'fastest-levenshtein';
import type { Settings } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import { type Clock, Lifetime, within } from '../lib/async/clock.ts';
import { derive, type Live, until } from '../lib/async/live.ts';
import type { Log } from '../lib/log.ts';
import type { Budget } from '../upstream/budget.ts';
import type { Health } from '../upstream/health.ts';
import {
  defaultContext,
  type Kubeconfig,
  kubeconfigName,
  kubeconfigSource,
  loadKubeconfig,
  usableContext,
} from '../upstream/kubeconfig.ts';
import { followKubeconfig } from '../upstream/kubeconfig-reload.ts';
import type { Interceptor } from '../upstream/server.ts';
import { announce } from '../workspaces/fleet/announce.ts';
import { fleetBackend } from '../workspaces/fleet/backend.ts';
import { runBinder } from '../workspaces/fleet/binder/binder.ts';
import { Clusters } from '../workspaces/fleet/clusters.ts';
import { openInventory } from '../workspaces/fleet/inventory/inventories.ts';
import { enrolledContexts, matchesContext } from '../workspaces/fleet/inventory/kubeconfig.ts';
import { kcpBackend } from '../workspaces/kcp/backend.ts';
import { KcpServers, splitWorkspaceUrl } from '../workspaces/kcp/servers.ts';
import { keepWebhookCopies } from '../workspaces/kcp/webhook-copies.ts';
import type { AnyBackend } from '../workspaces/virtual/definitions.ts';
import type { RelayAddress } from '../workspaces/webhooks/copies.ts';
import { assertOneAnswers, checkAtStartup } from './startup-check.ts';

export interface OpenBackend {
  type: 'kcp' | 'fleet';
  backend: AnyBackend;
  /** The same workspaces over connections that no interceptor sees. On kcp there are none while one is set. */
  unrecordedBackend: AnyBackend | undefined;
  /**
   * Starts the background work: the startup check, reloading, and the binder or kcp's webhook copies. Resolves once
   * `signal` has stopped it.
   */
  run: (relay: Live<RelayAddress>, signal: AbortSignal) => Promise<void>;
  /** An alternative to `run`, which rejects unless at least one upstream answers. */
  probe: (signal: AbortSignal) => Promise<void>;
  /** For a command that does not `run`: reads the inventories once, and returns those that it could not. */
  readInventories: (timeoutMs: number) => Promise<{ name: string; failure: string }[]>;
}

interface BackendOptions {
  clock: Clock;
  log: Log;
  interceptor?: Interceptor;
  health?: Health;
  budget?: Budget;
}

export async function openBackend(
  settings: Settings,
  { clock, log, interceptor, health, budget }: BackendOptions,
): Promise<OpenBackend> {
  const source = kubeconfigSource(settings.kubeconfig);
  const kubeconfig = await loadKubeconfig(source);
  const context = homeContext(kubeconfig, settings);
  const [timeoutMs, listTimeoutMs] = [settings.upstreamTimeoutSeconds * 1000, settings.listTimeoutSeconds * 1000];
  const options = { context, timeoutMs, listTimeoutMs, clock, interceptor, health, budget };
  const recheckMs = settings.recheckSeconds * 1000;

  const connection = usableContext(kubeconfig, context);
  if ((settings.backend ?? (connection && splitWorkspaceUrl(connection)?.prefix === '' ? 'kcp' : 'fleet')) === 'kcp') {
    if (settings.manageFleet)
      throw new SettingsError(
        `Context "${context}" is a kcp, which has exports and lifecycles of its own. Leave out --manage-fleet.`,
      );
    if (settings.contexts || settings.inventory.length > 0)
      throw new SettingsError(
        `Context "${context}" is a kcp, whose members are its workspaces. Leave out "contexts" and "inventory".`,
      );
    const servers = new KcpServers(kubeconfig, { ...options, shardContext: settings.shardContext });
    const backend = kcpBackend(servers, log, settings);
    return {
      type: 'kcp',
      backend,
      unrecordedBackend: interceptor ? undefined : backend,
      probe: (signal) => assertOneAnswers([backend.current], signal).finally(() => servers.close()),
      readInventories: async () => [],
      async run(relay, signal) {
        warnOfAbsent(kubeconfig, { workspaces: {} }, log);
        void checkAtStartup([backend.current], 'kcp', log, signal);
        // No replay could repeat the requests that keep the copies.
        const providers = interceptor ? [] : (settings.webhookWorkspaces ?? [servers.workspace]);
        await Promise.all([
          followKubeconfig(source, kubeconfig, (next) => servers.apply(next), { clock, log, signal }),
          keepWebhookCopies(backend, { providers, relay, recheckMs, clock, log, signal }),
        ]);
        servers.close();
      },
    };
  }

  const entriesOf = (loaded: Kubeconfig) => enrolledContexts(loaded, context, settings.contexts);
  const fleetOptions = {
    ...options,
    workspaces: settings.workspaces,
    inventories: settings.inventory.map(openInventory),
  };
  const clusters = new Clusters(entriesOf(kubeconfig), fleetOptions);
  // The binder gets connections that are not recorded, because no replay could repeat its requests.
  const unrecorded = interceptor && new Clusters(entriesOf(kubeconfig), { ...fleetOptions, interceptor: undefined });
  const all = unrecorded ? [clusters, unrecorded] : [clusters];
  const upstreams = derive(
    (unrecorded ?? clusters).workspaces,
    (workspaces) => new Map([...workspaces].map(([id, { upstream }]) => [id, upstream])),
  );
  const backend = fleetBackend(clusters, { recheckMs, log });
  return {
    type: 'fleet',
    backend,
    unrecordedBackend: unrecorded ? fleetBackend(unrecorded, { recheckMs, log }) : backend,
    probe: (signal) => assertOneAnswers([...upstreams.value.values()], signal).finally(() => clusters.close()),
    readInventories: (timeoutMs) =>
      new Lifetime().run(async (signal) => {
        clusters.followInventories(log, signal);
        await within(clock, timeoutMs, clusters.fleet, ({ unsynced }) => !unsynced[0]?.pending, signal);
        return clusters.unreadInventories;
      }),
    async run(relay, signal) {
      const webhooks = { providers: settings.webhookWorkspaces ?? [clusters.homeId], relay };
      warnOfAbsent(kubeconfig, settings, log);
      announce(clusters, { installsCrds: settings.manageFleet, log, signal });
      const atStart = Array.from(clusters.workspaces.value.values(), ({ upstream }) => upstream);
      void checkAtStartup(atStart, 'fleet', log, signal);
      for (const each of all) each.followInventories(log, signal);
      const reload = (next: Kubeconfig): void => {
        for (const each of all) each.setContexts(entriesOf(next));
      };
      const bind = async (): Promise<void> => {
        // With a part of the fleet, the binder would take the exports of the rest for deleted.
        if (!(await until((unrecorded ?? clusters).fleet, ({ unsynced }) => unsynced.length === 0, signal))) return;
        await runBinder({
          clusters: upstreams,
          isLeftOut: (id) => clusters.fleet.value.leftOut.some((each) => each.id === id),
          home: clusters.homeId,
          recheckMs,
          externalUrl: relay.value.url,
          webhooks,
          clock,
          log,
          signal,
        });
      };
      await Promise.all([
        followKubeconfig(source, kubeconfig, reload, { clock, log, signal }),
        ...(settings.manageFleet ? [bind()] : []),
      ]);
      for (const each of all) each.close();
    },
  };
}

function homeContext(loaded: Kubeconfig, { context, kubeconfig }: Settings): string {
  const { names } = loaded;
  const home = context ?? defaultContext(loaded);
  if (home === undefined)
    throw new SettingsError(
      `${kubeconfigName(kubeconfig)} has no current context. Pass --context with one of: ${names.join(', ')}.`,
    );
  if (!names.includes(home))
    throw new SettingsError(
      `${kubeconfigName(kubeconfig)} has no context "${home}". Pass --context with one of: ${names.join(', ')}.`,
    );
  return home;
}

/** A missing file or context is only a warning, because it may be added while the gateway runs. */
function warnOfAbsent(
  { missingFiles, names }: Kubeconfig,
  { workspaces, contexts = [], inventory = [] }: Pick<Settings, 'workspaces'> & Partial<Settings>,
  log: Log,
): void {
  for (const file of missingFiles) log.warn({ file }, 'this kubeconfig is missing. It is read once it appears');
  for (const pattern of contexts)
    if (!names.some((name) => matchesContext(pattern.replace(/^!/, ''), name)))
      log.warn({ pattern }, 'this pattern in "contexts" matches no context');
  const isOfInventory = (key: string): boolean => inventory.some(({ type }) => key.startsWith(`${type}/`));
  for (const key of Object.keys(workspaces).filter((name) => !names.includes(name) && !isOfInventory(name))) {
    log.warn(
      { key, nearest: closest(key, names) },
      'this key under "workspaces" names no context, so it has no effect until one of that name is added',
    );
  }
}
