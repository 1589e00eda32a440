import t, { type Test } from 'tap';
import { Lifetime } from '../../lib/async/clock.ts';
import { type Item, metaText } from '../../lib/kube/item.ts';
import { Budget, stallMs } from '../../upstream/budget.ts';
import { Server } from '../../upstream/server.ts';
import { plainQuery } from '../../workspaces/kcp/shard-sources.ts';
import { Snapshot } from '../../workspaces/sources/merged-list.ts';
import { UpstreamSource } from '../../workspaces/sources/upstream-source.ts';
import { eventually } from '../support/eventually.ts';
import { numbered, startScripted } from '../support/scripted.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

const MiB = 2 ** 20;
const listTimeoutMs = 30_000;
const { signal } = new Lifetime();
const query = plainQuery({ group: '', version: 'v1', resource: 'configmaps' });
const namesOf = (items: Iterable<Item>) => Array.from(items, ({ object }) => metaText(object, 'name'));

/** Members with `count` objects each, under a budget of 4 MiB: an answer may take 1 MiB. */
async function start(t: Test, { members = 1, count = 0, bytes = 0, maxWaiting = 1000 }) {
  const names = numbered('m', members);
  const scripted = await startScripted(t, names);
  const clock = new VirtualClock();
  const budget = new Budget({ maxBytes: 4 * MiB, maxWaiting, clock });
  const all = names.flatMap((member) => numbered(`${member}-`, count));
  for (const name of all) scripted.store(name.split('-')[0]!).put({ name, data: { a: 'x'.repeat(bytes) } });
  const sources = names.map((name) => {
    const { url, ca, token } = scripted.endpoint(name);
    const { origin, pathname: basePath } = new URL(url);
    const server = new Server({ origin, basePath, ca, token }, { timeoutMs: 60_000, listTimeoutMs, budget });
    t.teardown(() => server.close());
    return new UpstreamSource({ key: name, query, upstream: { name, server, basePath, healthPath: basePath, clock } });
  });
  const take = () => Snapshot.take(sources, {}, signal);
  async function list(snapshot?: Snapshot) {
    const listed = [];
    for await (const page of (snapshot ?? (await take())).pages(signal)) listed.push(...namesOf(page));
    return listed;
  }
  return { scripted, clock, budget, all, source: sources[0]!, take, list };
}

await t.test('pages follow the size of their objects', async (t) => {
  const { scripted, list, all } = await start(t, { count: 20, bytes: 100_000 });
  const limits: number[] = [];
  scripted.script = ({ query, serve }) => {
    limits.push(Number(query.get('limit')));
    serve();
  };
  t.strictSame(await list(), all);
  t.strictSame(limits.splice(0), [64, 4, 5, 5, 5, 5], 'one that is too large is asked for again');
  t.strictSame(await list(), all);
  t.strictSame(limits, [5, 5, 5, 5], 'the next list knows the size');
});

await t.test('a page is given back to the budget unless its reader keeps it', async (t) => {
  const { source, budget } = await start(t, { count: 3 });
  await source.list({ limit: 500 }, signal);
  t.equal(budget.stats.bytes, 0);
  await source.list({ limit: 500, keep: () => {} }, signal);
  t.equal(budget.stats.bytes, 3 * 1024);
});

await t.test('lists that together need many times the budget are all whole, and leave it empty', async (t) => {
  const { list, all, budget, scripted } = await start(t, { members: 8, count: 30, bytes: 10_000 });
  let most = 0;
  scripted.script = ({ serve }) => {
    most = Math.max(most, budget.stats.bytes);
    serve();
  };
  for (const listed of await Promise.all(Array.from({ length: 10 }, () => list()))) t.strictSame(listed, all);
  t.ok(most <= 4 * MiB, `${most} bytes at the most`);
  t.hasStrict(budget.stats, { bytes: 0, waiting: 0 });
});

