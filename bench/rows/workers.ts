/** What a second worker adds, under a load that costs the gateway more than its clients and upstream. */
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { interleave } from '../samples.ts';
import { readList } from '../scripted/lists.ts';
import { startScripted } from '../scripted/upstream.ts';
import { cpuMicros, type Program } from '../usage.ts';

const members = 10;
const connections = 4;

interface Served {
  name: string;
  gateway: Program;
  clients: Client[];
}

async function serve(bench: Bench, upstream: string, workers: number): Promise<Served> {
  const gateway = await startGateway(bench, upstream, ['--workers', String(workers)]);
  const endpoint = await gateway.endpoint('/flat');
  const clients = Array.from({ length: connections }, () => new Client(endpoint));
  for (const client of clients) bench.defer(() => client.close());
  return { name: `--workers ${workers}`, gateway: gateway.process, clients };
}

/** Every client lists again and again. */
async function sample({ gateway, clients }: Served, objects: number, ms: number) {
  const [started, before] = [performance.now(), cpuMicros(gateway)];
  let listed = 0;
  const keepListing = async (client: Client): Promise<void> => {
    for (; performance.now() < started + ms; listed += objects) await readList(client, '/api/v1/configmaps', objects);
  };
  await Promise.all(clients.map(keepListing));
  const seconds = (performance.now() - started) / 1000;
  return { perSecond: listed / seconds, cores: (cpuMicros(gateway) - before) / 1e6 / seconds };
}

async function run(bench: Bench): Promise<Figure[]> {
  const [objects, rounds, ms] = bench.trial ? [100, 1, 200] : [5000, 7, 3000];
  const { kubeconfig } = await startScripted(bench, { backend: 'fleet', members, objects: objects / members });
  const gateways = [await serve(bench, kubeconfig, 1), await serve(bench, kubeconfig, 2)];
  const take = (served: Served) => sample(served, objects, ms);
  bench.progress('Warming up');
  await interleave(gateways, 1, take);
  bench.progress('Listing');
  const results = await interleave(gateways, rounds, take);

  const figures = (measure: string, unit: string, key: 'perSecond' | 'cores'): Figure[] =>
    results.map(({ subject, samples }) => ({
      measure,
      subject: subject.name,
      unit,
      samples: samples.map((each) => each[key]),
    }));
  return [...figures('Listed in a second', 'objects', 'perSecond'), ...figures("The gateway's load", 'cores', 'cores')];
}

export const workers: Benchmark = {
  name: 'workers',
  title: 'Four clients that list without a pause',
  upstream: 'scripted fleet',
  run,
};
