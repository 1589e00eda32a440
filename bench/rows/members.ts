/** Whether the number of an export's members shows in the cost of starting, of a request, and of a join. */
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../../lib/kube/status.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { type RunningGateway, startGateway } from '../gateway.ts';
import { interleave, median } from '../samples.ts';
import { readList } from '../scripted/lists.ts';
import { exportName, kcpHome, kcpMember, shards, widgetVersion } from '../scripted/script.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { cpuMicros, residentMegabytes } from '../usage.ts';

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

/** What is watched while members join. */
const watched = { 'no watch': undefined, 'exported kind watched': exported, 'claimed kind watched': claimed };

const requestsInFlight = 8;
const getsInBatch = 200;
/** After this many joins the new members leave, so that the export stays near its size. */
const longestRun = 50;

/** A sample lasts until the gateway has used this much CPU. Joins also wait on timers, so they end after `ms` at most. */
interface Budget {
  micros: number;
  ms: number;
}

interface Kcp {
  members: number;
  upstream: ScriptedUpstream;
  /** The number of the next member to join. */
  next: number;
}

interface Served {
  kcp: Kcp;
  gateway: RunningGateway;
  client: Client;
  readySeconds: number;
  megabytes: number;
}

/** Starts a gateway and asks until it lists the claimed objects of all members, for which it needs every binding. */
async function serve(bench: Bench, kcp: Kcp): Promise<Served> {
  const gateway = await startGateway(bench, kcp.upstream.kubeconfig);
  const client = new Client(await gateway.endpoint(service));
  bench.defer(() => client.close());
  const start = performance.now();
  const list = (): Promise<void> =>
    readList(client, claimed, kcp.members).catch((error: unknown) => {
      if (!messageOf(error).includes(' got 503') || performance.now() - start > 60_000) throw error;
      return delay(50).then(list);
    });
  await list();
  const readySeconds = (performance.now() - start) / 1000;
  return { kcp, gateway, client, readySeconds, megabytes: residentMegabytes(gateway.process) };
}

async function getWidget(client: Client, route: Route, member: number): Promise<void> {
  const body = await client.get(route(member));
  if (!body.includes(`"${kcpMember(member).id}"`)) throw new Error(`${route(member)} gave ${String(body)}`);
}

/** Spreads the requests evenly over the members, going on from request number `first`. */
async function getWidgets({ kcp, client }: Served, route: Route, first: number, count: number): Promise<void> {
  let next = first;
  async function ask(): Promise<void> {
    while (next < first + count) await getWidget(client, route, (next++ * 7919) % kcp.members);
  }
  await Promise.all(Array.from({ length: requestsInFlight }, ask));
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

/** One join at a time. Each ends when the new member answers a GET and its object has come on the watch; both count. */
async function microsPerJoin(
  { kcp, gateway, client }: Served,
  path: string | undefined,
  budget: Budget,
): Promise<number> {
  const watches = new Watches();
  const arrived = new Set<string>();
  if (path) await watches.open(client, path, ({ namespace }) => arrived.add(namespace));
  async function join(): Promise<void> {
    const member = kcp.next++;
    const namespace = `${kcpMember(member).id}--default`;
    await kcp.upstream.order({ to: 'join', member });
    if (path) await watches.until(`the object in ${namespace}`, () => arrived.has(namespace));
    await getWidget(client, routes['by id'], member);
  }

  const spent = { ms: 0, micros: 0, joins: 0 };
  while (spent.ms < budget.ms && spent.micros < budget.micros) {
    await kcp.upstream.order({ to: 'leave' });
    // A join on each shard shows that the gateway is done with those who left.
    for (let shard = 0; shard < shards; shard++) await join();
    const before = cpuMicros(gateway.process);
    for (let run = 0; run < longestRun && spent.ms < budget.ms; run++, spent.joins++) {
      const start = performance.now();
      await join();
      spent.ms += performance.now() - start;
    }
    spent.micros += cpuMicros(gateway.process) - before;
  }
  watches.close();
  return spent.micros / spent.joins;
}

const sizeOf = ({ members }: Kcp): string => `${members.toLocaleString('en')} members`;

function startFigures(starts: { subject: Kcp; samples: Served[] }[]): Figure[] {
  const figures = (measure: string, unit: string, most: number, pick: (served: Served) => number): Figure[] =>
    starts.map(({ subject, samples: served }) => {
      const samples = served.map(pick);
      const target = { text: `under ${most} ${unit}`, isMet: median(samples) < most };
      return { measure, subject: sizeOf(subject), unit, samples, target };
    });
  return [
    ...figures('Time to a first whole list', 's', 5, ({ readySeconds }) => readySeconds),
    ...figures('Resident memory', 'MB', 200, ({ megabytes }) => megabytes),
  ];
}

async function run(bench: Bench): Promise<Figure[]> {
  const rounds = bench.trial ? 1 : 5;
  const full: Budget = bench.trial ? { micros: 10_000, ms: 50 } : { micros: 500_000, ms: 1200 };
  const kcps: Kcp[] = [];
  for (const members of bench.trial ? [10, 100] : [100, 1000, 10_000])
    kcps.push({ members, next: members, upstream: await startScripted(bench, { backend: 'kcp', members }) });

  bench.progress('starting');
  // The last gateway of each size serves the other measures.
  const latest = new Map<Kcp, Served>();
  const starts = await interleave(kcps, rounds, async (kcp) => {
    await latest.get(kcp)?.gateway.process.kill();
    const served = await serve(bench, kcp);
    latest.set(kcp, served);
    return served;
  });

  /** A figure for each size, after a round of warming up. The larger sizes are held to the cost of the smallest. */
  async function compare(
    measure: string,
    take: (served: Served, budget: Budget) => Promise<number>,
  ): Promise<Figure[]> {
    bench.progress(measure);
    const all = [...latest.values()];
    await interleave(all, 1, (served) => take(served, { micros: full.micros / 3, ms: full.ms / 3 }));
    const results = await interleave(all, rounds, (served) => take(served, full));
    return results.map(({ subject, samples }, index) => {
      const [smallest = { subject, samples }] = results;
      const text = `at most 1.25 × ${sizeOf(smallest.subject.kcp)}`;
      const target = index > 0 ? { text, isMet: median(samples) <= 1.25 * median(smallest.samples) } : undefined;
      return { measure, subject: sizeOf(subject.kcp), unit: 'µs', samples, target };
    });
  }

  const figures = startFigures(starts);
  bench.progress('warming up');
  for (const served of latest.values()) await getWidgets(served, routes.flat, 0, bench.trial ? 10 : 5000);
  for (const [name, route] of Object.entries(routes))
    figures.push(...(await compare(`CPU per GET, ${name}`, (served, budget) => microsPerGet(served, route, budget))));
  for (const [name, path] of Object.entries(watched))
    figures.push(...(await compare(`CPU per join, ${name}`, (served, budget) => microsPerJoin(served, path, budget))));
  return figures;
}

export const members: Benchmark = {
  name: 'members',
  title: 'Up to 10,000 members of one export, on 3 shards',
  upstream: 'scripted kcp',
  run,
};
