import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import t, { type Test } from 'tap';
import { aborted, Lifetime } from '../../../lib/async/clock.ts';
import { Server } from '../../../upstream/server.ts';
import { send, type Upstream } from '../../../upstream/upstream.ts';
import { loadKubeconfig } from '../../../upstream/kubeconfig.ts';
import { plainQuery } from '../../../workspaces/kcp/shard-sources.ts';
import { LongWatches } from '../../../workspaces/sources/cache/long-watches.ts';
import { WatchCache } from '../../../workspaces/sources/cache/watch-cache.ts';
import { UpstreamSource } from '../../../workspaces/sources/upstream-source.ts';
import { eventually } from '../../support/eventually.ts';
import { allow } from '../../support/rbac.ts';
import { startWorld } from '../../support/world.ts';
import { VirtualClock } from './model/virtual-clock.ts';

const minute = 60_000;
const resourceOf = (resource: string) => ({ group: '', version: 'v1', resource });

/** A cluster in memory with `count` shared collections. What is returned describes only the last, of Secrets. */
async function watchCluster(t: Test, count: number, changes: Partial<Upstream> = {}) {
  const random = Math.random;
  Math.random = () => 0.999;
  const [clock, running] = [new VirtualClock(), new Lifetime().defer(() => (Math.random = random))];
  t.teardown(() => running.end());
  const cluster = {
    hasBookmarks: true,
    mayReadSecrets: true,
    isIncomplete: false,
    storage: 'sound' as 'sound' | 'restored' | 'failing',
    reviews: 0,
    /** When each watch was opened, in seconds, and how long it asked to last. */
    watches: [] as [number, number][],
  };
  const reply = (code: number, body: object) => ({ code, headers: {}, body: Buffer.from(JSON.stringify(body)) });
  const others = Array.from({ length: count - 1 }, (_, index) => `things${index}`);

  function watch(seconds: number, signal: AbortSignal) {
    const body = new PassThrough();
    const open = new Lifetime(signal).defer(() => body.destroy());
    const bookmark = (): void => {
      if (cluster.hasBookmarks) body.write('{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}\n');
      open.defer(clock.after(minute, bookmark));
    };
    open.defer(clock.after(minute - 2000, bookmark)).defer(clock.after(seconds * 1000, () => body.end()));
    return { code: 200, headers: {}, body };
  }

  async function answer({ path }: { path: string }, _token: unknown, signal: AbortSignal) {
    const isSecrets = path.includes('/secrets');
    if (path === '/readyz') return reply(200, {});
    if (path.endsWith('/selfsubjectrulesreviews')) {
      cluster.reviews++;
      const rule = { verbs: ['list', 'watch'], apiGroups: [''] };
      const resourceRules = [
        { ...rule, resources: others },
        { ...rule, resources: ['secrets'], resourceNames: cluster.mayReadSecrets ? undefined : ['just-one'] },
      ];
      return reply(201, { status: { resourceRules, incomplete: cluster.isIncomplete } });
    }
    if (isSecrets && !cluster.mayReadSecrets) return reply(403, {});
    const seconds = Number(new URLSearchParams(path.split('?')[1]).get('timeoutSeconds'));
    if (!seconds && cluster.storage === 'failing') return reply(500, {});
    const resourceVersion = cluster.storage === 'restored' ? '3' : '7';
    if (!seconds) return reply(200, { metadata: { resourceVersion }, items: [] });
    if (isSecrets) cluster.watches.push([Math.floor(clock.now() / 1000), seconds]);
    return watch(seconds, signal);
  }

  const server = { connection: { origin: 'https://alpha' }, send: answer };
  const place = { name: 'alpha', server, basePath: '', healthPath: '', isPlainCluster: true, clock };
  const upstream = { ...place, ...changes } as unknown as Upstream;
  const settings = { watchCacheBytes: 2 ** 30, watchCacheSeconds: 300, watchCacheExcludes: [] };
  const cache = new WatchCache(settings, { clock, log: pino({ enabled: false }), signal: running.signal });
  for (const key of [...others, 'secrets']) {
    const query = { ...plainQuery(resourceOf(key)), heartbeatSeconds: 60 };
    const source = new UpstreamSource({ key, upstream, query, workspace: 'alpha' });
    cache.hold(key, query.kind, () => ({ source, upstream, from: undefined, heartbeatMs: minute }));
  }
  /** In small steps, since the collections take turns of the event loop. */
  async function pass(ms: number): Promise<void> {
    for (let left = ms; left > 0; left -= 100) await clock.advance(100);
  }
  await eventually(() => cluster.watches.length > 0);
  return { cluster, clock, pass, cache };
}

