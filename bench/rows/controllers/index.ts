/** One reconciler in three ways: unmodified on `/flat`, ported to multicluster-runtime, and a copy for each tenant. */
import type { Bench, Benchmark, Figure } from '../../benchmark.ts';
import { untilEnd } from '../../real/direct.ts';
import { buildPrograms } from '../../real/programs.ts';
import { installWidgets } from '../../real/widgets.ts';
import { startClusters, startKcpWorkspaces } from '../../real/workspaces.ts';
import { runBenchmark } from '../../run.ts';
import { interleave, median } from '../../samples.ts';
import { formatNumber } from '../../table.ts';
import { compare, describe, summarize, tabulate } from './figures.ts';
import { type Sample, takeSample } from './sample.ts';
import { copies, flat, ported, type Stage, serve, stopGateway, type Way } from './ways.ts';

interface Size {
  isKcp: boolean;
  tenants: number;
}

const full = { clusters: 3, workspaces: [30, 300], rounds: 3, pace: { perSecond: 20, seconds: 15 } };
const trial = { clusters: 2, workspaces: [3], rounds: 1, pace: { perSecond: 20, seconds: 1 } };
/** With fewer tenants than this, each has several Widgets. */
const leastWidgets = 30;
const roughMegabytes = { copy: 10, cluster: 350, kcp: 2000 };

export const controllers: Benchmark = {
  name: 'controllers',
  title: 'One reconciler, run in three ways',
  upstream: 'a real kube-apiserver for each cluster, or one real kcp',
  tabulate,
  summarize,

  async run(bench) {
    const { clusters, workspaces } = bench.trial ? trial : full;
    const onKcp = process.env.KCP_BIN ? workspaces.map((tenants) => ({ isKcp: true, tenants })) : [];
    const sizes = [{ isKcp: false, tenants: clusters }, ...onKcp];
    sizes.forEach(checkMemory);
    const figures: Figure[] = [];
    // Each is a run of its own, so that its servers are gone before the next begins.
    for (const size of sizes)
      figures.push(...(await runBenchmark({ ...this, run: (own) => measure(own, size) }, bench, untilEnd(bench))));
    return figures;
  },
};

const titleOf = ({ isKcp, tenants }: Size): string => `${tenants} ${isKcp ? 'kcp workspaces' : 'clusters'}`;

function checkMemory(size: Size): void {
  const { copy, cluster, kcp } = roughMegabytes;
  const needed = size.tenants * copy + (size.isKcp ? kcp : (size.tenants + 1) * cluster);
  const available = process.availableMemory() / 1e6;
  if (needed <= available) return;
  throw new Error(
    `${titleOf(size)} and their controllers need about ${formatNumber(needed)} MB of memory, and ${formatNumber(available)} MB is available.`,
  );
}

async function measure(bench: Bench, size: Size): Promise<Figure[]> {
  const { rounds, pace } = bench.trial ? trial : full;
  const title = titleOf(size);
  const startProgram = await buildPrograms(bench);
  bench.progress(`Preparing ${title}`);
  const workspaces = await (size.isKcp ? startKcpWorkspaces : startClusters)(bench, size.tenants);
  const stage: Stage = { bench, startProgram, ...workspaces };
  // On a fleet, it takes a gateway to serve the bindings.
  const binder = size.isKcp ? undefined : await serve(stage);
  const widgets = await installWidgets(stage, Math.ceil(leastWidgets / size.tenants), untilEnd(bench));
  if (binder) await stopGateway(binder.process);

  async function take(way: Way, writes = pace): Promise<Sample> {
    const sample = await takeSample(stage, way, widgets, writes);
    const [sync, delay] = [sample.syncSeconds, median(sample.delaysMs)].map(formatNumber);
    bench.progress(`${title}, ${way.name}: synced in ${sync} s, and reconciled a write in ${delay} ms`);
    return sample;
  }

  // Unrecorded: it makes the ConfigMaps, and warms up the servers.
  await take(ported, trial.pace);
  const [ours = [], theirs = []] = (await interleave([flat, ported], rounds, take)).map(({ samples }) => samples);
  // Once and last, because the servers take long to recover from hundreds of copies.
  const ofCopies = [await take(copies)];
  return [
    ...describe(title, flat, ours),
    ...describe(title, ported, theirs),
    ...describe(title, copies, ofCopies),
    ...compare(title, ours, theirs),
  ];
}
