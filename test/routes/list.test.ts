import t from 'tap';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { allow } from '../support/rbac.ts';
import { numbered } from '../support/scripted.ts';
import { about, after, namesIn, story } from '../support/scripted-clients.ts';
import { backends } from '../support/world.ts';
import { acceptAs, createWidget, startTenants, WIDGETS } from './tenants.ts';

/** Reads on from a first page, asking each client in turn. */
async function pagesFrom(first: KubeObject, path: string, clients: Client[]): Promise<KubeObject[]> {
  const pages = [first];
  for (let token = first.metadata.continue; token; token = pages.at(-1)!.metadata.continue)
    pages.push(await clients[pages.length % clients.length]!.get(`${path}&continue=${token as string}`));
  return pages;
}

for (const backend of backends) {
  await t.test(`lists on ${backend}`, async (t) => {
    const { world, gateway, exported, client, alpha, beta, bindAll } = await startTenants(t, backend);
    const { kind, items } = await client.get(WIDGETS);
    t.strictSame({ kind, items }, { kind: 'WidgetList', items: [] }, 'are empty before any tenant');
    await bindAll();

    const [ofAlpha, ofBeta] = [numbered('a', 10), numbered('b', 10)];
    const all = [...ofAlpha, ...ofBeta];
    const created = await Promise.all(
      all.map((name) =>
        createWidget(name < 'b' ? alpha : beta, name, {
          namespace: name.endsWith('9') ? 'other' : 'default',
          labels: name.endsWith('0') ? { colour: 'red' } : {},
        }),
      ),
    );
    const names = async (path: string) => namesIn(await client.get(path));

    await t.test('carry a cursor, and each object its own version and workspace', async (t) => {
      const list = await client.get(WIDGETS);
      t.match(list.metadata.resourceVersion, /^[1-9]\d{39,}$/);
      const facts = ({ metadata }: KubeObject) =>
        [metadata.name, metadata.resourceVersion, metadata.annotations?.['kcp.io/cluster']].join();
      t.same(
        list.items.map(facts).sort(),
        created.map(({ metadata }, index) =>
          [metadata.name, metadata.resourceVersion, (index < 10 ? alpha : beta).id].join(),
        ),
      );
    });

    await t.test('honour selectors and namespaces', async (t) => {
      t.same(await names(`${WIDGETS}?labelSelector=colour%3Dred`), ['a0', 'b0']);
      t.same(await names(`${WIDGETS}?fieldSelector=metadata.name%3Db3`), ['b3']);
      t.same(await names(`${WIDGETS}?fieldSelector=metadata.namespace%3Dother`), ['a9', 'b9']);
      t.same(await names(`${WIDGETS}?fieldSelector=metadata.namespace!%3Ddefault,metadata.name!%3Da9`), ['b9']);
      t.same(await names(collectionOf(widgets, 'other')), ['a9', 'b9']);
      for (const [namespace, limit, count] of [
        ['other', 1, 2],
        ['default', 4, 18],
      ] as const) {
        const path = `${collectionOf(widgets, namespace)}?limit=${limit}`;
        const pages = await pagesFrom(await client.get(path), path, [client]);
        t.equal(new Set(pages.flatMap(namesIn)).size, count, `also in pages of ${limit}`);
      }
    });

    await t.test('come as a Table with a Workspace column, or as metadata', async (t) => {
      const table = await client.get(`${WIDGETS}?fieldSelector=metadata.name%3Db3`, acceptAs('Table'));
      t.hasStrict(table, {
        kind: 'Table',
        columnDefinitions: [{ name: 'Workspace' }, { name: 'Name' }],
        rows: [{ cells: [beta.path, 'b3'], object: { kind: 'PartialObjectMetadata' } }],
      });
      const whole = await client.get(`${WIDGETS}?includeObject=Object&limit=1`, acceptAs('Table'));
      t.match(whole, { rows: [{ object: { spec: { size: 1 } } }], metadata: { continue: String } });

      const partial = await client.get(WIDGETS, acceptAs('PartialObjectMetadataList'));
      t.equal(partial.kind, 'PartialObjectMetadataList');
      t.same(namesIn(partial), all);
      t.notOk(partial.items.some(({ spec }) => spec));
    });

    await t.test('refuse what they cannot serve, with the code that clients act on', async (t) => {
      const { metadata } = await client.get(`${WIDGETS}?limit=1`);
      const version = created[0]!.metadata.resourceVersion;
      const codes = {
        [`${WIDGETS}?resourceVersion=${version}&resourceVersionMatch=Exact`]: 410,
        [`${WIDGETS}?resourceVersion=${version}`]: 200,
        [`${WIDGETS}?resourceVersion=99999999999&resourceVersionMatch=NotOlderThan`]: 200,
        [`${WIDGETS}?continue=nonsense`]: 410,
        [`/api/v1/configmaps?continue=${metadata.continue as string}`]: 410,
        [`${WIDGETS}?resourceVersionMatch=Exact`]: 422,
        [`${WIDGETS}?limit=many`]: 400,
        [`${WIDGETS}?labelSelector=a+in`]: 400,
        [`${WIDGETS}?fieldSelector=spec.size%3D1`]: 400,
        '/api/v1/secrets': 403,
      };
      for (const [path, code] of Object.entries(codes))
        t.equal((await client.request('GET', path)).status, code, path.slice(0, 120));
    });

    await t.test('are one snapshot across pages and replicas, which a watch goes on from', async (t) => {
      const replica = await (await startGateway(t, world, { manageFleet: false })).client(exported.endpoint);
      const path = `${WIDGETS}?limit=5`;
      const first = await client.get(path);
      for (const [tenant, name] of [
        [alpha, 'a8'],
        [beta, 'b8'],
      ] as const)
        await tenant.client.delete(`${collectionOf(widgets, 'default')}/${name}`);
      await Promise.all([createWidget(alpha, 'a-new'), createWidget(beta, 'b-new')]);

      const pages = await pagesFrom(first, path, [client, replica]);
      t.same(pages.flatMap(namesIn).sort(), all);
      t.same(
        pages.map(({ items, metadata }) => [items.length, metadata.resourceVersion]),
        Array(4).fill([5, first.metadata.resourceVersion]),
      );
      t.same(
        await names(`${WIDGETS}?resourceVersionMatch=Exact&resourceVersion=${first.metadata.resourceVersion}`),
        all,
      );

      const watch = await replica.watch(after(WIDGETS, first));
      await Promise.all([watch.next(about('a-new')), watch.next(about('b-new'))]);
      t.same(story(watch).sort(), ['ADDED a-new', 'ADDED b-new', 'DELETED a8', 'DELETED b8']);
    });

    await t.test('of a claimed resource are paged and narrowed alike', async (t) => {
      for (const tenant of [alpha, beta])
        for (const name of ['one', 'two'])
          await tenant.client.create('/api/v1/namespaces/other/configmaps', {
            metadata: { name, labels: { test: '' } },
          });
      const path = '/api/v1/namespaces/other/configmaps?labelSelector=test';
      await eventually(async () => (await names(path)).length === 4);
      const pages = await pagesFrom(await client.get(`${path}&limit=1`), `${path}&limit=1`, [client]);
      t.same(pages.flatMap(namesIn), ['one', 'two', 'one', 'two']);
    });

    if (backend !== 'fleet') return;
    await t.test('leave out a member that denies the caller, unless all do', async (t) => {
      const ann = await gateway.client('/', { as: 'ann' });
      t.equal((await ann.request('GET', WIDGETS)).status, 403);
      const rule = { apiGroups: [widgets.group], resources: ['widgets'] };
      await allow(alpha, 'ann', { kind: 'User', name: 'ann' }, [{ ...rule, verbs: ['list', 'watch'] }]);
      const list = await eventually(() => ann.get(`${WIDGETS}?labelSelector=colour`));
      t.same(namesIn(list), ['a0']);

      await allow(beta, 'ann', { kind: 'User', name: 'ann' }, [{ ...rule, verbs: ['watch'] }]);
      const { metadata } = await beta.client.get(WIDGETS);
      await createWidget(beta, 'watched');
      const path = `/clusters/beta${WIDGETS}?resourceVersion=${metadata.resourceVersion}&timeoutSeconds=5`;
      const event = await eventually(async () => (await ann.watch(path)).next(about('watched')), { timeoutMs: 15_000 });
      t.equal(event.type, 'ADDED', 'and a caller who may only watch a member can do that');
    });
  });
}
