import t from 'tap';
import { eventually } from '../../support/eventually.ts';
import { bind, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { backends, startWorld } from '../../support/world.ts';
import { stageOf, within } from '../stage.ts';
import { followsHealthAndJoins, listsMembers } from './members.ts';
import { exportsMetrics } from './metrics.ts';
import { electsOneLeaderEach, splitsMembers } from './shards.ts';
import { isolatesTenants, reloadsRules } from './traffic.ts';

for (const backend of backends) {
  await t.test(`operating a gateway on ${backend}`, async (t) => {
    const world = await startWorld(t, backend);
    const [alpha, beta] = world.tenants;
    const gateway = await startGateway(t, world, {
      workspaces: { [alpha.path]: { labels: { role: 'canary' } } },
      shardPins: { [alpha.path]: 0, [beta.id]: 1 },
    });
    const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
    await Promise.all([
      bind(alpha, exported, { claims: [] }),
      bind(beta, exported, { claims: [{ resource: 'configmaps', verbs: ['get'] }] }),
    ]);
    const stage = await stageOf(world, gateway, exported.endpoint);
    for (const tenant of world.tenants) {
      await eventually(() => stage.wildcard.get(collectionOf(widgets), within(tenant)));
      const missing = () => stage.wildcard.request('GET', `${collectionOf(widgets, 'default')}/none`, within(tenant));
      await eventually(async () => (await missing()).body.details?.name === 'none');
    }

    await t.test('the Members API lists the workspaces that the caller may see', (t) => listsMembers(t, stage));
    await t.test('each shard sees and writes only its share', (t) => splitsMembers(t, stage));
    await t.test('each shard has Leases of its own in home, under the same names', (t) =>
      electsOneLeaderEach(t, stage),
    );
    await t.test('metrics count what happened, under bounded labels', (t) => exportsMetrics(t, stage));
    if (backend !== 'fleet') return;
    await t.test('kubectl get members -w follows health, joins and leaves', (t) => followsHealthAndJoins(t, stage));
    await t.test('a mute tenant under a flood of requests holds up no other', (t) => isolatesTenants(t, stage));
    await t.test('breakers and faults follow the config file without a restart', (t) => reloadsRules(t, stage));
  });
}
