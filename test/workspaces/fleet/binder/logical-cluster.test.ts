import t from 'tap';
import { createWorkspaceType, WORKSPACE_TYPES } from '../../../support/lifecycles.ts';
import { allow, FLEET_MEMBERS } from '../../../support/rbac.ts';
import { createWhenServed, untilObject } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import { conditionOf, EXTERNAL_URL, startBinder, untilGone, untilReason, untilTrue, upstreamOf } from './rig.ts';

const LOGICAL_CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';
const CLUSTER = `${LOGICAL_CLUSTERS}/cluster`;

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { home } = world;
const alpha = world.tenants[0]!;
const upstreams = await Promise.all([upstreamOf(home), upstreamOf(alpha)]);
let binder = startBinder(t, upstreams);

const manifest = (spec?: object, name = 'cluster') => ({
  apiVersion: 'core.kcp.io/v1alpha1',
  kind: 'LogicalCluster',
  metadata: { name },
  spec,
});
const create = (spec?: object) => createWhenServed(alpha.client, LOGICAL_CLUSTERS, manifest(spec));
const untilPhase = (phase: string) => untilObject(alpha.client, CLUSTER, ({ status }) => status?.phase === phase);
const setStatus = (status: object) => alpha.client.patch(`${CLUSTER}/status`, { status });

async function remove() {
  await alpha.client.delete(CLUSTER);
  await untilGone(alpha, CLUSTER);
}

await Promise.all(['first', 'second'].map((name) => createWorkspaceType(world, { name, terminator: true })));

await t.test('a type publishes its two lifecycle URLs', async (t) => {
  t.same((await untilTrue(home, `${WORKSPACE_TYPES}/first`, 'Ready')).status?.virtualWorkspaces, [
    { type: 'initializing', url: `${EXTERNAL_URL}/services/initializingworkspaces/home:first` },
    { type: 'terminating', url: `${EXTERNAL_URL}/services/terminatingworkspaces/home:first` },
  ]);
});

await t.test('a cluster that waits for nobody is Ready, and has no finalizer', async (t) => {
  await create();
  const ready = await untilPhase('Ready');
  t.equal(ready.metadata.finalizers, undefined);
  t.equal(ready.status?.URL, `${EXTERNAL_URL}/clusters/alpha`);
  await t.rejects(alpha.client.patch(CLUSTER, { spec: { initializers: ['home:first'] } }), /only once/);
  await t.rejects(alpha.client.create(LOGICAL_CLUSTERS, manifest({}, 'other')), /must be named cluster/);
  await remove();
  await t.rejects(alpha.client.create(LOGICAL_CLUSTERS, manifest({ initializers: ['first'] })), /should match/);
});

await t.test('a cluster is Initializing until each initializer has left, and none comes back', async (t) => {
  await create({ initializers: ['home:first', 'home:second', 'home:first'] });
  t.same((await untilPhase('Initializing')).status?.initializers, ['home:first', 'home:second']);

  await setStatus({ initializers: ['home:second'], URL: null });
  const halfway = await untilObject(alpha.client, CLUSTER, ({ status }) => status?.URL);
  t.same([halfway.status?.phase, halfway.status?.initializers], ['Initializing', ['home:second']]);
  await setStatus({ initializers: null });
  await untilPhase('Ready');

  await binder.stop();
  await setStatus({ URL: null });
  binder = startBinder(t.parent!, upstreams);
  const { status } = await untilObject(alpha.client, CLUSTER, ({ status }) => status?.URL);
  t.same([status?.phase, status?.initializers], ['Ready', undefined], 'not with the next binder either');
  await remove();
});

await t.test('a status write that races with an initializer does not bring its name back', async (t) => {
  await create({ initializers: ['home:first', 'home:second'] });
  await untilPhase('Initializing');
  const overtaken = upstreams[1].server.before(/^PUT .*logicalclusters/, () =>
    setStatus({ initializers: ['home:second'] }),
  );
  await setStatus({ URL: null });
  await overtaken;

  const { status } = await untilObject(alpha.client, CLUSTER, ({ status }) => status?.URL);
  t.same(status?.initializers, ['home:second']);
  await remove();
});

await t.test('a cluster keeps waiting for a type that it cannot use, and says why', async (t) => {
  await create({ initializers: ['home:late'] });
  const waiting = async (reason: string) => {
    const cluster = await untilReason(alpha, CLUSTER, 'InitializersValid', reason);
    t.hasStrict(cluster.status, { phase: 'Initializing', initializers: ['home:late'] });
    return conditionOf(cluster, 'InitializersValid')?.message;
  };
  t.equal(
    await waiting('WorkspaceTypeNotFound'),
    'Cluster home has no WorkspaceType "late". Create it there, or refer to another.',
  );

  await home.client.create(WORKSPACE_TYPES, {
    apiVersion: 'tenancy.kcp.io/v1alpha1',
    kind: 'WorkspaceType',
    metadata: { name: 'late' },
  });
  t.equal(
    await waiting('Forbidden'),
    'This cluster may not use WorkspaceType "late". In cluster home, give user wildgate:workspace:alpha or group wildgate:workspaces the verb use on workspacetypes.tenancy.kcp.io of that name.',
  );

  const granted = performance.now();
  const rule = {
    apiGroups: ['tenancy.kcp.io'],
    resources: ['workspacetypes'],
    resourceNames: ['late'],
    verbs: ['use'],
  };
  await allow(home, 'use-late', FLEET_MEMBERS, [rule]);
  t.equal(
    await waiting('WorkspaceTypeInvalid'),
    'WorkspaceType home:late has no initializer. Set its spec.initializer to true.',
  );
  t.ok(performance.now() - granted < 20_000, 'a denial is retried well before the 30 s recheck');

  await home.client.patch(`${WORKSPACE_TYPES}/late`, { spec: { initializer: true } });
  await untilTrue(alpha, CLUSTER, 'InitializersValid');
  await remove();
});

await t.test('a deleted cluster is Terminating until each terminator has left', async (t) => {
  await create({ terminators: ['home:first', 'home:second'] });
  await untilPhase('Ready');
  await alpha.client.delete(CLUSTER);
  t.same((await untilPhase('Terminating')).status?.terminators, ['home:first', 'home:second']);

  await setStatus({ terminators: ['home:second'], URL: null });
  const halfway = await untilObject(alpha.client, CLUSTER, ({ status }) => status?.URL);
  t.same([halfway.metadata.finalizers, halfway.status?.terminators], [['wildgate.dev/terminators'], ['home:second']]);
  await setStatus({ terminators: [] });
  await untilGone(alpha, CLUSTER);
});

await t.test(
  'a cluster that is deleted between its finalizer and its first status still gets its terminators',
  async (t) => {
    const overtaken = upstreams[1].server.before(/^PUT .*logicalclusters/, () => alpha.client.delete(CLUSTER));
    await create({ initializers: ['home:first'], terminators: ['home:second'] });
    await overtaken;
    t.same((await untilPhase('Terminating')).status?.terminators, ['home:second']);
  },
);
