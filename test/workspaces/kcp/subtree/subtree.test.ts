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
  await t.test(
    `a Workspace that names another's logical cluster leads nowhere (shardContext: ${shardContext})`,
    async (t) => {
      const { kcp, alpha, beta, all, client } = await startSmall(t, { shardContext });
      kcp.forge(alpha, kcp.sibling, 'mount');
      kcp.forge(beta, kcp.sibling, 'own kind');
      kcp.forge(kcp.org, kcp.sibling, 'scheduled');
      const [near, far] = [await kcp.add(kcp.org, 'near', 0), await kcp.add(alpha, 'far', 1)];
      const [inner, outer] = [await kcp.add(far, 'inner', 0), await kcp.add(alpha, 'outer', 0)];
      kcp.forge(near, inner, 'scheduled');
      kcp.forge(outer, alpha, 'scheduled');
      t.strictSame(await holdersOf(client, CONFIG_MAPS), idsOf(all));
      t.equal((await client.get(`${MEMBERS}/${inner.id}`)).spec?.path, inner.path, 'nor does it displace the true one');
    },
  );

  await t.test(`a tenant's mark of a move hides no new child (shardContext: ${shardContext})`, async (t) => {
    const { kcp, alpha, all, client } = await startSmall(t, { shardContext });
    await client.get(CONFIG_MAPS);
    await kcp.claim(alpha, { annotations: { 'internal.kcp.io/migrating': 'never' } });
    await client.get(CONFIG_MAPS);
    const late = await kcp.add(alpha, 'late', 1);
    await kcp.create(late, 'same');
    await assertHolders(t, client, CONFIG_MAPS, [...all, late], 'it is served');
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
  const { kcp, beta, all, gateway, client } = await startSmall(t);
  kcp.refuse(beta, 403);
  const { headers } = await (await gateway.client(SUBTREE, { selector: '!env' })).request('GET', CONFIG_MAPS);
  t.equal(headers.warning, '299 - "A part of the subtree is left out, because the gateway cannot follow it."');
  t.match(String((await client.request('GET', CONFIG_MAPS)).headers.warning), `workspace ${beta.path} is left out`);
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

await t.test(
  "an inactive workspace is down for a caller who had rights in it, and fails no one else's list",
  async (t) => {
    const { kcp, beta, gateway } = await startSmall(t);
    for (const user of ['alice', 'bob']) await kcp.allow(kcp.org, user, ['configmaps']);
    await kcp.allow(beta, 'alice', ['configmaps']);
    const alice = await gateway.client(SUBTREE, { as: 'alice' });
    await assertHolders(t, alice, CONFIG_MAPS, [kcp.org, beta], 'while it is active');
    kcp.refuse(beta, 403, 'logicalclusters.core.kcp.io "beta" is forbidden: logical cluster is marked inactive');
    t.match((await alice.request('GET', CONFIG_MAPS)).body, { code: 503, message: /marked inactive/ });
    await assertHolders(t, await gateway.client(SUBTREE, { as: 'bob' }), CONFIG_MAPS, [kcp.org], 'bob had none');
  },
);

await t.test('callers with their own RBAC are limited in number', async (t) => {
  const { kcp, gateway } = await startSmall(t, { maxSubtreeCallers: 1 });
  for (const user of ['alice', 'bob']) await kcp.allow(kcp.org, user, ['configmaps']);
  const watch = await (await gateway.client(SUBTREE, { as: 'alice' })).watch(CONFIG_MAPS);
  const bob = await gateway.client(SUBTREE, { as: 'bob' });
  t.match((await bob.request('GET', CONFIG_MAPS)).body, { code: 429, message: /maxSubtreeCallers/ });
  watch.close();
  await assertHolders(t, bob, CONFIG_MAPS, [kcp.org], 'an idle one makes room');
});

await t.test("a token for other workspaces lends no user's RBAC in home, and no ancestor's labels", async (t) => {
  const { kcp, alpha, gateway } = await startSmall(t);
  const below = await kcp.add(alpha, 'below', 0);
  await kcp.label(alpha, { plan: 'secret' });
  for (const place of [kcp.org, below]) await kcp.allow(place, 'alice', ['configmaps']);
  await kcp.allow(alpha, 'alice', ['configmaps', 'workspaces']);
  for (const path of ['/flat', `${SUBTREE}/flat`]) {
    const client = await gateway.client(path, { as: 'alice', workspaces: [alpha.path] });
    t.equal((await client.request('GET', '/api/v1/namespaces/default/configmaps/same')).status, 403);
    t.strictSame(await holdersOf(client, CONFIG_MAPS), [alpha.id]);
  }
  const { metadata } = await (await gateway.client(SUBTREE, { as: 'alice' })).get(`${MEMBERS}/${below.id}`);
  t.strictSame(metadata.labels, { 'tenancy.kcp.io/phase': 'Ready', 'wildgate.dev/type': 'root.universal' });
});

await t.test(
  'at the root, a named workspace cannot take the path of another, and one that is starting is not missing',
  async (t) => {
    const { kcp, alpha, beta, gateway } = await startSmall(t);
    await kcp.claim(alpha, { annotations: { 'kcp.io/path': beta.path } });
    for (const first of [alpha.id, alpha.path]) {
      const client = await gateway.client('/', { workspaces: [first, beta.path] });
      t.strictSame(await holdersOf(client.at(`/clusters/${beta.path}`), CONFIG_MAPS), [beta.id]);
      t.strictSame(await holdersOf(client, CONFIG_MAPS), idsOf([alpha, beta]));
    }
    kcp.refuse(kcp.sibling, 404);
    const client = await gateway.client('/', { workspaces: [beta.path, kcp.sibling.path] });
    t.equal((await client.request('GET', CONFIG_MAPS)).status, 503);
  },
);

await t.test('a fleet has no subtrees, and says what to use', async (t) => {
  const { gateway } = await startScriptedFleet(t, ['home']);
  const { body } = await (await gateway.client('/services/subtree/home')).request('GET', CONFIG_MAPS);
  t.match(body, { code: 400, message: /served only on kcp.*\/clusters\/\* and \/flat span them all/ });
});
