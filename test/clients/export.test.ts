import t, { type Test } from 'tap';
import { API_BINDINGS, bind, createExport, type Export } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { widgets } from '../support/kinds.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { testKubectlOnWidgets } from './kubectl.ts';
import { assertBothEvents, assertCached, cacheKey, LEASE, startReplica, testPainters } from './painters.ts';
import { assertCoated, gadgets, untilGone, Widget } from './painting.ts';
import { testWith } from './program.ts';

const CLAIMS = [{ resource: 'configmaps' }, { resource: 'events' }];

/** Binds a tenant for no longer than the test, and gives the way to unbind it sooner. */
async function join(t: Test, tenant: Workspace, exported: Export): Promise<() => Promise<void>> {
  const binding = `${API_BINDINGS}/${exported.name}`;
  async function leave(): Promise<void> {
    await tenant.client.request('DELETE', binding);
    await untilGone(tenant, binding);
  }
  t.teardown(leave);
  await bind(tenant, exported);
  return leave;
}

for (const backend of backends) {
  await t.test(`an export on ${backend} that claims neither namespaces nor CRDs`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 3 });
    const [alpha, beta, latecomer] = world.tenants as [Workspace, Workspace, Workspace];
    const gateway = await startGateway(t, world);
    const exported = await createExport(world, { kinds: [widgets, gadgets], claims: CLAIMS });
    await Promise.all([bind(alpha, exported), bind(beta, exported)]);
    const flat = await gateway.kubeconfig(`${exported.endpoint}/flat`);

    await testPainters(t, world, flat);
    await testKubectlOnWidgets(t, world, flat);

    await testWith(t, 'controller-runtime', 'keeps one leader while members come and go', async (t, program) => {
      const twins = await Widget.twins(t, world.tenants, 'shared');
      const lease = await world.home.client.watch(LEASE.replace('/painter', '?fieldSelector=metadata.name=painter'));
      t.teardown(() => lease.close());
      const replicas = [await startReplica(t, world, program, flat), await startReplica(t, world, program, flat)];
      const assertBothHold = (held: Widget[]) =>
        Promise.all(replicas.map((replica) => assertCached(t, replica, held.map(cacheKey))));
      for (const widget of twins) await widget.untilPainted();
      await assertBothHold(twins);

      const leave = await join(t, latecomer, exported);
      const third = await Widget.create(t, latecomer, 'shared', 'yellow');
      await assertBothEvents(t, third);
      await assertBothHold([...twins, third]);

      await leave();
      await assertBothHold(twins);
      await twins[0].recolour('green');
      await assertCoated(t, twins[0]);

      const renewalsSoFar = new Set(lease.events);
      await lease.next((event) => !renewalsSoFar.has(event));
      t.equal(new Set(lease.events.map(({ object }) => object.spec?.holderIdentity)).size, 1, 'the Lease never moved');
      const outputs = await Promise.all(replicas.map((replica) => replica.output()));
      t.equal(outputs.filter((output) => output.includes('Starting workers')).length, 1, 'one replica reconciled');
    });

    await testWith(t, 'controller-runtime', 'reconciles on the wildcard, in a new tenant too', async (t, program) => {
      // Equal names would collide in the client's cache on this view.
      const early = [await Widget.create(t, alpha, 'first', 'red'), await Widget.create(t, beta, 'second', 'blue')];
      await startReplica(t, world, program, await gateway.kubeconfig(`${exported.endpoint}/clusters/%2A`));
      for (const widget of early) await assertCoated(t, widget);

      await join(t, latecomer, exported);
      const late = await Widget.create(t, latecomer, 'third', 'yellow');
      await assertCoated(t, late);

      for (const widget of [...early, late]) {
        await assertBothEvents(t, widget);
        await widget.delete();
        await untilGone(widget.tenant, widget.coatPath);
      }
      t.ok((await world.home.client.get(LEASE)).spec?.holderIdentity, 'it holds a Lease in home');
    });
  });
}
