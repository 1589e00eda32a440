// The annotation that chooses a workspace must leave no trace in what server-side apply records.
import t from 'tap';
import { mediaTypes } from '../../lib/kube/body.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { kubectlOn } from '../support/kubectl.ts';
import type { KubeObject } from '../support/objects.ts';
import { backends, startWorld } from '../support/world.ts';
import { CLUSTER, CONFIG_MAPS, configMap } from './stage.ts';

const shelves: Kind = { group: 'apply.wildgate.dev', kind: 'Shelf' };

const applyAs = (client: Client, manager: string, path: string, body: object) =>
  client.request('PATCH', `${path}?fieldManager=${manager}`, { body, headers: { 'content-type': mediaTypes.apply } });

const ownersOf = ({ metadata }: KubeObject) =>
  (metadata as unknown as { managedFields: { manager: string; fieldsV1: object }[] }).managedFields
    .map(({ manager, fieldsV1 }) => ({ manager, fieldsV1 }))
    .sort((a, b) => a.manager.localeCompare(b.manager));

for (const backend of backends) {
  await t.test(`server-side apply on ${backend}`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const alpha = world.tenants[0]!;
    const gateway = await startGateway(t, world);
    await createCrd(alpha, shelves);
    const wildcard = await gateway.client('/clusters/*');
    const shelf = (name: string, metadata: object, spec: object) => ({
      apiVersion: `${shelves.group}/v1`,
      kind: shelves.kind,
      metadata: { name, ...metadata },
      spec,
    });
    const kinds = [
      ['a ConfigMap', CONFIG_MAPS, configMap],
      ['a custom object', collectionOf(shelves, 'default'), shelf],
    ] as const;

    for (const [title, collection, manifest] of kinds) {
      await t.test(`two appliers share ${title} as they do without the gateway`, async (t) => {
        const applyBoth = async (client: Client, name: string, metadata: object) => [
          (await applyAs(client, 'first', `${collection}/${name}`, manifest(name, metadata, { a: '1' }))).status,
          (await applyAs(client, 'second', `${collection}/${name}`, manifest(name, metadata, { b: '2' }))).status,
        ];
        await eventually(async () => (await applyBoth(alpha.client, 'direct', {}))[1] === 200);
        t.same(await applyBoth(wildcard, 'chosen', { annotations: { [CLUSTER]: alpha.id } }), [201, 200]);
        const stored = await alpha.client.get(`${collection}/chosen`);
        t.strictSame(ownersOf(stored), ownersOf(await alpha.client.get(`${collection}/direct`)));

        t.same(await applyBoth(wildcard, 'chosen', { annotations: { [CLUSTER]: alpha.path } }), [200, 200]);
        const read = await wildcard.get(`${collection}/chosen`, { headers: { 'x-kubernetes-cluster': alpha.id } });
        await wildcard.replace(`${collection}/chosen`, read);
        await wildcard.patch(`${collection}/chosen`, { metadata: { annotations: read.metadata.annotations } });
        t.strictSame(await alpha.client.get(`${collection}/chosen`), stored, 'and sending it again writes nothing');
      });
    }

    await t.test('kubectl diff finds nothing after kubectl apply', async (t) => {
      // On kcp, the root's wildcard reads only home.
      const view = backend === 'fleet' ? '/clusters/*' : `/clusters/${alpha.id}`;
      const kubectl = await kubectlOn(t, world, await gateway.kubeconfig(view));
      const manifest = configMap('applied', { annotations: { [CLUSTER]: alpha.id } }, { a: '1' });
      await kubectl('apply --server-side -f -', manifest);
      t.equal(await kubectl('diff --server-side --show-managed-fields -f -', manifest), '');
      const owners = ownersOf(await alpha.client.get(`${CONFIG_MAPS}/applied`));
      t.strictSame(owners, [{ manager: 'kubectl', fieldsV1: { 'f:data': { 'f:a': {} } } }]);
    });

    await t.test("an applier that takes over on an export's flat view owns no annotations", async (t) => {
      const exported = await createExport(world, { kinds: [], claims: [{ resource: 'configmaps' }] });
      await bind(alpha, exported);
      const flat = await gateway.client(`${exported.endpoint}/flat`);
      const path = `/api/v1/namespaces/${alpha.id}--default/configmaps/claimed`;
      const body = configMap('claimed', { annotations: { [CLUSTER]: alpha.id } }, { a: '1' });
      await eventually(async () => (await applyAs(flat, 'operator', path, body)).status < 300);
      t.notMatch(JSON.stringify(ownersOf(await alpha.client.get(`${CONFIG_MAPS}/claimed`))), /f:annotations/);
    });
  });
}
