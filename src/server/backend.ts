/** Picks the backend that a kubeconfig stands for, and keeps it in step with that file. */
import { runBinder } from '../binder/binder.ts';
import type { Settings } from '../config/schema.ts';
import { type Clock, Lifetime } from '../kube/clock.ts';
import { derive } from '../kube/live.ts';
import type { Log } from '../kube/log.ts';
import { SettingsError } from '../kube/settings-error.ts';
import { messageOf } from '../kube/status.ts';
import { getJson } from '../upstream/calls.ts';
import { type Kubeconfig, loadKubeconfig } from '../upstream/kubeconfig.ts';
import { followKubeconfig } from '../upstream/kubeconfig-reload.ts';
import type { Tap } from '../upstream/server.ts';
import type { Upstream } from '../upstream/upstream.ts';
import { fleetBackend } from '../workspaces/fleet/backend.ts';
import { Clusters } from '../workspaces/fleet/clusters.ts';
import { kcpBackend } from '../workspaces/kcp/backend.ts';
import { KcpServers, splitWorkspaceUrl } from '../workspaces/kcp/servers.ts';
import type { Backend } from '../workspaces/roster.ts';

export interface OpenBackend {
  backend: Backend;
  /** Starts all that talks to upstreams unasked. Resolves once that has stopped, after `signal` aborts. */
  run: (externalUrl: string, signal: AbortSignal) => Promise<void>;
}

interface Surroundings {
  clock: Clock;
  log: Log;
  tap?: Tap;
}

export async function openBackend(settings: Settings, { clock, log, tap }: Surroundings): Promise<OpenBackend> {
  const kubeconfig = await loadKubeconfig(settings.kubeconfig);
  const context = homeContext(kubeconfig, settings);
  const options = { context, timeoutMs: settings.upstreamTimeoutSeconds * 1000, clock, tap };
  const recheckMs = settings.recheckSeconds * 1000;
  const follow = (servers: Clusters | KcpServers, signal: AbortSignal): Promise<void> =>
    followKubeconfig(settings.kubeconfig, kubeconfig, (next) => servers.apply(next), { clock, log, signal });

  const connection = kubeconfig.contexts.get(context);
  if ((settings.backend ?? (connection && splitWorkspaceUrl(connection)?.prefix === '' ? 'kcp' : 'fleet')) === 'kcp') {
    if (settings.manageFleet)
      throw new SettingsError(
        `Context "${context}" is a kcp, which has exports and lifecycles of its own. Leave out --manage-fleet.`,
      );
    const servers = new KcpServers(kubeconfig, { ...options, shardContext: settings.shardContext });
    const backend = kcpBackend(servers, log);
    return {
      backend,
      async run(_externalUrl, signal) {
        void greet(backend.current, 'kcp', log, signal);
        await follow(servers, signal);
        servers.close();
      },
    };
  }

  const clusters = new Clusters(kubeconfig, { ...options, renames: settings.workspaces });
  // A recording holds what the binder did to the clusters, and not its requests, which no replay could repeat.
  const untapped = tap && new Clusters(kubeconfig, { ...options, renames: settings.workspaces, tap: undefined });
  const upstreams = derive(
    (untapped ?? clusters).places,
    (places) => new Map([...places].map(([id, { upstream }]) => [id, upstream])),
  );
  return {
    backend: fleetBackend(clusters, { recheckMs, log }),
    async run(externalUrl, signal) {
      for (const upstream of upstreams.value.values()) void greet(upstream, 'fleet', log, signal);
      const binding =
        settings.manageFleet &&
        runBinder({ clusters: upstreams, home: clusters.homeId, recheckMs, externalUrl, clock, log, signal });
      await Promise.all([follow(clusters, signal), untapped && follow(untapped, signal), Promise.resolve(binding)]);
      clusters.close();
      untapped?.close();
    },
  };
}

function homeContext({ contexts, currentContext }: Kubeconfig, { context, kubeconfig }: Settings): string {
  const names = [...contexts.keys()];
  const home = context ?? currentContext ?? (names.length === 1 ? names[0] : undefined);
  if (home === undefined)
    throw new SettingsError(`${kubeconfig} has no current context. Pass --context with one of: ${names.join(', ')}.`);
  if (!contexts.has(home))
    throw new SettingsError(`${kubeconfig} has no context "${home}". Pass --context with one of: ${names.join(', ')}.`);
  return home;
}

/** The gateway starts whether or not its upstreams are up, but says at once what is wrong with one. */
async function greet(upstream: Upstream, backend: 'kcp' | 'fleet', log: Log, signal: AbortSignal): Promise<void> {
  const server = upstream.server.connection.origin + upstream.basePath;
  try {
    const { gitVersion = '' } = await new Lifetime(signal).run((asking) =>
      getJson<{ gitVersion?: string }>(upstream, '/version', asking),
    );
    if (backend === 'fleet' && gitVersion.includes('kcp')) {
      log.warn(
        { server },
        'this is a kcp, served as a plain cluster. For its workspaces, use a context whose server ends in /clusters/<workspace>',
      );
    }
  } catch (error) {
    if (!signal.aborted)
      log.warn(
        { server, reason: messageOf(error) },
        'an upstream does not answer, so requests that need it get 503. Check its server, CA and credentials in the kubeconfig',
      );
  }
}
