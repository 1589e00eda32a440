/** Starts the playground's workspaces: separate clusters, or workspaces in one kcp. The first is home. */
import { join } from 'node:path';
import { AdminClient } from './admin-client.ts';
import type { Binaries } from './binaries.ts';
import { startCluster } from './cluster.ts';
import { startKcp } from './kcp.ts';
import type { NamedServerAccess } from './kubeconfig.ts';

export interface DemoWorkspace extends NamedServerAccess {
  /** What URLs and bindings call it. */
  path: string;
}

export interface StartOptions {
  dir: string;
  signal: AbortSignal;
  /** Registers a clean-up step, which runs when the playground stops, even if it never became ready. */
  onStop: (step: () => Promise<unknown>) => void;
}

export function startFleet(names: string[], binaries: Binaries, startOptions: StartOptions): Promise<DemoWorkspace[]> {
  const { dir, signal, onStop } = startOptions;
  const starting = names.map((name) => startCluster({ name, dir: join(dir, name), binaries, signal }));
  onStop(() => Promise.allSettled(starting.map(async (cluster) => (await cluster).stop())));
  return Promise.all(starting.map(async (cluster) => ({ ...(await cluster), path: (await cluster).name })));
}

export async function startKcpWorkspaces(
  names: string[],
  binary: string,
  startOptions: StartOptions,
): Promise<DemoWorkspace[]> {
  const { dir, signal, onStop } = startOptions;
  const kcp = await startKcp({ binary, dir: join(dir, 'kcp'), signal });
  onStop(() => kcp.stop());
  const root = new AdminClient({ ...kcp, name: 'root' }, signal);
  return Promise.all(
    names.map(async (name) => {
      await root.apply({ apiVersion: 'tenancy.kcp.io/v1alpha1', kind: 'Workspace', metadata: { name } });
      await root.until<{ status?: { phase?: string } }>(
        `/apis/tenancy.kcp.io/v1alpha1/workspaces/${name}`,
        ({ status }) => status?.phase === 'Ready',
      );
      return { name, path: `root:${name}`, url: `${kcp.url}:${name}`, ca: kcp.ca, token: kcp.token };
    }),
  );
}
