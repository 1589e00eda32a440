/** What a flat watch costs for each event, and how long it holds one up. */
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { compareBuilds, startBuilds } from '../comparison.ts';
import { type RunningGateway, startGateway } from '../gateway.ts';
import { interleave, median, quantile } from '../samples.ts';
import { flatNamespace, namespaceName } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { cpuMicrosEach } from '../usage.ts';

const sources = 10;

/** The connections that together carry all events, and the namespaces that each must show: one for each source. */
type Route = { client: Client; namespaces: string[] }[];

/**
 * With `perSecond`, the upstream sends what is due on a 1 ms tick, to one source after another. So at 5,000 a second
 * about five events come together, each on another connection. Without it, they come in bursts, each as
 * soon as every watcher has the last. Readers slow down no shared watch, so they could not follow an endless burst.
 */
interface Load {
  events: number;
  perSecond?: number;
  /** Each has a token and a connection of its own. One by default. */
  watchers?: number;
}

const burstEvents = 1000;

interface Sample {
  perCpuSecond: number;
  p99Ms: number;
}

async function sample(upstream: ScriptedUpstream, gateway: RunningGateway, route: Route, load: Load): Promise<Sample> {
  const watches = new Watches();
  const delays: number[] = [];
  for (const { client, namespaces } of route) {
    const versions = new Map<string, number>();
    await watches.open(client, '/api/v1/configmaps', ({ namespace, version, delayMicros }) => {
      const due = (versions.get(namespace) ?? version - 1) + 1;
      if (!namespaces.includes(namespace)) throw new Error(`An event came from the unknown namespace ${namespace}.`);
      if (version !== due) throw new Error(`Version ${version} came from ${namespace} when ${due} was due.`);
      versions.set(namespace, version);
      delays.push(delayMicros);
    });
  }
  async function receive({ events, perSecond }: Load): Promise<number> {
    delays.length = 0;
    const step = perSecond ? events : Math.min(events, burstEvents);
    for (let sent = step; sent <= events; sent += step) {
      await upstream.order({ to: 'change', events: step, perSecond });
      await watches.until(`${sent} events`, () => delays.length === sent * (load.watchers ?? 1));
    }
    return delays.length;
  }

  // An event from each source shows that all are connected.
  await receive({ events: sources });
  const micros = await cpuMicrosEach(gateway.process, () => receive(load));
  watches.close();
  return { perCpuSecond: 1e6 / micros, p99Ms: quantile(delays, 0.99) / 1000 };
}

const paceOf = ({ perSecond }: Load): string =>
  perSecond ? `${perSecond.toLocaleString('en')} a second` : 'saturated';

function throughput(load: Load, taken: Sample[]): Figure {
  const samples = taken.map(({ perCpuSecond }) => perCpuSecond);
  const [watchers, least] = load.watchers ? [`${load.watchers} watchers`, 500_000] : ['one watcher', 50_000];
  const target = { text: `at least ${least.toLocaleString('en')}`, isMet: median(samples) >= least };
  const figure = {
    measure: 'Events delivered per CPU-second',
    subject: `${watchers}, ${paceOf(load)}`,
    unit: 'events',
  };
  return { ...figure, samples, target: load.perSecond ? undefined : target };
}

function delay(load: Load, rounds: { flat: Sample; direct: Sample }[]): Figure[] {
  const added = rounds.map(({ flat, direct }) => flat.p99Ms - direct.p99Ms);
  const target = { text: 'under 5 ms', isMet: median(added) < 5 };
  const figure = { measure: 'p99 event delay', unit: 'ms' };
  return [
    { ...figure, subject: `direct, ${paceOf(load)}`, samples: rounds.map(({ direct }) => direct.p99Ms) },
    { ...figure, subject: `added, ${paceOf(load)}`, samples: added, target },
  ];
}

async function run(bench: Bench): Promise<Figure[]> {
  const upstream = await startScripted(bench, { backend: 'fleet', members: sources, objects: 100 });
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const namespaces = upstream.endpoints.map((_, member) => flatNamespace(member, 0));
  const flat: Route = [{ client: await gateway.connect('/flat'), namespaces }];
  const direct: Route = upstream.endpoints.map((each) => ({
    client: new Client(each),
    namespaces: [namespaceName(0)],
  }));
  const crowd: Route = [];
  for (let index = 0; index < 100; index++)
    crowd.push({ client: await gateway.connect('/flat', { name: `watcher-${index}` }), namespaces });
  for (const { client } of direct) bench.defer(() => client.close());

  const scale = bench.trial ? 0.1 : 1;
  const rounds = bench.trial ? 1 : 3;
  const take = (route: Route, load: Load): Promise<Sample> =>
    sample(upstream, gateway, route, { ...load, events: load.events * scale });
  const saturated: Load = { events: 50_000 };
  const shared: Load[] = [
    { events: 5000, watchers: crowd.length },
    { events: 200, perSecond: 100, watchers: crowd.length },
  ];
  const paced: Load[] = [
    { events: 10_000, perSecond: 5000 },
    { events: 1000, perSecond: 500 },
  ];

  bench.progress('warming up');
  for (const route of [flat, direct]) await take(route, saturated);
  bench.progress('saturated');
  const unpaced = await interleave([saturated], rounds, (load) => take(flat, load));
  bench.progress('paced');
  const results = await interleave(paced, rounds, async (load) => ({
    flat: await take(flat, load),
    direct: await take(direct, load),
  }));
  bench.progress('shared');
  const crowded = await interleave(shared, rounds, (load) => take(crowd, load));
  return [
    ...unpaced.map(({ subject, samples }) => throughput(subject, samples)),
    ...results.map(({ subject, samples }) =>
      throughput(
        subject,
        samples.map((round) => round.flat),
      ),
    ),
    ...crowded.map(({ subject, samples }) => throughput(subject, samples)),
    ...results.flatMap(({ subject, samples }) => delay(subject, samples)),
  ];
}

async function compare(bench: Bench): Promise<Figure[]> {
  const upstream = await startScripted(bench, { backend: 'fleet', members: sources, objects: 100 });
  const namespaces = upstream.endpoints.map((_, member) => flatNamespace(member, 0));
  const load = { events: 15_000 };
  const samplers = (await startBuilds(bench, upstream.kubeconfig)).map(async (gateway) => {
    const client = await gateway.connect('/flat');
    return async () => 1e6 / (await sample(upstream, gateway, [{ client, namespaces }], load)).perCpuSecond;
  });
  return compareBuilds(bench, 'CPU per event, saturated', await Promise.all(samplers));
}

export const watch: Benchmark = {
  name: 'watch',
  title: 'A flat watch of 2 KB events from 10 sources',
  upstream: 'scripted fleet',
  run,
  compare,
};
