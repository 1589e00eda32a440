import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, bindingManifest, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, createCrd, type Kind, widgets } from '../support/kinds.ts';
import { notGranted, notServed } from '../support/messages.ts';
import { backends, startWorld } from '../support/world.ts';
import { formsAgree, readOpenApi, servedBy } from './discovering.ts';
import { testOwnersOnExport } from './flat-guard.ts';
import { testKubectl } from './kubectl.ts';
import { testObjects, widget, WIDGETS } from './objects.ts';
import { testResolving } from './resolving.ts';
import { CLUSTER, CONFIG_MAPS, refused, stageOf, within } from './stage.ts';

const gears: Kind = { group: 'parts.wildgate.dev', kind: 'Gear', scope: 'Cluster', versions: ['v1', 'v2'] };
const ungranted: Kind = { group: widgets.group, kind: 'Confidence' };

const offered = [
  'v1 configmaps',
  'v1 events',
  'events.k8s.io/v1 events',
  'apis.kcp.io/v1alpha2 apibindings',
  'example.wildgate.dev/v1 widgets',
  'example.wildgate.dev/v1 widgets/status',
  'parts.wildgate.dev/v2 gears',
  'parts.wildgate.dev/v2 gears/status',
  'parts.wildgate.dev/v1 gears',
  'parts.wildgate.dev/v1 gears/status',
];
/** Only the wildcard has the export's slice and Members. The older APIBinding is served, but is not the subject here. */
const isOffered = (line: string) =>
  !/^(apis\.kcp\.io\/v1alpha1 (apibindings|apiexportendpointslices)|wildgate\.dev\/v1alpha1 members)$/.test(line);

for (const backend of backends) {
  await t.test(`an export on ${backend}`, async (t) => {
    const world = await startWorld(t, backend);
    const gateway = await startGateway(t, world);
    const claims = [{ resource: 'configmaps' }, { resource: 'events' }];
    const exported = await createExport(world, { kinds: [widgets, gears], claims });
    const stage = await stageOf(world, gateway, exported.endpoint);
    const { endpoint, wildcard, alpha, beta } = stage;
    const byPath = await gateway.client(`/services/apiexport/${world.home.path}/widgets`);

    await t.test('with no members it serves its baseline and empty lists', async (t) => {
      t.same((await servedBy(wildcard)).filter(isOffered), offered);
      await formsAgree(t, wildcard);
      t.match(await readOpenApi(t, wildcard), /"kind":"Gear"/);
      for (const path of [WIDGETS, collectionOf(gears), CONFIG_MAPS]) t.same((await wildcard.get(path)).items, []);
      refused(t, await wildcard.request('GET', `${WIDGETS}/none`), 404, `widgets.${widgets.group} "none" not found`);
    });

    await t.test('a controller that started first reconciles each tenant that binds', async (t) => {
      const { metadata } = await byPath.get(collectionOf(widgets));
      const watch = await byPath.watch(`${collectionOf(widgets)}?resourceVersion=${metadata.resourceVersion}`);
      t.teardown(() => watch.close());
      for (const tenant of [alpha, beta]) {
        await bind(tenant, exported);
        await tenant.client.create(WIDGETS, widget('first'));
        const { object } = await watch.next(({ type }) => type === 'ADDED');
        const phase = object.metadata.annotations?.[CLUSTER];
        await byPath.replace(`${WIDGETS}/first/status`, { ...object, status: { phase } });
        t.equal((await tenant.client.get(`${WIDGETS}/first`)).status?.phase, tenant.id);
      }
      t.equal(watch.end, undefined, 'on one watch');
    });

    for (const tenant of [alpha, beta]) await eventually(() => wildcard.get(CONFIG_MAPS, within(tenant)));
    for (const workspace of [world.home, alpha]) await createCrd(workspace, ungranted);

    for (const view of ['', '/clusters/*', '/clusters/%2A', `/clusters/${alpha.id}`, `/clusters/${beta.path}`]) {
      await t.test(`discovery on "${view}" is exactly what is granted`, async (t) => {
        const client = byPath.at(endpoint + view);
        t.same((await servedBy(client)).filter(isOffered), offered);
        await formsAgree(t, client);
        t.same(await client.get('/version'), await world.home.client.get('/version'));
        const described = await readOpenApi(t, client);
        t.match(described, /"kind":"ConfigMap"/);
        t.notMatch(described, /Confidence|v1\.Secret"|\/secrets|v1\.Pod"/);
        for (const path of ['/apis/apps', '/apis/apps/v1', '/openapi/v3/apis/apps/v1', `/apis/${gears.group}/v3`])
          refused(t, await client.request('GET', path), 404, notServed(path.replace(/^.*\/apis\//, '')), path);
      });
    }

    await t.test('the flat view has discovery and OpenAPI too, and /openapi/v2 is served on every view', async (t) => {
      const flat = byPath.at(`${endpoint}/flat`);
      const served = await servedBy(flat);
      for (const line of [...offered, 'coordination.k8s.io/v1 leases']) t.ok(served.includes(line), line);
      t.match(JSON.stringify(await flat.get(`/openapi/v3/apis/${gears.group}/v2`)), /"kind":"Gear"/);
      for (const client of [flat, wildcard, byPath.at(`${endpoint}/clusters/${alpha.id}`)])
        t.equal((await client.get('/openapi/v2')).swagger, '2.0');
    });

    await t.test('what is not granted is 403, never 404', async (t) => {
      for (const [path, what, which] of [
        ['/api/v1/secrets', 'list on secrets', ''],
        ['/api/v1/namespaces/default/secrets/any', 'get on secrets', ' "any" in namespace "default"'],
        [collectionOf(ungranted), `list on confidences.${ungranted.group}`, ''],
      ] as const) {
        const notOffered = `Forbidden: no workspace grants ${what} here. Add it to the export's resources or claims, or to the type's permissions.`;
        refused(t, await wildcard.request('GET', path), 403, notOffered, path);
        refused(t, await wildcard.request('GET', path, within(alpha)), 403, notGranted(alpha.id, what + which), path);
      }
    });

    await testResolving(t, stage);
    await testObjects(t, stage);
    await testKubectl(t, stage);
    await testOwnersOnExport(t, stage);

    // kcp itself says 404 for such an object.
    if (backend === 'kcp') return;
    await t.test("an object that falls outside a claim's selector is 403, not 404", async (t) => {
      const path = `${CONFIG_MAPS}/keeper`;
      const selector = { matchLabels: { shared: 'yes' } };
      const { spec } = bindingManifest(exported, { claims: claims.map((claim) => ({ ...claim, selector })) });
      await beta.client.patch(`${API_BINDINGS}/${exported.name}`, { spec });
      await eventually(async () => (await wildcard.request('GET', path, within(beta))).status !== 200);
      refused(
        t,
        await wildcard.request('GET', path),
        403,
        notGranted(beta.id, 'get on configmaps "keeper" in namespace "default"'),
      );
    });
  });
}
