/** The watch cache on scripted clusters, which can count what they are asked and fail on demand. */
import t, { type Test } from 'tap';
import type { Config } from '../../config/schema.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { CONFIG_MAPS, numbered, startScriptedFleet } from '../support/scripted.ts';
import { about, after, isBookmark, namesIn, openStream, story, WATCH_LIST } from '../support/scripted-clients.ts';
import { Watch } from '../support/watch.ts';

t.setTimeout(600_000);

const ANY = `${CONFIG_MAPS}?resourceVersion=0`;

/** Alpha holds `a` and beta `b`. `lists` names the cluster of each list that is not a probe of one object. */
async function start(t: Test, config: Partial<Config> = {}) {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta'], config);
  const [alpha, beta] = [upstream.store('alpha'), upstream.store('beta')];
  alpha.put({ name: 'a' });
  beta.put({ name: 'b' });
  const lists: string[] = [];
  const down = new Set<string>();
  const open = new Set<{ cluster: string; cut: () => void }>();
  upstream.script = ({ cluster, query, isWatch, response, serve, refuse }) => {
    if (down.has(cluster)) return refuse(503);
    if (isWatch) open.add({ cluster, cut: () => response.destroy() });
    else if (query.get('limit') !== '1') lists.push(cluster);
    serve();
  };
  const untilWatches = (count: number) => eventually(() => upstream.watches.size === count);
  return {
    upstream,
    gateway,
    client,
    alpha,
    beta,
    lists,
    untilWatches,
    /** Until the returned function is called. */
    takeDown(this: void, cluster: string) {
      down.add(cluster);
      for (const watch of open) if (watch.cluster === cluster) watch.cut();
      return () => down.delete(cluster);
    },
    watchFromNow: async (from: Client = client) => from.watch(after(CONFIG_MAPS, await from.get(CONFIG_MAPS))),
  };
}

await t.test(
  'watches share one upstream watch for each source, whatever their view, selectors and token',
  async (t) => {
    const { upstream, gateway, client, alpha, beta, watchFromNow } = await start(t);
    const [flat, shard] = [await gateway.client('/flat'), await gateway.client('/', { shard: { index: 0, count: 1 } })];
    const watches = await Promise.all([
      watchFromNow(),
      watchFromNow(flat),
      watchFromNow(shard),
      client.watch(`${CONFIG_MAPS}?labelSelector=colour=red&resourceVersion=0`),
      client.watch(`/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name=last&${WATCH_LIST}`),
      client.watch(`/clusters/beta${CONFIG_MAPS}?resourceVersion=${beta.version}`),
    ]);
    await watches[4].next(isBookmark);
    alpha.put({ name: 'first' });
    await Promise.all(watches.slice(0, 3).map((watch) => watch.next(about('first'))));
    beta.put({ name: 'last', labels: { colour: 'red' } });
    await Promise.all(watches.map((watch) => watch.next(about('last'))));
    const [both, one] = [['ADDED first', 'ADDED last'], ['ADDED last']];
    t.same(watches.slice(0, 3).map(story), [both, both, both]);
    t.same(watches.slice(4).map(story), [one, one]);
    t.equal(upstream.watches.size, 2);
  },
);

await t.test('clients that list at different moments share a watch, whichever of them watches first', async (t) => {
  const { upstream, client, alpha } = await start(t);
  const earlier = await client.get(CONFIG_MAPS);
  alpha.put({ name: 'between' });
  const later = await client.watch(after(CONFIG_MAPS, await client.get(CONFIG_MAPS)));
  const watches = [later, await client.watch(after(CONFIG_MAPS, earlier))];
  alpha.put({ name: 'last' });
  await Promise.all(watches.map((watch) => watch.next(about('last'))));
  t.same(watches.map(story), [['ADDED last'], ['ADDED between', 'ADDED last']]);
  await eventually(() => upstream.watches.size >= 2);
  t.equal(upstream.watches.size, 2);
});

