import t, { type Test } from 'tap';
import type { Config } from '../../../../config/schema.ts';
import { eventually } from '../../../support/eventually.ts';
import { startGateway } from '../../../support/gateway.ts';
import { startScriptedFleet } from '../../../support/scripted.ts';
import { assertHolders, CONFIG_MAPS, holdersOf, idsOf, MEMBERS, testSubtree } from './scenarios.ts';
import { startScriptedKcp } from './scripted-kcp.ts';

const SUBTREE = '/services/subtree/root:org';

await t.test('on a scripted kcp', async (t) => testSubtree(t, await startScriptedKcp(t)));

/** An organization with two children, one on each shard, and a ConfigMap in all three and in the sibling. */
async function startSmall(t: Test, config?: Partial<Config>) {
  const kcp = await startScriptedKcp(t);
  const [alpha, beta] = [await kcp.add(kcp.org, 'alpha', 0), await kcp.add(kcp.org, 'beta', 1)];
  const all = [kcp.org, alpha, beta];
  for (const place of [...all, kcp.sibling]) await kcp.create(place, 'same');
  const gateway = await startGateway(t, kcp, config);
  return { kcp, alpha, beta, all, gateway, client: await gateway.client(SUBTREE) };
}

for (const shardContext of [undefined, 'shards']) {
  await t.test(`a Workspace that kcp did not schedule leads nowhere (shardContext: ${shardContext})`, async (t) => {
    const { kcp, alpha, beta, all, client } = await startSmall(t, { shardContext });
    kcp.forge(alpha, kcp.sibling, 'mount');
    kcp.forge(beta, kcp.sibling, 'own kind');
    t.strictSame(await holdersOf(client, CONFIG_MAPS), idsOf(all));
  });
}

await t.test('by shard, clients share one watch for each shard, and so do subtrees', async (t) => {
  const { kcp, alpha, gateway, client } = await startSmall(t, { shardContext: 'shards' });
  const watches = [await client.watch(CONFIG_MAPS), await client.watch(CONFIG_MAPS)];
  await (await gateway.client(`/services/subtree/${kcp.sibling.path}`)).get(CONFIG_MAPS);
  await kcp.create(alpha, 'new');
  for (const watch of watches) await watch.next(({ object }) => object.metadata.name === 'new');
  const watched = (resource: string) =>
    [...kcp.watches].filter((each) => each.resource === resource).map(({ workspace }) => workspace);
  for (const resource of ['configmaps', 'logicalclusters'])
    t.strictSame(await eventually(() => watched(resource).length >= 2 && watched(resource)), ['*', '*']);
});

await t.test('by shard, a cursor from before a join resumes with the new workspace', async (t) => {
  const { kcp, alpha, all, client } = await startSmall(t, { shardContext: 'shards' });
  const { metadata } = await client.get(CONFIG_MAPS);
  const late = await kcp.add(alpha, 'late', 0);
  await kcp.create(late, 'same');
  await assertHolders(t, client, CONFIG_MAPS, [...all, late], 'it has joined');
  const watch = await client.watch(`${CONFIG_MAPS}&resourceVersion=${metadata.resourceVersion}`);
  t.has(await watch.next(), { type: 'ADDED', object: { metadata: { annotations: { 'kcp.io/cluster': late.id } } } });
});

await t.test('a shardContext that may not read the wildcards falls back, and the log says why', async (t) => {
  const { all, gateway, client } = await startSmall(t, { shardContext: 'admin' });
  t.strictSame(await holdersOf(client, CONFIG_MAPS), idsOf(all));
  t.match(
    gateway.logs.find(({ subtree }) => subtree),
    { msg: /workspace by workspace/, reason: /cannot read a shard's wildcard/ },
  );
});

await t.test('a workspace that is down fails the list, since it may have children', async (t) => {
  const { kcp, beta, all, client } = await startSmall(t);
  kcp.refuse(beta, 502);
  t.match((await client.request('GET', CONFIG_MAPS)).body, {
    code: 503,
    message: /^A part of the subtree is unavailable/,
  });
  t.strictSame(await holdersOf(client, `${CONFIG_MAPS}&skipUnavailable=true`), idsOf(all.slice(0, 2)));
  kcp.refuse(beta);
  await assertHolders(t, client, CONFIG_MAPS, all, 'until it is back');
});

await t.test('a workspace that the gateway may not enter is left out with a Warning', async (t) => {
  const { kcp, beta, all, client } = await startSmall(t);
  kcp.refuse(beta, 403);
  t.match((await client.request('GET', CONFIG_MAPS)).headers.warning, `workspace ${beta.path} is left out`);
  t.strictSame(await holdersOf(client, CONFIG_MAPS), idsOf(all.slice(0, 2)));
  t.has(await client.get(`${MEMBERS}/${beta.id}`), {
    spec: { path: beta.path },
    status: { conditions: [{ reason: 'LeftOut' }] },
  });
});

await t.test('by workspace, more workspaces than maxSources are refused until some go', async (t) => {
  const { kcp, alpha, all, client } = await startSmall(t, { maxSources: 3 });
  await client.get(CONFIG_MAPS);
  const extra = await kcp.add(kcp.org, 'extra', 0);
  await kcp.create(extra, 'same');
  await eventually(async () => (await client.request('GET', CONFIG_MAPS)).status === 413);
  await kcp.remove(alpha);
  await assertHolders(
    t,
    client,
    CONFIG_MAPS,
    [...all.filter((each) => each !== alpha), extra],
    'the one that waited is served',
  );
});

await t.test('subtreeLabelLevels trusts labels further down', async (t) => {
  const { kcp, alpha, gateway } = await startSmall(t, { subtreeLabelLevels: 2 });
  const second = await kcp.add(alpha, 'second', 0, { env: 'prod' });
  await kcp.add(await kcp.add(alpha, 'plain', 0), 'third', 0, { env: 'prod', 'wildgate.dev/type': 'forged' });
  t.strictSame(await holdersOf(await gateway.client(SUBTREE, { selector: 'env=prod' }), MEMBERS), [second.id]);
  t.strictSame(await holdersOf(await gateway.client(SUBTREE), `${MEMBERS}?labelSelector=wildgate.dev/type=forged`), []);
});

await t.test('callers with their own RBAC are limited in number', async (t) => {
  const { kcp, gateway } = await startSmall(t, { maxSubtreeCallers: 1 });
  for (const user of ['alice', 'bob']) await kcp.allow(kcp.org, user, ['configmaps']);
  const watch = await (await gateway.client(SUBTREE, { as: 'alice' })).watch(CONFIG_MAPS);
  const bob = await gateway.client(SUBTREE, { as: 'bob' });
  t.match((await bob.request('GET', CONFIG_MAPS)).body, { code: 429, message: /maxSubtreeCallers/ });
  watch.close();
  await assertHolders(t, bob, CONFIG_MAPS, [kcp.org], 'an idle one makes room');
});

await t.test('a fleet has no subtrees, and says what to use', async (t) => {
  const { gateway } = await startScriptedFleet(t, ['home']);
  const { body } = await (await gateway.client('/services/subtree/home')).request('GET', CONFIG_MAPS);
  t.match(body, { code: 400, message: /served only on kcp.*\/clusters\/\* and \/flat span them all/ });
});
