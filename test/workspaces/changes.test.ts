import t from 'tap';
import { rule, underRbac } from '../auth/accounts.ts';
import { eventually } from '../support/eventually.ts';
import { API_EXPORTS, bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, resourceSchemaManifest, widgets } from '../support/kinds.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import {
  ALL_MAPS,
  answer,
  cacheOf,
  configMap,
  isExpiry,
  keysIn,
  listed,
  MAPS,
  statusOf,
  unbind,
  untilApplied,
  untilCached,
  untilKeys,
  untilStatus,
  watchFrom,
} from './tenants.ts';

const WIDGETS = collectionOf(widgets);
const maps = { resource: 'configmaps' };

const makeWidget = ({ client }: Workspace, name = 'gear') =>
  eventually(() =>
    client.apply(`${collectionOf(widgets, 'default')}/${name}`, {
      apiVersion: `${widgets.group}/v1`,
      kind: widgets.kind,
      metadata: { name },
    }),
  );

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await underRbac(await startWorld(t, backend), {
      serves: ['exports'],
      shared: ['content'],
      content: [rule(widgets.group, 'widgets', 'get list watch')],
    });
    // On kcp each of them is the only tenant of its shard.
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const gateway = await startGateway(t, world, { heartbeatSeconds: 1 });
    const exported = await createExport(world, { claims: [maps] });
    const client = await gateway.client(exported.endpoint);
    const editExport = (spec: object) => world.home.client.patch(`${API_EXPORTS}/${exported.name}`, { spec });
    for (const { client } of world.tenants) {
      await client.create(MAPS, configMap('red', { colour: 'red' }));
      await client.create(MAPS, configMap('blue', { colour: 'blue' }));
    }
    const mapsOf = (...tenants: Workspace[]) => tenants.flatMap((tenant) => keysIn(tenant, 'blue', 'red'));
    const gearsOf = (...tenants: Workspace[]) => tenants.flatMap((tenant) => keysIn(tenant, 'gear'));
    await untilStatus(client, WIDGETS, 200);
    const mapWatch = await client.watch(ALL_MAPS);
    let widgetWatch = await client.watch(WIDGETS);
    const untilJust = async (...tenants: Workspace[]) =>
      (await untilCached(mapWatch, mapsOf(...tenants))) && untilCached(widgetWatch, gearsOf(...tenants));
    async function join(tenant: Workspace) {
      await bind(tenant, exported);
      await makeWidget(tenant);
    }

    await t.test('the first tenant arrives on open watches, and lists succeed meanwhile', async (t) => {
      const joining = join(alpha);
      const codes = new Set<number>();
      await eventually(async () => codes.add(await statusOf(client, WIDGETS)) && cacheOf(widgetWatch).length);
      await joining;
      t.same([...codes], [200]);
      t.ok(await untilJust(alpha));
    });

    await t.test('a tenant that joins between a list and its watch arrives on that watch', async (t) => {
      const [mapList, widgetList] = await Promise.all([client.get(ALL_MAPS), client.get(WIDGETS)]);
      await join(beta);
      await untilJust(alpha, beta);
      const [late, later] = [await watchFrom(client, ALL_MAPS, mapList), await watchFrom(client, WIDGETS, widgetList)];
      t.ok(await untilCached(late, mapsOf(alpha, beta), mapList.items));
      t.ok(await untilCached(later, gearsOf(alpha, beta), widgetList.items));
      for (const watch of [late, later]) watch.close();
    });

    await t.test('a narrowed selector and a rejection take objects back, by name alone', async (t) => {
      await answer(alpha, exported, [{ ...maps, selector: { matchLabels: { colour: 'red' } } }]);
      await untilCached(mapWatch, [...keysIn(alpha, 'red'), ...mapsOf(beta)]);
      await answer(alpha, exported, [{ ...maps, state: 'Rejected' }]);
      await untilCached(mapWatch, mapsOf(beta));
      t.same(await listed(client, ALL_MAPS), mapsOf(beta));
      await untilApplied(alpha, exported);
      await answer(alpha, exported, [maps]);
      t.ok(await untilJust(alpha, beta));
    });

    await t.test('verbs cut to create take objects back, and later edits stay unseen', async (t) => {
      await answer(alpha, exported, [{ ...maps, verbs: ['create'] }]);
      await untilCached(mapWatch, mapsOf(beta));
      const { object } = mapWatch.events.at(-1)!;
      t.same(Object.keys(object.metadata), ['name', 'namespace', 'uid', 'resourceVersion', 'annotations']);
      await alpha.client.patch(`${MAPS}/red`, { data: { edit: 'unseen' } });
      await beta.client.patch(`${MAPS}/red`, { data: { edit: 'later' } });
      await mapWatch.next(({ object }) => JSON.stringify(object).includes('later'));
      t.notMatch(JSON.stringify(mapWatch.events), 'unseen');
      t.same(await listed(client, ALL_MAPS), mapsOf(beta));
      await answer(alpha, exported, [maps]);
      t.ok(await untilJust(alpha, beta));
    });

    await t.test('a deleted binding takes everything back, and a new one brings it again', async (t) => {
      for (let round = 0; round < (backend === 'kcp' ? 4 : 1); round++) {
        await unbind(beta, exported);
        // A fleet's cluster drops the kind with the binding, and may do so before the gateway has listed what to take back.
        if (backend === 'fleet') {
          await untilCached(widgetWatch, gearsOf(alpha)).catch(() => widgetWatch.next(isExpiry));
          await untilCached(mapWatch, mapsOf(alpha));
          widgetWatch = await client.watch(WIDGETS);
        }
        await untilJust(alpha);
        t.same([await listed(client, ALL_MAPS), await listed(client, WIDGETS)], [mapsOf(alpha), gearsOf(alpha)]);
        // Every other time, the shard stays empty for longer than any stream to it lasts.
        if (round % 2) await (await client.watch(`${WIDGETS}?timeoutSeconds=8`)).ended;
        await join(beta);
        t.ok(await untilJust(alpha, beta));
      }
    });

    await t.test('a deleted workspace takes everything back, with no 410', { skip: backend !== 'kcp' }, async (t) => {
      const root = world.home.client.at('/clusters/root');
      await root.delete(`/apis/tenancy.kcp.io/v1alpha1/workspaces/${beta.path.split(':')[1]}`);
      t.ok(await untilJust(alpha));
      await untilStatus(client, `/clusters/${beta.id}${WIDGETS}`, 403);
      await (await client.watch(`${WIDGETS}?timeoutSeconds=8`)).ended;
      await makeWidget(alpha, 'after');
      t.ok(await untilCached(widgetWatch, keysIn(alpha, 'after', 'gear')));
      t.equal(mapWatch.end, undefined);
    });

    await t.test('a claim that leaves the export ends, though bindings still accept it', async (t) => {
      await editExport({ permissionClaims: [] });
      await untilCached(mapWatch, []).catch(() => mapWatch.next(isExpiry));
      await untilStatus(client, ALL_MAPS, 403);
      t.equal(await statusOf(client, `/clusters/${alpha.id}${MAPS}/red`), 403);
    });

    await t.test('after a swapped schema a watch goes on or ends with 410, and lists are whole', async (t) => {
      const before = await listed(client, WIDGETS);
      const schema = resourceSchemaManifest({ ...widgets, versions: ['v1', 'v2'] }, 'v2');
      await world.home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas', schema);
      const resource = { group: widgets.group, name: 'widgets', schema: schema.metadata.name, storage: { crd: {} } };
      await editExport({ resources: [resource] });
      await untilKeys(() => listed(client, WIDGETS.replace('/v1/', '/v2/')), before);
      await makeWidget(alpha, 'swapped');
      const after = [...before, ...keysIn(alpha, 'swapped')];
      await untilCached(widgetWatch, after).catch(() => widgetWatch.next(isExpiry));
      t.same(await untilKeys(() => listed(client, WIDGETS), after), after.toSorted());
      t.ok(widgetWatch.events.every((event) => event.type !== 'ERROR' || isExpiry(event)));
    });

    await t.test('a deleted export ends its watches with 410, and no object passes for deleted', async (t) => {
      const watch = await eventually(() => client.watch(WIDGETS));
      await watch.next();
      await world.home.client.delete(`${API_EXPORTS}/${exported.name}`);
      await watch.next(isExpiry);
      await untilStatus(client, WIDGETS, 404);
      t.equal(await statusOf(client, `${collectionOf(widgets, 'default')}/gear`), 403);
    });
  });
}
