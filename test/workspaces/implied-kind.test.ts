import t from 'tap';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { createWhenServed } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

for (const backend of backends) {
  await t.test(`an export on ${backend} takes a body without a kind as kube-apiserver does`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const tenant = world.tenants[0]!;
    const gateway = await startGateway(t, world);
    const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
    await bind(tenant, exported);
    const client = await gateway.client(`${exported.endpoint}/clusters/${tenant.id}`);
    const metadata = { name: 'bare' };

    await createWhenServed(client, CONFIG_MAPS, { metadata });
    await client.replace(`${CONFIG_MAPS}/bare`, { kind: 'ConfigMap', metadata, data: { step: 'replaced' } });
    t.strictSame(
      (await tenant.client.get(`${CONFIG_MAPS}/bare`)).data,
      { step: 'replaced' },
      'a built-in kind is implied',
    );
    await t.rejects(client.create(CONFIG_MAPS, { kind: 'Secret', metadata }), { status: 400 }, 'but not corrected');
    await t.rejects(
      createWhenServed(client, collectionOf(widgets, 'default'), { metadata }),
      { status: 400 },
      'a custom kind must be stated',
    );
  });
}
