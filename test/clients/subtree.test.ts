import t from 'tap';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { widgets } from '../support/kinds.ts';
import { backends, startWorld } from '../support/world.ts';
import { organizationsIn } from '../workspaces/kcp/subtree/real-kcp.ts';
import { assertCached, cacheKey, startReplica } from './painters.ts';
import { assertCoated, exists, gadgets, Widget } from './painting.ts';
import { testWith } from './program.ts';

await t.test('a subtree of kcp', { skip: !backends.includes('kcp') && 'it needs a kcp' }, async (t) => {
  const world = await startWorld(t, 'kcp', { tenants: 1 });
  const kcp = await organizationsIn(world);
  const exported = await createExport(world, { kinds: [widgets, gadgets] });
  const first = await kcp.add(kcp.org, 'first', 1);
  const second = await kcp.add(first, 'second', 0);
  const thirds = await Promise.all([0, 1].map((shard) => kcp.add(second, `third-${shard}`, shard)));
  const [tenants, sibling] = [[first, ...thirds].map(kcp.workspaceAt), kcp.workspaceAt(kcp.sibling)];
  await Promise.all([...tenants, sibling].map((tenant) => bind(tenant, exported)));

  for (const shardContext of kcp.hasShardContext ? [undefined, 'shards'] : [undefined]) {
    const mode = shardContext ? 'shard' : 'workspace';
    await testWith(t, 'controller-runtime', `reconciles equal names at any depth, by ${mode}`, async (t, program) => {
      const gateway = await startGateway(t, world, { shardContext });
      const bystander = await Widget.create(t, sibling, mode, 'grey');
      const untouched = await bystander.read();
      const painted = await Promise.all(tenants.map((tenant, index) => Widget.create(t, tenant, mode, `red-${index}`)));
      const kubeconfig = await gateway.kubeconfig(`/services/subtree/${kcp.org.path}/flat`);
      const replica = await startReplica(t, world, program, kubeconfig);
      for (const widget of painted) await assertCoated(t, widget);

      const late = kcp.workspaceAt(await kcp.add(second, `late-by-${mode}`, 1));
      await bind(late, exported);
      const newcomer = await Widget.create(t, late, mode, 'blue');
      await assertCoated(t, newcomer);
      await assertCached(t, replica, [...painted, newcomer].map(cacheKey));
      await newcomer.delete();

      t.strictSame(await bystander.read(), untouched, "the sibling organization's Widget is as it was");
      t.notOk(await exists(sibling, bystander.coatPath), 'and has no ConfigMap');
      t.notMatch(await replica.output(), sibling.id, 'nor did the controller hear of it');
      t.ok(gateway.logs.some(({ msg }) => msg === `following a subtree ${mode} by ${mode}`));
    });
  }
});
