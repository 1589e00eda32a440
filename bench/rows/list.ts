/** What the gateway adds to a list, against what the API server spends on making it. */
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Manifest } from '../../cli/playground/admin-client.ts';
import type { Child } from '../../cli/playground/child.ts';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { pageSize } from '../../workspaces/sources/source.ts';
import type { Bench, Benchmark, Figure } from '../benchmark.ts';
import { Client } from '../client.ts';
import { compareBuilds, startBuilds } from '../comparison.ts';
import { startGateway } from '../gateway.ts';
import { realCluster } from '../real/clusters.ts';
import { Direct, untilEnd } from '../real/direct.ts';
import { configMaps, customDefinition, customObjects, objectName, type Specimen } from '../real/objects.ts';
import { interleave, median } from '../samples.ts';
import { formatNumber } from '../table.ts';
import { cpuMicros } from '../usage.ts';

interface Collection {
  specimen: Specimen;
  size: number;
  namespace: string;
  title: string;
}

interface Page {
  metadata: { continue?: string };
  items: Manifest[];
}

/** Reads a whole collection once, and throws if the answer is short. */
type Read = () => Promise<void>;

const full = { size: 5000, rounds: 5, sampleMicros: 500_000 };
const trial = { size: 50, rounds: 1, sampleMicros: 30_000 };
const memberName = 'alpha';

export const list: Benchmark = {
  name: 'list',
  title: 'A flat list of 2 KB objects',
  upstream: 'two real kube-apiservers, home and a member',

  async run(bench) {
    const { size, rounds, sampleMicros } = bench.trial ? trial : full;
    const { kubeconfig, member, apiServer, collections } = await startFilledFleet(bench, size);
    const gateway = await startGateway(bench, kubeconfig);
    const flat = await gateway.connect('/flat');

    const figures: Figure[] = [];
    for (const collection of collections) {
      bench.progress(`Listing ${collection.title}`);
      // Only a list of all namespaces loads the copy.
      const inAll = collection.specimen.path(collection.namespace).replace(/\/namespaces\/[^/]+/, '');
      await flat.get(`${inAll}?resourceVersion=0&limit=1`);
      const sides = [
        { program: gateway.process, read: await checkedFlatRead(flat, collection) },
        { program: gateway.process, read: await checkedFlatRead(flat, collection, '?resourceVersion=0') },
        { program: apiServer, read: () => readPages(member, collection) },
      ];
      const take = async ({ program, read }: { program: Child; read: Read }): Promise<number> =>
        (await cpuMicrosPerRead(program, read, sampleMicros)) / collection.size;
      // Unrecorded rounds warm up the JIT and the server's caches.
      await interleave(sides, 2, take);
      const taken = (await interleave(sides, rounds, take)).map(({ samples }) => samples);
      figures.push(...againstApiServer(collection, taken));
    }
    return figures;
  },

  async compare(bench) {
    const { size, sampleMicros } = bench.trial ? trial : full;
    const { kubeconfig, collections } = await startFilledFleet(bench, size);
    const gateways = await startBuilds(bench, kubeconfig);
    const figures: Figure[] = [];
    for (const collection of collections) {
      const samplers = gateways.map(async (gateway) => {
        const flat = await gateway.connect('/flat');
        const read = await checkedFlatRead(flat, collection);
        return async () => (await cpuMicrosPerRead(gateway.process, read, sampleMicros / 6)) / collection.size;
      });
      figures.push(...(await compareBuilds(bench, `CPU per object, ${collection.title}`, await Promise.all(samplers))));
    }
    return figures;
  },
};

