/** Whether the number of an export's members shows in the cost of starting, of a request, and of a join. */
import pLimit from 'p-limit';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { type RunningGateway, startGateway } from '../gateway.ts';
import { interleave, median } from '../samples.ts';
import { readListWhenReady } from '../scripted/lists.ts';
import { exportName, kcpHome, kcpMember, shards, widgetVersion } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { cpuMicros, peakMegabytes } from '../usage.ts';
import { secondsOf, slowestDuring, under } from '../measure.ts';

const service = `/services/apiexport/${kcpHome.path}/${exportName}`;
const widgetApi = `/apis/${widgetVersion.group}/${widgetVersion.version}`;
const exported = `/flat${widgetApi}/widgets`;
const claimed = '/flat/api/v1/configmaps';

/** Ways to the Widget of a member. */
const routes = {
  'by id': (member: number) => `/clusters/${kcpMember(member).id}${widgetApi}/namespaces/default/widgets/main`,
  'by path': (member: number) => `/clusters/${kcpMember(member).path}${widgetApi}/namespaces/default/widgets/main`,
  flat: (member: number) => `/flat${widgetApi}/namespaces/${kcpMember(member).id}--default/widgets/main`,
};
type Route = (member: number) => string;

/** The watches that are opened one after the other, and stay open while members join. */
const watched = { 'exported kind watched': exported, 'claimed kind watched too': claimed };

const requestsInFlight = 8;
const getsInBatch = 200;
/** After this many joins the new members leave, so that the export stays near its size. */
const longestRun = 50;

/** A sample lasts until the gateway has used this much CPU. Joins also wait on timers, so they end after `ms` at most. */
interface Budget {
  micros: number;
  ms: number;
}

/** A scripted kcp, and a gateway in front of it. */
interface Served {
  members: number;
  upstream: ScriptedUpstream;
  gateway: RunningGateway;
  client: Client;
  /** A connection of its own, for `/livez`. */
  prober: Client;
  watches: Watches;
  /** For each open watch, the namespaces of the objects that it has brought. */
  arrived: Set<string>[];
  /** The number of the next member to join. */
  next: number;
}

async function serve(bench: Bench, members: number): Promise<Served> {
  const upstream = await startScripted(bench, { backend: 'kcp', members });
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const [client, prober] = [await gateway.connect(service), await gateway.connect('/')];
  return { members, upstream, gateway, client, prober, watches: new Watches(), arrived: [], next: members };
}

/** Asks until the gateway lists the claimed objects of all members, for which it needs every binding. */
const listAll = ({ client, members }: Served): Promise<void> => readListWhenReady(client, claimed, members);

/** Ends when the new member answers a GET and its objects have come on all open watches. */
async function join(served: Served): Promise<void> {
  const member = served.next++;
  const namespace = `${kcpMember(member).id}--default`;
  await served.upstream.order({ to: 'join', member });
  await served.watches.until(`the objects in ${namespace}`, () => served.arrived.every((each) => each.has(namespace)));
  await getWidget(served.client, routes['by id'], member);
}

async function joinEachShard(served: Served): Promise<void> {
  for (let shard = 0; shard < shards; shard++) await join(served);
}

/** Ends when the watch has brought an event from each shard. */
async function openWatch(served: Served, path: string): Promise<void> {
  const arrived = new Set<string>();
  await served.watches.open(served.client, path, ({ namespace }) => arrived.add(namespace));
  served.arrived.push(arrived);
  await joinEachShard(served);
}

async function getWidget(client: Client, route: Route, member: number): Promise<void> {
  const body = await client.get(route(member));
  if (!body.includes(`"${kcpMember(member).id}"`)) throw new Error(`${route(member)} gave ${String(body)}`);
}

/** Spreads the requests evenly over the members, going on from request number `first`. */
async function getWidgets({ members, client }: Served, route: Route, first: number, count: number): Promise<void> {
  const numbers = Array.from({ length: count }, (_, index) => first + index);
  await pLimit(requestsInFlight).map(numbers, (number) => getWidget(client, route, (number * 7919) % members));
}