const lengthsOf = (watches: [number, number][]) => watches.map(([, seconds]) => seconds);

await t.test('one review a minute takes the place of all renewals', async (t) => {
  const { cluster, pass } = await watchCluster(t, 101);
  await pass(5 * minute);
  t.strictSame([cluster.watches, cluster.reviews], [[[0, 3600]], 5]);
});

await t.test('a right that is withdrawn drops the copy within a heartbeat', async (t) => {
  const { cluster, pass, cache } = await watchCluster(t, 101);
  await pass(minute + 100);
  cluster.mayReadSecrets = false;
  await pass(minute + 2000);
  t.strictSame([cache.find('secrets'), cache.stats.collections], [undefined, 100]);
});

await t.test('a silent watch is replaced within 76 s, by short ones until bookmarks come again', async (t) => {
  const { cluster, clock, pass, cache } = await watchCluster(t, 101);
  cluster.hasBookmarks = false;
  await pass(75_900);
  await clock.advance(110);
  await eventually(() => cache.find('secrets')?.failure?.message.includes('its watch was silent for 76 s'));
  await pass(1000);
  t.strictSame(cluster.watches, [
    [0, 3600],
    [76, 60],
  ]);
  t.equal(cache.find('secrets')?.failure, undefined);
  await pass(minute);
  cluster.hasBookmarks = true;
  await pass(3 * minute);
  t.strictSame(lengthsOf(cluster.watches), [3600, 60, 60, 3600]);
});

await t.test('a store that has gone back in time drops the copy within a heartbeat', async (t) => {
  const { cluster, pass, cache } = await watchCluster(t, 101);
  cluster.storage = 'restored';
  await pass(minute + 5000);
  t.equal(cache.stats.collections, 0);
});

await t.test('storage that fails is noticed within a heartbeat, though bookmarks still come', async (t) => {
  const { cluster, pass, cache } = await watchCluster(t, 101);
  cluster.storage = 'failing';
  await pass(minute + 5000);
  t.equal(cache.find('secrets')?.failure?.code, 503);
});

await t.test('where the server cannot list all rules, watches are renewed', async (t) => {
  const { cluster, pass } = await watchCluster(t, 101);
  cluster.isIncomplete = true;
  await pass(3.5 * minute);
  t.strictSame([lengthsOf(cluster.watches), cluster.reviews], [[3600, 60, 60, 60], 1]);
});

for (const [title, count, upstream] of [
  ['few collections', 100, {}],
  ["a caller's own identity", 101, { as: { token: 'caller' } }],
  ['kcp', 101, { isPlainCluster: undefined }],
] as const) {
  await t.test(`with ${title}, every watch lasts a heartbeat`, async (t) => {
    const { cluster, pass } = await watchCluster(t, count, upstream);
    await pass(1.5 * minute);
    t.strictSame([lengthsOf(cluster.watches), cluster.reviews], [[60, 60], 0]);
  });
}

await t.test("a real server's review covers only what may be read in all namespaces", async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 0 });
  const subject = { kind: 'User', name: 'reader' } as const;
  const reading = (resource: string) => [{ apiGroups: [''], resources: [resource], verbs: ['list', 'watch'] }];
  await allow(world.home, 'config-maps', subject, reading('configmaps'));
  await allow(world.home, 'secrets', { kind: 'User', name: 'another' }, reading('secrets'));
  await world.home.client.create('/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings', {
    metadata: { name: 'secrets' },
    roleRef: { kind: 'ClusterRole', name: 'secrets' },
    subjects: [subject],
  });
  const [connection] = (await loadKubeconfig(world.kubeconfig)).contexts.values();
  const as = { name: subject.name, groups: ['system:authenticated'] };
  const server = new Server({ ...connection!, as }, { timeoutMs: 30_000 });
  const [clock, running] = [new VirtualClock(), new Lifetime().defer(() => server.close())];
  t.teardown(() => running.end());
  const upstream = { name: 'home', server, basePath: '', healthPath: '', isPlainCluster: true as const, clock };
  await eventually(
    async () =>
      (await send(upstream, { method: 'GET', path: '/api/v1/namespaces/default/secrets' }, running.signal)).code ===
      200,
  );

  const watches = new LongWatches(running.signal);
  const [configMaps, secrets] = ['configmaps', 'secrets'].map(
    (name) =>
      watches.open(upstream, { resource: resourceOf(name), isReached: async () => true }, minute, running.signal)!,
  );
  await clock.advance(minute);
  await aborted(secrets!.signal);
  t.equal(configMaps!.signal.aborted, false);
});
