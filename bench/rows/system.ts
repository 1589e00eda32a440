/** What the whole system pays for informers: the API servers, their etcds and the gateway. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Child } from '../../cli/playground/child.ts';
import { type ServerAccess, writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { untilReady } from '../../cli/playground/readiness.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { startGateway } from '../gateway.ts';
import { secondsOf } from '../measure.ts';
import { pivotAndCompare } from '../pivot.ts';
import { Direct, untilEnd } from '../real/direct.ts';
import { configMaps, customDefinition, customObjects, objectName, type Specimen } from '../real/objects.ts';
import { atPace, type Pace } from '../real/pace.ts';
import { buildPrograms, type StartProgram } from '../real/programs.ts';
import { startClusters, type Workspaces } from '../real/workspaces.ts';
import { byRound, interleave, median } from '../samples.ts';
import { formatNumber } from '../table.ts';
import { cpuMicros } from '../usage.ts';

interface Stage {
  startProgram: StartProgram;
  members: Direct[];
  servers: Child[];
  gateway: Child;
  objects: number;
  copySeconds: number;
  /** The cores that the servers use with no clients and no writes. Counted, they would charge a sample for its length. */
  idleCores: number;
  /** Counts the writes, so that each is a change, and to another object than the last. */
  writes: number;
  /** Each resolves when the gateway has dropped its copy of that kind. */
  expiries: Map<Specimen, Promise<void>>;
}

interface Clients {
  name: string;
  /** An informer runs against each. */
  endpoints: ServerAccess[];
  /** How many of the informers see any one object. */
  readers: number;
  isDirect?: boolean;
}

interface Turn {
  specimen: Specimen;
  clients: Clients;
}

/** Milliseconds of CPU, beyond what the servers use when idle. The gateway's are part of the other two. */
interface Sample {
  start: number;
  steady: number;
  gatewayAtStart: number;
  gatewaySteady: number;
}

// A copy is kept for `copySeconds` in place of five minutes, so that every sample finds the gateway without one.
const full = { objects: 5000, rounds: 5, pace: { perSecond: 100, seconds: 2 }, idleMs: 5000, copySeconds: 9 };
const trial = { objects: 40, rounds: 1, pace: { perSecond: 20, seconds: 1 }, idleMs: 500, copySeconds: 5 };
const [clientCount, shardCount] = [10, 4];
const specimens = [configMaps, customObjects];
const namespace = 'default';

const sharing = 'Ten clients on the gateway, against direct';
const sharding = 'Four shards, against one copy';

export const system: Benchmark = {
  name: 'system',
  title: 'CPU of the API servers, their etcds and the gateway',
  upstream: 'five real kube-apiservers, home and four members',
  tabulate: (figures) => pivotAndCompare('Objects: clients', [sharing, sharding], figures),

  async run(bench) {
    const { objects, rounds, pace, idleMs, copySeconds } = bench.trial ? trial : full;
    const startProgram = await buildPrograms(bench);
    const fleet = await startClusters(bench, shardCount);
    const members = await fill(bench, fleet, objects);
    const { gateway, allClients } = await serve(bench, fleet, copySeconds);
    const stage: Stage = {
      startProgram,
      members,
      servers: fleet.servers,
      gateway,
      objects,
      copySeconds,
      idleCores: 0,
      writes: 0,
      expiries: new Map(),
    };

    const take = ({ specimen, clients }: Turn): Promise<Sample> => takeSample(stage, specimen, clients, pace);
    // The kinds alternate, so that the gateway's copy of one expires during the other's turn.
    const turnsOf = (clients: Clients): Turn[] => specimens.map((specimen) => ({ specimen, clients }));
    const { none, direct, shared, unsharded, sharded } = allClients;
    bench.progress('Warming up');
    await interleave(turnsOf(shared), 1, take);
    await Promise.all(stage.expiries.values());
    stage.idleCores = await coresUsed(fleet.servers, idleMs);
    bench.progress(`Measuring. The idle servers use ${formatNumber(stage.idleCores)} cores`);
    const results = await interleave(Object.values(allClients).flatMap(turnsOf), rounds, take);

    return specimens.flatMap((specimen) => {
      const samplesOf = (clients: Clients): Sample[] =>
        results.find(({ subject }) => subject.specimen === specimen && subject.clients === clients)?.samples ?? [];
      const floor = median(samplesOf(none).map(together));
      return [
        ...Object.values(allClients).flatMap((clients) => describe(specimen, clients, samplesOf(clients))),
        ...compare({ measure: sharing, specimen, most: 0.5, floor }, samplesOf(shared), samplesOf(direct)),
        ...compare({ measure: sharding, specimen, most: 1.1, floor }, samplesOf(sharded), samplesOf(unsharded)),
      ];
    });
  },
};

/** Deals `objects` of each kind out to the members. */
async function fill(bench: Bench, { home, tenants }: Workspaces, objects: number): Promise<Direct[]> {
  const signal = untilEnd(bench);
  const members = tenants.map((tenant) => new Direct(tenant, signal));
  for (const cluster of [new Direct(home, signal), ...members]) await cluster.apply(customDefinition);
  for (const specimen of specimens) {
    bench.progress(`Creating ${specimen.plural}`);
    const path = specimen.path(namespace);
    for (const member of members) await member.until(path, () => true);
    await pLimit(64).map(Array.from({ length: objects }), async (_, index) => {
      await members[index % members.length]?.write('POST', `${path}?fieldManager=shop-operator`, specimen.make(index));
    });
  }
  return members;
}

