/** What many open watches take in memory, and whether closing them gives it back. */
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Child } from '../../cli/playground/child.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { median } from '../samples.ts';
import { flatNamespace } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { residentMegabytes } from '../usage.ts';

const members = 10;
/** Each has a token and a connection of its own, so that none nears a limit on its watches. */
const callers = 40;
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

interface List {
  metadata: { resourceVersion: string };
}

interface Watched {
  gateway: Child;
  idleMegabytes: number;
  /** Before any event, since the watch cache's log keeps those. */
  openMegabytes: number;
  watches: Watches;
  watchers: Watcher[];
}

/** Lists and then watches, as an informer does. */
async function open(watches: Watches, watcher: Watcher): Promise<void> {
  const path = `/api/v1/namespaces/${watcher.namespace}/configmaps`;
  const list = JSON.parse(String(await watcher.client.get(`${path}?resourceVersion=0`))) as List;
  watcher.isLive = false;
  watcher.close = await watches.openAt(watcher.client, path, list.metadata.resourceVersion, (event) => {
    if (event.namespace !== watcher.namespace) throw new Error(`${watcher.namespace} got ${event.namespace}'s event.`);
    watcher.isLive = true;
  });
}

const untilLive = (watches: Watches, watchers: readonly Watcher[]): Promise<void> =>
  watches.until('an event on every watch', () => watchers.findLast(({ isLive }) => !isLive) === undefined);

/** Starts a gateway, opens all watches, and sends each an event. */
async function watchAll(bench: Bench, { size, upstream }: Fleet): Promise<Watched> {
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const clients: Client[] = [];
  for (let caller = 0; caller < callers; caller++) {
    const client = await gateway.connect('/flat', { name: `controller-${caller}` });
    clients.push(client);
    // The first list loads the watch cache, so that the copy of the objects does not count as the watches' memory.
    await client.get(`/api/v1/configmaps?resourceVersion=0${caller === 0 ? '' : '&limit=1'}`);
  }
  const watchers = Array.from(
    { length: size },
    (_, index): Watcher => ({
      client: clients[index % callers] as Client,
      namespace: flatNamespace(index % members, Math.floor(index / members)),
      isLive: false,
      close() {},
    }),
  );
  const idleMegabytes = residentMegabytes(gateway.process);

  const watches = new Watches();
  await pLimit(openingAtOnce).map(watchers, (watcher) => open(watches, watcher));
  const openMegabytes = residentMegabytes(gateway.process);
  await upstream.order({ to: 'change', events: size, perSecond: 5000 });
  await untilLive(watches, watchers);
  return { gateway: gateway.process, idleMegabytes, openMegabytes, watches, watchers };
}

/**
 * Resident memory after each step. In a step, one watch in 40 gets an event, and the oldest in 400 is replaced.
 * So with steps of a second, a watch gets ten events and lives 400 s.
 */
async function churn(bench: Bench, fleet: Fleet, { gateway, watches, watchers }: Watched): Promise<number[]> {
  const [steps, stepMs] = bench.trial ? [150, 10] : [600, 1000];
  const megabytes: number[] = [];
  for (let step = 0; step < steps; step++) {
    if (step % 60 === 0) bench.progress(`churning, step ${step + 1} of ${steps}`);
    const oldest = watchers.splice(0, fleet.size / 400);
    watchers.push(...oldest);
    await untilLive(watches, oldest);
    const replace = async (watcher: Watcher, index: number): Promise<void> => {
      await delay((index / oldest.length) * stepMs);
      watcher.close();
      await open(watches, watcher);
    };
    const events = fleet.size / 40;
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
  const isLevel = median(fifth(4)) <= 1.1 * median(fifth(1));
  const target = { text: 'within 10% of the second', isMet: isLevel };
  const figure = { measure: 'Resident memory in a churn', unit: 'MB' };
  return [
    { ...figure, subject: 'all of it', samples: megabytes, target: within500(Math.max(...megabytes)) },
    { ...figure, subject: 'second fifth', samples: fifth(1) },
    { ...figure, subject: 'last fifth', samples: fifth(4), target },
  ];
}

const within500 = (megabytes: number): Figure['target'] => ({ text: 'at most 500 MB', isMet: megabytes <= 500 });

async function run(bench: Bench): Promise<Figure[]> {
  const size = bench.trial ? 400 : 20_000;
  const objects = size / members;
  const upstream = await startScripted(bench, { backend: 'fleet', members, objects, namespaces: objects });
  const fleet = { size, upstream };
  bench.progress(`opening ${size} watches`);
  const watched = await watchAll(bench, fleet);
  const megabytes = watched.openMegabytes;
  const each = ((megabytes - watched.idleMegabytes) * 1000) / size;
  bench.progress(`${megabytes.toFixed(0)} MB, ${each.toFixed(1)} KB for each`);

  const figure = { measure: 'Resident memory', unit: 'MB' };
  return [
    { ...figure, subject: 'the copy of their objects, no watch', samples: [watched.idleMegabytes] },
    { ...figure, subject: 'all watches open', samples: [megabytes], target: within500(megabytes) },
    {
      ...figure,
      subject: 'for each watch',
      unit: 'KB',
      samples: [each],
      target: { text: 'at most 15 KB', isMet: each <= 15 },
    },
    ...churnFigures(await churn(bench, fleet, watched)),
  ];
}

export const openWatches: Benchmark = {
  name: 'open-watches',
  title: '20,000 open watches, each on a namespace of its own, and ten minutes of closing and opening them',
  upstream: 'scripted fleet',
  run,
};
