/** Runs one local cluster: a kube-apiserver and its etcd. */
import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { KeyPair } from '../../server/certificates.ts';
import type { Binaries } from './binaries.ts';
import { type Child, startChild } from './child.ts';
import { writeCredentials } from './credentials.ts';
import type { NamedServerAccess } from './kubeconfig.ts';
import { reservePort } from './ports.ts';
import { respondsOk, untilReady } from './readiness.ts';

export interface ClusterOptions {
  name: string;
  /** This cluster's own folder, for its keys, data and logs. Data from an earlier run is kept; keys are new. */
  dir: string;
  binaries: Pick<Binaries, 'etcd' | 'kubeApiserver'>;
  /** Further kube-apiserver flags. They come last, so they override ours. */
  extraArgs?: string[];
  /** Aborts the start. Once the cluster is ready it has no effect. */
  signal?: AbortSignal;
}

/** A running cluster. Its token and its client certificate are both user `admin` in `system:masters`. */
export interface Cluster extends NamedServerAccess {
  clientCertificate: KeyPair;
  /** The CA that the API server trusts for client certificates. */
  authority: KeyPair;
  /** The API server's process, which a restart replaces. */
  apiServer(): Child | undefined;
  etcd: Child;
  /** Ends the API server and etcd. The folder stays. */
  stop(): Promise<void>;
  /** Crashes the API server and leaves etcd running. */
  kill(): Promise<void>;
  /** Starts the API server again, on the same port and data, and waits until it is ready. Kills a running one first. */
  restart(signal?: AbortSignal): Promise<void>;
}

const READY_TIMEOUT_MS = 120_000;
// The default namespace is made in the background, and may come after /readyz turns 200.
const READY_PATHS = ['/readyz', '/api/v1/namespaces/default'];

const API_SERVER_FLAGS = [
  '--bind-address=127.0.0.1',
  '--advertise-address=127.0.0.1',
  // A loopback address is not valid in the `kubernetes` Service's endpoints.
  '--endpoint-reconciler-type=none',
  '--service-cluster-ip-range=10.96.0.0/16',
  '--service-account-issuer=https://kubernetes.default.svc',
  '--authorization-mode=RBAC',
  // No controller manager makes the default ServiceAccount that this plugin demands of Pods.
  '--disable-admission-plugins=ServiceAccount',
];

// Variables, not flags, because a version of etcd that does not know one of them only warns.
const ETCD_SETTINGS = {
  // kube-apiserver cannot request a progress notification from an old etcd. Unless one arrives within 3 s, a watch
  // without a resource version fails on any quiet resource with "Too large resource version".
  ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL: '1s',
  ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
};

/**
 * Starts a kube-apiserver on 127.0.0.1 and waits until it is ready. If that fails, nothing is left running.
 * Each cluster gets its own etcd, so that resource versions are unrelated between clusters, as in a real fleet.
 */
export async function startCluster(options: ClusterOptions): Promise<Cluster> {
  const { name, binaries, extraArgs = [] } = options;
  const dir = resolve(options.dir);
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const { authority, token, clientCertificate, flags } = await writeCredentials(name, dir);
  const ports = await Promise.all([reservePort(), reservePort(), reservePort()]);
  const [api, etcdClients, etcdPeers] = ports;
  const access = { name, url: `https://127.0.0.1:${api.port}`, ca: authority.cert, token };
  const etcdUrl = `http://127.0.0.1:${etcdClients.port}`;
  const args = [...API_SERVER_FLAGS, ...flags, `--secure-port=${api.port}`, `--etcd-servers=${etcdUrl}`, ...extraArgs];

  const etcd = startChild(binaries.etcd, etcdFlags(dir, etcdUrl, `http://127.0.0.1:${etcdPeers.port}`), {
    title: `The etcd of cluster ${name}`,
    log: join(dir, 'etcd.log'),
    env: { ...process.env, ...ETCD_SETTINGS },
  });
  let apiServer: Child | undefined;
  let stopped = false;

  async function kill(): Promise<void> {
    await apiServer?.kill();
  }

  async function restart(signal?: AbortSignal): Promise<void> {
    await kill();
    if (stopped) throw new Error(`Cluster ${name} has been stopped, so it cannot restart. Start a new one.`);
    apiServer = startChild(binaries.kubeApiserver, args, {
      title: `The kube-apiserver of cluster ${name}`,
      log: join(dir, 'kube-apiserver.log'),
    });
    const probe = (): Promise<boolean> => respondsOk(access, READY_PATHS, signal);
    await untilReady(apiServer, probe, { needs: [etcd], timeoutMs: READY_TIMEOUT_MS, signal });
  }

  async function stop(): Promise<void> {
    stopped = true;
    await Promise.all([kill(), etcd.kill()]);
    for (const port of ports) port.release();
  }

  try {
    await restart(options.signal);
  } catch (error) {
    await stop();
    throw error;
  }
  return { ...access, clientCertificate, authority, apiServer: () => apiServer, etcd, stop, kill, restart };
}

function etcdFlags(dir: string, clientUrl: string, peerUrl: string): string[] {
  return [
    `--data-dir=${join(dir, 'etcd')}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
  ];
}
