/** The cluster that runs published operators, when that is not home. */
import type { Settings } from '../config/schema.ts';
import { SettingsError } from '../config/settings-error.ts';
import type { Clock } from '../lib/async/clock.ts';
import type { Log } from '../lib/log.ts';
import type { Connection } from '../upstream/connection.ts';
import {
  type Kubeconfig,
  kubeconfigName,
  kubeconfigSource,
  loadKubeconfig,
  usableContext,
} from '../upstream/kubeconfig.ts';
import { followKubeconfig } from '../upstream/kubeconfig-reload.ts';
import { Server } from '../upstream/server.ts';
import type { Upstream } from '../upstream/upstream.ts';

/** Connects to the current context of `podKubeconfig`, and follows its credentials until `signal` aborts. */
export async function openPodCluster(
  { podKubeconfig: file, upstreamTimeoutSeconds }: Settings,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<Upstream | undefined> {
  if (!file) return undefined;
  return openCluster("the Pods' cluster", file, { timeoutSeconds: upstreamTimeoutSeconds, clock, log, signal });
}

/** The same for any kubeconfig, which may be an object. */
export async function openCluster(
  name: string,
  setting: string | object,
  { timeoutSeconds, clock, log, signal }: { timeoutSeconds: number; clock: Clock; log: Log; signal: AbortSignal },
): Promise<Upstream> {
  const [file, source] = [kubeconfigName(setting), kubeconfigSource(setting)];
  const kubeconfig = await loadKubeconfig(source);
  const connectionIn = (loaded: Kubeconfig): Connection => {
    const connection = usableContext(
      loaded,
      (loaded.names.length === 1 ? loaded.names[0] : loaded.currentContext) ?? '',
    );
    if (connection) return connection;
    throw new SettingsError(`podKubeconfig: ${file} must have a current context, or only one context.`);
  };

  const connection = connectionIn(kubeconfig);
  const { origin, basePath } = connection;
  const server = new Server(connection, { timeoutMs: timeoutSeconds * 1000 });
  const rotate = (next: Kubeconfig): void => {
    const rotated = connectionIn(next);
    if (rotated.origin !== origin || rotated.basePath !== basePath)
      throw new SettingsError(`podKubeconfig: ${file} now names another cluster. Restart the gateway to move there.`);
    server.rotate(rotated);
  };
  void followKubeconfig(source, kubeconfig, rotate, { clock, log, signal }).then(() => server.close());
  return { name, server, basePath, healthPath: basePath, clock };
}
