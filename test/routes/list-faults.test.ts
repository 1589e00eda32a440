import { text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { listIncomplete, NOT_JSON, overLimit, warning } from '../support/messages.ts';
import { type Asked, CONFIG_MAPS, numbered, startScripted, startScriptedFleet } from '../support/scripted.ts';
import { about, after, namesIn, openStream, type Protocol, story, watchOver } from '../support/scripted-clients.ts';
import { startGatewayProcess } from '../support/scripted-process.ts';

t.setTimeout(600_000);

await t.test('with two sources', async (t) => {
  // The watch cache's own lists would meet the scripts too.
  const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta'], { watchCacheBytes: 0 });
  upstream.store('alpha').put({ name: 'a' });
  for (const name of ['b1', 'b2']) upstream.store('beta').put({ name });
  const scriptBeta = (script: (asked: Asked) => unknown) => {
    upstream.script = (asked) => (asked.cluster === 'beta' ? script(asked) : asked.serve());
  };
  const list = (query = '') => client.request('GET', CONFIG_MAPS + query);

  await t.test('one that is ready and answers 404 is left out; if both do, that is the answer', async (t) => {
    scriptBeta(({ refuse }) => refuse(404));
    t.same(namesIn((await list()).body), ['a']);
    upstream.script = ({ refuse }) => refuse(404);
    t.equal((await list()).status, 404);
  });

  await t.test('a 404 counts after a restart only from a ready server that repeats it', async (t) => {
    let asks = 0;
    upstream.restart();
    scriptBeta(({ refuse, serve }) => (asks++ === 0 ? refuse(404) : serve()));
    t.same(namesIn((await list()).body), ['a', 'b1', 'b2']);

    scriptBeta(({ refuse }) => refuse(404));
    upstream.unready.add('beta');
    upstream.restart();
    t.equal((await list()).status, 503);
    t.equal((await client.request('GET', '/clusters/beta/api/v1/namespaces/default/configmaps/b1')).status, 503);
    upstream.unready.clear();
  });

  const refusing =
    (code: number) =>
    ({ refuse }: Asked) =>
      refuse(code);
  const failures: [failure: string, script: (asked: Asked) => unknown, why: string][] = [
    ['answers 401', refusing(401), "it rejects the credentials in the gateway's kubeconfig"],
    ['answers 403', refusing(403), "it refuses the gateway's own credentials (scripted)"],
    ['answers 500', refusing(500), 'scripted'],
    ['answers 503', refusing(503), 'scripted'],
    ['answers 504', refusing(504), 'scripted'],
    ['answers with a web page', ({ response }) => response.end('<html></html>'), NOT_JSON],
    [
      'ends its answer early',
      ({ response }) => response.end('{"metadata":{"resourceVersion":"3"},"items":[{"metadata":{}}'),
      NOT_JSON,
    ],
  ];
  for (const [failure, script, why] of failures) {
    scriptBeta(script);
    t.hasStrict(
      await list(),
      { status: 503, headers: { 'retry-after': '1' }, body: { message: listIncomplete('beta', why) } },
      `one that ${failure} fails the list, by name`,
    );
  }
  // The cause is in the HTTP client's words.
  scriptBeta(({ response }) => response.write('{"items":[', () => response.destroy()));
  t.match(
    await list(),
    { status: 503, headers: { 'retry-after': '1' }, body: { message: /workspace beta.*--skip-unavailable/ } },
    'one that resets in the middle of its answer fails the list, by name',
  );

  await t.test('a passing 429 is waited out', async (t) => {
    let asks = 0;
    scriptBeta(({ refuse, serve }) => (asks++ < 2 ? refuse(429) : serve()));
    t.same(namesIn((await list()).body), ['a', 'b1', 'b2']);
  });

  await t.test('--skip-unavailable leaves one out with a warning, and its objects follow on the watch', async (t) => {
    scriptBeta(({ refuse }) => refuse(503));
    const tolerant = await gateway.client('/', { skipUnavailable: true });
    const { headers, body } = await tolerant.request('GET', CONFIG_MAPS);
    t.same(namesIn(body), ['a']);
    t.equal(headers.warning, warning('workspace beta is unavailable: scripted. It is left out.'));
    t.equal((await tolerant.request('GET', `/clusters/beta${CONFIG_MAPS}`)).status, 503, 'but not when it is named');

    const watch = await tolerant.watch(after(CONFIG_MAPS, body));
    scriptBeta(({ serve }) => serve());
    await watch.next(about('b2'));
    t.same(story(watch), ['ADDED b1', 'ADDED b2']);
  });

  await t.test('a failure on a later page is a 503 too, and after the first byte a broken connection', async (t) => {
    upstream.store('beta').pageLimit = () => 1;
    scriptBeta(({ query, refuse, serve }) => (query.has('continue') ? refuse(500) : serve()));
    const { metadata } = (await list('?limit=2')).body;
    t.hasStrict(await list(`?limit=2&continue=${String(metadata.continue)}`), {
      status: 503,
      body: { message: listIncomplete('beta', 'scripted') },
    });
    for (const protocol of ['HTTP/1.1', 'HTTP/2'] as const)
      await t.rejects(openStream(client.target, protocol, CONFIG_MAPS).then(text), protocol);
  });

  await t.test('a page that has been compacted away is 410 Expired', async (t) => {
    scriptBeta(({ serve }) => serve());
    const { metadata } = (await list('?limit=2')).body;
    upstream.store('beta').put({ name: 'b3' });
    upstream.store('beta').compact();
    t.hasStrict(await list(`?limit=2&continue=${String(metadata.continue)}`), {
      status: 410,
      body: { reason: 'Expired' },
    });
  });

  await t.test('a client that hangs up takes its upstream requests with it', async (t) => {
    let held: Asked | undefined;
    scriptBeta((asked) => (asked.query.has('continue') ? (held = asked) : asked.serve()));
    const body = await openStream(client.target, 'HTTP/1.1', CONFIG_MAPS);
    const { response } = await eventually(() => held);
    body.destroy();
    t.ok(await eventually(() => response.destroyed, { timeoutMs: 20_000 }));
  });
});

/** Gives the most requests for ConfigMaps that have been open at once. */
function countOverlap(upstream: { script: (asked: Asked) => unknown }): () => number {
  let [waiting, most] = [0, 0];
  upstream.script = async ({ serve }) => {
    most = Math.max(most, ++waiting);
    // The upstream's latency, without which no two requests would overlap.
    await delay(20);
    waiting--;
    serve();
  };
  return () => most;
}

await t.test('the sources on one server are asked 16 at a time', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, numbered('c', 20));
  await client.get('/apis');
  const most = countOverlap(upstream);
  await client.get(CONFIG_MAPS);
  t.ok(most() > 1 && most() <= 16, `${most()} at once`);
});

