import t from 'tap';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { beginInitializing } from '../support/lifecycles.ts';
import { untilObject } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { applyExample, runExample, statusOf, untilGone } from './running.ts';

const BINDING = `${API_BINDINGS}/widgets`;
const ACCOUNT = '/api/v1/namespaces/default/serviceaccounts/widget-editor';
const ROLE_BINDING = '/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/widget-editor';
const WIDGETS = collectionOf(widgets, 'default');
const CONFIG_MAP = '/api/v1/namespaces/default/configmaps/demo';

for (const backend of backends) {
  await t.test(`the initializer, Widget and terminator examples on ${backend}`, async (t) => {
    const world = await startWorld(t, backend, { tenants: backend === 'fleet' ? 2 : 0 });
    const { home } = world;
    const gateway = await startGateway(t, world);
    await applyExample(home, 'initializer/manifests/home.yaml');
    const type = { name: 'tenant', id: `${home.id}:tenant`, initializer: true, terminator: true };
    const tenants = [await beginInitializing(world, type), await beginInitializing(world, type)];
    const [first, second] = tenants;
    const phases = () => Promise.all(tenants.map((tenant) => tenant.phase()));

    await t.test('new workspaces are held back until their binding works', async (t) => {
      await runExample(t, world, gateway, 'initializer');
      for (const { client } of tenants) await eventually(() => client.get(ROLE_BINDING));
      t.same(await phases(), ['Initializing', 'Initializing'], 'while the export is missing');

      await applyExample(home, 'widget/manifests/export.yaml');
      await eventually(async () => (await phases()).every((phase) => phase === 'Ready'));
      for (const { client } of tenants) t.equal((await client.get(BINDING)).status.phase, 'Bound');
      t.same([await statusOf(home, BINDING), await statusOf(home, ACCOUNT)], [404, 404], 'home gets nothing');
    });

    await t.test('the seeded account may manage Widgets and nothing else', async (t) => {
      const { status } = await first.client.create(`${ACCOUNT}/token`, { spec: {} });
      const { url, ca } = first.client.target;
      const client = new Client({ url, ca, token: status.token });
      t.teardown(() => client.close());
      t.same((await eventually(() => client.get(WIDGETS))).items, []);
      t.equal(await statusOf({ client }, '/api/v1/namespaces/default/secrets'), 403);
    });

    await t.test('Widgets of one name are painted apart, repaired and cleaned up', async (t) => {
      await runExample(t, world, gateway, 'widget');
      const untilColoured = async ({ client }, colour: string) => {
        await untilObject(client, `${WIDGETS}/demo`, ({ status }) => status?.painted === colour);
        return (await eventually(() => client.get(CONFIG_MAP))).data.colour;
      };
      for (const tenant of tenants) await applyExample(tenant, 'widget/manifests/widget.yaml');
      await second.client.patch(`${WIDGETS}/demo`, { spec: { colour: 'blue' } });
      t.same([await untilColoured(first, 'red'), await untilColoured(second, 'blue')], ['red', 'blue']);

      await first.client.delete(CONFIG_MAP);
      t.equal(await untilColoured(first, 'red'), 'red');
      await first.client.delete(`${WIDGETS}/demo`);
      await untilGone(first, CONFIG_MAP);
      t.equal(await statusOf(second, CONFIG_MAP), 200);
    });

    await t.test('a deleted workspace loses its binding and its RBAC, and then goes', async (t) => {
      await second.beginDeleting();
      t.not(await second.phase(), 'Gone', 'it waits for the terminator');
      await runExample(t, world, gateway, 'terminator', 'initializer');
      await eventually(async () => (await second.phase()) === 'Gone');
      for (const path of [BINDING, ACCOUNT, ROLE_BINDING]) {
        // On kcp the whole workspace has gone.
        if (backend === 'fleet') t.equal(await statusOf(second, path), 404);
        t.equal(await statusOf(first, path), 200, 'the other workspace keeps its own');
      }
    });
  });
}
