import { Readable } from 'node:stream';
import { connect } from 'node:tls';
import t from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { eventually } from '../support/eventually.ts';
import { listIncomplete, NOT_JSON, warning } from '../support/messages.ts';
import { CONFIG_MAPS, startScriptedFleet } from '../support/scripted.ts';

function* endless(): Generator<Buffer> {
  const filler = Buffer.alloc(2 ** 20, 'x');
  // Far past every limit, and still an end.
  for (let count = 0; count < 1024; count++) yield filler;
}

const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta']);
const tolerant = await gateway.client('/', { skipUnavailable: true });

await t.test('a request that only one member objects to is a fault of that member', async (t) => {
  upstream.script = ({ cluster, serve, refuse }) => (cluster === 'beta' ? refuse(400) : serve());
  t.hasStrict((await client.request('GET', CONFIG_MAPS)).body, {
    code: 503,
    message: listIncomplete('beta', 'scripted'),
  });
  const { status, headers, body } = await tolerant.request('GET', CONFIG_MAPS);
  t.hasStrict(
    { status, headers },
    { status: 200, headers: { warning: warning('workspace beta is unavailable: scripted. It is left out.') } },
  );

  const watch = await tolerant.watch(`${CONFIG_MAPS}?resourceVersion=${body.metadata.resourceVersion}`);
  const failures = /^wildgate_source_failures_total [1-9]/m;
  await eventually(async () => failures.test((await client.request<string>('GET', '/metrics')).body));
  t.same([watch.events, watch.end], [[], undefined], 'the watch rides it out');
  watch.close();
});

await t.test('a request that every member objects to is a fault of the request', async (t) => {
  upstream.script = ({ refuse }) => refuse(400);
  t.hasStrict((await tolerant.request('GET', CONFIG_MAPS)).body, { code: 400, message: 'scripted' });
});

await t.test('a member whose list never ends counts as down', async (t) => {
  upstream.script = ({ cluster, serve, response }) =>
    cluster === 'beta' ? Readable.from(endless()).pipe(response) : serve();
  t.hasStrict((await client.request('GET', CONFIG_MAPS)).body, {
    code: 503,
    message: listIncomplete('beta', 'its answer broke off (it is larger than 32 MiB)'),
  });
});

await t.test('a watch whose event never ends is cut', async (t) => {
  const cut = new Promise((resolve) => {
    upstream.script = ({ cluster, isWatch, serve, response }) =>
      cluster === 'beta' && isWatch
        ? Readable.from(endless())
            .pipe(response)
            .once('close', () => resolve(!response.writableEnded))
        : serve();
  });
  const watch = await client.watch(CONFIG_MAPS);
  t.ok(await cut);
  t.equal(watch.end, undefined, "the client's watch goes on");
  watch.close();
});

await t.test('a member whose JSON clients would misread counts as down', async (t) => {
  const items = [
    '{"metadata":{"name":"x"},"data":{x}}',
    '{"metadata":{"name":"x"},"metadata":{"namespace":"alpha--default"}}',
  ];
  for (const item of items) {
    const list = `{"metadata":{"resourceVersion":"1"},"items":[${item}]}`;
    upstream.script = ({ cluster, serve, response }) => (cluster === 'beta' ? response.end(list) : serve());
    t.hasStrict((await client.request('GET', `/flat${CONFIG_MAPS}`)).body, {
      code: 503,
      message: listIncomplete('beta', NOT_JSON),
    });
  }
});

await t.test('an object in another encoding is not passed on unread', async (t) => {
  const yaml = 'metadata: {name: x, namespace: alpha--default}';
  upstream.script = ({ response }) => response.writeHead(200, { 'content-type': 'application/yaml' }).end(yaml);
  const { body } = await client.request('GET', '/flat/api/v1/namespaces/beta--default/configmaps/x');
  t.hasStrict(body, { code: 503, message: `workspace beta is unavailable: ${NOT_JSON}.` });
});

await t.test('a write whose answer breaks off gets the cause once', async (t) => {
  upstream.script = ({ request, response, serve }) =>
    request.method === 'POST' ? Readable.from(endless()).pipe(response) : serve();
  const { body } = await client.request('POST', '/clusters/beta/api/v1/namespaces/default/configmaps', { body: {} });
  t.equal(
    body.message,
    'workspace beta did not answer (its answer broke off (it is larger than 32 MiB)). The write may have been applied: read before you retry.',
  );
});

await t.test('a write that is answered with a redirect is not offered for a retry', async (t) => {
  upstream.script = ({ refuse }) => refuse(303, { location: '/elsewhere' });
  const { status, headers, body } = await client.request(
    'POST',
    '/clusters/beta/api/v1/namespaces/default/configmaps',
    { body: {} },
  );
  t.same([status, headers['retry-after'], headers.location], [503, undefined, undefined]);
  t.equal(
    body.message,
    'workspace beta did not answer (it sent a redirect, which the gateway does not follow). The write may have been applied: read before you retry.',
  );
});

await t.test('an upgrade that is pipelined behind another request closes only its own connection', async (t) => {
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(gateway.url).port), ca: client.target.ca });
  socket.write(
    'GET /api HTTP/1.1\r\nHost: x\r\n\r\nGET /api HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n',
  );
  await new Promise((resolve) =>
    socket
      .on('error', () => {})
      .resume()
      .once('close', resolve),
  );
  t.equal((await client.request('GET', '/livez')).status, 200);
});

await t.test("a flat watch ends when home's server changes", async (t) => {
  upstream.script = ({ serve }) => serve();
  const watch = await client.watch(`/flat${CONFIG_MAPS}`);
  const moved = { ...upstream.endpoint('beta'), name: 'alpha' };
  await writeKubeconfig(upstream.kubeconfig, [moved, upstream.endpoint('beta')]);
  t.equal((await watch.next()).object.code, 410);
});
