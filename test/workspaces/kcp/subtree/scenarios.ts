/** What a subtree must do on any kcp. Each step is checked on a gateway that reads by workspace, and on one that reads by shard. */
import type { Test } from 'tap';
import type { ClientOptions } from '../../../../server/client-config.ts';
import type { Client } from '../../../support/client.ts';
import { eventually } from '../../../support/eventually.ts';
import { startGateway } from '../../../support/gateway.ts';
import { collectionOf, widgets } from '../../../support/kinds.ts';
import type { KubeObject } from '../../../support/objects.ts';
import type { Watch } from '../../../support/watch.ts';
import type { Organizations, Place } from './organization.ts';

export const CONFIG_MAPS = '/api/v1/configmaps?labelSelector=test';
export const MEMBERS = '/apis/wildgate.dev/v1alpha1/members';
const WIDGETS = `${collectionOf(widgets)}?labelSelector=test`;
const METADATA = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' };

const clusterOf = ({ metadata }: KubeObject) => metadata.annotations!['kcp.io/cluster']!;
export const idsOf = (places: Place[]) => places.map(({ id }) => id).sort();

/** The workspace of each object in a list. */
export const holdersOf = async (client: Client, path: string, headers?: Record<string, string>) =>
  (await client.get(path, { headers })).items.map(clusterOf).sort();

/** Waits until a list has one object in each of these workspaces, and no other. */
export async function assertHolders(t: Test, client: Client, path: string, places: Place[], what: string) {
  let last: unknown;
  const matches = async () => String((last = await holdersOf(client, path))) === String(idsOf(places));
  await eventually(matches).catch((error: unknown) => (last ??= error));
  t.strictSame(last, idsOf(places), what);
}

async function watchFromNow(client: Client, path: string): Promise<Watch> {
  const { metadata } = await eventually(() => client.get(path));
  return client.watch(`${path}${path.includes('?') ? '&' : '?'}resourceVersion=${metadata.resourceVersion}`);
}

const nextOf = (watch: Watch, type: string, { id }: Place) =>
  watch.next((event) => event.type === type && clusterOf(event.object) === id);

const changesOf = ({ events }: Watch) =>
  events.map(({ type, object }) =>
    type === 'ERROR' ? `ERROR ${String(object.code)}` : `${type} ${clusterOf(object)}`,
  );

