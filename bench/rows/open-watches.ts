/** What many open watches take in memory, and whether closing them gives it back. */
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Child } from '../../cli/playground/child.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { interleave, median } from '../samples.ts';
import { flatNamespace } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { residentMegabytes } from '../usage.ts';

/** Each member is watched over a connection of its own, by a caller of its own: none nears `maxWatchesPerCaller`. */
const members = 10;
const openingAtOnce = 20;

/** A namespace with one object for each watch. */
interface Fleet {
  size: number;
  upstream: ScriptedUpstream;
}

/** The watch on one flat namespace. */
interface Watcher {
  client: Client;
  namespace: string;
  isLive: boolean;
  close: () => void;
}

interface Watched {
  gateway: Child;
  idleMegabytes: number;
  watches: Watches;
  watchers: Watcher[];
}

async function open(watches: Watches, watcher: Watcher): Promise<void> {
  watcher.isLive = false;
  watcher.close = await watches.open(watcher.client, `/api/v1/namespaces/${watcher.namespace}/configmaps`, (event) => {
    if (event.namespace !== watcher.namespace) throw new Error(`${watcher.namespace} got ${event.namespace}'s event.`);
    watcher.isLive = true;
  });
}

const untilLive = (watches: Watches, watchers: readonly Watcher[]): Promise<void> =>
  watches.until('an event on every watch', () => watchers.findLast(({ isLive }) => !isLive) === undefined);

/** Starts a gateway, opens all watches, and sends each an event. */
async function watchAll(bench: Bench, { size, upstream }: Fleet): Promise<Watched> {
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const watchers: Watcher[] = [];
  for (let member = 0; member < members; member++) {
    const client = new Client(await gateway.endpoint('/flat', { name: `controller-${member}` }));
    bench.defer(() => client.close());
    await client.get('/api/v1/configmaps?limit=1');
    for (let index = 0; index < size / members; index++)
      watchers[index * members + member] = {
        client,
        namespace: flatNamespace(member, index),
        isLive: false,
        close() {},
      };
  }
  const idleMegabytes = residentMegabytes(gateway.process);

  const watches = new Watches();
  await pLimit(openingAtOnce).map(watchers, (watcher) => open(watches, watcher));
  await upstream.order({ to: 'change', events: size });
  await untilLive(watches, watchers);
  return { gateway: gateway.process, idleMegabytes, watches, watchers };
}

async function atRest(bench: Bench, fleet: Fleet): Promise<{ megabytes: number; kilobytesEach: number }> {
  bench.progress(`opening ${fleet.size} watches`);
  const { gateway, idleMegabytes, watches } = await watchAll(bench, fleet);
  const megabytes = residentMegabytes(gateway);
  watches.close();
  await gateway.kill();
  return { megabytes, kilobytesEach: ((megabytes - idleMegabytes) * 1000) / fleet.size };
}

/**
 * Resident memory after each step. In a step, a tenth of the watches get an event and the oldest hundredth is replaced.
 * So with steps of a second, a watch gets ten events and lives 100 s, longer than its upstream watch does.
 */
async function churn(bench: Bench, fleet: Fleet, steps: number, stepMs: number): Promise<number[]> {
  const { gateway, watches, watchers } = await watchAll(bench, fleet);
  const megabytes: number[] = [];
  for (let step = 0; step < steps; step++) {
    if (step % 60 === 0) bench.progress(`churning, step ${step + 1} of ${steps}`);
    const oldest = watchers.splice(0, fleet.size / 100);
    watchers.push(...oldest);
    await untilLive(watches, oldest);
    const replace = async (watcher: Watcher, index: number): Promise<void> => {
      await delay((index / oldest.length) * stepMs);
      watcher.close();
      await open(watches, watcher);
    };
    const events = fleet.size / 10;
    const perSecond = (events * 1000) / stepMs;
    await Promise.all([fleet.upstream.order({ to: 'change', events, perSecond }), ...oldest.map(replace)]);
    megabytes.push(residentMegabytes(gateway));
  }
  await fleet.upstream.order({ to: 'change', events: fleet.size, perSecond: 5000 });
  await untilLive(watches, watchers);
  watches.close();
  return megabytes;
}

/** The heap is still finding its size in the first fifth, so the last is held to the second. */
function churnFigures(megabytes: number[]): Figure[] {
  const length = megabytes.length / 5;
  const fifth = (index: number): number[] => megabytes.slice(index * length, (index + 1) * length);
  const target = { text: 'within 10% of the second', isMet: median(fifth(4)) <= 1.1 * median(fifth(1)) };
  const figure = { measure: 'Resident memory in a churn', unit: 'MB' };
  return [
    { ...figure, subject: 'first fifth', samples: fifth(0) },
    { ...figure, subject: 'second fifth', samples: fifth(1) },
    { ...figure, subject: 'middle fifth', samples: fifth(2) },
    { ...figure, subject: 'last fifth', samples: fifth(4), target },
  ];
}

async function run(bench: Bench): Promise<Figure[]> {
  const most = bench.trial ? 100 : 5000;
  async function startFleet(size: number): Promise<Fleet> {
    const objects = size / members;
    return { size, upstream: await startScripted(bench, { backend: 'fleet', members, objects, namespaces: objects }) };
  }
  const [small, large] = [await startFleet(most / 10), await startFleet(most)];
  const results = await interleave([small, large], bench.trial ? 1 : 3, (fleet) => atRest(bench, fleet));
  const churned = await (bench.trial ? churn(bench, large, 150, 10) : churn(bench, large, 600, 1000));

  const sizeOf = ({ size }: Fleet): string => `${size.toLocaleString('en')} watches`;
  return [
    ...results.map(({ subject, samples: taken }) => {
      const samples = taken.map(({ megabytes }) => megabytes);
      const target = { text: 'under 400 MB', isMet: median(samples) < 400 };
      return { measure: 'Resident memory', subject: sizeOf(subject), unit: 'MB', samples, target };
    }),
    ...results.map(({ subject, samples: taken }) => {
      const samples = taken.map(({ kilobytesEach }) => kilobytesEach);
      return { measure: 'Memory per watch over idle', subject: sizeOf(subject), unit: 'KB', samples };
    }),
    ...churnFigures(churned),
  ];
}

export const openWatches: Benchmark = {
  name: 'open-watches',
  title: '5,000 open watches, and ten minutes of closing and opening them',
  upstream: 'scripted fleet',
  run,
};
