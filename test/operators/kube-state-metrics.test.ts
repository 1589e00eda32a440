// kube-state-metrics, as one copy on the flat view.
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { backends } from '../support/world.ts';
import { core, DEPLOYMENTS, podsOf } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('kube-state-metrics');

const OF_ITSELF = /="kube-state-metrics"/;

// kcp has no Deployments.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('kube-state-metrics', async (t) => {
    const stage = await publishTo(t, 'fleet', 'kube-state-metrics', `-f ${manifests}`);
    const { home, tenants } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'flat kube-state-metrics');

    for (const [index, workspace] of [home, ...tenants].entries()) {
      const { client } = workspace;
      await client.create(DEPLOYMENTS, { metadata: { name: 'web' }, spec: { replicas: index, ...podsOf('web') } });
      await client.create(core('secrets'), { metadata: { name: markOf(workspace) } });
    }
    const strays = await stage.watchForStrays();
    const [port, ownPort] = [await freePort(t), await freePort(t)];
    const addresses = `--host=127.0.0.1 --port=${port} --telemetry-host=127.0.0.1 --telemetry-port=${ownPort}`;
    await stage.startPod('kube-state-metrics', { program: program('kube-state-metrics'), flags: addresses.split(' ') });

    /** Waits until the metric has so many series. */
    const series = (metric: string, count: number) =>
      eventually(async () => {
        const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
        const lines = text.split('\n').filter((line) => line.startsWith(`${metric}{`) && !OF_ITSELF.test(line));
        if (lines.length !== count) throw new Error(`It has ${lines.join(', ')}`);
        return lines.map((line) => line.slice(metric.length)).sort();
      });

    await t.test('equal names get a series each, which follows its object', async (t) => {
      const [ofAlpha, ofBeta] = tenants.map(({ id }) => `{namespace="${id}--default",deployment="web"}`);
      t.strictSame(await series('kube_deployment_spec_replicas', 2), [`${ofAlpha} 1`, `${ofBeta} 2`]);
      await alpha.client.delete(`${DEPLOYMENTS}/web`);
      t.strictSame(await series('kube_deployment_spec_replicas', 1), [`${ofBeta} 2`]);
    });

    await t.test("it does not see the provider's Secrets outside its own namespace", async (t) => {
      t.strictSame(
        await series('kube_secret_info', 2),
        tenants.map((tenant) => `{namespace="${tenant.id}--default",secret="${markOf(tenant)}"} 1`),
      );
    });

    await t.test("a tenant cannot make a series under another's or the provider's names", async (t) => {
      await alpha.client.create('/api/v1/namespaces', { metadata: { name: `${beta.id}--default` } });
      for (const namespace of [`${beta.id}--default`, 'kube-system'])
        await alpha.client.create(core('services', namespace), {
          metadata: { name: 'forged' },
          spec: { type: 'ExternalName', externalName: 'example.com' },
        });
      t.strictSame(
        (await series('kube_service_spec_type', 4)).flatMap(
          (line) => /namespace="(.*?)",service="forged"/.exec(line)?.[1] ?? [],
        ),
        ['alpha--beta--default', 'alpha--kube-system'],
      );
    });

    await t.test('it may write nothing, so a tenant gets nothing from it', async (t) => {
      const { spec } = await home.client.get('/apis/apis.kcp.io/v1alpha2/apiexports/kube-state-metrics');
      t.strictSame(new Set(spec.permissionClaims.flatMap(({ verbs }) => verbs)), new Set(['list', 'watch']));
    });

    t.strictSame(
      await strays(),
      ['alpha: namespaces /beta--default has beta--', 'alpha: services beta--default/forged has beta--'],
      'only what the test forged is out of place',
    );
  });
