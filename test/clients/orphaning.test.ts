// A real garbage collector removes the orphan finalizer within milliseconds, whether or not the binder has seen it.
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { createWhenServed, untilObject } from '../support/workspace.ts';
import { startWorld } from '../support/world.ts';
import { untilGone } from '../workspaces/fleet/binder/rig.ts';
import { testWith } from './program.ts';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

await testWith(t, 'kube-controller-manager', 'orphans a binding, and its data stays', async (t, program) => {
  const world = await startWorld(t, 'fleet', { tenants: 0 });
  const { home, kubeconfig } = world;
  let gateway = await startGateway(t, world);
  const exported = await createExport(world);
  const path = `${API_BINDINGS}/${exported.name}`;
  await bind(home, exported);
  const widget = { apiVersion: `${widgets.group}/v1`, kind: widgets.kind, metadata: { name: 'kept' } };
  const stored = await createWhenServed(home.client, collectionOf(widgets, 'default'), widget);
  await program.start(
    kubeconfig,
    `--kubeconfig=${kubeconfig}`,
    '--controllers=serviceaccount,garbagecollector',
    '--secure-port=0',
  );
  await eventually(() => home.client.get('/api/v1/namespaces/kube-system/serviceaccounts/default'));

  for (const binder of ['running', 'stopped']) {
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = await home.client.get(path);
    await home.client.create(CONFIG_MAPS, {
      metadata: { name: binder, ownerReferences: [{ apiVersion, kind, name, uid }] },
    });
    if (binder === 'stopped') await gateway.close();
    await home.client.delete(`${path}?propagationPolicy=Orphan`);
    if (binder === 'stopped') {
      await untilObject(home.client, path, ({ metadata }) => !metadata.finalizers?.includes('orphan'));
      gateway = await startGateway(t, world);
    }
    await untilGone(home, path);
    t.strictSame(
      await home.client.get(`${collectionOf(widgets, 'default')}/kept`),
      stored,
      `with the binder ${binder}`,
    );
    t.equal((await home.client.get(`${CONFIG_MAPS}/${binder}`)).metadata.ownerReferences, undefined);
    await bind(home, exported);
  }
});
