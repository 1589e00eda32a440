import { gzipSync } from 'node:zlib';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { type Asked, CONFIG_MAPS, numbered, startScriptedFleet } from '../support/scripted.ts';
import {
  about,
  after,
  isBookmark,
  openStream,
  protocols,
  story,
  WATCH_LIST,
  watchOver,
} from '../support/scripted-clients.ts';
import { Watch } from '../support/watch.ts';

t.setTimeout(600_000);

const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;
const added = (name: string, resourceVersion: string) =>
  line('ADDED', { kind: 'ConfigMap', metadata: { name, resourceVersion } });

/** Watches two empty clusters. Beta's first watch is the test's to answer. */
async function interceptBeta(t: Parameters<typeof startScriptedFleet>[0], config = {}) {
  const { upstream, client } = await startScriptedFleet(t, ['alpha', 'beta'], config);
  let held: Asked | undefined;
  upstream.script = (asked) => (asked.isWatch && asked.cluster === 'beta' && !held ? (held = asked) : asked.serve());
  const watch = await client.watch(after(CONFIG_MAPS, await client.get(CONFIG_MAPS)));
  return { upstream, watch, beta: await eventually(() => held) };
}

const failures: Record<string, (beta: Asked) => unknown> = {
  'resets in the middle of an event': ({ response }) => response.write('{"type":"ADD', () => response.destroy()),
  'closes in the middle of an event': ({ response }) => response.end('{"type":"ADD'),
  'sends what is not JSON': ({ response }) => response.write('<html>\n'),
  'sends an ERROR 500': ({ response }) => response.write(line('ERROR', { kind: 'Status', code: 500 })),
  'answers 429': ({ refuse }) => refuse(429, { 'retry-after': '30' }),
  'goes silent without closing': ({ response }) => response.flushHeaders(),
  'never sends its headers': () => {},
};
for (const [failure, script] of Object.entries(failures)) {
  await t.test(`a source that ${failure} is resumed, and the client sees nothing of it`, async (t) => {
    const { upstream, watch, beta } = await interceptBeta(t, { heartbeatSeconds: 1 });
    script(beta);
    upstream.store('alpha').put({ name: 'a' });
    await watch.next(about('a'));
    upstream.store('beta').put({ name: 'b' });
    await watch.next(about('b'), 20_000);
    t.same(story(watch), ['ADDED a', 'ADDED b']);
    t.equal(watch.end, undefined);
  });
}

await t.test('a source that has expired ends the watch with 410, after the events that came before', async (t) => {
  const { watch, beta } = await interceptBeta(t);
  beta.response.write(added('b', '2') + line('ERROR', { kind: 'Status', code: 410, reason: 'Expired' }));
  t.equal(await watch.ended, 'finished');
  t.same(story(watch), ['ADDED b', 'ERROR 410']);
});

await t.test('a server that comes back with a lower counter ends the watch with 410, not with silence', async (t) => {
  const { watch, beta } = await interceptBeta(t);
  beta.response.end(added('b', '900'));
  t.equal(await watch.ended, 'finished');
  t.same(story(watch), ['ADDED b', 'ERROR 410']);
});

await t.test('each gzip member of a watch is delivered before the next is sent', async (t) => {
  const { watch, beta } = await interceptBeta(t);
  beta.response.setHeader('content-encoding', 'gzip');
  for (const [index, name] of ['one', 'two', 'three'].entries()) {
    beta.response.write(gzipSync(added(name, String(index + 2))));
    await watch.next(about(name));
  }
  t.same(story(watch), ['ADDED one', 'ADDED two', 'ADDED three']);
});

await t.test('initial events wait for a slow source, and what happens meanwhile follows their bookmark', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha', 'beta']);
  for (const name of ['alpha', 'beta']) upstream.store(name).put({ name });
  let [slow, alphaIsRead] = [undefined as Asked | undefined, false];
  upstream.script = (asked) => {
    alphaIsRead ||= asked.cluster === 'alpha';
    return asked.cluster === 'beta' && !slow ? (slow = asked) : asked.serve();
  };
  const watch = await client.watch(`${CONFIG_MAPS}?${WATCH_LIST}`);
  await eventually(() => slow && alphaIsRead);
  upstream.store('alpha').put({ name: 'meanwhile' });
  slow?.serve();
  await watch.next(about('meanwhile'));
  t.same(
    watch.events.slice(0, 4).map(({ type, object }) => object.metadata.name ?? type),
    ['alpha', 'beta', 'BOOKMARK', 'meanwhile'],
  );
});

await t.test('initial events that break off end in 410, never in their bookmark', async (t) => {
  const { upstream, client } = await startScriptedFleet(t, ['alpha']);
  for (const name of ['one', 'two']) upstream.store('alpha').put({ name });
  upstream.store('alpha').pageLimit = () => 1;
  upstream.script = ({ query, refuse, serve }) => (query.has('continue') ? refuse(500) : serve());
  const watch = await client.watch(`${CONFIG_MAPS}?${WATCH_LIST}`);
  t.equal(await watch.ended, 'finished');
  t.same(story(watch), ['ADDED one', 'ERROR 410']);
  t.notOk(watch.events.some(isBookmark));
});

for (const protocol of protocols) {
  await t.test(`over ${protocol}, without the watch cache`, async (t) => {
    const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta'], {
      maxWatchesPerCaller: 3,
      watchCacheBytes: 0,
    });
    const fromNow = async () => after(CONFIG_MAPS, await client.get(CONFIG_MAPS));
    const untilWatches = (count: number) => eventually(() => upstream.watches.size === count, { timeoutMs: 20_000 });

    await t.test('clients that hang up leave no watch behind, upstream or in their allowance', async (t) => {
      for (let round = 0; round < 2; round++) {
        const path = await fromNow();
        const watches = await Promise.all([1, 2, 3].map(() => watchOver(client, protocol, path)));
        await untilWatches(6);
        for (const watch of watches) watch.close();
        t.ok(await untilWatches(0));
      }
    });

    await t.test('a client that stops reading stops the upstream, and then gets every event', async (t) => {
      const body = await openStream(client.target, protocol, `${await fromNow()}&watch=true`);
      await untilWatches(2);
      const names = numbered('big', 1000);
      const data = { text: 'x'.repeat(64_000) };
      for (const name of names) upstream.store('alpha').put({ name, data });
      const sent = () => [...upstream.watches].reduce((sum, { socket }) => sum + (socket?.bytesWritten ?? 0), 0);
      const history: number[] = [];
      await eventually(() => history.unshift(sent()) && history[0] === history[4]);
      t.ok(sent() < 32e6, `it stalls after ${sent()} of 64,000,000 bytes, sockets included`);

      const watch = new Watch({}, body);
      await watch.next(about(names.at(-1)!));
      t.same(
        story(watch),
        names.map((name) => `ADDED ${name}`),
      );
      watch.close();
      for (const name of names) upstream.store('alpha').delete({ name });
      await untilWatches(0);
    });

    await t.test('a gateway that stops ends a watch cleanly, after a last bookmark', async (t) => {
      const list = await client.get(CONFIG_MAPS);
      const watch = await watchOver(client, protocol, after(CONFIG_MAPS, list));
      await untilWatches(2);
      const started = performance.now();
      await gateway.close();
      t.ok(performance.now() - started < 9000, 'it does not wait out its grace');
      t.equal(await watch.ended, 'finished');
      t.match(watch.events, [{ type: 'BOOKMARK', object: { metadata: list.metadata } }]);
      t.ok(await untilWatches(0));
    });
  });
}
