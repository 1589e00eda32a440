/** Clients of the watch cache share translations and bytes, and sleep through each other's events. None may notice. */
import t, { type Test } from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { logLimits } from '../../workspaces/sources/cache/history.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { CONFIG_MAPS, numbered, startScripted, startScriptedFleet } from '../support/scripted.ts';
import { about, after, namesIn, story } from '../support/scripted-clients.ts';

const ANY = '?resourceVersion=0';
const inNamespace = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
const listAndWatch = async (client: Client, path: string) =>
  client.watch(after(path, await client.get(path.includes('?') ? `${path}&resourceVersion=0` : path + ANY)));

async function start(t: Test) {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['alpha', 'beta']);
  return { upstream, client, flat: await gateway.client('/flat'), beta: upstream.store('beta') };
}

await t.test('each view shows its own names of one cached object, in any order of asking', async (t) => {
  const { client, flat, beta } = await start(t);
  beta.put({ name: 'b' });
  const namespaceFor = async (asking: Client) => (await asking.get(CONFIG_MAPS + ANY)).items[0]?.metadata.namespace;
  const seen = [];
  for (const asking of [flat, client, flat, client]) seen.push(await namespaceFor(asking));
  t.same(seen, ['beta--default', 'default', 'beta--default', 'default']);
});

await t.test('an alias is shown only to the tokens that ask for aliases', async (t) => {
  const member = 'a-member-with-a-long-name';
  const { upstream, gateway } = await startScriptedFleet(t, ['alpha', member]);
  const namespace = 'n'.repeat(50);
  upstream.store(member).put({ name: 'b', namespace });
  const [flat, strict] = [await gateway.client('/flat'), await gateway.client('/flat', { strict: true })];
  for (const asking of [flat, strict, flat, strict]) {
    const [object] = (await asking.get(CONFIG_MAPS + ANY)).items;
    t.match(object?.metadata.namespace, asking === flat ? /^a-member-with-a-long-name--n{50}$/ : /^w\w{7}--n{50}$/);
  }
});

await t.test('a cached object that names a new member is escaped from the moment that it joins', async (t) => {
  const upstream = await startScripted(t, ['alpha', 'beta', 'gamma']);
  const connect = (...names: string[]) => writeKubeconfig(upstream.kubeconfig, names.map(upstream.endpoint));
  await connect('alpha', 'beta');
  const flat = await (await startGateway(t, upstream, { manageFleet: false })).client('/flat');
  upstream.store('beta').put({ name: 'b', annotations: { secret: 'gamma--default/key' } });
  upstream.store('gamma').put({ name: 'g' });
  const read = async () => {
    const { items } = await flat.get(CONFIG_MAPS + ANY);
    return {
      count: items.length,
      secret: items.find(({ metadata }) => metadata.name === 'b')?.metadata.annotations?.secret,
    };
  };
  for (let round = 0; round < 2; round++) t.same(await read(), { count: 1, secret: 'gamma--default/key' });
  await connect('alpha', 'beta', 'gamma');
  const joined = await eventually(async () => {
    const shown = await read();
    return shown.count === 2 && shown;
  });
  t.equal(joined.secret, 'beta--gamma--default/key');
});

await t.test('watchers of one burst each get what they select, though it starts with the same object', async (t) => {
  const { flat, beta } = await start(t);
  const paths = ['', '', '?labelSelector=colour', '?labelSelector=colour=red'].map((query) => CONFIG_MAPS + query);
  const watches = await Promise.all(paths.map((path) => listAndWatch(flat, path)));
  const names = numbered('c', 64);
  const labelsOf = (index: number) => (index % 8 === 1 ? undefined : { colour: index % 8 === 2 ? 'blue' : 'red' });
  for (const [index, name] of names.entries()) beta.put({ name, labels: labelsOf(index) });
  await Promise.all(watches.map((watch) => watch.next(about('c63'))));
  const without = (...left: number[]) =>
    names.filter((_, index) => !left.includes(index % 8)).map((name) => `ADDED ${name}`);
  t.same(watches.map(story), [without(), without(), without(1), without(1, 2)]);
});

await t.test(
  'a watch of one namespace or name sleeps through more events than the log holds, and misses none',
  async (t) => {
    const { upstream, flat, beta } = await start(t);
    const byName = '?fieldSelector=metadata.name=mine';
    const all = await listAndWatch(flat, CONFIG_MAPS);
    const quiet = inNamespace('beta--quiet');
    const watches = await Promise.all(
      [quiet, quiet + byName, CONFIG_MAPS + byName].map((path) => listAndWatch(flat, path)),
    );
    beta.put({ name: 'mine', namespace: 'quiet' });
    await Promise.all(watches.map((watch) => watch.next(about('mine'))));

    let watchesOpened = 0;
    upstream.script = ({ isWatch, serve }) => {
      watchesOpened += Number(isWatch);
      serve();
    };
    const data = { text: 'x'.repeat(2 ** 19) };
    for (let bytes = 0; bytes < logLimits.bytes * 1.5; bytes += data.text.length) {
      beta.put({ name: `noise-${bytes}`, data });
      await all.next(about(`noise-${bytes}`));
    }
    beta.put({ name: 'other', namespace: 'quiet' });
    beta.delete({ name: 'mine' });
    await Promise.all(watches.map((watch) => watch.next(({ type }) => type === 'DELETED')));
    const own = ['ADDED mine', 'DELETED mine'];
    t.same(watches.map(story), [own.toSpliced(1, 0, 'ADDED other'), own, own]);
    t.equal(watchesOpened, 0, 'none had to catch up upstream');
  },
);

await t.test('a list of one namespace from the copy is whole, beside namespaces that sort around it', async (t) => {
  const { client, beta } = await start(t);
  const namespaces = ['a', 'team', 'team-a', 'team0', 'teams', 'z'];
  const namesOf = (namespace: string) => numbered(`${namespace}.`, 3);
  for (const namespace of namespaces) for (const name of namesOf(namespace)) beta.put({ name, namespace });
  const watch = await listAndWatch(client, CONFIG_MAPS);
  for (const namespace of namespaces) {
    const path = `/clusters/beta${inNamespace(namespace)}`;
    const first = await client.get(`${path}${ANY}&limit=1`);
    // The later pages show the state of the first.
    beta.delete({ name: `${namespace}.1` });
    await watch.next(about(`${namespace}.1`));
    const rest = await client.get(`${path}?continue=${String(first.metadata.continue)}`);
    t.same([...namesIn(first), ...namesIn(rest)], namesOf(namespace));
  }
});

await t.test('a list of one namespace does not load the whole resource', async (t) => {
  const { upstream, flat } = await start(t);
  const asked: string[] = [];
  upstream.script = ({ request, serve }) => {
    asked.push(request.url!.split('?')[0]!);
    serve();
  };
  await flat.get(inNamespace('beta--default') + ANY);
  t.same(asked, [`/beta${inNamespace('default')}`]);
});
