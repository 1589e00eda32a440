/** Runs a local kcp. */
import { mkdir, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { loadKubeconfig } from '../../upstream/kubeconfig.ts';
import { type Child, startChild } from './child.ts';
import type { ServerAccess } from './kubeconfig.ts';
import { reservePort } from './ports.ts';
import { respondsOk, untilReady } from './readiness.ts';

export interface KcpOptions {
  binary: string;
  /** This kcp's own folder, for its keys, data and log. */
  dir: string;
  /** Aborts the start. Once kcp is ready it has no effect. */
  signal?: AbortSignal;
}

/** A running kcp. Its URL is the root workspace's, and its token the administrator's. */
export interface Kcp extends ServerAccess {
  /** The administrator's kubeconfig as kcp wrote it; its current context is the root workspace. */
  kubeconfig: string;
  process: Child;
  /** Ends kcp. The folder stays. */
  stop(): Promise<void>;
}

const READY_TIMEOUT_MS = 300_000;
const READY_PATHS = ['/readyz', '/apis/tenancy.kcp.io/v1alpha1/workspacetypes/universal'];

/** Starts a single kcp shard with its embedded etcd, on loopback, and waits until it is ready. */
export async function startKcp(options: KcpOptions): Promise<Kcp> {
  const { binary, signal } = options;
  const dir = resolve(options.dir);
  const kubeconfig = join(dir, 'admin.kubeconfig');
  await mkdir(dir, { recursive: true, mode: 0o700 });
  // A kubeconfig from an earlier run would name another port and token.
  await rm(kubeconfig, { force: true });
  // While it has the old token's hash, kcp looks for that token in the kubeconfig, and exits without it.
  await rm(join(dir, '.admin-token-store'), { force: true });

  const ports = await Promise.all([reservePort(), reservePort(), reservePort()]);
  const [api, etcdClients, etcdPeers] = ports;
  const args = [
    'start',
    `--root-directory=${dir}`,
    '--bind-address=127.0.0.1',
    `--secure-port=${api.port}`,
    // The embedded etcd always listens on localhost.
    `--embedded-etcd-client-port=${etcdClients.port}`,
    `--embedded-etcd-peer-port=${etcdPeers.port}`,
    '--v=0',
  ];
  const kcp = startChild(binary, args, { title: 'kcp', log: join(dir, 'kcp.log') });

  async function stop(): Promise<void> {
    await kcp.kill();
    for (const port of ports) port.release();
  }

  async function probe(): Promise<ServerAccess | false | undefined> {
    const root = await readCurrentContext(kubeconfig);
    return root && (await respondsOk(root, READY_PATHS, signal)) && root;
  }

  try {
    return {
      ...(await untilReady(kcp, probe, { timeoutMs: READY_TIMEOUT_MS, signal })),
      kubeconfig,
      process: kcp,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The server and credentials of a kubeconfig's current context. Undefined until kcp has written the whole file. */
export async function readCurrentContext(file: string): Promise<ServerAccess | undefined> {
  const kubeconfig = await loadKubeconfig(file).catch(() => undefined);
  const root = kubeconfig?.contexts.get(kubeconfig.currentContext ?? '');
  return root?.ca && root.token ? { url: root.origin + root.basePath, ca: root.ca, token: root.token } : undefined;
}
