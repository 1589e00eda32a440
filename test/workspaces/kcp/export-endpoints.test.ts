import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { createAuthority } from '../../../server/certificates.ts';
import { writeContexts } from '../../auth/accounts.ts';
import { serveHttps } from '../../auth/https.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { SLICES } from '../../support/slices.ts';

const ENDPOINT = '/services/apiexport/provider/widgets';

const metadataOf = (name: string, cluster = 'provider') => ({
  name,
  uid: name,
  resourceVersion: '1',
  annotations: { 'kcp.io/cluster': cluster },
});

interface Slice {
  name: string;
  shards: string[];
  partition?: string;
  exportName?: string;
  isBroken?: boolean;
}

/** `shards` is the answer to a list of root's Shards: their names, or a status code. */
interface Script {
  slices: Slice[];
  shards: string[] | 403 | 500;
}

/** A kcp with one export. Each shard is a path on its one server, and has one tenant of the same name. */
async function startScriptedKcp(t: Test, script: Script) {
  const watches: { url: URL; response: ServerResponse }[] = [];
  const sliceOf = ({ name, shards, partition, exportName = 'widgets', isBroken }: Slice) => ({
    metadata: metadataOf(name),
    spec: { export: { name: exportName }, partition },
    status: {
      endpoints: shards.map((shard) => ({ url: `${server.url}/${shard}${ENDPOINT}` })),
      conditions: [{ type: 'PartitionValid', status: isBroken ? 'False' : 'True', message: 'no such partition' }],
    },
  });
  function answerTo({ pathname, searchParams }: URL): object | number {
    const name = searchParams.get('fieldSelector')?.split('=')[1];
    const version = { groupVersion: 'apis.kcp.io/v1alpha2', version: 'v1alpha2' };
    const { slices, shards } = script;
    const binding = {
      metadata: metadataOf('widgets', pathname.split('/')[1]),
      spec: { reference: { export: { name: 'widgets' } } },
      status: { apiExportClusterName: 'provider' },
    };
    const answers: Record<string, object | number> = {
      apis: { groups: [{ name: 'apis.kcp.io', versions: [version] }] },
      v1alpha2: { ...version, resources: [{ name: 'apibindings', kind: 'APIBinding', verbs: ['list', 'watch'] }] },
      apiexports: { items: [{ metadata: metadataOf('widgets') }] },
      apiexportendpointslices: { items: slices.filter((slice) => (name ?? slice.name) === slice.name).map(sliceOf) },
      apibindings: { items: [binding] },
      shards: Array.isArray(shards)
        ? { items: shards.map((id) => ({ metadata: metadataOf(id), spec: { baseURL: `${server.url}/${id}/` } })) }
        : shards,
    };
    return answers[pathname.split('/').at(-1) ?? ''] ?? {};
  }
  const server = await serveHttps(
    t,
    (request, response) => {
      const url = new URL(request.url ?? '', 'https://127.0.0.1');
      const answer = answerTo(url);
      response.writeHead(typeof answer === 'number' ? answer : 200, { 'content-type': 'application/json' });
      if (typeof answer === 'number') response.end('{}');
      else if (!url.searchParams.has('watch'))
        response.end(JSON.stringify({ metadata: metadataOf('cluster'), items: [], ...answer }));
      else {
        response.flushHeaders();
        watches.push({ url, response });
      }
    },
    authority,
  );
  const dir = await scratchFolder(t);
  const kubeconfig = await writeContexts(join(dir, 'kubeconfig'), {
    front: { url: `${server.url}/clusters/provider`, ca: server.ca, token: 'token' },
  });
  const client = await (await startGateway(t, { backend: 'kcp', kubeconfig, dir })).client(ENDPOINT);
  return {
    client,
    requests: server.requests,
    /** The members, or why there are none. */
    async served() {
      const { status, body } = await client.request('GET', '/apis/wildgate.dev/v1alpha1/members?probe=false');
      return status === 200
        ? body.items.map(({ metadata }) => metadata.name).join()
        : `${status} ${String(body.message)}`;
    },
    /** Sends the event once `count` watches of slices are open. */
    async change(type: 'ADDED' | 'DELETED', slice: Slice, count: number) {
      script.slices = type === 'ADDED' ? [...script.slices, slice] : script.slices.filter((other) => other !== slice);
      const ofSlices = () => watches.filter(({ url }) => url.pathname.endsWith(SLICES));
      await eventually(() => ofSlices().length === count);
      for (const { url, response } of ofSlices()) {
        if (url.searchParams.get('fieldSelector')?.endsWith(`=${slice.name}`) ?? true)
          response.write(`${JSON.stringify({ type, object: sliceOf(slice) })}\n`);
      }
    },
  };
}

