import { join } from 'node:path';
import tap, { type Test } from 'tap';
import { type Binaries, findBinaries } from '../../cli/playground/binaries.ts';
import { startFleet } from './fleet.ts';
import { createKcpWorkspaces } from './kcp.ts';
import { scratchFolder } from './scratch.ts';
import type { Workspaces } from './workspace.ts';

export type Backend = 'fleet' | 'kcp';

/** Real workspaces for one scenario, alike on both backends. No gateway runs in it until the test starts one. */
export interface World extends Workspaces {
  backend: Backend;
  /** The file to give the gateway. Its current context is home. */
  kubeconfig: string;
  /** A folder that the test may write in. */
  dir: string;
  binaries: Binaries;
}

export interface WorldOptions {
  /** Default: 2. */
  tenants?: number;
  /** On a fleet: further flags for every kube-apiserver. */
  extraArgs?: string[];
}

/** kcp takes part when KCP_KUBECONFIG names a running one, or KCP_BIN one to start for each world. */
const available: Backend[] = process.env.KCP_KUBECONFIG || process.env.KCP_BIN ? ['fleet', 'kcp'] : ['fleet'];

/** TEST_BACKEND picks one of them. */
export const backends = available.filter((backend) => backend === (process.env.TEST_BACKEND ?? backend));

// A test file that is run directly would get only 30 s.
if (!process.env.TAP_TIMEOUT) tap.setTimeout(600_000);

const TENANT_NAMES = ['alpha', 'beta', 'gamma'];

/** Starts a world that is torn down with the test, after everything that the test starts later. */
export async function startWorld(
  t: Pick<Test, 'teardown'>,
  backend: Backend,
  options: WorldOptions = {},
): Promise<World> {
  const { tenants = 2, extraArgs } = options;
  const binaries = await findBinaries();
  const dir = await scratchFolder(t);
  const kubeconfig = join(dir, 'upstream.kubeconfig');
  const tenantNames = Array.from({ length: tenants }, (_, index) => TENANT_NAMES[index] ?? `tenant${index + 1}`);
  const workspaces =
    backend === 'fleet'
      ? await startFleet(t, { dir, kubeconfig, tenantNames, binaries, extraArgs })
      : await createKcpWorkspaces(t, { dir, kubeconfig, tenantNames });
  return { backend, kubeconfig, dir, binaries, ...workspaces };
}
