/** What the watch cache takes in memory, against the JSON of the objects that it holds. */
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { startGateway } from '../gateway.ts';
import { interleave, median } from '../samples.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { formatNumber } from '../table.ts';
import { residentMegabytes } from '../usage.ts';

const members = 10;
const path = '/api/v1/configmaps';

async function listedBytes(client: Client, query: string): Promise<number> {
  let bytes = 0;
  for await (const chunk of await client.open(path + query)) bytes += (chunk as Buffer).length;
  return bytes;
}

/** The gateway first lists the objects from upstream, so that what any list leaves behind is not taken for the copy. */
async function sample(bench: Bench, upstream: ScriptedUpstream): Promise<{ megabytes: number; json: number }> {
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const flat = await gateway.connect('/flat');
  let json = 0;
  for (let round = 0; round < 3; round++) json = await listedBytes(flat, '');
  const before = residentMegabytes(gateway.process);
  // An informer's list loads the copy.
  await listedBytes(flat, '?resourceVersion=0');
  const megabytes = residentMegabytes(gateway.process) - before;

  const asked = await upstream.requests();
  const copied = await listedBytes(flat, '?resourceVersion=0');
  if (Math.abs(copied - json) > json / 100) throw new Error(`The copy has ${copied} bytes, and not ${json}.`);
  // A probe and a watch may still be under way for each member. A list would take a request for every 500 objects.
  if ((await upstream.requests()) - asked > 3 * members) throw new Error('The last list did not come from the copy.');
  await gateway.process.kill();
  return { megabytes, json: json / 1e6 };
}

async function run(bench: Bench): Promise<Figure[]> {
  const size = bench.trial ? 500 : 75_000;
  const upstream = await startScripted(bench, { backend: 'fleet', members, objects: size / members });
  const [{ samples } = { samples: [] }] = await interleave([upstream], bench.trial ? 1 : 3, () =>
    sample(bench, upstream),
  );
  const ratio = median(samples.map(({ megabytes, json }) => megabytes / json));
  const figure = { subject: `${formatNumber(size)} objects of 2 KB`, unit: 'MB' };
  return [
    { ...figure, measure: 'Their JSON', samples: samples.map(({ json }) => json) },
    {
      ...figure,
      measure: 'Resident memory of the copy',
      samples: samples.map(({ megabytes }) => megabytes),
      target: { text: `at most 1.5 × their JSON: ${ratio.toFixed(2)} ×`, isMet: ratio <= 1.5 },
    },
  ];
}

export const copy: Benchmark = {
  name: 'copy',
  title: 'The copy in the watch cache, after a flat list from it',
  upstream: 'scripted fleet',
  run,
};