async function serve(bench: Bench, { home, tenants }: Workspaces, copySeconds: number) {
  const kubeconfig = join(bench.dir, 'upstream.kubeconfig');
  await writeKubeconfig(kubeconfig, [home, ...tenants]);
  const pins = JSON.stringify(Object.fromEntries(tenants.map(({ name }, index) => [name, index])));
  const flags = ['--shard-pins', pins, '--watch-cache-seconds', String(copySeconds)];
  const gateway = await startGateway(bench, kubeconfig, flags);
  const tokens = (count: number, isSharded = false): Promise<ServerAccess[]> =>
    Promise.all(
      Array.from({ length: count }, (_, index) =>
        gateway.endpoint('/flat', { name: `client-${index}`, shard: isSharded ? { index, count } : undefined }),
      ),
    );
  const everyMember = Array.from({ length: clientCount }, () => tenants).flat();
  const allClients = {
    none: { name: 'none, the writes alone', endpoints: [], readers: 0, isDirect: true },
    direct: { name: 'ten, direct', endpoints: everyMember, readers: clientCount, isDirect: true },
    shared: { name: 'ten, on the gateway', endpoints: await tokens(clientCount), readers: clientCount },
    unsharded: { name: 'one copy, on the gateway', endpoints: await tokens(1), readers: 1 },
    sharded: { name: 'four shards, on the gateway', endpoints: await tokens(shardCount, true), readers: 1 },
  };
  return { gateway: gateway.process, allClients };
}

async function coresUsed(programs: Child[], ms: number): Promise<number> {
  const before = cpuMicros(...programs);
  await delay(ms);
  return (cpuMicros(...programs) - before) / 1000 / ms;
}

async function takeSample(stage: Stage, specimen: Specimen, clients: Clients, pace: Pace): Promise<Sample> {
  const { members, servers, gateway, objects, copySeconds } = stage;
  const { endpoints, readers, isDirect } = clients;
  const path = specimen.path(namespace);
  const readCpu = () => ({
    servers: cpuMicros(...servers) / 1000 - stage.idleCores * performance.now(),
    gateway: isDirect ? 0 : cpuMicros(gateway) / 1000,
  });

  await stage.expiries.get(specimen);
  const before = readCpu();
  const informers = await stage.startProgram({
    program: 'informers',
    contexts: endpoints.map((endpoint, index) => ({ ...endpoint, name: `informer-${index}` })),
    args: [path.slice(path.lastIndexOf('/') + 1)],
    // Both sides list and then watch. Otherwise the gateway would stream its lists, and a server on etcd 3.4 would not.
    env: { KUBE_FEATURE_WatchListClient: 'false' },
  });
  const seconds = await secondsOf(() => untilSeen(informers, objects * readers, 0));
  if (!isDirect && seconds > copySeconds)
    throw new Error(`The lists took over ${copySeconds} s, so the gateway may have dropped its copy meanwhile.`);
  const synced = readCpu();
  const { length: written } = await atPace(pace, async () => {
    const turn = stage.writes++;
    const index = turn % objects;
    const change = { metadata: { annotations: { 'example.com/revision': String(turn) } } };
    await members[index % members.length]?.write('PATCH', `${path}/${objectName(index)}`, change);
  });
  await untilSeen(informers, objects * readers, written * readers);
  const after = readCpu();

  await informers.kill();
  if (!isDirect) stage.expiries.set(specimen, delay(copySeconds * 1000 + 200));
  const [gatewayAtStart, gatewaySteady] = [synced.gateway - before.gateway, after.gateway - synced.gateway];
  return {
    start: synced.servers - before.servers + gatewayAtStart,
    steady: after.servers - synced.servers + gatewaySteady,
    gatewayAtStart,
    gatewaySteady,
  };
}

/** Waits until the informers have had exactly these events. */
async function untilSeen(informers: Child, added: number, updated: number): Promise<void> {
  const line = `added ${added}, updated ${updated}\n`;
  const hasSeen = async (): Promise<boolean> => (await readFile(informers.log, 'utf8')).endsWith(line);
  await untilReady(informers, hasSeen, { timeoutMs: 60_000 });
}

const together = ({ start, steady }: Sample): number => start + steady;

function describe({ plural }: Specimen, { name, isDirect }: Clients, samples: Sample[]): Figure[] {
  const figure = (measure: string, of: (sample: Sample) => number): Figure => ({
    measure,
    subject: `${plural}: ${name}`,
    unit: 'ms',
    samples: samples.map(of),
  });
  const ofGateway = [
    figure("Gateway's part of the start", ({ gatewayAtStart }) => gatewayAtStart),
    figure("Gateway's part of the steady state", ({ gatewaySteady }) => gatewaySteady),
  ];
  return [
    figure('Start', ({ start }) => start),
    figure('Steady state', ({ steady }) => steady),
    figure('Together', together),
    ...(isDirect ? [] : ofGateway),
  ];
}

interface Comparison {
  measure: string;
  specimen: Specimen;
  /** The target for both phases together. */
  most: number;
  /** What the writes cost with no clients. */
  floor: number;
}

function compare({ measure, specimen, most, floor }: Comparison, ours: Sample[], theirs: Sample[]): Figure[] {
  const figure = (phase: string, of: (sample: Sample) => number): Figure => ({
    measure,
    subject: `${specimen.plural}, ${phase}`,
    unit: '×',
    samples: byRound(ours, theirs).map(([our, their]) => of(our) / of(their)),
  });
  const both = figure('together', together);
  return [
    figure('start', ({ start }) => start),
    figure('steady state', ({ steady }) => steady),
    { ...both, target: { text: `at most ${most} ×`, isMet: median(both.samples) <= most } },
    figure('together, less the writes alone', (sample) => together(sample) - floor),
  ];
}
