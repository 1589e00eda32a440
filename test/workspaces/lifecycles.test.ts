import t from 'tap';
import { rule, underRbac } from '../auth/accounts.ts';
import { execPath, openTunnels, runPod } from '../auth/tunnels.ts';
import { startGateway } from '../support/gateway.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import { backends, startWorld } from '../support/world.ts';
import { cacheOf, configMap, isExpiry, keysIn, listed, MAPS, statusOf, untilCached, untilStatus } from './tenants.ts';

const CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';
const CLUSTER = `${CLUSTERS}/cluster`;
const SECRETS = '/api/v1/namespaces/default/secrets';
const headers = { 'content-type': 'application/merge-patch+json' };

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await underRbac(await startWorld(t, backend, { tenants: backend === 'fleet' ? 1 : 0 }), {
      serves: ['lifecycles'],
      content: [rule('', '*')],
    });
    const gateway = await startGateway(t, world);
    const spec = {
      initializerPermissions: [
        rule('', 'configmaps', 'get list watch create'),
        { ...rule('', 'secrets', 'get'), resourceNames: ['named'] },
        rule('', 'pods/exec', 'get create'),
      ],
      terminatorPermissions: [rule('', 'secrets', 'list')],
    };
    const type = await createWorkspaceType(world, { terminator: true, spec });
    const workspace = await beginInitializing(world, type);
    const clientOf = (endpoint: string) => gateway.client(`${endpoint}/clusters/${workspace.id}`);
    const [initializer, terminator] = await Promise.all([clientOf(type.initializing), clientOf(type.terminating)]);
    const everywhere = await gateway.client(type.initializing);
    const setStatus = async (status: object, client = initializer) =>
      (await client.request('PATCH', `${CLUSTER}/status`, { body: { status }, headers })).status;
    await untilStatus(initializer, MAPS, 200);

    await t.test("an initializer has its type's permissions and no others", async (t) => {
      for (const name of ['named', 'other']) await workspace.client.create(SECRETS, { metadata: { name } });
      await initializer.create(MAPS, configMap('welcome'));
      t.equal((await initializer.request('DELETE', `${MAPS}/welcome`)).status, 403);
      for (const client of [initializer, everywhere]) {
        const paths = [`${SECRETS}/named`, `${SECRETS}/other`, '/api/v1/namespaces'];
        t.same(await Promise.all(paths.map((path) => statusOf(client, path))), [200, 403, 403]);
      }
      t.equal(await statusOf(terminator, SECRETS), 403, 'the terminator must wait for the deletion');
    });

    await t.test('an initializer can change nothing of the lifecycle but its own name', async (t) => {
      await setStatus({ initializers: [type.id, 'root:other'] });
      await setStatus({ terminators: [] });
      await setStatus({ phase: 'Ready' });
      const edit = await initializer.request('PATCH', CLUSTER, { body: { spec: { terminators: [] } }, headers });
      t.same([edit.status, (await initializer.request('DELETE', CLUSTER)).status], [403, 403]);
      const { status } = await workspace.client.get(CLUSTER);
      t.same([status?.phase, status?.initializers, status?.terminators], ['Initializing', [type.id], [type.id]]);
    });

    await t.test('watches and tunnels end with the membership', async (t) => {
      if (backend === 'fleet') await runPod(t, workspace, 'shell');
      const tunnels = backend === 'fleet' ? await openTunnels(initializer, execPath('shell')) : undefined;
      if (tunnels) t.same(tunnels.statuses, [101, 101]);
      const watches = await Promise.all([initializer.watch(MAPS), everywhere.watch(MAPS)]);
      for (const watch of watches) await untilCached(watch, keysIn(workspace, 'welcome'));

      t.equal(await setStatus({ initializers: [] }), 200);
      await untilStatus(initializer, CLUSTER, 404);
      await workspace.client.create(MAPS, configMap('afterwards'));
      await Promise.all([watches[0].ended, tunnels?.closed]);
      for (const watch of watches) {
        await untilCached(watch, []).catch(() => watch.next(isExpiry));
        t.ok(cacheOf(watch).length === 0 || watch.events.some(isExpiry));
        t.notMatch(JSON.stringify(watch.events), 'afterwards');
      }
      t.same([await statusOf(initializer, `${MAPS}/welcome`), await listed(everywhere, MAPS)], [403, []]);
    });

    await t.test("a terminator has its type's permissions until it removes itself", async (t) => {
      await workspace.beginDeleting();
      await untilStatus(terminator, SECRETS, 200);
      t.same([await statusOf(terminator, MAPS), await statusOf(terminator, `${SECRETS}/named`)], [403, 403]);
      t.equal(await setStatus({ terminators: ['root:other'] }, terminator), 422);
      t.equal(await setStatus({ terminators: [] }, terminator), 200);
      await untilStatus(terminator, CLUSTER, 404);
      t.equal(await statusOf(terminator, SECRETS), 403);
    });
  });
}