async function microsPerGet(served: Served, route: Route, budget: Budget): Promise<number> {
  const before = cpuMicros(served.gateway.process);
  const spent = { micros: 0, gets: 0 };
  while (spent.micros < budget.micros) {
    await getWidgets(served, route, spent.gets, getsInBatch);
    spent.gets += getsInBatch;
    spent.micros = cpuMicros(served.gateway.process) - before;
  }
  return spent.micros / spent.gets;
}

/** One join at a time. Its GET and its events count too. */
async function microsPerJoin(served: Served, budget: Budget): Promise<number> {
  const { upstream, gateway } = served;
  const spent = { ms: 0, micros: 0, joins: 0 };
  while (spent.ms < budget.ms && spent.micros < budget.micros) {
    const before = cpuMicros(gateway.process);
    for (let run = 0; run < longestRun && spent.ms < budget.ms; run++, spent.joins++)
      spent.ms += 1000 * (await secondsOf(() => join(served)));
    spent.micros += cpuMicros(gateway.process) - before;
    await upstream.order({ to: 'leave' });
    // This shows that the gateway is done with those who left.
    await joinEachShard(served);
  }
  return spent.micros / spent.joins;
}

const sizeOf = ({ members }: Served): string => `${members.toLocaleString('en')} members`;

/** What a long step costs. `when` ends each measure's name. */
async function stepFigures(served: Served, when: string, step: () => Promise<void>): Promise<Figure[]> {
  const { gateway, prober } = served;
  let [seconds, peak] = [0, 0];
  const slowest = await slowestDuring(prober, '/livez', async () => {
    peak = await peakMegabytes(gateway.process, async () => (seconds = await secondsOf(step)));
  });
  const memory = under('Peak memory meanwhile', sizeOf(served), peak, 600, 'MB');
  return [
    under(`Time to ${when}`, sizeOf(served), seconds, 30, 's'),
    // The target is for the members. A watch of all their objects also fills the watch cache, which has its own limit.
    served.arrived.length === 0 ? memory : { ...memory, target: undefined },
    under('Slowest /livez meanwhile', sizeOf(served), slowest, 1, 's'),
  ];
}

async function run(bench: Bench): Promise<Figure[]> {
  const rounds = bench.trial ? 1 : 3;
  const full: Budget = bench.trial ? { micros: 10_000, ms: 50 } : { micros: 400_000, ms: 1000 };
  const [small, large] = [await serve(bench, bench.trial ? 10 : 100), await serve(bench, bench.trial ? 100 : 100_000)];

  /** A figure for each size, after a round of warming up. The large one is held to the cost of the small. */
  async function compare(
    measure: string,
    take: (served: Served, budget: Budget) => Promise<number>,
  ): Promise<Figure[]> {
    bench.progress(measure);
    await interleave([small, large], 1, (served) => take(served, { micros: full.micros / 2, ms: full.ms / 2 }));
    const results = await interleave([small, large], rounds, (served) => take(served, full));
    const [ofSmall = 0, ofLarge = 0] = results.map(({ samples }) => median(samples));
    const text = `at most 1.25 × ${sizeOf(small)}: ${(ofLarge / ofSmall).toFixed(2)} ×`;
    return results.map(({ subject, samples }) => {
      const target = subject === large ? { text, isMet: ofLarge <= 1.25 * ofSmall } : undefined;
      return { measure, subject: sizeOf(subject), unit: 'µs', samples, target };
    });
  }

  bench.progress('starting');
  await listAll(small);
  const figures = await stepFigures(large, 'a first whole list', () => listAll(large));
  for (const served of [small, large]) await getWidgets(served, routes.flat, 0, bench.trial ? 10 : 3000);
  for (const [name, route] of Object.entries(routes))
    figures.push(...(await compare(`CPU per GET, ${name}`, (served, budget) => microsPerGet(served, route, budget))));
  figures.push(...(await compare('CPU per join, no watch', microsPerJoin)));
  for (const [name, path] of Object.entries(watched)) {
    await openWatch(small, path);
    figures.push(...(await stepFigures(large, `the first events, ${name}`, () => openWatch(large, path))));
    figures.push(...(await compare(`CPU per join, ${name}`, microsPerJoin)));
  }
  return figures;
}

export const members: Benchmark = {
  name: 'members',
  title: '100 and 100,000 members of one export, on 3 shards',
  upstream: 'scripted kcp',
  run,
};
