/** A home and its tenants on real servers, which end with the benchmark. */
import { join } from 'node:path';
import pLimit from 'p-limit';
import { findKcp } from '../../cli/playground/binaries.ts';
import type { Child } from '../../cli/playground/child.ts';
import { type Kcp, startKcp } from '../../cli/playground/kcp.ts';
import type { DemoWorkspace } from '../../cli/playground/workspaces.ts';
import type { Bench } from '../benchmark.ts';
import { realCluster } from './clusters.ts';
import { Direct, untilEnd } from './direct.ts';
import { startServer } from './server.ts';

export interface Workspaces {
  isKcp: boolean;
  home: DemoWorkspace;
  tenants: DemoWorkspace[];
  /** Every process that serves them, etcd included. */
  servers: Child[];
}

const tenantNames = (count: number): string[] => Array.from({ length: count }, (_, index) => `tenant-${index}`);

/** A kube-apiserver and an etcd for each. */
export async function startClusters(bench: Bench, tenantCount: number): Promise<Workspaces> {
  const start = async (name: string) => ({ ...(await realCluster(bench, name)), path: name });
  const [home, ...tenants] = await Promise.all([start('home'), ...tenantNames(tenantCount).map(start)]);
  const servers = [home, ...tenants].flatMap((cluster) => [cluster.apiServer() ?? [], cluster.etcd].flat());
  return { isKcp: false, home, tenants, servers };
}

/** One kcp process, with its etcd embedded. BENCH_KCP_DATA names a folder that keeps the workspaces for the next run. */
export async function startKcpWorkspaces(bench: Bench, tenantCount: number): Promise<Workspaces> {
  const kcp = await ownKcp(bench, join(process.env.BENCH_KCP_DATA || bench.dir, `kcp-${tenantCount}`));
  const root = new Direct({ ...kcp, name: 'root' }, untilEnd(bench));

  async function create(name: string): Promise<DemoWorkspace> {
    await root.apply({ apiVersion: 'tenancy.kcp.io/v1alpha1', kind: 'Workspace', metadata: { name } });
    await root.until<{ status?: { phase?: string } }>(
      `/apis/tenancy.kcp.io/v1alpha1/workspaces/${name}`,
      ({ status }) => status?.phase === 'Ready',
    );
    return { name, path: `root:${name}`, url: `${kcp.url}:${name}`, ca: kcp.ca, token: kcp.token };
  }

  const home = await create('home');
  return { isKcp: true, home, tenants: await pLimit(10).map(tenantNames(tenantCount), create), servers: [kcp.process] };
}

function ownKcp(bench: Bench, dir: string): Promise<Kcp> {
  return startServer(bench, (signal) => startKcp({ binary: findKcp(), dir, signal }));
}
