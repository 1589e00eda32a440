import type { Test } from 'tap';
import { API_BINDINGS, API_EXPORTS, createExport } from '../../support/exports.ts';
import { createWorkspaceType } from '../../support/lifecycles.ts';
import { untilObject } from '../../support/workspace.ts';
import type { World } from '../../support/world.ts';
import { conditionOf, exists, untilGone, untilReason, untilTrue } from '../fleet/binder/rig.ts';
import { answer, unbind } from '../tenants.ts';

const CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';
const CLUSTER = `${CLUSTERS}/cluster`;
const BINDING = `${API_BINDINGS}/standard`;

export async function defaultBindings(t: Test, world: World) {
  const tenant = world.tenants[0]!;
  const { client } = tenant;
  async function becomeNew(fields: { spec?: object; annotations?: object }) {
    if (await exists(tenant, CLUSTER)) {
      await client.delete(CLUSTER);
      await client.patch(CLUSTER, { metadata: { finalizers: null } }).catch(() => {});
      await untilGone(tenant, CLUSTER);
    }
    const metadata = { name: 'cluster', annotations: fields.annotations };
    await client.create(CLUSTERS, {
      apiVersion: 'core.kcp.io/v1alpha1',
      kind: 'LogicalCluster',
      metadata,
      spec: fields.spec,
    });
  }
  const untilReady = () => untilObject(client, CLUSTER, ({ status }) => status?.phase === 'Ready');
  async function reconcile() {
    await client.patch(`${CLUSTER}/status`, { status: { URL: 'stale' } });
    await untilObject(client, CLUSTER, ({ status }) => status?.URL !== 'stale');
  }
  const answers = async () =>
    ((await client.get(BINDING)).spec!.permissionClaims as Record<string, unknown>[]).map(
      ({ resource, state, selector }) => [resource, state, selector],
    );

  const defaultAPIBindings = [{ export: 'standard' }];
  const once = await createWorkspaceType(world, { name: 'once', initializer: false, spec: { defaultAPIBindings } });
  await becomeNew({ spec: { initializers: [once.id] } });
  const waiting = await untilReason(tenant, CLUSTER, 'APIBindingsInitialized', 'APIExportNotFound');
  t.equal(waiting.status?.phase, 'Initializing');

  const defaultSelector = { matchLabels: { team: 'ours' } };
  const claims = [{ resource: 'configmaps' }, { resource: 'secrets', defaultSelector }];
  const exported = await createExport(world, {
    name: 'standard',
    kinds: [{ group: 'example.com', kind: 'Basic' }],
    claims,
  });
  const ready = await untilReady();
  t.same([ready.status?.initializers, conditionOf(ready, 'APIBindingsInitialized')?.status], [undefined, 'True']);
  t.equal((await client.get(BINDING)).status?.phase, 'Bound');
  t.same(await answers(), [
    ['configmaps', 'Accepted', { matchAll: true }],
    ['secrets', 'Accepted', defaultSelector],
  ]);

  await unbind(tenant, exported);
  await reconcile();
  t.notOk(await exists(tenant, BINDING), 'a cluster that is Ready may leave');

  const spec = { defaultAPIBindings, defaultAPIBindingLifecycle: 'Maintain' };
  const always = await createWorkspaceType(world, { name: 'always', initializer: false, spec });
  await becomeNew({ spec: { terminators: [always.id] } });
  await untilReady();
  t.notOk(await exists(tenant, BINDING), 'a terminator brings no bindings');
  await becomeNew({ spec: { initializers: [always.id] } });
  await untilReady();
  await unbind(tenant, exported);
  await reconcile();
  t.notOk(await exists(tenant, BINDING), "an initializer's type maintains nothing in a cluster that is Ready");

  await becomeNew({ annotations: { 'internal.tenancy.kcp.io/type': always.id } });
  await untilReady();
  await untilTrue(tenant, CLUSTER, 'APIBindingsReconciled');
  await answer(tenant, exported, [{ resource: 'configmaps', state: 'Rejected' }]);
  const added = { op: 'add', path: '/spec/permissionClaims/-', value: { resource: 'services', verbs: ['get'] } };
  await world.home.client.patch(`${API_EXPORTS}/standard`, [added]);
  await untilObject(client, BINDING, (binding) => JSON.stringify(binding.spec).includes('services'));
  t.same(
    await answers(),
    [
      ['configmaps', 'Rejected', { matchAll: true }],
      ['services', 'Accepted', { matchAll: true }],
    ],
    "Maintain accepts new claims, and keeps the tenant's decisions",
  );

  await client.patch(BINDING, { metadata: { annotations: null }, spec: { permissionClaims: [] } });
  await reconcile();
  await reconcile();
  t.same((await client.get(BINDING)).spec!.permissionClaims ?? [], [], 'a hand-written binding gets no answers');
}
