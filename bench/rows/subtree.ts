/** What a subtree costs as it grows, with a watch for each shard and with one for each workspace. */
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { withOwnCleanUp } from '../clean-up.ts';
import { startGateway } from '../gateway.ts';
import { secondsOf } from '../measure.ts';
import { interleave } from '../samples.ts';
import { readList, readListWhenReady } from '../scripted/lists.ts';
import { fleetId, kcpMember, subtreeHome } from '../scripted/script.ts';
import { startScripted } from '../scripted/upstream.ts';
import { Watches } from '../scripted/watches.ts';
import { cpuMicros, cpuMicrosEach, residentMegabytes } from '../usage.ts';

interface Subject {
  members: number;
  by: 'shard' | 'workspace';
}

const configMaps = '/api/v1/configmaps';
/** Joins are spread over the existing workspaces, and are few enough to leave the size as it is. */
const work = { full: { gets: 1000, joins: 20 }, trial: { gets: 10, joins: 2 } };
const requestsInFlight = 8;

const measures = [
  { key: 'readySeconds', measure: 'Time to a first whole list', unit: 's' },
  { key: 'requests', measure: 'Requests to kcp until then', unit: 'requests' },
  { key: 'listMs', measure: 'Time of a later list', unit: 'ms' },
  { key: 'megabytes', measure: 'Resident memory with one watch', unit: 'MB' },
  { key: 'getMicros', measure: 'CPU per GET', unit: 'µs' },
  { key: 'joinMs', measure: 'CPU per new workspace', unit: 'ms' },
] as const;

type Sample = Record<(typeof measures)[number]['key'], number>;

/** Starts a new upstream and a new gateway. */
async function sample(bench: Bench, { members, by }: Subject): Promise<Sample> {
  const { gets, joins } = work[bench.trial ? 'trial' : 'full'];
  const upstream = await startScripted(bench, { backend: 'kcp-subtree', members });
  const flags = by === 'shard' ? ['--shard-context', fleetId(0)] : ['--max-sources', String(members + joins)];
  const gateway = await startGateway(bench, upstream.kubeconfig, flags);
  const client = await gateway.connect(`/services/subtree/${subtreeHome}/flat`);

  const readySeconds = await secondsOf(() => readListWhenReady(client, configMaps, members));
  const requests = await upstream.requests();
  const listMs = 1000 * (await secondsOf(() => readList(client, configMaps, members)));

  const watches = new Watches();
  const arrived = new Set<string>();
  await watches.open(client, configMaps, ({ namespace }) => arrived.add(namespace));
  let next = members;
  async function join(): Promise<void> {
    const member = next++;
    await upstream.order({ to: 'join', member });
    await watches.until(`the object of workspace ${member}`, () => arrived.has(`${kcpMember(member).id}--default`));
  }
  await join();
  // The watch is still opening its sources, and that must not count as the cost of what follows.
  for (let before = -1; before !== cpuMicros(gateway.process); await delay(150)) before = cpuMicros(gateway.process);
  const megabytes = residentMegabytes(gateway.process);

  const getMicros = await cpuMicrosEach(gateway.process, async () => {
    await pLimit(requestsInFlight).map(Array.from({ length: gets }), async (_, index) => {
      const { id } = kcpMember(1 + ((index * 7919) % (members - 1)));
      const body = await client.get(`/api/v1/namespaces/${id}--default/configmaps/main`);
      if (!body.includes(`"${id}"`)) throw new Error(`The ConfigMap of ${id} is ${String(body)}`);
    });
    return gets;
  });
  const joinMicros = await cpuMicrosEach(gateway.process, async () => {
    while (next < members + joins) await join();
    return joins - 1;
  });
  watches.close();
  return { readySeconds, requests, listMs, megabytes, getMicros, joinMs: joinMicros / 1000 };
}

const nameOf = ({ members, by }: Subject): string => `${members.toLocaleString('en')} workspaces, by ${by}`;

async function run(bench: Bench): Promise<Figure[]> {
  const take = (subject: Subject): Promise<Sample> => {
    bench.progress(nameOf(subject));
    return withOwnCleanUp(bench, (own) => sample(own, subject));
  };
  const sizes = bench.trial ? { shard: [30], workspace: [30] } : { shard: [100, 1000, 10_000], workspace: [100] };
  const subjects = (['shard', 'workspace'] as const).flatMap((by) => sizes[by].map((members) => ({ members, by })));
  const results = await interleave(subjects, bench.trial ? 1 : 3, take);
  return measures.flatMap(({ key, measure, unit }) =>
    results.map(({ subject, samples }) => ({
      measure,
      subject: nameOf(subject),
      unit,
      samples: samples.map((each) => each[key]),
    })),
  );
}

export const subtree: Benchmark = {
  name: 'subtree',
  title: 'A subtree of up to 10,000 workspaces on 3 shards, with a ConfigMap in each',
  upstream: 'scripted kcp',
  run,
};
