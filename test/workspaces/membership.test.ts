/** A provider cannot take more than a tenant gave, nor a tenant more than home allows. */
import { join } from 'node:path';
import t from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { rule } from '../auth/accounts.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, bindingManifest, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import { allow, FLEET_MEMBERS } from '../support/rbac.ts';
import { createWhenServed, untilObject } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { configMap, keysIn, listed, MAPS, statusOf, untilCached, untilStatus } from './tenants.ts';

const CLUSTER = '/apis/core.kcp.io/v1alpha1/logicalclusters/cluster';
const ROLE_BINDINGS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const tenant = world.tenants[0]!;
    const binder = await startGateway(t, world);
    const gateway = await startGateway(t, world, { manageFleet: false, recheckSeconds: 1 });
    const inTenant = `/clusters/${tenant.id}`;

    await t.test("an export that names a built-in kind, or a tenant's own, reaches neither", async (t) => {
      const own: Kind = { group: 'tenant.example.com', kind: 'Diary', plural: 'diaries' };
      const builtIn: Kind = { group: 'rbac.authorization.k8s.io', kind: 'Role' };
      await createCrd(tenant, own);
      for (const kind of [own, builtIn]) {
        const name = kind.kind.toLowerCase();
        const objects = collectionOf(kind, 'default');
        await tenant.client.create(objects, { apiVersion: `${kind.group}/v1`, kind: kind.kind, metadata: { name } });
        const exported = await createExport(world, { name, kinds: [kind] }).catch(() => undefined);
        if (!exported) {
          t.same([backend, kind], ['kcp', builtIn], 'kcp refuses the schema itself');
          continue;
        }
        await createWhenServed(tenant.client, API_BINDINGS, bindingManifest(exported));
        await untilObject(tenant.client, `${API_BINDINGS}/${name}`, ({ status }) => status?.conditions?.length);
        const client = await gateway.client(exported.endpoint);
        await untilStatus(client, `${inTenant}${API_BINDINGS}/${name}`, 200);
        t.same(await listed(client, objects), [], kind.kind);
        t.equal(await statusOf(client, `${inTenant}${objects}/${name}`), 403);
        t.equal((await client.request('DELETE', inTenant + objects)).status, 403);
      }
    });
    if (backend === 'kcp') return;

    const exported = await createExport(world, { kinds: [], claims: [{ resource: 'configmaps' }] });
    await bind(tenant, exported);
    const type = await createWorkspaceType(world);
    await beginInitializing(world, type);
    await tenant.client.create(MAPS, configMap('map'));
    // From here on the statuses say Bound and Initializing whatever home thinks, as if the tenant had forged them.
    await binder.close();

    const lockedOut = join(world.dir, 'locked-out.kubeconfig');
    await writeKubeconfig(lockedOut, [world.home.cluster!, { ...tenant.cluster!, token: 'revoked' }]);

    const table = [
      ['bind', exported.endpoint, exported.name, rule('apis.kcp.io', 'apiexports', 'bind')],
      ['use', type.initializing, type.name, rule('tenancy.kcp.io', 'workspacetypes', 'use')],
    ] as const;
    for (const [verb, endpoint, name, right] of table) {
      await t.test(
        `a cluster is a member only while home allows it to ${verb}, whatever its status says`,
        async (t) => {
          const client = await gateway.client(endpoint);
          const watch = await client.watch(MAPS);
          await untilCached(watch, keysIn(tenant, 'map'));
          await world.home.client.delete(`${ROLE_BINDINGS}/${verb}-${name}`);
          await untilCached(watch, []);
          t.equal(await statusOf(client, `${inTenant}${MAPS}/map`), 403);

          const fresh = await (await startGateway(t, world, { manageFleet: false })).client(endpoint);
          t.same(await listed(fresh, MAPS), []);
          const blind = await startGateway(t, world, { manageFleet: false, kubeconfig: lockedOut });
          t.same(
            await eventually(async () => listed(await blind.client(endpoint), MAPS)),
            [],
            'nor does it hold up lists by being unreadable',
          );
          t.equal((await tenant.client.get(`${API_BINDINGS}/${exported.name}`)).status?.phase, 'Bound');
          t.equal((await tenant.client.get(CLUSTER)).status?.phase, 'Initializing');

          await allow(world.home, `${verb}-${name}`, FLEET_MEMBERS, [right]);
          t.ok(await untilCached(watch, keysIn(tenant, 'map')));
        },
      );
    }

    await t.test("an initializer may not remove another's name", async (t) => {
      await tenant.client.patch(`${CLUSTER}/status`, { status: { initializers: [type.id, 'home:other'] } });
      const client = await gateway.client(type.initializing + inTenant);
      const leave = (initializers: string[]) => client.patch(`${CLUSTER}/status`, { status: { initializers } });
      await t.rejects(leave([]), { status: 422 });
      await t.rejects(leave([type.id]), { status: 422 });
      t.same((await eventually(() => leave(['home:other']))).status?.initializers, ['home:other']);
    });
  });
}
