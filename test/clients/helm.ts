// Helm puts its namespace into host names and annotations, and deletes by the names in the manifest that it stored.
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import type { TestGateway } from '../support/gateway.ts';
import { kubectlOn } from '../support/kubectl.ts';
import { scratchFolder } from '../support/scratch.ts';
import type { World } from '../support/world.ts';
import { exists } from './painting.ts';
import { testWith } from './program.ts';

const CHART = fileURLToPath(import.meta.resolve('#package/test/clients/chart'));
const BINDING = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/shop';
const mapIn = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps/shop`;
const deploymentIn = (namespace: string) => `/apis/apps/v1/namespaces/${namespace}/deployments/shop`;

export function testHelm(t: Test, world: World, gateway: TestGateway): Promise<void> {
  return testWith(t, 'helm', 'installs what it means, or is refused', async (t, { command: [program] }) => {
    const [{ home }, alpha] = [world, world.tenants[0]!];
    const HOME = await scratchFolder(t);
    const helm = async (KUBECONFIG: string, line: string) =>
      (await promisify(execFile)(program!, line.split(' '), { env: { HOME, KUBECONFIG } })).stdout;
    const strict = await gateway.kubeconfig('/flat', { strict: true });
    const withProfile = await gateway.kubeconfig('/flat', { strict: true, profile: 'helm' });
    for (const name of ['refused', 'shop', 'twin'])
      for (const { client } of [home, alpha]) await client.create('/api/v1/namespaces', { metadata: { name } });

    await t.test('without a profile, no flat name is stored', async (t) => {
      await t.rejects(helm(strict, `install shop ${CHART} -n alpha--refused`), /store the flat name "alpha--refused"/);
      t.notOk(await exists(alpha, mapIn('refused')));
    });

    await t.test('with its profile, the tenant gets its own names, and a second apply changes nothing', async (t) => {
      await helm(withProfile, `install shop ${CHART} -n alpha--shop`);
      const stored = () => Promise.all([alpha.client.get(mapIn('shop')), alpha.client.get(deploymentIn('shop'))]);
      const [map, deployment] = await stored();
      t.strictSame(map.data, { database: 'db.shop.svc' });
      t.equal(map.metadata.annotations?.['meta.helm.sh/release-namespace'], 'shop');
      t.strictSame(deployment.spec.template.spec.containers[0].env, [
        { name: 'DATABASE', value: 'db.shop.svc.cluster.local' },
      ]);
      await helm(withProfile, `upgrade shop ${CHART} -n alpha--shop`);
      t.strictSame(await stored(), [map, deployment]);

      const [kubectl, manifest] = [await kubectlOn(t, world, withProfile), join(HOME, 'shop.yaml')];
      await writeFile(manifest, await helm(withProfile, `template shop ${CHART} -n alpha--shop`));
      await kubectl(`apply -f ${manifest}`);
      t.equal(await kubectl(`apply -f ${manifest}`), 'configmap/shop unchanged\ndeployment.apps/shop unchanged\n');
    });

    await t.test('its ClusterRoleBinding does not land in home, whatever the token', async (t) => {
      const upgrade = `upgrade shop ${CHART} -n alpha--shop --set clusterWide=true`;
      for (const token of [withProfile, await gateway.kubeconfig('/flat', { profile: 'helm' })])
        await t.rejects(helm(token, upgrade), /wildgate each/);
      t.notOk(await exists(home, BINDING));
    });

    await t.test(
      "uninstalling a member's own release leaves home's twin alone, and says why it cannot go on",
      async (t) => {
        for (const { id } of [home, alpha])
          await helm(await gateway.kubeconfig(`/clusters/${id}`), `install shop ${CHART} -n twin`);
        await t.rejects(helm(strict, 'uninstall shop -n alpha--twin'), /the token is strict.*would change home/);
        for (const workspace of [home, alpha])
          for (const path of [mapIn('twin'), deploymentIn('twin')]) t.ok(await exists(workspace, path));
      },
    );
  });
}
