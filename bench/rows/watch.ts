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
 * about five events come together, each on another connection. Without it, they come as fast as they are read.
 */
interface Load {
  events: number;
  perSecond?: number;
}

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
    await upstream.order({ to: 'change', events, perSecond });
    await watches.until(`${events} events`, () => delays.length === events);
    return events;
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
  const target = load.perSecond ? undefined : { text: 'at least 50,000', isMet: median(samples) >= 50_000 };
  return { measure: 'Events per CPU-second', subject: paceOf(load), unit: 'events', samples, target };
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
  const flat: Route = [{ client: new Client(await gateway.endpoint('/flat')), namespaces }];
  const direct: Route = upstream.endpoints.map((each) => ({
    client: new Client(each),
    namespaces: [namespaceName(0)],
  }));
  for (const { client } of [...flat, ...direct]) bench.defer(() => client.close());

  const scale = bench.trial ? 0.1 : 1;
  const rounds = bench.trial ? 1 : 5;
  const take = (route: Route, load: Load): Promise<Sample> =>
    sample(upstream, gateway, route, { ...load, events: load.events * scale });
  const saturated: Load = { events: 100_000 };
  const paced: Load[] = [
    { events: 10_000, perSecond: 5000 },
    { events: 2000, perSecond: 500 },
  ];

  bench.progress('warming up');
  for (const route of [flat, direct]) await take(route, { events: 20_000, perSecond: 10_000 });
  bench.progress('saturated');
  const unpaced = await interleave([saturated], rounds, (load) => take(flat, load));
  bench.progress('paced');
  const results = await interleave(paced, rounds, async (load) => ({
    flat: await take(flat, load),
    direct: await take(direct, load),
  }));
  return [
    ...unpaced.map(({ subject, samples }) => throughput(subject, samples)),
    ...results.map(({ subject, samples }) =>
      throughput(
        subject,
        samples.map((round) => round.flat),
      ),
    ),
    ...results.flatMap(({ subject, samples }) => delay(subject, samples)),
  ];
}

async function compare(bench: Bench): Promise<Figure[]> {
  const upstream = await startScripted(bench, { backend: 'fleet', members: sources, objects: 100 });
  const namespaces = upstream.endpoints.map((_, member) => flatNamespace(member, 0));
  const load = { events: 15_000 };
  const samplers = (await startBuilds(bench, upstream.kubeconfig)).map(async (gateway) => {
    const client = new Client(await gateway.endpoint('/flat'));
    bench.defer(() => client.close());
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
