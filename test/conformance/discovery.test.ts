/** Discovery, caching and compression, against what a real server does. */
import { once } from 'node:events';
import { get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { type Clock, systemClock } from '../../lib/async/clock.ts';
import { aggregatedMediaType } from '../../lib/kube/accept.ts';
import { serveHttps } from '../auth/https.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { createCrd, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { CONFIG_MAPS, numbered, startScripted, startScriptedFleet } from '../support/scripted.ts';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { startWorld } from '../support/world.ts';

const aggregated = { headers: { accept: aggregatedMediaType('v2') } };
const versionsIn = async (client: Client, group: string) =>
  (await client.get('/apis', aggregated)).items.find(({ metadata }) => metadata.name === group)?.versions as
    | KubeObject[]
    | undefined;

await t.test('on real servers', async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 1 });
  const alpha = world.tenants[0]!;
  const gateway = await startGateway(t, world, { manageFleet: false });
  const flat = await gateway.client('/flat');

  await t.test('a document that the client has is not sent again', async (t) => {
    for (const path of ['/apis', '/apis/apps/v1', '/openapi/v3', '/openapi/v3/apis/apps/v1', '/openapi/v2']) {
      const { headers } = await flat.request('GET', path);
      const again = await flat.request('GET', path, { headers: { 'if-none-match': String(headers.etag) } });
      t.equal(again.status, 304, path);
    }
  });

  await t.test("an OpenAPI document may be kept under its hash, which changes with a member's schema", async (t) => {
    const name = `apis/${widgets.group}/v1`;
    const urlOf = async (key: string) =>
      ((await flat.get('/openapi/v3')).paths as Record<string, { serverRelativeURL: string }>)[key]?.serverRelativeURL;
    const caching = async (url = '') => (await flat.request('GET', url)).headers['cache-control'];
    await createCrd(alpha, widgets);
    const before = await eventually(async () => [await urlOf(name)].find((url) => url?.includes('?hash=')));
    for (const url of [before, await urlOf('api/v1'), await urlOf('apis/wildgate.dev/v1alpha1')])
      t.match(await caching(url), 'immutable', url);

    await alpha.client.patch(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${widgets.group}`, [
      { op: 'add', path: '/spec/versions/0/schema/openAPIV3Schema/description', value: 'New.' },
    ]);
    await eventually(async () => (await urlOf(name)) !== before);
    t.equal(await caching(before), 'no-cache, private');
  });

  await t.test('a dead aggregated API server is Stale', async (t) => {
    const group = 'dead.example.dev';
    await alpha.client.create('/apis/apiregistration.k8s.io/v1/apiservices', {
      metadata: { name: `v1.${group}` },
      spec: {
        group,
        version: 'v1',
        groupPriorityMinimum: 1,
        versionPriority: 1,
        service: { namespace: 'default', name: 'none' },
      },
    });
    await eventually(() => versionsIn(alpha.client, group));
    for (const path of ['/flat', '/', '/clusters/alpha']) {
      const client = await gateway.client(path);
      t.hasStrict(await eventually(() => versionsIn(client, group)), [{ version: 'v1', freshness: 'Stale' }], path);
      t.equal((await client.request('GET', `/apis/${group}/v1`)).status, 503);
      t.match(JSON.stringify(await client.get('/apis')), `"${group}/v1"`);
    }
    t.equal(await versionsIn(await gateway.client('/clusters/home'), group), undefined);
  });
});

await t.test('groups that have only subresources, only metrics or nothing are listed as they are', async (t) => {
  const entry = (name: string, kind: string) => ({ name, singularName: '', namespaced: true, kind, verbs: ['get'] });
  const groups = {
    'subresources.example.dev': [entry('machines/console', ''), entry('version', '')],
    'custom.metrics.k8s.io': [entry('pods/requests', 'MetricValueList')],
    'external.metrics.k8s.io': [],
  };
  const metric = '/apis/custom.metrics.k8s.io/v1/namespaces/default/pods/one/requests';
  const documents: Record<string, object> = {
    '/readyz': {},
    '/version': {},
    '/api': { versions: [] },
    '/apis': { groups: Object.keys(groups).map((name) => ({ name, versions: [{ version: 'v1' }] })) },
    ...Object.fromEntries(Object.entries(groups).map(([name, resources]) => [`/apis/${name}/v1`, { resources }])),
    [metric]: { kind: 'MetricValueList', items: [] },
  };
  const { url, ca } = await serveHttps(t, (request, response) => {
    const document = documents[request.url!];
    response
      .writeHead(document ? 200 : 404, { 'content-type': 'application/json' })
      .end(JSON.stringify(document ?? {}));
  });
  const upstream = await startScripted(t, ['home']);
  await writeKubeconfig(upstream.kubeconfig, [upstream.endpoint('home'), { name: 'alpha', url, ca, token: 'none' }]);
  const flat = await (await startGateway(t, upstream, { manageFleet: false })).client('/flat');
  for (const [name, resources] of Object.entries(groups)) {
    t.hasStrict(await versionsIn(flat, name), [{ version: 'v1', freshness: 'Current' }]);
    t.same((await flat.get(`/apis/${name}/v1`)).resources, resources, name);
  }
  t.equal((await flat.get(metric.replace('default', 'alpha--default'))).kind, 'MetricValueList');
});

await t.test('a large list is compressed for a client that allows it, and a small one or a watch is not', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha', 'beta']);
  upstream.store('alpha').put({ name: 'small' });
  for (const name of numbered('map', 300)) upstream.store('beta').put({ name, data: { text: 'x'.repeat(2000) } });
  const { url, ca, token } = client.target;
  async function read(path: string, encoding: string) {
    const headers = { authorization: `Bearer ${token}`, 'accept-encoding': encoding };
    const [response] = await once(get(url.replace(/\/$/, '') + path, { ca, headers, agent: false }), 'response');
    return { encoding: response.headers['content-encoding'], body: await buffer(response) };
  }
  const [plain, packed] = [await read(CONFIG_MAPS, 'gzip;q=0'), await read(CONFIG_MAPS, 'br, gzip')];
  t.same([plain.encoding, packed.encoding], [undefined, 'gzip']);
  t.ok(gunzipSync(packed.body).equals(plain.body) && packed.body.length < plain.body.length / 10);
  for (const query of ['limit=1', 'watch=true&timeoutSeconds=1'])
    t.equal((await read(`${CONFIG_MAPS}?${query}`, 'gzip')).encoding, undefined, query);
});

await t.test('a server that takes 4 s for everything is slow, and not down', async (t) => {
  const resources = [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true, verbs: ['get', 'list'] }];
  const documents: Record<string, object> = {
    '/readyz': {},
    '/api': { versions: ['v1'] },
    '/apis': { groups: [] },
    '/api/v1': { resources },
    [CONFIG_MAPS]: { metadata: { resourceVersion: '1' }, items: [] },
  };
  // Time passes at a third of its speed, so that a busy machine's own delays do not add up to the last half second.
  const start = Date.now();
  const clock: Clock = {
    now: () => Math.round(start + (Date.now() - start) / 3),
    after: (ms, callback) => systemClock.after(3 * ms, callback),
  };
  const { url, ca } = await serveHttps(t, (request, response) => {
    const document = documents[request.url!.split('?')[0]!];
    clock.after(4000, () => response.writeHead(document ? 200 : 404).end(JSON.stringify(document ?? {})));
  });
  const upstream = await startScripted(t, []);
  await writeKubeconfig(upstream.kubeconfig, [{ name: 'slow', url, ca, token: 'none' }]);
  const client = await (await startGateway(t, upstream, { manageFleet: false }, { clock })).client('/');
  const paths = ['/api/v1', CONFIG_MAPS, '/api/v1/namespaces/default/configmaps/none'];
  const answers = await Promise.all(paths.map((path) => client.request('GET', path)));
  t.same(
    answers.map(({ status }) => status),
    [200, 200, 404],
  );
});
