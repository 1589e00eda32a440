import { join } from 'node:path';
import type { Test } from 'tap';
import type { Binaries } from '../../cli/playground/binaries.ts';
import { startCluster } from '../../cli/playground/cluster.ts';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { Client } from './client.ts';
import { createWhenServed, lifecycleAt, type Workspaces } from './workspace.ts';

const LOGICAL_CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';

interface FleetOptions {
  dir: string;
  kubeconfig: string;
  tenantNames: string[];
  binaries: Binaries;
  extraArgs?: string[];
}

/** Starts a cluster for home and for each tenant, and writes the kubeconfig that makes them a fleet. */
export async function startFleet(t: Pick<Test, 'teardown'>, options: FleetOptions): Promise<Workspaces> {
  const { dir, kubeconfig, tenantNames, binaries, extraArgs } = options;
  const starting = ['home', ...tenantNames].map((name) =>
    startCluster({ name, dir: join(dir, name), binaries, extraArgs }),
  );
  t.teardown(() => Promise.allSettled(starting.map(async (cluster) => (await cluster).stop())));
  const clusters = await Promise.all(starting);
  await writeKubeconfig(kubeconfig, clusters);

  const [home, ...tenants] = clusters.map((cluster) => {
    const client = new Client({ url: cluster.url, ca: cluster.ca, token: cluster.token });
    t.teardown(() => client.close());
    return { id: cluster.name, path: cluster.name, client, cluster };
  });
  const spares = [...tenants];

  return {
    home: home!,
    tenants,
    async createTyped(type) {
      const spare = spares.pop();
      if (!spare) throw new Error('Each typed workspace on a fleet uses up a tenant. Start the world with more.');
      await createWhenServed(spare.client, LOGICAL_CLUSTERS, {
        apiVersion: 'core.kcp.io/v1alpha1',
        kind: 'LogicalCluster',
        metadata: { name: 'cluster' },
        spec: { initializers: type.initializer ? [type.id] : [], terminators: type.terminator ? [type.id] : [] },
      });
      return { ...spare, ...lifecycleAt(spare.client, `${LOGICAL_CLUSTERS}/cluster`) };
    },
  };
}
