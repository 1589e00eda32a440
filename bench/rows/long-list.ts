/** Whether a list is streamed: what a very long one takes in memory, and in CPU for each object. */
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { startGateway } from '../gateway.ts';
import { interleave, median } from '../samples.ts';
import { readList } from '../scripted/lists.ts';
import { type ScriptedUpstream, startScripted } from '../scripted/upstream.ts';
import { cpuMicrosEach, peakMegabytes, residentMegabytes } from '../usage.ts';

const sources = 10;
const path = '/api/v1/configmaps';

interface Fleet {
  objects: number;
  upstream: ScriptedUpstream;
}

/** A fresh gateway's first list shows the memory, and warms it up for the lists that show the CPU time. */
async function sample(bench: Bench, { objects, upstream }: Fleet): Promise<{ megabytes: number; micros: number }> {
  const gateway = await startGateway(bench, upstream.kubeconfig);
  const client = await gateway.connect('/flat');
  await client.get(`${path}?limit=1`);

  const idle = residentMegabytes(gateway.process);
  const peak = await peakMegabytes(gateway.process, () => readList(client, path, objects));
  const lists = bench.trial ? 1 : Math.ceil(60_000 / objects);
  const micros = await cpuMicrosEach(gateway.process, async () => {
    for (let list = 0; list < lists; list++) await readList(client, path, objects);
    return lists * objects;
  });
  await gateway.process.kill();
  return { megabytes: peak - idle, micros };
}

async function run(bench: Bench): Promise<Figure[]> {
  const fleets: Fleet[] = [];
  for (const objects of bench.trial ? [600, 6000] : [20_000, 200_000]) {
    const upstream = await startScripted(bench, { backend: 'fleet', members: sources, objects: objects / sources });
    fleets.push({ objects, upstream });
  }
  const results = await interleave(fleets, bench.trial ? 1 : 3, (fleet) => {
    bench.progress(`listing ${fleet.objects} objects`);
    return sample(bench, fleet);
  });

  const sizeOf = ({ objects }: Fleet): string => `${objects.toLocaleString('en')} objects`;
  return [
    ...results.map(({ subject, samples: taken }) => {
      const samples = taken.map(({ megabytes }) => megabytes);
      const target = { text: 'under 100 MB', isMet: median(samples) < 100 };
      return { measure: 'Peak memory over idle', subject: sizeOf(subject), unit: 'MB', samples, target };
    }),
    ...results.map(({ subject, samples: taken }) => {
      const samples = taken.map(({ micros }) => micros);
      return { measure: 'CPU per object', subject: sizeOf(subject), unit: 'µs', samples };
    }),
  ];
}

export const longList: Benchmark = {
  name: 'long-list',
  title: 'One flat list of 200,000 objects of 2 KB from 10 sources',
  upstream: 'scripted fleet',
  run,
};
