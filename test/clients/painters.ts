// What each client library must show on a flat view that serves Widgets, ConfigMaps and Events.
import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { collectionOf } from '../support/kinds.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';
import { assertCoated, exists, gadgets, untilGone, Widget } from './painting.ts';
import { type Program, type Running, testWith } from './program.ts';

export const LEASE = '/apis/coordination.k8s.io/v1/namespaces/default/leases/painter';

/** Runs each library's painter in turn, on the one URL in `kubeconfig` and the world's first two tenants. */
export async function testPainters(t: Test, world: World, kubeconfig: string): Promise<void> {
  await testControllerRuntime(t, world, kubeconfig);
  await testKopf(t, world, kubeconfig);
  await testKubeRs(t, world, kubeconfig);
  await testFabric8(t, world, kubeconfig);
  await testClientNode(t, world, kubeconfig);
}

/** Starts a replica of the Go controller. Its Lease goes with the test, so that the next need not wait it out. */
export function startReplica(t: Test, { home }: World, program: Program, kubeconfig: string): Promise<Running> {
  t.teardown(() => home.client.request('DELETE', LEASE));
  return program.start(kubeconfig, 'controller');
}

/** Waits until a replica's informers hold exactly these objects, each written `Kind namespace/name`. */
export async function assertCached(t: Test, replica: Running, expected: string[]): Promise<void> {
  await eventually(async () => {
    const held = new Set<string>();
    for (const [, change, key] of (await replica.output()).matchAll(/^(cached|evicted) (.+)$/gm)) {
      if (change === 'cached') held.add(key!);
      else held.delete(key!);
    }
    if (held.size === expected.length && expected.every((key) => held.has(key))) return true;
    throw new Error(`the cache holds [${[...held].join(', ')}], not [${expected.join(', ')}]`);
  });
  t.pass(`the cache holds exactly ${expected.length} objects`);
}

export function cacheKey({ tenant, name }: Widget): string {
  return `Widget ${tenant.id}--default/${name}`;
}

/** The Go controller sends one Event through each API, both as protobuf. */
export async function assertBothEvents(t: Test, widget: Widget): Promise<void> {
  const { name, colour } = widget;
  const subject = { namespace: 'default', name };
  const about = { involvedObject: subject, message: colour };
  t.has(await widget.untilEvent('Dried'), about, 'a core Event lands beside its subject');
  t.has(await widget.untilEvent('Painted'), { ...about, related: subject }, 'so does one of events.k8s.io');
}

function testControllerRuntime(t: Test, world: World, kubeconfig: string): Promise<void> {
  return testWith(t, 'controller-runtime', 'owns, finalizes, reports and leads', async (t, program) => {
    const twins = await Widget.twins(t, world.tenants, 'go');
    const [red, blue] = twins;
    const gadgetKeys = await Promise.all(twins.map(({ tenant }) => createGadget(t, tenant, 'go')));
    const replica = await startReplica(t, world, program, kubeconfig);

    await assertCached(t, replica, [...twins.map(cacheKey), ...gadgetKeys]);
    for (const widget of twins) await assertBothEvents(t, widget);
    await assertPaintedApart(t, world, twins);
    await assertCoatRestored(t, blue);
    t.same((await red.read()).metadata.finalizers, ['example.wildgate.dev/strip']);
    await assertStrippedAlone(t, twins);

    t.ok((await world.home.client.get(LEASE)).spec?.holderIdentity, 'it holds a Lease in home');
    for (const { tenant } of twins) t.notOk(await exists(tenant, LEASE), 'and none in a tenant');
  });
}

function testKopf(t: Test, world: World, kubeconfig: string): Promise<void> {
  return testWith(t, 'kopf', 'fires its create, update and delete handlers', async (t, program) => {
    const twins = await Widget.twins(t, world.tenants, 'python');
    const [red, blue] = twins;
    await program.start(kubeconfig);

    for (const widget of twins) {
      t.has(await widget.untilPainted(), { metadata: { finalizers: ['kopf.zalando.org/KopfFinalizerMarker'] } });
      t.has(await widget.untilEvent('Painted'), { message: widget.colour, involvedObject: { namespace: 'default' } });
    }
    await red.recolour('green');
    await red.untilPainted();
    await red.delete();
    t.has(await red.untilEvent('Stripped'), { message: 'green' });
    t.has(await blue.read(), { metadata: { deletionTimestamp: undefined }, status: { colour: 'blue' } });
  });
}

async function testKubeRs(t: Test, world: World, kubeconfig: string): Promise<void> {
  const modes = { 'paged lists': [], 'streaming lists': ['--streaming-lists'] };
  for (const [mode, args] of Object.entries(modes)) {
    await testWith(t, 'kube-rs', `runs a Controller with ${mode}`, async (t, program) => {
      const twins = await Widget.twins(t, world.tenants, 'rust');
      const controller = await program.start(kubeconfig, ...args);
      await assertPaintedApart(t, world, twins);
      await assertCoatRestored(t, twins[1]);
      t.notMatch(await controller.output(), /QueueError/, 'no list or watch failed');
    });
  }
}

function testFabric8(t: Test, world: World, kubeconfig: string): Promise<void> {
  return testWith(t, 'fabric8', 'runs an informer over a WebSocket', async (t, program) => {
    const twins = await Widget.twins(t, world.tenants, 'java');
    const painter = await program.start(kubeconfig);
    await assertPaintedApart(t, world, twins);
    await assertStrippedAlone(t, twins);
    t.equal(
      (await painter.output()).match(/WebSocket successfully opened/g)?.length,
      1,
      'one WebSocket carried it all',
    );
  });
}

function testClientNode(t: Test, world: World, kubeconfig: string): Promise<void> {
  return testWith(t, 'client-node', 'runs an informer and writes', async (t, program) => {
    const twins = await Widget.twins(t, world.tenants, 'node');
    await program.start(kubeconfig);
    await assertPaintedApart(t, world, twins);
    await assertStrippedAlone(t, twins);
  });
}

/** The first colours reach a painter by its list, and the change by its watch. */
async function assertPaintedApart(t: Test, { home }: World, twins: [Widget, Widget]): Promise<void> {
  for (const widget of twins) await assertCoated(t, widget);
  await twins[0].recolour('green');
  for (const widget of twins) await assertCoated(t, widget);
  t.notOk(await exists(home, twins[0].coatPath), 'no ConfigMap strays into home');
}

async function assertCoatRestored(t: Test, widget: Widget): Promise<void> {
  const lost = await widget.untilCoated();
  await widget.tenant.client.delete(widget.coatPath);
  t.not((await widget.untilCoated()).metadata.uid, lost.metadata.uid, 'a deleted ConfigMap is made again');
}

async function assertStrippedAlone(t: Test, [leaving, staying]: [Widget, Widget]): Promise<void> {
  const { uid } = (await staying.untilCoated()).metadata;
  await leaving.delete();
  await untilGone(leaving.tenant, leaving.coatPath);
  t.equal((await staying.untilCoated()).metadata.uid, uid, "a deleted Widget takes its ConfigMap, and not its twin's");
}

/** Gives the key that a cache on the flat view holds it under. */
async function createGadget(t: Test, { id, client }: Workspace, name: string): Promise<string> {
  await client.create(collectionOf(gadgets), { apiVersion: `${gadgets.group}/v1`, kind: 'Gadget', metadata: { name } });
  t.teardown(() => client.delete(`${collectionOf(gadgets)}/${name}`));
  return `Gadget ${id}--${name}`;
}
