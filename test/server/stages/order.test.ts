// What every request gets from the pipeline, however it ends.
import { once } from 'node:events';
import { connect } from 'node:http2';
import t, { type Test } from 'tap';
import { systemClock } from '../../../lib/async/clock.ts';
import type { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { CONFIG_MAPS, startScripted, startScriptedFleet } from '../../support/scripted.ts';

const ONE = '/api/v1/namespaces/default/configmaps/one';

function overHttp2(t: Test, { target: { url, ca, token } }: Client, method: string, path: string) {
  const session = connect(new URL(url).origin, { ca }).on('error', () => {});
  t.teardown(() => session.destroy());
  const headers = { ':method': method, ':path': path, authorization: `Bearer ${token}` };
  return session
    .request(headers, { endStream: true })
    .on('error', () => {})
    .resume();
}

await t.test('each request has one audit line: answered, refused, streamed or abandoned', async (t) => {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['home']);
  const codes = () => gateway.logs.filter(({ msg }) => msg === 'request').map(({ code }) => code);
  await client.get('/api');
  await client.request('GET', '/clusters/nobody/api');
  await client.get(CONFIG_MAPS);
  (await client.watch(CONFIG_MAPS)).close();
  t.strictSame(codes(), [200, 403, 200, 200]);

  const arrived = new Promise((resolve) => {
    upstream.script = ({ request }) => request.url?.endsWith(ONE) && resolve(request);
  });
  const stream = overHttp2(t, client, 'GET', `/clusters/home${ONE}`);
  await arrived;
  stream.destroy();
  await eventually(() => codes().length > 4);
  t.strictSame(codes(), [200, 403, 200, 200, 499]);
});

await t.test('an upstream code that HTTP does not have becomes a Status', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['home']);
  upstream.script = ({ response }) => response.writeHead(600).end();
  const { status, body } = await client.request('GET', `/clusters/home${ONE}`);
  t.strictSame([status, body.message], [502, 'the upstream answered 600, which is no HTTP status']);
});

await t.test('any method is authenticated and parsed, and a made-up one gets a Status', async (t) => {
  const { client } = await startScriptedFleet(t, ['home']);
  const statusOf = async (method: string) =>
    (await once(overHttp2(t, client, method, '/api'), 'response'))[0][':status'];
  t.equal(await statusOf('PROPFIND'), 405);
  const [body] = await once(overHttp2(t, client, 'FOO', '/api'), 'data');
  t.equal(JSON.parse(body).message, 'The request could not be read: "FOO" is no HTTP method.');
});

await t.test('a relayed HEAD over HTTP/2 gives its place among the open streams back', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['home'], { maxWatchesPerCaller: 1 });
  upstream.script = ({ response }) => response.end();
  for (const turn of ['first', 'second']) {
    const stream = overHttp2(t, client, 'HEAD', `/clusters/home${ONE}/proxy`);
    const [[headers]] = await Promise.all([once(stream, 'response'), once(stream, 'close')]);
    t.equal(headers[':status'], 200, turn);
  }
});

await t.test('a traffic rule that refuses a list of home names home', async (t) => {
  const traffic = { faults: [{ name: 'always', percent: 100, status: 503 }] };
  const { gateway } = await startScriptedFleet(t, ['home', 'alpha'], { traffic });
  const { status, headers } = await (await gateway.client('/flat')).request('GET', ONE.replace('/one', ''));
  t.strictSame([status, headers['x-kubernetes-cluster']], [503, 'home']);
});

await t.test("the console of a token for one member counts that token's requests", async (t) => {
  let now = Date.now();
  const clock = { ...systemClock, now: () => now };
  const gateway = await startGateway(t, await startScripted(t, ['home']), { manageFleet: false }, { clock });
  const client = await gateway.client('/clusters/home');
  await client.get('/api');
  now += 1000;
  const { content } = await client.at(gateway.url).get('/console/data');
  t.strictSame(content.traffic.callers[0].requests.filter(Boolean), [1]);
});
