/** The three ways to run one reconciler for all tenants. */
import { join } from 'node:path';
import type { Child } from '../../../cli/playground/child.ts';
import { exportEndpoint } from '../../../cli/playground/demo.ts';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import type { Bench } from '../../benchmark.ts';
import { type RunningGateway, startGateway } from '../../gateway.ts';
import type { StartProgram } from '../../real/programs.ts';
import type { Workspaces } from '../../real/workspaces.ts';

export interface Stage extends Workspaces {
  bench: Bench;
  startProgram: StartProgram;
}

export interface Deployment {
  controllers: Child[];
  gateway?: Child;
}

export interface Way {
  name: string;
  start(stage: Stage): Promise<Deployment>;
}

export async function serve({ bench, isKcp, home, tenants }: Stage): Promise<RunningGateway> {
  const kubeconfig = join(bench.dir, 'upstream.kubeconfig');
  await writeKubeconfig(kubeconfig, isKcp ? [home] : [home, ...tenants]);
  return startGateway(bench, kubeconfig, isKcp ? [] : ['--manage-fleet']);
}

/** Gracefully, so that the next gateway finds the binder's Lease free. */
export async function stopGateway({ pid, exited }: Child): Promise<void> {
  if (pid) process.kill(pid, 'SIGTERM');
  await exited;
}

export const flat: Way = {
  name: 'wildgate',
  async start(stage) {
    const gateway = await serve(stage);
    const view = await gateway.endpoint(`${exportEndpoint(stage.home)}/flat`, { strict: true, whenDown: 'stale' });
    const controller = await stage.startProgram({ program: 'plain', contexts: [{ name: 'flat', ...view }] });
    return { controllers: [controller], gateway: gateway.process };
  },
};

export const ported: Way = {
  name: 'multicluster-runtime',
  async start({ startProgram, isKcp, home, tenants }) {
    const members = isKcp
      ? { contexts: [home], args: ['--endpoint-slice=widgets'] }
      : { contexts: [home, ...tenants], args: tenants.map(({ name }) => name) };
    return { controllers: [await startProgram({ program: 'multicluster', ...members })] };
  },
};

export const copies: Way = {
  name: 'a copy for each',
  async start({ startProgram, tenants }) {
    const starting = tenants.map((tenant) => startProgram({ program: 'plain', contexts: [tenant] }));
    return { controllers: await Promise.all(starting) };
  },
};
