/** What an upstream answers, and a real one cannot be made to: throttling, redirects, and an aggregated server's paths. */
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { CONFIG_MAPS, startScriptedFleet } from '../support/scripted.ts';

const MAP = '/api/v1/namespaces/default/configmaps/paint';

await t.test('a member that throttles', async (t) => {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['home', 'alpha']);
  const watch = await client.watch(CONFIG_MAPS);
  await eventually(() => upstream.watches.size === 2);
  let refused = 0;
  upstream.script = ({ cluster, serve, refuse }) => {
    if (cluster !== 'alpha') return serve();
    refused++;
    refuse(429, { 'retry-after': '16' });
  };

  const skipping = await gateway.client('/', { skipUnavailable: true });
  for (const [who, path] of [
    [client, CONFIG_MAPS],
    [skipping, CONFIG_MAPS],
    [client, `/clusters/alpha${CONFIG_MAPS}`],
    [client, `/clusters/alpha${MAP}`],
  ] as const) {
    const { status, headers } = await who.request('GET', path);
    t.strictSame([status, headers['retry-after']], [429, '16'], path);
  }

  t.equal((await client.request('DELETE', MAP)).status, 429, 'a write that must first find its workspace');

  refused = 0;
  upstream.restart();
  await eventually(() => refused >= 2);
  const stale = await gateway.client('/', { whenDown: 'stale' });
  const { status, headers } = await stale.request('GET', CONFIG_MAPS);
  t.strictSame(
    [status, headers.warning],
    [200, '299 - "workspace alpha is throttling requests: scripted. Its last-known objects are shown."'],
  );
  upstream.script = ({ serve }) => serve();
  upstream.store('alpha').put({ name: 'later' });
  t.equal((await watch.next()).type, 'ADDED', 'an open watch rides it out');
});

await t.test('a home that throttles what the gateway asks for itself', async (t) => {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['home']);
  upstream.intercept = (_, path, response) =>
    /subjectaccessreviews|^\/version/.test(path) && !!response.writeHead(429, { 'retry-after': '16' }).end();
  const alice = await gateway.client('/services/apiexport/home/widgets/flat', { as: 'alice' });
  for (const [who, path] of [
    [alice, CONFIG_MAPS],
    [client, '/version'],
  ] as const) {
    const { status, headers } = await who.request('GET', path);
    t.strictSame([status, headers['retry-after']], [429, '16'], path);
  }
});

await t.test('a redirect is passed on only within its own proxy', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['home', 'alpha']);
  const proxy = '/api/v1/namespaces/default/services/web/proxy';
  const own = `/clusters/alpha${proxy}`;
  for (const [location, expected] of [
    [`${proxy}/login?next=1`, `${own}/login?next=1`],
    [`${upstream.endpoint('alpha').url}${proxy}/`, `${own}/`],
    ['../login', `${own}/login`],
    ['../../../../../secrets', undefined],
    [`${proxy}/%2e%2e/%2e%2e/other/proxy/`, undefined],
    [`${proxy}x/`, undefined],
    [`/home${proxy}/`, undefined],
    [`//elsewhere.invalid${proxy}/`, undefined],
  ]) {
    upstream.intercept = (_, path, response) =>
      path.includes('/proxy') && !!response.writeHead(302, { location }).end();
    const { status, headers } = await client.request('GET', `${own}/app/page`);
    t.strictSame([status, headers.location], [expected ? 302 : 503, expected], location);
  }
});

await t.test('a subresource may have a further path', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['home', 'alpha']);
  const path = '/apis/subresources.kubevirt.io/v1/namespaces/default/virtualmachineinstances/vm/portforward/22';
  upstream.intercept = (_, asked, response) =>
    asked.includes('/portforward') && !!response.writeHead(200, { 'content-type': 'text/plain' }).end(asked);
  t.equal((await client.request<string>('GET', `/clusters/alpha${path}`)).body, path);
});