async function startFilledFleet(bench: Bench, size: number) {
  const clusters = await Promise.all([realCluster(bench, 'home'), realCluster(bench, memberName)]);
  const signal = untilEnd(bench);
  const [home, member] = [new Direct(clusters[0], signal), new Direct(clusters[1], signal)];
  const apiServer = clusters[1].apiServer();
  if (!apiServer) throw new Error("The member's API server is not running.");

  for (const cluster of [home, member]) await cluster.apply(customDefinition);
  const collections = [configMaps, customObjects].map((specimen) => ({
    specimen,
    size,
    namespace: `has-${size}-objects`,
    title: `${formatNumber(size)} ${specimen.plural}`,
  }));
  for (const collection of collections) {
    bench.progress(`Creating ${collection.title}`);
    await fill(member, collection);
  }

  const kubeconfig = join(bench.dir, 'upstream.kubeconfig');
  await writeKubeconfig(kubeconfig, clusters);
  return { kubeconfig, member, apiServer, collections };
}

async function fill(member: Direct, { specimen, size, namespace }: Collection): Promise<void> {
  await member.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const path = specimen.path(namespace);
  await member.until(path, () => true);
  await pLimit(32).map(Array.from({ length: size }), async (_, index) => {
    await member.write('POST', `${path}?fieldManager=shop-operator`, specimen.make(index));
  });
}

/** Checks every name once. After that, an answer's length shows that it is whole. */
async function checkedFlatRead(
  flat: Client,
  { specimen, size, namespace, title }: Collection,
  query = '',
): Promise<Read> {
  const flatNamespace = `${memberName}--${namespace}`;
  const path = specimen.path(flatNamespace) + query;
  const checked = await flat.get(path);
  const { items } = JSON.parse(checked.toString()) as Page;
  const right = items.filter(
    ({ metadata }, index) => metadata.namespace === flatNamespace && metadata.name === objectName(index),
  );
  if (items.length !== size || right.length !== size)
    throw new Error(`The flat list of ${title} has ${items.length} objects, ${right.length} with the right name.`);
  const bytesEach = Math.round(checked.length / size);
  if (Math.abs(bytesEach - 2048) > 200) throw new Error(`The ${title} have ${bytesEach} bytes each, not 2 KB.`);

  return async () => {
    const { length } = await flat.get(path);
    // The list's own resourceVersion may grow.
    if (Math.abs(length - checked.length) > bytesEach / 2)
      throw new Error(`The flat list of ${title} went from ${checked.length} to ${length} bytes.`);
  };
}

/**
 * In the pages that the gateway asks for. With an old etcd the server reads the first page from storage and the others
 * from its cache, so a short list costs it more for each object.
 */
async function readPages(member: Direct, { specimen, size, namespace, title }: Collection): Promise<void> {
  const query = new URLSearchParams({ limit: String(pageSize) });
  let count = 0;
  do {
    const { items, metadata } = await member.get<Page>(`${specimen.path(namespace)}?${query.toString()}`);
    count += items.length;
    query.set('continue', metadata.continue ?? '');
  } while (query.get('continue'));
  if (count !== size) throw new Error(`The API server's list of ${title} has ${count} objects.`);
}

/** Reads until `program` has spent `leastMicros`, so that procfs's coarse ticks do not show. */
async function cpuMicrosPerRead(program: Child, read: Read, leastMicros: number): Promise<number> {
  const before = cpuMicros(program);
  for (let reads = 1; ; reads++) {
    await read();
    const spent = cpuMicros(program) - before;
    if (spent >= leastMicros) return spent / reads;
  }
}

function againstApiServer({ title }: Collection, [upstream = [], copy = [], theirs = []]: number[][]): Figure[] {
  const figure = { measure: `CPU per object, ${title}`, unit: 'µs' };
  const ours = (subject: string, samples: number[], most: number): Figure => {
    const ratio = median(samples) / median(theirs);
    const target = { text: `at most ${most} × the API server: ${ratio.toFixed(2)} ×`, isMet: ratio <= most };
    return { ...figure, subject, samples, target };
  };
  return [
    ours('gateway, from the copy', copy, 0.15),
    ours('gateway, from upstream', upstream, 0.5),
    { ...figure, subject: 'API server', samples: theirs },
  ];
}
