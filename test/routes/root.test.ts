// Only a fleet's root has several members, and only its clusters have Nodes.
import t from 'tap';
import { startGateway } from '../support/gateway.ts';
import { startWorld } from '../support/world.ts';
import { testBadRequests } from './bad-requests.ts';
import { testClusterAnnotations } from './cluster-annotations.ts';
import { testFlatGuard } from './flat-guard.ts';
import { testLeaving, testLiveDiscovery, testRivalKinds } from './live-discovery.ts';
import { testNamedAfterNodes } from './named-after-nodes.ts';
import { stageOf } from './stage.ts';
import { testUncertainty } from './uncertainty.ts';
import { testWorkloads } from './workloads.ts';

await t.test('the root of a fleet with nothing installed', async (t) => {
  const world = await startWorld(t, 'fleet');
  const stage = await stageOf(world, await startGateway(t, world, { manageFleet: false }), '');

  await testBadRequests(t, stage);
  await testClusterAnnotations(t, stage);
  await testLiveDiscovery(t, stage);
  await testUncertainty(t, stage);
  await testWorkloads(t, stage);
  await testFlatGuard(t, stage);
  await testNamedAfterNodes(t, stage);
  await testRivalKinds(t, stage);
  await testLeaving(t, stage);
});