await t.test('a thousand sources are asked a few at a time, and their cursor passes both protocols', async (t) => {
  const names = numbered('c', 1000);
  const { upstream, client } = await startScriptedFleet(t, names, {
    upstreamTimeoutSeconds: 300,
    heartbeatSeconds: 3600,
  });
  // With no deadline: on a busy machine, the first look at so many clusters outlasts a client's usual patience.
  const read = async (protocol: Protocol, path: string) =>
    JSON.parse(await text(await openStream(client.target, protocol, path)));
  for (const name of names) upstream.store(name).put({ name });
  const most = countOverlap(upstream);
  const first = await read('HTTP/1.1', `${CONFIG_MAPS}?limit=999`);
  t.equal(first.kind, 'ConfigMapList', first.message);
  t.ok(most() > 1 && most() <= 128, `${most()} at once`);

  upstream.script = ({ serve }) => serve();
  upstream.store('c999').put({ name: 'late' });
  for (const protocol of ['HTTP/1.1', 'HTTP/2'] as const) {
    const rest = `${CONFIG_MAPS}?limit=999&continue=${String(first.metadata.continue)}`;
    const last = await read(protocol, rest);
    t.same(namesIn({ items: [...first.items, ...last.items] }), names.toSorted(), `${protocol} lists all`);
    const watch = await watchOver(client, protocol, after(CONFIG_MAPS, last));
    await watch.next(about('late'), 300_000);
    t.same(story(watch), ['ADDED late'], `${protocol} watches from there`);
    watch.close();
  }
});

await t.test('more sources than the limit are refused, with the setting to raise', async (t) => {
  const { client } = await startScriptedFleet(t, ['alpha', 'beta'], { maxSources: 1 });
  t.hasStrict(await client.request('GET', CONFIG_MAPS), {
    status: 413,
    body: { message: overLimit('The number of sources to merge', 1, 'maxSources') },
  });
});

await t.test('a list of 60,000 objects passes through a heap of 96 MB, at the pace of its reader', async (t) => {
  const pages = 120;
  const upstream = await startScripted(t, ['alpha']);
  const items = JSON.stringify(
    numbered('o', 500).map((name) => ({ metadata: { name }, data: { k: 'x'.repeat(1200) } })),
  );
  const served = { stalled: 0, sentinel: 0 };
  upstream.script = ({ request, response }) => {
    const page = ++served[request.url?.includes('/sentinel/') ? 'sentinel' : 'stalled'];
    const metadata = { resourceVersion: '7', continue: page < pages ? 'more' : undefined };
    response.end(`{"metadata":${JSON.stringify(metadata)},"items":${items}}`);
  };
  const { client } = await startGatewayProcess(t, upstream, { path: '/', nodeOptions: '--max-old-space-size=96' });

  let bytes = 0;
  let lead = 0;
  for await (const chunk of await openStream(client.target, 'HTTP/1.1', CONFIG_MAPS)) {
    // While this reader stalls, another reads as long a list, which gives the gateway the time to run ahead.
    if (bytes === 0)
      await finished((await openStream(client.target, 'HTTP/1.1', '/api/v1/namespaces/sentinel/configmaps')).resume());
    bytes += chunk.length;
    lead = Math.max(lead, served.stalled * items.length - bytes);
  }
  t.equal(served.sentinel, pages, 'the stalled reader holds up no other');
  t.ok(bytes > pages * items.length, `all ${bytes} bytes arrive`);
  t.ok(lead < 32e6, `the upstream is never far ahead: ${lead} bytes, sockets included`);
});