await t.test('first pages that had to make way are read again as they were', async (t) => {
  const { take, list, all, budget, scripted } = await start(t, { members: 4, count: 10, bytes: 10_000 });
  const snapshot = await take();
  scripted.store('m0').put({ name: 'late' });
  const others = ['a', 'b', 'c', 'd'].map((name) => budget.reserve({ bytes: MiB, caller: name, member: name }, signal));
  t.equal(budget.stats.bytes, 3 * MiB, 'none of them is left');
  for (const other of others) (await other).release();
  t.strictSame(await list(snapshot), all);
});

await t.test('a list that fails, is closed or is left gives its memory back', async (t) => {
  const { take, budget, scripted } = await start(t, { members: 3, count: 100 });
  (await take()).close();
  t.equal(budget.stats.bytes, 0);
  for await (const _page of (await take()).pages(signal)) break;
  t.equal(budget.stats.bytes, 0);
  scripted.script = ({ cluster, serve, refuse }) => (cluster === 'm2' ? refuse(500) : serve());
  await t.rejects(take(), { code: 503 });
  t.ok(await eventually(() => budget.stats.bytes === 0));
});

await t.test('a reader that stalls is cut off once others need its memory', async (t) => {
  const { take, budget, clock } = await start(t, { count: 10 });
  let isCutOff = false;
  await (await take()).pages(signal, () => (isCutOff = true)).next();
  await clock.advance(2 * stallMs);
  t.notOk(isCutOff);
  for (const name of ['a', 'b', 'c', 'd']) void budget.reserve({ bytes: MiB, caller: name, member: name }, signal);
  t.ok(isCutOff);
});

await t.test("a full queue refuses a new list with the gateway's own 429", async (t) => {
  const { take, budget } = await start(t, { members: 3, maxWaiting: 2 });
  for (const name of ['a', 'b', 'c']) await budget.reserve({ bytes: MiB, caller: name, member: name }, signal);
  await t.rejects(take(), { code: 429, message: /maxQueuedReads/ });
  t.hasStrict(budget.stats, { waiting: 0, refusals: 1 });
});

await t.test('a server that ignores the limit can be listed up to a quarter of the budget', async (t) => {
  const { scripted, list, all } = await start(t, { count: 90, bytes: 10_000 });
  scripted.script = ({ query, serve }) => {
    query.delete('limit');
    serve();
  };
  t.strictSame(await list(), all);
  scripted.store('m0').put({ name: 'more', data: { a: 'x'.repeat(200_000) } });
  await t.rejects(list(), { code: 503, message: /larger than 1 MiB/ });
});

await t.test('a page that drips misses its deadline', async (t) => {
  const { scripted, list, clock, budget } = await start(t, {});
  scripted.script = ({ response }) => response.write('{"items":[', () => void clock.advance(listTimeoutMs));
  await t.rejects(list(), { code: 503, message: /a page of its list took over 30 s/ });
  t.equal(budget.stats.bytes, 0);
});

await t.test('a few empty pages are passed over, and endless ones fail before the list begins', async (t) => {
  const { scripted, source, take, clock } = await start(t, { count: 1 });
  const empty = JSON.stringify({ metadata: { resourceVersion: '2', continue: '2-0' }, items: [] });
  let asks = 0;
  scripted.script = ({ response, serve }) => (asks++ < 3 ? response.end(empty) : serve());
  t.hasStrict(await source.list({ limit: 500 }, signal), { size: 1, continue: undefined });
  scripted.script = ({ response }) => clock.advance(listTimeoutMs / 10).then(() => response.end(empty));
  await t.rejects(take(), { code: 503, message: /one empty page after another/ });
});

await t.test('a list whose pages never end misses its deadline', async (t) => {
  const { scripted, list, clock } = await start(t, {});
  const page = JSON.stringify({ metadata: { resourceVersion: '2', continue: 'more' }, items: [{}] });
  scripted.script = ({ response }) => clock.advance(listTimeoutMs - 1).then(() => response.end(page));
  await t.rejects(list(), { code: 503, message: /did not end within 300 s/ });
});