await t.test('a list that accepts an older state comes from the cache, and any other from upstream', async (t) => {
  const { upstream, gateway, client, alpha, lists, untilWatches, watchFromNow } = await start(t);
  const watch = await watchFromNow();
  await untilWatches(2);
  for (const name of ['c', 'd', 'e']) alpha.put({ name });
  await watch.next(about('e'));
  const all = ['a', 'b', 'c', 'd', 'e'];
  lists.length = 0;

  const cached = await client.get(ANY);
  t.same(namesIn(cached), all);
  const atLeast = `${CONFIG_MAPS}?resourceVersionMatch=NotOlderThan&resourceVersion=${cached.metadata.resourceVersion}`;
  t.same(await client.get(atLeast), cached);
  t.same(lists, []);
  await client.get(CONFIG_MAPS);
  t.same(lists.sort(), ['alpha', 'beta']);

  await t.test('its pages are one snapshot, here and on a replica that has no cache', async (t) => {
    const replica = await (await startGateway(t, upstream, { manageFleet: false, watchCacheBytes: 0 })).client('/');
    const first = await client.get(`${ANY}&limit=2`);
    alpha.delete({ name: 'd' });
    alpha.put({ name: 'late' });
    await watch.next(about('late'));
    for (const reader of [client, replica]) {
      const items = [...first.items];
      for (let page = first; page.metadata.continue; items.push(...page.items))
        page = await reader.get(`${CONFIG_MAPS}?limit=2&continue=${page.metadata.continue as string}`);
      t.same(namesIn({ items }), all);
    }
  });

  await t.test('a cache that is behind the version that is asked for is passed over', async (t) => {
    for (const response of upstream.watches) response.socket?.cork();
    alpha.put({ name: 'unseen' });
    const { resourceVersion } = (await client.get(CONFIG_MAPS)).metadata;
    t.ok(namesIn(await client.get(`${CONFIG_MAPS}?resourceVersion=${resourceVersion}`)).includes('unseen'));
    t.notOk(namesIn(await client.get(ANY)).includes('unseen'));
    await gateway.close();
  });
});

await t.test('informers that start together cost one upstream list and watch for each source', async (t) => {
  const { upstream, client, alpha, lists, untilWatches } = await start(t);
  const firstLists = await Promise.all(Array.from({ length: 5 }, () => client.get(ANY)));
  t.same(firstLists.map(namesIn), Array(5).fill(['a', 'b']));
  const watches = await Promise.all(firstLists.map((list) => client.watch(after(CONFIG_MAPS, list))));
  await untilWatches(2);
  alpha.put({ name: 'last' });
  await Promise.all(watches.map((watch) => watch.next(about('last'))));
  t.same(watches.map(story), Array(5).fill(['ADDED last']));
  t.same(lists.sort(), ['alpha', 'beta']);
  t.equal(upstream.watches.size, 2);
});

await t.test(
  'a first list that accepts any state fails while a member is down, and works once it is back',
  async (t) => {
    const { client, takeDown } = await start(t);
    const bringBack = takeDown('beta');
    await t.rejects(client.get(ANY), { message: /beta is unavailable/ });
    bringBack();
    t.same(namesIn(await eventually(() => client.get(ANY))), ['a', 'b']);
  },
);

await t.test('a source that expires is listed again alone, and its watchers get the difference', async (t) => {
  const { beta, lists, takeDown, untilWatches, watchFromNow } = await start(t);
  for (const name of ['kept', 'changed', 'replaced']) beta.put({ name });
  const watches = [await watchFromNow(), await watchFromNow()];
  await untilWatches(2);
  lists.length = 0;
  const bringBack = takeDown('beta');
  beta.put({ name: 'changed', data: { size: '1' } });
  beta.put({ name: 'changed', data: { size: '2' } });
  for (const name of ['replaced', 'b']) beta.delete({ name });
  for (const name of ['replaced', 'new']) beta.put({ name });
  beta.compact();
  bringBack();
  for (const watch of watches) {
    await watch.next(about('new'));
    t.same(story(watch), ['DELETED replaced', 'DELETED b', 'MODIFIED changed', 'ADDED replaced', 'ADDED new']);
  }
  t.same(lists, ['beta']);
});

