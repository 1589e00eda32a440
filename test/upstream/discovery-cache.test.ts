import t, { type Test } from 'tap';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import { Server } from '../../upstream/server.ts';
import { servedBy } from '../routes/discovering.ts';
import { refused, warningsOf } from '../routes/stage.ts';
import { eventually } from '../support/eventually.ts';
import { notServed, warning } from '../support/messages.ts';
import { startScripted } from '../support/scripted.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';
import { behindDocuments } from './documents.ts';

t.setTimeout(600_000);

const resource = (name: string) => ({ name, kind: name.toUpperCase(), namespaced: true, verbs: ['get', 'list'] });

/** alpha serves the group `a.dev`, and beta `b.dev`. */
async function start(t: Test) {
  const { documents, gateway, upstream } = await behindDocuments(t, { alpha: '/alpha', beta: '/beta' });
  for (const [cluster, name] of Object.entries({ alpha: 'a.dev', beta: 'b.dev' })) {
    documents[`/${cluster}/apis`] = { groups: [{ name, versions: [{ version: 'v1' }] }] };
    documents[`/${cluster}/apis/${name}/v1`] = { resources: [resource('things')] };
  }
  const client = await gateway.client('/clusters/*');
  const served = async () => (await servedBy(client)).filter((line) => !line.includes('wildgate'));
  return { documents, client, upstream, served };
}

await t.test('a member whose discovery fails is named in a warning, and asked again', async (t) => {
  const { documents, client, served } = await start(t);
  const working = documents['/alpha/apis']!;
  documents['/alpha/apis'] = 500;
  t.same(await served(), ['b.dev/v1 things']);
  t.equal(
    warningsOf(await client.request('GET', '/apis')),
    warning('workspace alpha is unavailable: its discovery failed (scripted). Its kinds may be missing or stale.'),
  );
  refused(
    t,
    await client.request('GET', '/apis/a.dev'),
    503,
    'workspace alpha is unavailable: its discovery failed (scripted).',
    'what it may serve is not 404',
  );

  documents['/alpha/apis'] = working;
  await eventually(async () => warningsOf(await client.request('GET', '/apis')) === '');
  t.same(await served(), ['a.dev/v1 things', 'b.dev/v1 things']);
});

/** A cache of one scripted cluster, whose `/apis` is answered only while `reads.areHeld` is false. */
async function startCache(t: Test) {
  const upstream = await startScripted(t, ['alpha']);
  const reads = { count: 0, areHeld: false };
  upstream.intercept = (_cluster, path, response) => {
    if (path !== '/apis') return false;
    reads.count++;
    void eventually(() => !reads.areHeld).then(() => response.end('{"groups":[]}'));
    return true;
  };
  const { url, ca } = upstream.endpoint('alpha');
  const { origin, pathname: basePath } = new URL(url);
  const server = new Server({ origin, basePath, ca }, { timeoutMs: 30_000 });
  t.teardown(() => server.close());
  const clock = new VirtualClock();
  return { reads, clock, cache: new DiscoveryCache({ name: 'alpha', server, basePath, healthPath: basePath, clock }) };
}

await t.test('callers at the same time share a read that is recent enough', async (t) => {
  const { reads, cache } = await startCache(t);
  const served = await Promise.all([cache.all(1000), cache.all(1000)]);
  t.hasStrict(served, Array(2).fill({ kinds: [{ resource: 'configmaps' }] }));
  t.equal(reads.count, 1);
  await Promise.all([cache.all(0), cache.all(0)]);
  t.equal(reads.count, 3, 'but not one that began before a caller who wants it fresh');
});

await t.test('a caller who joins a slow read has its own time to wait', async (t) => {
  const { reads, clock, cache } = await startCache(t);
  reads.areHeld = true;
  const first = cache.recent();
  await eventually(() => reads.count === 1);
  await clock.advance(4900);
  const second = cache.recent();
  await clock.advance(1000);
  t.match(await first, { failure: { message: 'its discovery does not answer' } });
  reads.areHeld = false;
  t.hasStrict(await second, { kinds: [{ resource: 'configmaps' }], failure: undefined });
  t.equal(reads.count, 1);
});

await t.test('discovery shrinks only on the word of a server that is ready', async (t) => {
  const { documents, client, served } = await start(t);
  const all = await served();
  Object.assign(documents, { '/alpha/readyz': 500, '/alpha/apis': { groups: [] }, '/alpha/apis/a.dev/v1': 404 });
  await eventually(async () => /alpha.*not ready/.test(warningsOf(await client.request('GET', '/apis'))));
  t.same(await served(), all);

  documents['/alpha/readyz'] = 200;
  await eventually(async () => (await served()).length === 1);
  refused(t, await client.request('GET', '/apis/a.dev/v1'), 404, notServed('a.dev/v1'));
});

await t.test('a root that lags never hides a kind from its group version', async (t) => {
  const { documents, client, upstream } = await start(t);
  documents['/alpha/apis/new.dev/v1'] = { resources: [resource('news')] };
  let answerBeta: (() => void) | undefined;
  documents['/beta/apis/new.dev/v1'] = (_request, response) => (answerBeta = () => response.end('{}'));
  const asking = client.get('/apis/new.dev/v1');
  await eventually(() => answerBeta && upstream.requests.some(({ url }) => url === '/alpha/apis/new.dev/v1'));
  await client.get('/apis');
  answerBeta?.();
  t.strictSame((await asking).resources, [{ ...resource('news'), singularName: 'news' }]);
});

await t.test('a kind whose server cannot describe it gets no made-up schema', async (t) => {
  const { documents, client } = await start(t);
  documents['/alpha/openapi/v3/apis/a.dev/v1'] = 500;
  refused(
    t,
    await client.request('GET', '/openapi/v3/apis/a.dev/v1'),
    503,
    'workspace alpha is unavailable: scripted.',
  );

  documents['/beta/apis/a.dev/v1'] = { resources: [resource('others')] };
  const answer = await client.request('GET', '/openapi/v3/apis/a.dev/v1');
  t.equal(warningsOf(answer), warning('workspace alpha is unavailable: scripted. Its kinds are not described.'));
  t.same(
    JSON.stringify(answer.body)
      .match(/THINGS|OTHERS/g)
      ?.includes('THINGS'),
    false,
  );
});
