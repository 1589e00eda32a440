import t, { type Test } from 'tap';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bindingManifest, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import { notAMember } from '../support/messages.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Watch } from '../support/watch.ts';
import { createWhenServed, type Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { formsAgree, mapKind, readOpenApi } from './discovering.ts';
import { testNewKinds } from './live-discovery.ts';
import { CLUSTER, CONFIG_MAPS, configMap, holds, refused, within } from './stage.ts';

const CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';
const CLUSTER_OBJECT = `${CLUSTERS}/cluster`;

async function watchClusters(t: Test, client: Client): Promise<Watch> {
  const { items, metadata } = await client.get(CLUSTERS);
  t.same(items, [], 'nobody waits yet');
  const watch = await client.watch(`${CLUSTERS}?resourceVersion=${metadata.resourceVersion}`);
  t.teardown(() => watch.close());
  return watch;
}

const isOf = ({ id }: Workspace, object: KubeObject) => object.metadata.annotations?.[CLUSTER] === id;

for (const backend of backends) {
  await t.test(`lifecycles on ${backend}`, async (t) => {
    // A typed workspace uses up a tenant of a fleet, and is new on kcp.
    const world = await startWorld(t, backend, { tenants: backend === 'fleet' ? 2 : 0 });
    const gateway = await startGateway(t, world);
    const exported = await createExport(world);
    const type = await createWorkspaceType(world, { terminator: true });
    const byPath = (endpoint: string) => endpoint.replace(world.home.id, world.home.path);
    const initializer = await gateway.client(`${byPath(type.initializing)}/clusters/%2A`);
    const byId = initializer.at(`${type.initializing}/clusters/%2A`);
    const terminator = await gateway.client(`${byPath(type.terminating)}/clusters/*`);

    /** As a controller does it: it writes back what it read, without its own name. */
    const finish = (client: Client, workspace: Workspace, list: 'initializers' | 'terminators') =>
      eventually(async () => {
        const object = await client.get(CLUSTER_OBJECT, within(workspace));
        const others = (object.status![list] as string[]).filter((name) => name !== type.id);
        return client.replace(`${CLUSTER_OBJECT}/status`, { ...object, status: { ...object.status, [list]: others } });
      });

    await t.test('discovery has APIBinding before any workspace exists', async (t) => {
      for (const client of [initializer, byId, terminator])
        t.same(await mapKind(client, 'apis.kcp.io', 'APIBinding', 'v1alpha2'), ['apis.kcp.io/v1alpha2 apibindings']);
      await formsAgree(t, initializer);
      t.match(await readOpenApi(t, initializer), /"kind":"APIBinding"/);
      t.same((await initializer.get(API_BINDINGS)).items, []);
    });

    const initializing = await watchClusters(t, initializer);
    const workspaces = [await beginInitializing(world, type), await beginInitializing(world, type)] as const;
    const [first, second] = workspaces;
    for (const workspace of workspaces) await initializing.next(({ object }) => isOf(workspace, object));
    for (const workspace of workspaces) await eventually(() => initializer.get(CLUSTER_OBJECT, within(workspace)));
    await testNewKinds(t, { world, gateway, endpoint: type.initializing, wildcard: byId, alpha: first, beta: second });

    await t.test('an initializer binds an export in each new workspace, which then turns Ready', async (t) => {
      refused(t, await byId.request('GET', CLUSTER_OBJECT), 409, /"cluster" exists in/);
      for (const workspace of workspaces) {
        const metadata = { name: exported.name, annotations: { [CLUSTER]: workspace.id } };
        await createWhenServed(initializer, API_BINDINGS, { ...bindingManifest(exported), metadata });
        t.ok(await holds(workspace, `${API_BINDINGS}/${exported.name}`));
        t.equal(await workspace.phase(), 'Initializing');

        await finish(initializer, workspace, 'initializers');
        await initializing.next(({ type, object }) => type === 'DELETED' && isOf(workspace, object));
        const gone = await byId.request('GET', CLUSTER_OBJECT, within(workspace));
        t.hasStrict(gone, { status: 404, body: { kind: 'Status', reason: 'NotFound' } }, 'at once after DELETED');
        await eventually(async () => (await workspace.phase()) === 'Ready');
      }
      t.equal(initializing.events.filter(({ type }) => type === 'DELETED').length, 2, 'one DELETED each');
      refused(
        t,
        await initializer.request('GET', CLUSTER_OBJECT),
        404,
        'logicalclusters.core.kcp.io "cluster" not found',
      );
    });

    await t.test('a workspace that is Ready is closed to its initializer', async (t) => {
      const member = initializer.at(`${type.initializing}/clusters/${first.path}`);
      const body = configMap('late', { annotations: { [CLUSTER]: first.id } });
      const answers = await Promise.all([
        member.request('GET', API_BINDINGS),
        member.request('GET', `${API_BINDINGS}/${exported.name}`),
        initializer.request('POST', CONFIG_MAPS, { body }),
      ]);
      for (const [index, name] of [first.path, first.path, first.id].entries())
        refused(t, answers[index]!, 403, notAMember(name));
      t.same((await initializer.get(API_BINDINGS)).items, []);
    });

    await t.test('a terminator reaches only the workspace that is being deleted, and lets it go', async (t) => {
      const terminating = await watchClusters(t, terminator);
      await first.beginDeleting();
      t.ok((await terminating.next(({ object }) => isOf(first, object))).object.metadata.deletionTimestamp);
      t.equal((await terminator.get('/api/v1/namespaces', within(first))).kind, 'NamespaceList');
      refused(t, await terminator.request('GET', '/api/v1/namespaces', within(second)), 403, notAMember(second.id));
      t.not(await first.phase(), 'Gone');

      await finish(terminator, first, 'terminators');
      await terminating.next(({ type, object }) => type === 'DELETED' && isOf(first, object));
      const byId = terminator.at(`${type.terminating}/clusters/${first.id}`);
      refused(t, await byId.request('GET', CLUSTER_OBJECT), 404, /not found/);
      await eventually(async () => (await first.phase()) === 'Gone');
    });
  });
}