export async function testSubtree(t: Test, kcp: Organizations): Promise<void> {
  const { org, sibling } = kcp;
  const [prod, dev] = await Promise.all([
    kcp.add(org, 'prod', 1, { env: 'prod' }),
    kcp.add(org, 'dev', 0, { env: 'dev' }),
  ]);
  // The administrators of prod and dev write the labels of these.
  const [team, posing] = await Promise.all([kcp.add(prod, 'team', 0), kcp.add(dev, 'posing', 1, { env: 'prod' })]);
  const deep = await kcp.add(team, 'deep', 1, { env: 'dev' });
  const all = [org, prod, dev, team, posing, deep];
  for (const place of [...all, sibling]) await kcp.create(place, 'same');

  const modes = kcp.hasShardContext ? (['workspace', 'shard'] as const) : (['workspace'] as const);
  const gateways = [];
  for (const mode of modes)
    gateways.push({
      mode,
      ...(await startGateway(t, kcp, { shardContext: mode === 'shard' ? 'shards' : undefined, recheckSeconds: 1 })),
    });
  const service = `/services/subtree/${org.path}`;
  const clients = (view: string, options?: ClientOptions) =>
    Promise.all(gateways.map(({ client }) => client(service + view, options)));
  const [wildcards, flats] = [await clients('/clusters/*'), await clients('/flat')];
  const watchAll = (among: Client[], path: string) => Promise.all(among.map((client) => watchFromNow(client, path)));

  await t.test('each view has all workspaces at any depth, and not the sibling', async (t) => {
    for (const [index, { mode, logs }] of gateways.entries()) {
      const [wildcard, flat] = [wildcards[index]!, flats[index]!];
      t.strictSame(await holdersOf(wildcard, CONFIG_MAPS), idsOf(all), 'the very first list is whole');
      t.ok(
        logs.some(({ msg }) => msg === `following a subtree ${mode} by ${mode}`),
        `it reads by ${mode}`,
      );
      t.strictSame(
        (await flat.get(CONFIG_MAPS)).items.map(({ metadata }) => metadata.namespace!).sort(),
        all.map(({ id }) => (id === org.id ? 'default' : `${id}--default`)).sort(),
      );
      const paged: string[] = [];
      for (let token: unknown = ''; typeof token === 'string'; ) {
        const { items, metadata } = await wildcard.get(`${CONFIG_MAPS}&limit=2&continue=${token}`);
        paged.push(...items.map(clusterOf));
        token = metadata.continue;
      }
      t.strictSame(paged.sort(), idsOf(all), 'also in pages');

      const same = '/api/v1/namespaces/default/configmaps/same';
      t.equal(
        clusterOf(await wildcard.at(`${service}/clusters/${deep.path}`).get(same)),
        deep.id,
        'a member by its path',
      );
      t.equal((await wildcard.request('GET', same)).status, 409, 'a name that several have is not guessed at');
      const outside = await Promise.all([
        wildcard.at(`${service}/clusters/${sibling.path}`).request('GET', same),
        wildcard.at(`/services/subtree/${sibling.path}`).request('GET', CONFIG_MAPS),
        flat.request('GET', `/api/v1/namespaces/${sibling.id}--default/configmaps/same`),
      ]);
      t.strictSame(
        outside.map(({ status }) => status),
        [403, 403, 403],
      );
    }
  });

  await t.test("Members carry the Workspace's labels, type and phase, alike in both modes", async (t) => {
    const lists = await Promise.all(wildcards.map((client) => client.get(MEMBERS)));
    const [first, ...others] = lists.map(({ items }) =>
      items.map(({ metadata, spec, status }) => ({ labels: metadata.labels, spec, phase: status?.phase })),
    );
    for (const other of others) t.strictSame(other, first);
    t.strictSame(first!.map(({ spec }) => spec?.path as string).sort(), all.map(({ path }) => path).sort());
    t.has(
      first!.find(({ spec }) => spec?.id === deep.id),
      {
        labels: { env: 'dev', 'wildgate.dev/type': 'root.universal', 'tenancy.kcp.io/phase': 'Ready' },
        spec: { type: 'root:universal' },
        phase: 'Ready',
      },
    );
    t.equal(new Set(first!.map(({ spec }) => spec?.shard)).size, 2, 'they are on two shards');
  });

  await t.test('a selector follows the labels, and what a tenant writes never widens it', async (t) => {
    await kcp.claim(dev, { labels: { env: 'prod' } });
    const selected = await clients('/clusters/*', { selector: 'env=prod' });
    for (const client of selected)
      await assertHolders(t, client, CONFIG_MAPS, [prod, team], 'prod, and what inherits from it');
    const watches = await watchAll(selected, CONFIG_MAPS);
    await kcp.label(dev, { env: 'prod' });
    for (const watch of watches) for (const place of [dev, posing]) await nextOf(watch, 'ADDED', place);
    await kcp.label(dev, { env: 'dev' });
    for (const watch of watches) {
      for (const place of [dev, posing]) await nextOf(watch, 'DELETED', place);
      t.equal(watch.events.length, 4, 'an open watch gains and loses just those');
      watch.close();
    }
  });

  await t.test('controller shards divide the members', async (t) => {
    const halves = await Promise.all([0, 1].map((index) => clients('/clusters/*', { shard: { index, count: 2 } })));
    for (const index of gateways.keys()) {
      const held = await Promise.all(halves.map((half) => holdersOf(half[index]!, CONFIG_MAPS)));
      t.strictSame(held.flat().sort(), idsOf(all));
    }
  });

  await t.test('bound kinds and CRDs arrive on an open watch', async (t) => {
    await kcp.serveWidgets(prod, 'export');
    await kcp.create(prod, 'same', widgets);
    const watches = await watchAll(wildcards, WIDGETS);
    for (const [place, from] of [
      [team, 'export'],
      [sibling, 'export'],
      [deep, 'crd'],
    ] as const) {
      await kcp.serveWidgets(place, from);
      await kcp.create(place, place === deep ? 'only' : 'same', widgets);
    }
    for (const watch of watches) {
      for (const place of [team, deep]) await nextOf(watch, 'ADDED', place);
      t.equal(watch.events.length, 2);
      watch.close();
    }
    for (const client of wildcards) {
      t.strictSame(await holdersOf(client, WIDGETS), idsOf([prod, team, deep]));
      t.strictSame(await holdersOf(client, WIDGETS, METADATA), idsOf([prod, team, deep]), 'each once as metadata too');
      t.equal(clusterOf(await client.get(`${collectionOf(widgets, 'default')}/only`)), deep.id, 'a lone name is found');
    }
  });

  await t.test('a caller gets only what its own RBAC allows, though the cache holds more', async (t) => {
    const warming = await watchAll(wildcards, CONFIG_MAPS);
    const callers = await clients('/clusters/*', { as: 'alice' });
    for (const client of callers) {
      const { status, body } = await client.request('GET', CONFIG_MAPS);
      t.match({ status, ...body }, { status: 'Failure', code: 403, message: /needs the verb access/ });
    }
    await Promise.all([
      kcp.allow(org, 'alice', ['workspaces']),
      kcp.allow(dev, 'alice', ['configmaps']),
      kcp.allow(posing, 'alice', []),
    ]);
    for (const client of callers) {
      await assertHolders(t, client, CONFIG_MAPS, [dev], 'a list');
      t.strictSame(await holdersOf(client, `${CONFIG_MAPS}&resourceVersion=0`), [dev.id], 'a list from the cache');
      const { items } = await client.get(MEMBERS);
      t.strictSame(items.map(clusterOf), idsOf([org, dev, posing]), 'Members has the workspaces that it may enter');
      const labelsOf = ({ id }: Place) => items.find((member) => clusterOf(member) === id)?.metadata.labels;
      t.has(labelsOf(dev), { env: 'dev' }, 'with the labels of a Workspace that it may get');
      t.strictSame(labelsOf(posing), {}, 'and of no other');
      t.notMatch(
        JSON.stringify(await client.get('/apis')),
        widgets.group,
        "discovery lacks the other workspaces' kinds",
      );
      t.equal((await client.request('GET', WIDGETS)).status, 404);
      t.equal((await client.at(`${service}/clusters/${prod.id}`).request('GET', '/apis')).status, 403);
    }

    const watches = await watchAll(callers, CONFIG_MAPS);
    await kcp.allow(deep, 'alice', ['configmaps']);
    for (const watch of watches) await nextOf(watch, 'ADDED', deep);
    await kcp.allow(deep, 'alice');
    for (const client of callers)
      t.strictSame(await holdersOf(client, CONFIG_MAPS), [dev.id], 'a lost right holds at once');
    for (const client of callers) await assertHolders(t, client, MEMBERS, [org, dev, posing], 'and soon for Members');
    for (const watch of watches) {
      await watch.next(({ type }) => type === 'ERROR' || type === 'DELETED');
      t.match(changesOf(watch).join(), new RegExp(`^ADDED ${deep.id},(DELETED ${deep.id}|ERROR 410)$`));
    }
    for (const watch of [...watches, ...warming]) watch.close();
  });

  await t.test('a workspace that comes and goes does so on an open watch', async (t) => {
    const watches = await watchAll(flats, CONFIG_MAPS);
    const late = await kcp.add(team, 'late', 1);
    await kcp.create(late, 'same');
    await kcp.create(sibling, 'other');
    for (const watch of watches) await nextOf(watch, 'ADDED', late);
    await kcp.remove(late);
    for (const [index, watch] of watches.entries()) {
      await watch.next(({ type }) => type === 'ERROR' || type === 'DELETED');
      // By workspace, one that is gone before its last events have been read can no longer be asked for them.
      const ends = [`DELETED ${late.id}`, ...(modes[index] === 'workspace' ? ['ERROR 410'] : [])];
      t.match(changesOf(watch).join(), new RegExp(`^ADDED ${late.id},(${ends.join('|')})`));
      watch.close();
    }
    for (const client of wildcards) await assertHolders(t, client, MEMBERS, all, 'its Member is gone');
  });

  await t.test('a workspace that moves to another shard never seems deleted, and keeps its children', async (t) => {
    const members = wildcards.map((client) => client.at(`${service}/clusters/${team.id}`));
    const named = await clients('/clusters/*', { workspaces: [team.id, dev.id] });
    const asHome = await Promise.all(gateways.map(({ client }) => client(`/services/subtree/${team.id}/flat`)));
    const readers = [...wildcards, ...members, ...named, ...asHome];
    const watches = await watchAll(readers, CONFIG_MAPS);
    await kcp.move(team, 1);
    for (const watch of watches) {
      await watch.next(({ type }) => type === 'ERROR');
      t.strictSame(
        changesOf(watch).filter((change) => !change.startsWith('ADDED')),
        ['ERROR 410'],
      );
    }
    for (const client of wildcards) await assertHolders(t, client, CONFIG_MAPS, all, 'a new list has all');
    const shardOf = async (client: Client, { id }: Place) => (await client.get(`${MEMBERS}/${id}`)).spec?.shard;
    for (const client of [...wildcards, ...asHome])
      await eventually(async () => (await shardOf(client, team)) === (await shardOf(client, deep)));
    const resumed = await watchAll(readers, CONFIG_MAPS);
    await kcp.create(team, 'moved');
    for (const watch of resumed) t.equal((await nextOf(watch, 'ADDED', team)).object.metadata.name, 'moved');
  });

  await t.test('the root says what it covers, and spans the workspaces that a token names', async (t) => {
    const { client } = gateways[0]!;
    for (const view of ['/clusters/*', '/flat']) {
      const root = await client(view);
      const { headers, body } = await root.request('GET', CONFIG_MAPS);
      t.strictSame(body.items.map(clusterOf), [org.id]);
      t.match(
        headers.warning,
        `This covers only workspace ${org.path}. ${service} covers all workspaces beneath it too.`,
      );
      t.strictSame(await holdersOf(root, MEMBERS), [org.id]);
    }
    const workspaces = [deep.path, dev.id, `${org.path}:absent`];
    const named = await client('/clusters/*', { workspaces });
    const { headers, body } = await named.request('GET', CONFIG_MAPS);
    t.strictSame(body.items.map(clusterOf).sort(), idsOf([deep, dev]));
    t.match(headers.warning, `do not exist or may not be entered: ${org.path}:absent.`);
    t.strictSame(await holdersOf(named, MEMBERS), idsOf([deep, dev]));
    t.strictSame(await holdersOf(await client('/flat', { workspaces }), CONFIG_MAPS), idsOf([deep, dev]));
    const asAlice = await client('/clusters/*', { workspaces, as: 'alice' });
    for (const path of [CONFIG_MAPS, MEMBERS]) t.strictSame(await holdersOf(asAlice, path), [dev.id]);
  });

  await t.test('a path that a workspace writes for itself neither takes it in nor out', async (t) => {
    await kcp.claim(sibling, { annotations: { 'kcp.io/path': `${org.path}:intruder` } });
    await kcp.claim(posing, { annotations: { 'kcp.io/path': `${sibling.path}:fugitive` } });
    // Each of these is on the shard of one claim, and so is seen after it.
    await kcp.label(posing, { seen: 'yes' });
    await kcp.label(team, { seen: 'yes' });
    for (const client of wildcards) {
      await assertHolders(t, client, `${MEMBERS}?labelSelector=seen`, [posing, team], 'the gateway has caught up');
      const { items } = await client.get(MEMBERS);
      t.strictSame(items.map(({ spec }) => spec?.path as string).sort(), all.map(({ path }) => path).sort());
    }
    for (const place of [sibling, posing]) await kcp.claim(place, { annotations: { 'kcp.io/path': place.path } });
  });
}
