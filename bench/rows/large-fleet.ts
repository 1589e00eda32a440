/** What one controller costs on a fleet of many clusters: to start, and while nothing happens. */
import { setTimeout as delay } from 'node:timers/promises';
import { aggregatedMediaType } from '../../lib/kube/accept.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { under } from '../measure.ts';
import { sum } from '../samples.ts';
import { watchedKinds } from '../scripted/discovery.ts';
import { flatNamespace } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { cpuMicros, peakMegabytes, residentMegabytes } from '../usage.ts';

const informers = 10;
/** In each member, of each kind. */
const objects = 3;
/** How many members prove that their events arrive. */
const sampled = 20;
const patienceMs = 120_000;

interface ListPage {
  metadata: { resourceVersion: string; continue?: string };
  items: unknown[];
}

/** Lists in pages as client-go's reflector does, and gives the version to watch from. */
async function list(client: Client, path: string, expected: number): Promise<string> {
  let count = 0;
  for (let query = 'resourceVersion=0'; ; ) {
    const { metadata, items } = JSON.parse(String(await client.get(`${path}?limit=500&${query}`))) as ListPage;
    count += items.length;
    query = `continue=${encodeURIComponent(metadata.continue ?? '')}`;
    if (metadata.continue) continue;
    if (count !== expected) throw new Error(`The list of ${path} has ${count} items, not ${expected}.`);
    return metadata.resourceVersion;
  }
}

/** A controller with an informer for each watched kind. */
class Controller {
  readonly #client: Client;
  readonly #upstream: ScriptedUpstream;
  readonly #members: number;
  readonly #watches = new Watches();
  #events = new Set<string>();

  constructor(client: Client, upstream: ScriptedUpstream) {
    this.#client = client;
    this.#upstream = upstream;
    this.#members = upstream.endpoints.length;
  }

  /** Resolves once every informer has its list, and every member is watched for every kind. */
  async start(): Promise<void> {
    for (const root of ['/api', '/apis']) await this.#client.get(root, { accept: aggregatedMediaType('v2') });
    await Promise.all(watchedKinds(informers).map((kind) => this.#inform(pathOf(kind))));
    const deadline = performance.now() + patienceMs;
    while ((await this.#upstream.counts()).some(({ watches = 0 }) => watches < informers)) {
      if (performance.now() > deadline) throw new Error('Some members are not watched.');
      await delay(100);
    }
  }

  /** Changes an object of each kind in members from the first to the last, and waits for all those events. */
  async proveSynced(): Promise<void> {
    const spread = Array.from({ length: sampled }, (_, index) => (index * (this.#members - 1)) / (sampled - 1));
    const members = [...new Set(spread.map(Math.round))];
    const expected = watchedKinds(informers).flatMap((kind) =>
      members.map((member) => `${pathOf(kind)} ${flatNamespace(member, 0)}`),
    );
    this.#events = new Set();
    await this.#upstream.order({ to: 'touch', members });
    await this.#watches.until('an event of each kind', () => expected.every((event) => this.#events.has(event)));
    if (this.#events.size > expected.length) throw new Error('An event came for an object that did not change.');
  }

  async #inform(path: string): Promise<void> {
    const version = await list(this.#client, path, this.#members * objects);
    await this.#watches.openAt(this.#client, path, version, ({ namespace }) =>
      this.#events.add(`${path} ${namespace}`),
    );
  }
}

async function run(bench: Bench): Promise<Figure[]> {
  // All periodic work comes round within `heartbeatSeconds`, which is 60.
  const [members, idleMs] = bench.trial ? [20, 500] : [1000, 60_000];
  const upstream = await startScripted(bench, {
    backend: 'fleet',
    members,
    objects,
    kinds: informers,
    hasLeases: true,
  });

  bench.progress('starting');
  const start = performance.now();
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const client = await gateway.connect('/flat');
  const controller = new Controller(client, upstream);
  const startPeak = await peakMegabytes(gateway.process, () => controller.start().then(() => controller.proveSynced()));
  const seconds = (performance.now() - start) / 1000;
  const synced = {
    micros: cpuMicros(gateway.process),
    requests: await upstream.requests(),
    megabytes: residentMegabytes(gateway.process),
  };

  bench.progress('idle');
  const idle = async (): Promise<{ percent: number; requests: number; peak: number }> => {
    const before = { micros: cpuMicros(gateway.process), requests: await upstream.requests() };
    const peak = await peakMegabytes(gateway.process, () => delay(idleMs));
    const percent = (cpuMicros(gateway.process) - before.micros) / (idleMs * 10);
    return { percent, requests: (await upstream.requests()) - before.requests, peak };
  };
  // In the first minute V8 collects what the start has left behind.
  const [settling, settled] = [await idle(), await idle()];
  await controller.proveSynced();
  const connections = sum((await upstream.counts()).map((each) => each.connections));

  const subject = `${members.toLocaleString('en')} members`;
  const figure = (measure: string, value: number, unit: string, most?: number): Figure =>
    most === undefined ? { measure, subject, unit, samples: [value] } : under(measure, subject, value, most, unit);
  return [
    figure('Time from the start until synced', seconds, 's', 30),
    figure('CPU until then', synced.micros / 1e6, 's'),
    figure('Requests to a member until then', synced.requests / members, 'requests'),
    figure('Most connections to a member, on average', connections / members, 'connections'),
    figure('Resident memory when synced', synced.megabytes, 'MB', 600),
    figure('Peak memory, idle time included', Math.max(startPeak, settling.peak, settled.peak), 'MB', 600),
    figure('CPU in the first idle minute', settling.percent, '% of a core'),
    figure('CPU in the second', settled.percent, '% of a core', 5),
    figure('Requests to a member in the second', settled.requests / members, 'requests'),
  ];
}

export const largeFleet: Benchmark = {
  name: 'large-fleet',
  title: 'One controller of 10 informers on 1,000 fleet members, with 30,000 objects of 2 KB',
  upstream: 'scripted fleet',
  run,
};
