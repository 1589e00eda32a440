import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import t from 'tap';
import { Client } from './client.ts';
import { eventually } from './eventually.ts';
import { bind, createExport } from './exports.ts';
import { collectionOf, createCrd, widgets } from './kinds.ts';
import { beginInitializing, createWorkspaceType, WORKSPACE_TYPES } from './lifecycles.ts';
import { backends, startWorld } from './world.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
const LOGICAL_CLUSTER = '/apis/core.kcp.io/v1alpha1/logicalclusters/cluster';

for (const backend of backends) {
  await t.test(`a world on ${backend}`, async (t) => {
    const world = await startWorld(t, backend, { tenants: backend === 'kcp' ? 2 : 1 });
    const { home, tenants } = world;
    const alpha = tenants[0]!;

    await t.test('its kubeconfig leads to home, and tenants are apart from home', async (t) => {
      await home.client.create(CONFIG_MAPS, { metadata: { name: 'marker' } });
      const client = Client.fromKubeconfig(world.kubeconfig);
      t.teardown(() => client.close());
      t.equal((await client.request('GET', `${CONFIG_MAPS}/marker`)).status, 200);
      await t.rejects(alpha.client.get(`${CONFIG_MAPS}/marker`), { status: 404 });

      const args = [
        '--kubeconfig',
        world.kubeconfig,
        '--cache-dir',
        world.dir,
        'get',
        'configmap/marker',
        '-o',
        'name',
      ];
      t.equal((await promisify(execFile)(world.binaries.kubectl, args)).stdout, 'configmap/marker\n');
    });

    await t.test('a watch sees each kind of write that the client makes', async (t) => {
      const path = `${CONFIG_MAPS}/story`;
      const watch = await alpha.client.watch(`${CONFIG_MAPS}?fieldSelector=metadata.name=story`);
      await alpha.client.apply(path, {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { name: 'story' },
        data: { step: 'applied' },
      });
      await alpha.client.patch(path, { data: { step: 'merged' } });
      await alpha.client.patch(path, [{ op: 'replace', path: '/data/step', value: 'patched ✓' }]);
      await alpha.client.delete(path);

      await watch.next(({ type }) => type === 'DELETED');
      t.equal((await watch.next()).type, 'ADDED', 'an earlier event can still be taken');
      t.strictSame(
        watch.events.map(({ object }) => object.data),
        [{ step: 'applied' }, { step: 'merged' }, { step: 'patched ✓' }, { step: 'patched ✓' }],
      );
      watch.close();
      t.equal(await watch.ended, 'closed');
      await t.rejects(
        watch.next(({ type }) => type === 'DELETED'),
        /No event matched/,
      );
      t.equal(await (await alpha.client.watch(`${CONFIG_MAPS}?timeoutSeconds=1`)).ended, 'finished');
    });

    await t.test('a CRD is served once it is created, and so is a version added to it', async (t) => {
      const gadgets = { group: 'plain.wildgate.dev', kind: 'Gadget' };
      await createCrd(alpha, gadgets);
      await createCrd(alpha, { ...gadgets, versions: ['v1', 'v2'] });
      t.same((await alpha.client.get('/apis/plain.wildgate.dev/v2/gadgets')).items, []);
    });

    // On a fleet the remaining fixtures need the gateway's binder, so the gateway's scenarios cover them there.
    if (backend === 'fleet') return;

    await t.test("bound tenants have the export's kinds and have accepted its claims", async (t) => {
      const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
      for (const tenant of tenants) {
        const binding = await bind(tenant, exported);
        t.hasStrict(binding.spec, { permissionClaims: [{ resource: 'configmaps', state: 'Accepted' }] });
        const widget = {
          apiVersion: `${widgets.group}/v1`,
          kind: 'Widget',
          metadata: { name: 'w' },
          spec: { size: 1 },
        };
        const created = await tenant.client.create(collectionOf(widgets, 'default'), widget);
        t.equal(created.metadata.annotations?.['kcp.io/cluster'], tenant.id);
      }
    });

    await t.test('a typed workspace waits for its initializer, and later for its terminator', async (t) => {
      const type = await createWorkspaceType(world, { terminator: true });
      const workspace = await beginInitializing(world, type);

      const finish = (endpoint: string, status: object) =>
        eventually(async () => {
          const published = (await home.client.get(`${WORKSPACE_TYPES}/${type.name}`)).status?.virtualWorkspaces;
          const urls = (published as { url: string }[]).map(({ url }) => url).filter((url) => url.endsWith(endpoint));
          const clients = urls.map((url) => home.client.at(`${url}/clusters/${workspace.id}`));
          return Promise.any(clients.map((client) => client.patch(`${LOGICAL_CLUSTER}/status`, { status })));
        });

      t.equal(await workspace.phase(), 'Initializing');
      await finish(type.initializing, { initializers: [] });
      await eventually(async () => (await workspace.phase()) === 'Ready');
      await workspace.beginDeleting();
      await eventually(async () => (await workspace.phase()) === 'Terminating');
      await finish(type.terminating, { terminators: [] });
      await eventually(async () => (await workspace.phase()) === 'Gone');

      const second = await beginInitializing(world, type);
      t.not(second.id, workspace.id);
    });
  });
}
