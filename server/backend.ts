/** Picks the backend that a kubeconfig stands for, and keeps it in step with that file. */
import { closest } from 'fastest-levenshtein';
import type { Settings } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import type { Clock } from '../lib/async/clock.ts';
import { derive, type Live } from '../lib/async/live.ts';
import type { Log } from '../lib/log.ts';
import type { Budget } from '../upstream/budget.ts';
import type { Health } from '../upstream/health.ts';
import { type Kubeconfig, kubeconfigName, kubeconfigSource, loadKubeconfig } from '../upstream/kubeconfig.ts';
import { followKubeconfig } from '../upstream/kubeconfig-reload.ts';
import type { Interceptor } from '../upstream/server.ts';
import { fleetBackend } from '../workspaces/fleet/backend.ts';
import { runBinder } from '../workspaces/fleet/binder/binder.ts';
import { Clusters } from '../workspaces/fleet/clusters.ts';
import { kubeconfigInventory } from '../workspaces/fleet/inventory/kubeconfig.ts';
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

  const connection = kubeconfig.contexts.get(context);
  if ((settings.backend ?? (connection && splitWorkspaceUrl(connection)?.prefix === '' ? 'kcp' : 'fleet')) === 'kcp') {
    if (settings.manageFleet)
      throw new SettingsError(
        `Context "${context}" is a kcp, which has exports and lifecycles of its own. Leave out --manage-fleet.`,
      );
    const servers = new KcpServers(kubeconfig, { ...options, shardContext: settings.shardContext });
    const backend = kcpBackend(servers, log);
    return {
      type: 'kcp',
      backend,
      unrecordedBackend: interceptor ? undefined : backend,
      probe: (signal) => assertOneAnswers([backend.current], signal).finally(() => servers.close()),
      async run(relay, signal) {
        warnOfAbsent(kubeconfig, [], log);
        void checkAtStartup(backend.current, 'kcp', log, signal);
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

  const inventory = kubeconfigInventory(source, kubeconfig, { clock, log });
  const clusters = new Clusters(inventory, { ...options, renames: settings.workspaces });
  // The binder gets connections that are not recorded, because no replay could repeat its requests.
  const unrecorded =
    interceptor && new Clusters(inventory, { ...options, renames: settings.workspaces, interceptor: undefined });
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
    async run(relay, signal) {
      const webhooks = { providers: settings.webhookWorkspaces ?? [clusters.homeId], relay };
      warnOfAbsent(kubeconfig, Object.keys(settings.workspaces), log);
      for (const { upstream } of clusters.workspaces.value.values())
        void checkAtStartup(upstream, 'fleet', log, signal);
      const binding =
        settings.manageFleet &&
        runBinder({
          clusters: upstreams,
          home: clusters.homeId,
          recheckMs,
          externalUrl: relay.value.url,
          webhooks,
          clock,
          log,
          signal,
        });
      await Promise.all([clusters.follow(signal), unrecorded?.follow(signal), Promise.resolve(binding)]);
      clusters.close();
      unrecorded?.close();
    },
  };
}

function homeContext({ contexts, currentContext }: Kubeconfig, { context, kubeconfig }: Settings): string {
  const names = [...contexts.keys()];
  const home = context ?? currentContext ?? (names.length === 1 ? names[0] : undefined);
  if (home === undefined)
    throw new SettingsError(
      `${kubeconfigName(kubeconfig)} has no current context. Pass --context with one of: ${names.join(', ')}.`,
    );
  if (!contexts.has(home))
    throw new SettingsError(
      `${kubeconfigName(kubeconfig)} has no context "${home}". Pass --context with one of: ${names.join(', ')}.`,
    );
  return home;
}

/** A missing file or context is only a warning, because it may be added while the gateway runs. */
function warnOfAbsent({ files, contexts }: Kubeconfig, configured: string[], log: Log): void {
  for (const [file, content] of files)
    if (content === undefined) log.warn({ file }, 'this kubeconfig is missing. It is read once it appears');
  for (const key of configured.filter((name) => !contexts.has(name))) {
    log.warn(
      { key, nearest: closest(key, [...contexts.keys()]) },
      'this key under "workspaces" names no context, so it has no effect until one of that name is added',
    );
  }
}
