// trust-manager, as a copy for each tenant, with its webhook.
import t from 'tap';
import { createAuthority } from '../../server/certificates.ts';
import { eventually } from '../support/eventually.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { renderChart } from './inputs.ts';
import { addNamespace, core, createSoon } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('trust-manager');

const BUNDLES = '/apis/trust.cert-manager.io/v1alpha1/bundles';
const VALUES = '--set defaultPackage.enabled=false,app.webhook.tls.helmCert.enabled=true';

const bundle = (name: string, sources: object[]) => ({
  apiVersion: 'trust.cert-manager.io/v1alpha1',
  kind: 'Bundle',
  metadata: { name },
  spec: { sources, target: { configMap: { key: 'roots.pem' } } },
});

const newRoot = async (workspace: Workspace): Promise<string> => (await createAuthority(workspace.id)).cert.trim();

for (const backend of backends)
  await t.test(`trust-manager on ${backend}`, async (t) => {
    const chart = await renderChart(t, `trust-manager ${manifests}/trust-manager -n cert-manager ${VALUES}`);
    const stage = await publishTo(t, backend, 'trust-manager', `-f ${chart}`);
    const { home, tenants } = stage;
    const [alpha] = tenants;
    t.equal(stage.choice, 'each');

    const data = { pem: await newRoot(home) };
    const labels = { 'wildgate.dev/private': '' };
    await home.client.create(core('configmaps', 'cert-manager'), { metadata: { name: 'office', labels }, data });
    await home.client.create(core('secrets', 'cert-manager'), { metadata: { name: 'office' }, stringData: data });
    const strays = await stage.watchForStrays();

    for (const tenant of tenants) {
      const webhookPort = await freePort(t);
      const ports = `--webhook-port=${webhookPort} --metrics-port=${await freePort(t)} --readiness-probe-port=${await freePort(t)}`;
      await stage.startPod('trust-manager', {
        program: program('trust-manager'),
        tenant,
        flags: ports.split(' '),
        webhookPort,
      });
    }

    await t.test("a Bundle fills its own tenant's namespaces, under its real name", async (t) => {
      for (const tenant of tenants) {
        const { client } = tenant;
        const pem = await newRoot(tenant);
        await addNamespace(tenant, markOf(tenant));
        await client.create(core('secrets', 'cert-manager'), { metadata: { name: 'root' }, stringData: { pem } });
        const { metadata } = await createSoon(
          tenant,
          BUNDLES,
          bundle('roots', [{ secret: { name: 'root', key: 'pem' } }]),
        );
        for (const namespace of ['default', 'cert-manager', markOf(tenant)]) {
          const target = await eventually(() => client.get(`${core('configmaps', namespace)}/roots`));
          t.equal(target.data['roots.pem'].trim(), pem);
          t.equal(target.metadata.ownerReferences[0].uid, metadata.uid);
        }
        const { status } = await untilObject(
          client,
          `${BUNDLES}/roots`,
          ({ status }) => status?.conditions?.[0].status === 'True',
        );
        t.equal(status.conditions[0].message, 'Successfully synced Bundle to all namespaces');
      }
    });

    await t.test("the tenant's copy refuses a Bundle that is not valid", async (t) => {
      const { status, body } = await alpha.client.request('POST', BUNDLES, {
        body: bundle('loop', [{ configMap: { name: 'loop', key: 'roots.pem' } }]),
      });
      t.equal(status, 403);
      t.match(body.message, /^admission webhook "trust.cert-manager.io" denied the request: .*same source as target/);
    });

    await t.test("a Bundle cannot copy the provider's Secret or private ConfigMap", async (t) => {
      for (const kind of ['secret', 'configMap']) {
        const name = kind.toLowerCase();
        await alpha.client.create(BUNDLES, bundle(name, [{ [kind]: { name: 'office', key: 'pem' } }]));
        const { status } = await untilObject(alpha.client, `${BUNDLES}/${name}`, ({ status }) => status?.conditions);
        t.strictSame([status.conditions[0].status, status.conditions[0].reason], ['False', 'SourceNotFound']);
      }
    });

    t.strictSame(await strays(), []);
  });
