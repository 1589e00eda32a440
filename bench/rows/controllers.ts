/** One example controller behind the gateway, against a copy of it for each workspace. Both sides start cold. */
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { type Child, describeExit, logTail, startChild } from '../../cli/playground/child.ts';
import { exportEndpoint, installDemo } from '../../cli/playground/demo.ts';
import { type NamedServerAccess, writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import type { DemoWorkspace } from '../../cli/playground/workspaces.ts';
import { Lifetime, systemClock } from '../../lib/async/clock.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { type RunningGateway, startGateway, wildgate } from '../gateway.ts';
import { untilEnd } from '../real/direct.ts';
import { recolour } from '../real/widgets.ts';
import { isKcp, openBackend } from '../real/workspaces.ts';
import { interleave } from '../samples.ts';
import { formatNumber } from '../table.ts';
import { proportionalMegabytes } from '../usage.ts';

interface Stage {
  bench: Bench;
  home: DemoWorkspace;
  tenants: DemoWorkspace[];
}

interface Deployment {
  controllers: Child[];
  gateway?: Child;
}

interface Sample {
  seconds: number;
  megabytes: number;
  gatewayMegabytes: number;
}

const full = { sizes: [3, 30], rounds: 3 };
const trial = { sizes: [3], rounds: 1 };
const patienceMs = 300_000;
const roughMegabytes = { controller: 150, cluster: 350, kcp: 2000 };
const workspaces = isKcp ? 'kcp workspaces' : 'clusters';

export const controllers: Benchmark = {
  name: 'controllers',
  title: 'One controller for all workspaces, against a copy for each',
  upstream: isKcp ? 'a real kcp' : 'a real kube-apiserver for each workspace',

  async run(bench) {
    const { sizes, rounds } = bench.trial ? trial : full;
    checkMemory(Math.max(...sizes));
    const add = await openBackend(bench);
    const [home] = await add(['home']);
    if (!home) throw new Error('There is no home workspace.');
    const stage: Stage = { bench, home, tenants: [] };

    const figures: Figure[] = [];
    for (const size of sizes) {
      bench.progress(`Preparing ${size} ${workspaces}`);
      const names = Array.from({ length: size }, (_, index) => `tenant-${index}`);
      stage.tenants.push(...(await add(names.slice(stage.tenants.length))));
      await bindTenants(stage);
      const results = await interleave([startOne, startCopies], rounds, (start) => converge(stage, start));
      const [one = [], copies = []] = results.map(({ samples }) => samples);
      figures.push(...compare(size, one, copies));
    }
    return figures;
  },
};

function checkMemory(size: number): void {
  const { controller, cluster, kcp } = roughMegabytes;
  const needed = size * controller + (isKcp ? kcp : (size + 1) * cluster);
  const available = process.availableMemory() / 1e6;
  if (needed <= available) return;
  throw new Error(
    `${size} ${workspaces} and their controllers need about ${formatNumber(needed)} MB of memory, and ${formatNumber(available)} MB is available. ` +
      (isKcp ? 'Free some.' : 'Free some, or set KCP_BIN or KCP_KUBECONFIG: kcp needs far less.'),
  );
}

async function serve({ bench, home, tenants }: Stage): Promise<RunningGateway> {
  const kubeconfig = join(bench.dir, 'upstream.kubeconfig');
  await writeKubeconfig(kubeconfig, isKcp ? [home] : [home, ...tenants]);
  return startGateway(bench, kubeconfig, isKcp ? [] : ['--manage-fleet']);
}

/** Gracefully, so that the next gateway finds the binder's Lease free. */
async function stopGateway({ pid, exited }: Child): Promise<void> {
  if (pid) process.kill(pid, 'SIGTERM');
  await exited;
}

/** On a fleet, it takes a gateway to serve the bindings. */
async function bindTenants(stage: Stage): Promise<void> {
  const gateway = isKcp ? undefined : await serve(stage);
  await installDemo(stage.home, stage.tenants, untilEnd(stage.bench));
  if (gateway) await stopGateway(gateway.process);
}

async function startController(bench: Bench, view: NamedServerAccess): Promise<Child> {
  const kubeconfig = join(bench.dir, `${view.name}.kubeconfig`);
  await writeKubeconfig(kubeconfig, [view]);
  const child = startChild(process.execPath, [wildgate, 'example', 'widget'], {
    title: `The controller of ${view.name}`,
    log: join(bench.dir, `${view.name}.log`),
    env: { ...process.env, KUBECONFIG: kubeconfig },
  });
  bench.defer(() => child.kill());
  return child;
}

async function startOne(stage: Stage): Promise<Deployment> {
  const gateway = await serve(stage);
  const flat = { name: 'flat', ...(await gateway.endpoint(`${exportEndpoint(stage.home)}/flat`)) };
  return { controllers: [await startController(stage.bench, flat)], gateway: gateway.process };
}

async function startCopies({ bench, tenants }: Stage): Promise<Deployment> {
  return { controllers: await Promise.all(tenants.map((tenant) => startController(bench, tenant))) };
}

/** From starting the processes until every Widget has a new colour. Memory is read at that moment. */
function converge(stage: Stage, start: (stage: Stage) => Promise<Deployment>): Promise<Sample> {
  const sampling = new Lifetime(untilEnd(stage.bench)).endAfter(systemClock, patienceMs);
  return sampling.run(async () => {
    const colour = randomUUID();
    const jobs = await Promise.all(stage.tenants.map((tenant) => recolour(tenant, colour, sampling)));

    const started = performance.now();
    const { controllers, gateway } = await start(stage);
    const programs = gateway ? [gateway, ...controllers] : controllers;
    await Promise.race([Promise.all(jobs.map((job) => job.painted())), ...programs.map(failure)]);
    const seconds = (performance.now() - started) / 1000;
    const megabytes = programs.reduce((total, program) => total + proportionalMegabytes(program), 0);
    const gatewayMegabytes = gateway ? proportionalMegabytes(gateway) : 0;

    await Promise.all(jobs.map((job) => job.check()));
    await Promise.all(controllers.map((controller) => controller.kill()));
    if (gateway) await stopGateway(gateway);
    stage.bench.progress(`${gateway ? 'One controller' : 'The copies'} converged in ${formatNumber(seconds)} s`);
    return { seconds, megabytes, gatewayMegabytes };
  });
}

async function failure(program: Child): Promise<never> {
  const exit = await program.exited;
  throw new Error(`${program.title} ${describeExit(exit)}. Its log ends: ${await logTail(program)}.`);
}

function compare(size: number, one: Sample[], copies: Sample[]): Figure[] {
  const memory = { measure: `Memory, ${size} ${workspaces}`, unit: 'MB' };
  const time = { measure: `Time to converge, ${size} ${workspaces}`, unit: 's' };
  const [single, many] = ['one controller and the gateway', `${size} copies`];
  return [
    { ...memory, subject: single, samples: one.map(({ megabytes }) => megabytes) },
    { ...memory, subject: "the gateway's part", samples: one.map(({ gatewayMegabytes }) => gatewayMegabytes) },
    { ...memory, subject: many, samples: copies.map(({ megabytes }) => megabytes) },
    { ...time, subject: single, samples: one.map(({ seconds }) => seconds) },
    { ...time, subject: many, samples: copies.map(({ seconds }) => seconds) },
  ];
}
