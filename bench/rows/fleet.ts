/** How long discovery and a list take when they span many clusters. */
import { setTimeout as delay } from 'node:timers/promises';
import { aggregatedMediaType } from '../../lib/kube/accept.ts';
import { readRoot, type RootDocument } from '../../lib/kube/discovery-read.ts';
import { findKind } from '../../lib/kube/kinds.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { interleave, median, quantile } from '../samples.ts';
import { builtInKinds } from '../scripted/discovery.ts';
import { readList } from '../scripted/lists.ts';
import { startScripted } from '../scripted/upstream.ts';

/** The slowest member is the last in the kubeconfig and by id, so a bounded fan-out comes to it late. */
const listMs = { slowest: 200, others: 20 };
const path = '/api/v1/configmaps';
const views = { wildcard: '/clusters/*', flat: '/flat' };
/** Longer than the gateway trusts what it knows of the roots, so that each sample holds a revalidation. */
const staleMs = 1200;

interface Fleet {
  members: number;
  /** In each member. */
  objects: number;
  /** At the root, from which both views are reached. */
  gateway: Client;
  slowest: Client;
}

async function startFleet(bench: Bench, members: number, objects: number): Promise<Fleet> {
  const upstream = await startScripted(bench, { backend: 'fleet', members, objects, listMs });
  const running = await startGateway(bench, upstream.kubeconfig);
  const last = upstream.endpoints.at(-1);
  if (!last) throw new Error('The fleet has no members.');
  const [gateway, slowest] = [await running.connect('/'), new Client(last)];
  bench.defer(() => slowest.close());
  return { members, objects, gateway, slowest };
}

async function timed<T>(work: () => Promise<T>): Promise<{ ms: number; result: T }> {
  const start = performance.now();
  const result = await work();
  return { ms: performance.now() - start, result };
}

/** Asks for `/api` and then `/apis`, and gives the time of the slower. */
async function rootMs(client: Client, view: string): Promise<number> {
  const ask = (root: string): Promise<Buffer> => client.get(view + root, { accept: aggregatedMediaType('v2') });
  const roots = [await timed(() => ask('/api')), await timed(() => ask('/apis'))];
  const served = roots
    .flatMap(({ result }) => readRoot(JSON.parse(String(result)) as RootDocument))
    .flatMap(({ kinds = [] }) => kinds);
  const missing = builtInKinds.find((kind) => !findKind(served, kind));
  if (missing) throw new Error(`The discovery of ${view} lacks ${missing.resource}.`);
  return Math.max(...roots.map(({ ms }) => ms));
}

async function warmRoots(bench: Bench, fleets: Fleet[], rounds: number): Promise<Figure[]> {
  const subjects = fleets.flatMap(({ members, gateway }) =>
    Object.entries(views).map(([name, view]) => ({ title: `${members} members, ${name}`, gateway, view })),
  );
  async function take({ gateway, view }: { gateway: Client; view: string }): Promise<number[]> {
    await rootMs(gateway, view);
    const times: number[] = [];
    const end = performance.now() + (bench.trial ? 100 : staleMs);
    while (performance.now() < end) times.push(await rootMs(gateway, view));
    return times;
  }
  await interleave(subjects, 1, take);
  const results = await interleave(subjects, rounds, take);
  return [
    ...results.map(({ subject, samples: times }) => {
      const samples = times.map(median);
      const target = { text: 'under 5 ms', isMet: median(samples) < 5 };
      return { measure: 'Median warm discovery root', subject: subject.title, unit: 'ms', samples, target };
    }),
    ...results.map(({ subject, samples: times }) => {
      const samples = times.map((each) => quantile(each, 0.99));
      return { measure: 'p99 warm discovery root', subject: subject.title, unit: 'ms', samples };
    }),
  ];
}

/** What a lone `kubectl` waits for. */
async function rootsAfterPause(bench: Bench, fleets: Fleet[], rounds: number): Promise<Figure[]> {
  const results = await interleave(fleets, rounds, async ({ gateway }) => {
    await delay(bench.trial ? 0 : staleMs);
    return rootMs(gateway, views.flat);
  });
  const measure = 'Discovery root after a pause';
  return results.map(({ subject, samples }) => ({
    measure,
    subject: `${subject.members} members`,
    unit: 'ms',
    samples,
  }));
}

async function listTime({ members, objects, gateway, slowest }: Fleet, rounds: number): Promise<Figure> {
  async function ratio(): Promise<number> {
    const all = await timed(() => readList(gateway, views.flat + path, members * objects));
    const one = await timed(() => readList(slowest, path, objects));
    return all.ms / one.ms;
  }
  // The first list also opens the connections.
  await ratio();
  const samples: number[] = [];
  while (samples.length < rounds) samples.push(await ratio());
  return {
    measure: `List time over the slowest member's ${listMs.slowest} ms`,
    subject: `${members} members of ${objects} objects`,
    unit: '×',
    samples,
    target: { text: 'at most 1.25 ×', isMet: median(samples) <= 1.25 },
  };
}

async function run(bench: Bench): Promise<Figure[]> {
  const [few, many, rounds] = bench.trial ? [2, 10, 1] : [10, 100, 5];
  const fleets = [await startFleet(bench, few, 10), await startFleet(bench, many, 10)];
  bench.progress('discovery');
  const figures = [...(await warmRoots(bench, fleets, rounds)), ...(await rootsAfterPause(bench, fleets, rounds))];
  bench.progress('lists');
  // With 50 objects each, the members' first pages together are more than the gateway holds at once.
  for (const fleet of [...fleets, await startFleet(bench, many, 50)]) figures.push(await listTime(fleet, rounds));
  return figures;
}

export const fleet: Benchmark = {
  name: 'fleet',
  title: 'Discovery and lists across 100 fleet members',
  upstream: 'scripted fleet',
  run,
};
