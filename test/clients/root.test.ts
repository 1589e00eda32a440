// Only a fleet's root has several members, and only its clusters run workloads.
import t from 'tap';
import { startGateway } from '../support/gateway.ts';
import { createCrd, widgets } from '../support/kinds.ts';
import { startWorld } from '../support/world.ts';
import { testControllerManager } from './controller-manager.ts';
import { testHelm } from './helm.ts';
import { testKubectlCanI, testKubectlOnDeployments, testKubectlOnWidgets } from './kubectl.ts';
import { testPainters } from './painters.ts';
import { gadgets } from './painting.ts';
import { testPrometheus } from './prometheus.ts';

await t.test('the root of a fleet', async (t) => {
  const world = await startWorld(t, 'fleet');
  const { home, tenants } = world;
  const gateway = await startGateway(t, world, { flat: { placement: { 'gadgets.example.wildgate.dev': 'members' } } });
  for (const workspace of [home, ...tenants]) for (const kind of [widgets, gadgets]) await createCrd(workspace, kind);
  const flat = await gateway.kubeconfig('/flat');

  await testPainters(t, world, flat);
  await testKubectlOnWidgets(t, world, flat);
  await testKubectlOnDeployments(t, world, flat);
  await testKubectlCanI(t, world, await gateway.kubeconfig('/flat', { as: 'alice' }));
  await testHelm(t, world, gateway);
  await testPrometheus(t, world, gateway);
  await testControllerManager(t, world, flat);
});