const authority = await createAuthority('kcp');
const namesake = { name: 'widgets', shards: ['west'] };
const whole = { name: 'all', shards: ['east', 'west'] };
const west = { name: 'west', partition: 'west', shards: ['west'] };
const east = { name: 'east', partition: 'east', shards: ['east'] };
const allShards = ['east', 'north', 'west'];
const noSlice = '503 The export "widgets" is unavailable: it has no usable endpoint slice:';
const otherFixes = 'choose one elsewhere with --endpoint-slice, or let the gateway list and watch the Shards in root.';

const cases: [string, Script, string | RegExp][] = [
  ["the slice of the export's name decides", { slices: [namesake, whole], shards: allShards }, 'west'],
  ['then a whole slice of another name', { slices: [west, whole], shards: allShards }, 'east,west'],
  [
    "another export's slice does not count, whatever its name",
    { slices: [{ ...namesake, exportName: 'gadgets' }, east], shards: 403 },
    'east',
  ],
  ['then all Shards, since partitions may leave some out', { slices: [west], shards: allShards }, 'east,north,west'],
  ['then the partitioned slices together', { slices: [west, east], shards: 403 }, 'east,west'],
  ['but not because the Shards are down', { slices: [west], shards: 500 }, /^503 workspace root is unavailable/],
  [
    'and not if one of them is broken',
    { slices: [west, { ...east, isBroken: true }], shards: 403 },
    `${noSlice} APIExportEndpointSlice "east" in workspace provider has the condition PartitionValid=False (no such partition). Mend or delete it, ${otherFixes}`,
  ],
  [
    'with none of these, the refusal names the fixes',
    { slices: [], shards: 403 },
    `${noSlice} the gateway sees no APIExportEndpointSlice for it in workspace provider. Create one there, ${otherFixes}`,
  ],
];

for (const [title, script, expected] of cases) {
  await t.test(title, async (t) => {
    const served = await (await startScriptedKcp(t, script)).served();
    if (typeof expected === 'string') t.equal(served, expected);
    else t.match(served, expected);
  });
}

await t.test('a watch goes on when one slice takes over from another', async (t) => {
  const kcp = await startScriptedKcp(t, { slices: [namesake, whole], shards: 403 });
  const watch = await kcp.client.watch(API_BINDINGS);
  await watch.next();
  t.notMatch(kcp.requests.map(({ url }) => url).join(), '/shards', 'so far nothing else was read');
  await kcp.change('DELETED', namesake, 1);
  await watch.next();
  t.strictSame(
    watch.events.map(({ type, object }) => `${type} ${object.metadata.annotations?.['kcp.io/cluster']}`),
    ['ADDED west', 'ADDED east'],
  );
  t.equal(await kcp.served(), 'east,west');
});

for (const shards of [['east', 'west'], 403] satisfies Script['shards'][]) {
  for (const name of ['widgets', 'all']) {
    await t.test(
      `no member leaves while a new slice "${name}" is still empty (Shards: ${String(shards)})`,
      async (t) => {
        const kcp = await startScriptedKcp(t, { slices: [west, east], shards });
        t.equal(await kcp.served(), 'east,west');
        await kcp.change('ADDED', { name, shards: [] }, 2);
        await eventually(() => kcp.client.get(`${SLICES}/${name}`));
        t.equal(await kcp.served(), 'east,west');
      },
    );
  }
}
