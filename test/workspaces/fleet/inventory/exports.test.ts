import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { writeKubeconfig } from '../../../../cli/playground/kubeconfig.ts';
import { eventually } from '../../../support/eventually.ts';
import { bind, createExport } from '../../../support/exports.ts';
import { startGateway } from '../../../support/gateway.ts';
import { warning } from '../../../support/messages.ts';
import { CONFIG_MAPS } from '../../../support/scripted.ts';
import { about, after, story } from '../../../support/scripted-clients.ts';
import { startWorld } from '../../../support/world.ts';

await t.test("an inventory's member binds an export, and leaves a token's watch when it stops matching", async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 1 });
  const alpha = world.tenants[0]!;
  const file = join(world.dir, 'alpha.kubeconfig');
  await writeKubeconfig(file, [alpha.cluster!]);
  const secrets = '/api/v1/namespaces/default/secrets';
  const labels = { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true', env: 'prod' };
  const add = (name: string, kubeconfig: string) =>
    world.home.client.create(secrets, { metadata: { name, labels }, stringData: { kubeconfig } });
  const sound = await readFile(file, 'utf8');
  await Promise.all([add('alpha', sound), add('bad', '{[')]);
  const inventory = [{ type: 'multicluster-runtime' as const, namespace: 'default' }];
  const gateway = await startGateway(t, world, { contexts: [], inventory });

  const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
  await bind(alpha, exported);
  const announced = gateway.logs.filter(({ msg }) => String(msg).startsWith('--manage-fleet is about to install'));
  t.strictSame(
    announced.flatMap(({ workspaces }) => workspaces),
    ['home', 'alpha'],
  );

  const inDefault = '/api/v1/namespaces/default/configmaps';
  await alpha.client.create(inDefault, { metadata: { name: 'paint' } });
  const client = await gateway.client(`${exported.endpoint}/flat`, { selector: 'env=prod' });
  const path = `${CONFIG_MAPS}?fieldSelector=metadata.name%3Dpaint`;
  const { headers, body } = await eventually(async () => {
    const answer = await client.request('GET', path);
    return answer.body.items?.length === 1 ? answer : undefined;
  });
  t.equal(headers.warning, warning("A cluster that may be a member is left out; the gateway's log names it."));

  const watch = await client.watch(after(path, body));
  await world.home.client.patch(`${secrets}/alpha`, { metadata: { labels: { env: 'dev' } } });
  await watch.next(about('paint'));
  t.strictSame([story(watch), (await client.get(path)).items], [['DELETED paint'], []]);
  t.equal((await client.request('GET', '/api/v1/namespaces/alpha--default/configmaps/paint')).status, 403);
});