await t.test('a member that is down', async (t) => {
  const { gateway, client, beta, takeDown, untilWatches, watchFromNow } = await start(t);
  const [stale, skip] = await Promise.all(
    (['stale', 'skip'] as const).map((whenDown) => gateway.client('/', { whenDown })),
  );
  const outcome = async (from: Client, path: string) => {
    const { status, body, headers } = await from.request('GET', path);
    return status === 200 ? [namesIn(body), /last-known|left out/.exec(String(headers.warning))?.[0]] : status;
  };
  let bringBack = takeDown('beta');
  t.same([await outcome(client, ANY), await outcome(stale!, CONFIG_MAPS)], [503, 503], 'fails what was never known');
  bringBack();

  const watch = await watchFromNow();
  await untilWatches(2);
  watch.close();
  bringBack = takeDown('beta');
  const lastKnown = [['a', 'b'], 'last-known'];
  await eventually(async () => String(await outcome(client, ANY)) === String(lastKnown));
  t.equal(await outcome(client, CONFIG_MAPS), 503, 'fails a list of the newest state by default');
  t.same(await outcome(stale!, CONFIG_MAPS), lastKnown, 'keeps its objects for --when-down stale');
  t.same(await outcome(skip!, CONFIG_MAPS), [['a'], 'left out'], 'is left out for --when-down skip');
  t.same(await outcome(skip!, ANY), lastKnown, 'unless the list accepts an older state');

  const restarted = await stale!.watch(`${CONFIG_MAPS}?${WATCH_LIST}`);
  await restarted.next(isBookmark);
  beta.put({ name: 'meanwhile' });
  bringBack();
  await restarted.next(about('meanwhile'));
  t.same(story(restarted), ['ADDED a', 'ADDED b', 'ADDED meanwhile'], 'is followed from there when it returns');
});

for (const [who, options] of Object.entries({ 'a user': { as: 'ada' }, 'the gateway': {} })) {
  await t.test(`when ${who} may no longer watch, the copy is dropped and not listed again`, async (t) => {
    const { upstream, gateway, lists, untilWatches, watchFromNow } = await start(t);
    const client = await gateway.client('/', options);
    await watchFromNow(client);
    await untilWatches(2);
    const { script } = upstream;
    upstream.script = (asked) => (asked.isWatch ? asked.refuse(403) : script(asked));
    lists.length = 0;
    for (const response of upstream.watches) response.destroy();
    await eventually(async () =>
      (await (await gateway.client('/')).request<string>('GET', '/metrics')).body.includes(
        '\nwildgate_watch_cache_collections 0',
      ),
    );
    t.same(lists, []);
  });
}

await t.test(
  'a member that is down and lacked the watched resource does not fail a list of last-known objects',
  async (t) => {
    const { upstream, client, untilWatches, takeDown, watchFromNow } = await start(t);
    const { script } = upstream;
    let refusals = 0;
    upstream.script = (asked) => (asked.cluster === 'beta' && ++refusals ? asked.refuse(404) : script(asked));
    await watchFromNow();
    await untilWatches(1);
    const before = refusals;
    await eventually(() => refusals > before + 2);
    upstream.script = script;
    takeDown('beta');
    t.match(await client.request('GET', ANY), { status: 200, headers: { warning: 'did not serve configmaps' } });
    t.equal((await client.request('GET', CONFIG_MAPS)).status, 503);
  },
);

await t.test('a slow reader falls behind alone, and misses nothing', async (t) => {
  const { client, alpha, watchFromNow } = await start(t);
  const slow = await openStream(
    client.target,
    'HTTP/2',
    `${after(CONFIG_MAPS, await client.get(CONFIG_MAPS))}&watch=true`,
  );
  const quick = await watchFromNow();
  // More than the log keeps.
  const names = numbered('big', 400);
  for (const name of names) alpha.put({ name, data: { text: 'x'.repeat(64_000) } });
  await quick.next(about(names.at(-1)!));
  const late = new Watch({}, slow);
  await late.next(about(names.at(-1)!));
  const all = names.map((name) => `ADDED ${name}`);
  t.same([story(quick), story(late)], [all, all]);
  late.close();
});

