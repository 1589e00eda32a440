/** Real workspaces: kcp's when KCP_KUBECONFIG or KCP_BIN gives one, and otherwise a kube-apiserver for each. */
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Manifest } from '../../cli/playground/admin-client.ts';
import { findKcp } from '../../cli/playground/binaries.ts';
import { readCurrentContext, startKcp } from '../../cli/playground/kcp.ts';
import type { ServerAccess } from '../../cli/playground/kubeconfig.ts';
import type { DemoWorkspace } from '../../cli/playground/workspaces.ts';
import { Lifetime } from '../../lib/async/clock.ts';
import type { Bench } from '../benchmark.ts';
import { realCluster } from './clusters.ts';
import { Direct, untilEnd } from './direct.ts';

/** Makes ready workspaces, which go when the benchmark ends, the latest first. */
export type AddWorkspaces = (names: string[]) => Promise<DemoWorkspace[]>;

const { KCP_KUBECONFIG, KCP_BIN } = process.env;
export const isKcp = Boolean(KCP_KUBECONFIG || KCP_BIN);

const workspacesPath = '/apis/tenancy.kcp.io/v1alpha1/workspaces';

export async function openBackend(bench: Bench): Promise<AddWorkspaces> {
  if (KCP_KUBECONFIG) return onKcp(bench, await givenKcp(KCP_KUBECONFIG), { isShared: true });
  if (KCP_BIN) return onKcp(bench, await ownKcp(bench), { isShared: false });
  return (names) => Promise.all(names.map(async (name) => ({ ...(await realCluster(bench, name)), path: name })));
}

async function givenKcp(kubeconfig: string): Promise<ServerAccess> {
  const given = await readCurrentContext(kubeconfig);
  if (given) return { ...given, url: new URL('/clusters/root', given.url).href };
  throw new Error(`KCP_KUBECONFIG must name a kubeconfig whose current context has a CA and a token: ${kubeconfig}.`);
}

function ownKcp(bench: Bench): Promise<ServerAccess> {
  const wanted = new Lifetime();
  const starting = startKcp({ binary: findKcp(), dir: join(bench.dir, 'kcp'), signal: wanted.signal });
  bench.defer(() => {
    wanted.end();
    return starting.then(
      (kcp) => kcp.stop(),
      () => {},
    );
  });
  return starting;
}

function onKcp(bench: Bench, kcp: ServerAccess, { isShared }: { isShared: boolean }): AddWorkspaces {
  const root = new Direct({ ...kcp, name: 'root' }, untilEnd(bench));
  const suffix = randomBytes(4).toString('hex');

  async function create(name: string, signal: AbortSignal): Promise<DemoWorkspace> {
    signal.throwIfAborted();
    await root.apply({ apiVersion: 'tenancy.kcp.io/v1alpha1', kind: 'Workspace', metadata: { name } });
    await root.until<{ status?: { phase?: string } }>(
      `${workspacesPath}/${name}`,
      ({ status }) => status?.phase === 'Ready',
    );
    return { name, path: `root:${name}`, url: `${kcp.url}:${name}`, ca: kcp.ca, token: kcp.token };
  }

  /** Waits until they are gone, because a tenant cannot finish deleting once its export has. */
  async function discard(names: string[]): Promise<void> {
    bench.progress(`Deleting ${names.join(', ')}`);
    await Promise.allSettled(names.map((name) => root.write('DELETE', `${workspacesPath}/${name}`, {})));
    await root.until<{ items: Manifest[] }>(
      workspacesPath,
      ({ items }) => !items.some(({ metadata }) => names.includes(metadata.name)),
    );
  }

  return (roles) => {
    const names = roles.map((role) => `${role}-${suffix}`);
    if (isShared) bench.defer(() => discard(names));
    const signal = untilEnd(bench);
    return pLimit(5).map(names, (name) => create(name, signal));
  };
}