await t.test('a collection lingers after its last watcher, and then its upstream watch ends', async (t) => {
  const { upstream, client, lists, untilWatches, watchFromNow } = await start(t, { watchCacheSeconds: 2 });
  const watch = await watchFromNow();
  await untilWatches(2);
  watch.close();
  lists.length = 0;
  await client.get(ANY);
  t.same([lists, upstream.watches.size], [[], 2]);
  t.ok(await untilWatches(0));
});

for (const [why, config] of Object.entries({
  'switched off': { watchCacheBytes: 0 },
  'told to leave the resource out': { watchCacheExcludes: ['configmaps'] },
})) {
  await t.test(`with the cache ${why}, each watch and list goes upstream`, async (t) => {
    const { client, lists, untilWatches, watchFromNow } = await start(t, config);
    await Promise.all([watchFromNow(), watchFromNow()]);
    await untilWatches(4);
    lists.length = 0;
    await client.get(ANY);
    t.same(lists.sort(), ['alpha', 'beta']);
  });
}

await t.test('a member that outgrows the cache is evicted alone, and its watchers lose nothing', async (t) => {
  const { gateway, client, alpha, lists, untilWatches, watchFromNow } = await start(t, { watchCacheBytes: 2 ** 20 });
  const watches = [await watchFromNow(), await watchFromNow()];
  await untilWatches(2);
  const names = numbered('big', 30);
  for (const name of names) alpha.put({ name, data: { text: 'x'.repeat(64_000) } });
  for (const watch of watches) await watch.next(about(names.at(-1)!));
  const all = names.map((name) => `ADDED ${name}`);
  t.same(watches.map(story), [all, all]);
  await untilWatches(3);
  lists.length = 0;
  await client.get(ANY);
  t.same([...new Set(lists)], ['alpha']);
  t.match(
    gateway.logs.filter(({ msg }) => String(msg).includes('watch cache is full')),
    [{ upstream: 'alpha', resource: 'configmaps' }],
  );
});

await t.test('a watch from the version of its last event', async (t) => {
  const { upstream, client, alpha, beta } = await start(t);
  // Apart from alpha's versions, so that each names one event.
  for (let count = 0; count < 20; count++) beta.put({ name: 'b' });
  const from = (version: unknown, via = client) => via.watch(`${CONFIG_MAPS}?resourceVersion=${String(version)}`);
  const versionOf = async (watch: Watch, name: string) =>
    (await watch.next(about(name))).object.metadata.resourceVersion;

  const first = await client.watch(CONFIG_MAPS);
  const [inList, endOfList] = [await versionOf(first, 'a'), await versionOf(first, 'b')];
  first.close();
  alpha.put({ name: 'one' });
  const second = await from(endOfList);
  const one = await versionOf(second, 'one');
  beta.put({ name: 'two' });
  await second.next(about('two'));
  second.close();
  t.same(story(second), ['ADDED one', 'ADDED two'], 'goes on from the end of a list');

  alpha.put({ name: 'three' });
  const third = await from(one);
  await Promise.all(['two', 'three'].map((name) => third.next(about(name))));
  t.same(story(third).sort(), ['ADDED three', 'ADDED two'], 'or from an earlier event, if the later ones were lost');

  const replica = await (await startGateway(t, upstream, { manageFleet: false })).client('/');
  for (const [title, watch] of [
    ['in the middle of a list', await from(inList)],
    ['that no watch has sent', await from(1000)],
    ['on another replica', await from(one, replica)],
  ] as const) {
    await watch.ended;
    t.same(story(watch), ['ERROR 410'], `gets 410 for one ${title}`);
  }
});
