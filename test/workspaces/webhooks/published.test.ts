/** The whole path of a published operator's webhooks: from `wildgate publish`, through the copies and the relay, to its server. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import type { Webhook } from '../../../workspaces/webhooks/shapes.ts';
import { closedPort, doctor, finds } from '../../cli/doctor/run-doctor.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import type { Workspace } from '../../support/workspace.ts';
import { backends, startWorld } from '../../support/world.ts';
import { gearRelease, GROUP, GUARD, startGearOperator } from './gear-operator.ts';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const SOURCE = `${CONFIGURATIONS}/gears`;

const gears = (version: string) => `/apis/${GROUP}/${version}/namespaces/default/gears`;
const gear = (version: string, name: string, spec = {}) => ({
  apiVersion: `${GROUP}/${version}`,
  kind: 'Gear',
  metadata: { name },
  spec,
});

const untilRefused = ({ client }: Workspace, name: string) =>
  eventually(async () => {
    const { body } = await client.request('POST', `${gears('v1')}?dryRun=All`, { body: gear('v1', name) });
    if (!String(body.message).endsWith(`it is ${name}`)) throw new Error(JSON.stringify(body));
    return String(body.message);
  });

for (const backend of backends) {
  await t.test(`a published operator's webhooks on ${backend}`, async (t) => {
    const world = await startWorld(t, backend);
    const { home, tenants, dir } = world;
    const onFleet = backend === 'fleet';
    const operator = await startGearOperator(t);
    const gateway = await startGateway(t, world, { recheckSeconds: 1 });
    const kubectl = await kubectlOn(t, world, world.kubeconfig);
    const endpoint = `/services/apiexport/${home.path}/gears`;
    const copyName = `wildgate.${home.id}.gears`;
    const copy = `${CONFIGURATIONS}/${copyName}`;
    const holders = onFleet ? tenants : [home];
    await writeFile(join(dir, 'operator.crt'), operator.ca);

    async function publish(release: 1 | 2, flags = ''): Promise<void> {
      await writeFile(join(dir, 'release.json'), JSON.stringify(gearRelease(release)));
      const printed = await wildgateIn(t, dir).output(
        `publish -f release.json --name gears --workspace ${home.path} --state-dir ${gateway.stateDir} ` +
          `--webhook-url ${operator.url} --webhook-ca-file operator.crt${flags}`,
      );
      const file = join(dir, `published-${release}.yaml`);
      await writeFile(file, printed);
      await eventually(() => home.client.get(API_EXPORTS));
      await eventually(() => kubectl(`apply --server-side -f ${file}`));
    }

    await publish(1);
    const exported = { name: 'gears', kinds: [{ group: GROUP, kind: 'Gear' }], claims: [], home, endpoint };
    await Promise.all(tenants.map((tenant) => bind(tenant, exported)));

    await t.test("the webhook and the policy judge each tenant's objects, once", async (t) => {
      for (const [size, tenant] of tenants.entries()) {
        t.equal(await untilRefused(tenant, 'bent'), `admission webhook "${GUARD}" denied the request: it is bent`);
        t.match(await untilRefused(tenant, 'rusty'), /ValidatingAdmissionPolicy .* denied request: it is rusty$/);
        await tenant.client.create(gears('v1'), gear('v1', 'old', { size }));
      }
      t.strictSame(
        operator.reviewed.filter((name) => name.endsWith('/old')),
        tenants.map(({ id }) => `${id}--default/old`),
      );
    });

    await t.test('after an upgrade that adds a version, old and new objects read in both', async (t) => {
      await publish(2, ' --previous published-1.yaml');
      for (const [size, { client }] of tenants.entries()) {
        await eventually(() => client.create(gears('v2'), gear('v2', 'new', { teeth: 40 })));
        const specsIn = async (version: string) =>
          (await eventually(() => client.get(gears(version)))).items.map(({ spec }) => spec);
        t.strictSame(await specsIn('v1'), [{ size: 40 }, { size }]);
        t.strictSame(await specsIn('v2'), [{ teeth: 40 }, { teeth: size }]);
      }
    });

    await t.test('a replica with another URL leaves the copies alone', async (t) => {
      const versions = () =>
        Promise.all(holders.map(async ({ client }) => (await client.get(copy)).metadata.resourceVersion));
      const before = await versions();
      const replica = await startGateway(t, world, { externalUrl: await closedPort(t) });
      await finds(t, () => doctor(world, endpoint), []);
      t.strictSame(await versions(), before);
      await replica.close();
    });

    const inEach = (workspaces: Workspace[], code: string, object: string) =>
      workspaces.map(({ path }) => `${code} in ${path}: ${object}`);
    const setAddress = (clientConfig: Webhook['clientConfig']) =>
      home.client.patch(SOURCE, [{ op: 'replace', path: '/webhooks/0/clientConfig', value: clientConfig }]);

    await t.test(
      'the doctor names a provider that is not relayed, and each fault between gateway and operator',
      async (t) => {
        await finds(
          t,
          () => doctor(world, endpoint, { webhookWorkspaces: [] }),
          inEach([home], 'webhooks-not-relayed', 'APIExport gears'),
        );

        const url = `${operator.url}/validate`;
        const failed = inEach(tenants, 'relay-call-failed', `webhook ${GUARD}`);
        await setAddress({ url, caBundle: btoa('\n') });
        await finds(t, () => doctor(world, endpoint), [
          ...failed,
          ...inEach([home], 'webhook-source-invalid', `ValidatingWebhookConfiguration gears, webhook ${GUARD}`),
        ]);
        await setAddress({ url, caBundle: btoa(home.client.target.ca!) });
        t.match((await finds(t, () => doctor(world, endpoint), failed)).findings[0]?.fix, /^Make the caBundle/);
        await setAddress({ url: await closedPort(t), caBundle: btoa(operator.ca) });
        await eventually(async () =>
          (await doctor(world, endpoint)).findings[0]?.fix.startsWith("Start the operator's"),
        );
        await setAddress({ url, caBundle: btoa(operator.ca) });
      },
    );

    await t.test('without the gateway, the doctor names that hop and the copies that have gone stale', async (t) => {
      await gateway.close();
      await home.client.patch(SOURCE, [{ op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 5 }]);
      const { findings } = await finds(t, () => doctor(world, endpoint), [
        ...inEach(holders, 'webhook-copy-stale', `ValidatingWebhookConfiguration ${copyName}`),
        ...inEach(tenants, 'relay-unreachable', `webhook ${GUARD}`),
        ...inEach(tenants, 'relay-unreachable', `conversion webhook of gears.${GROUP}`),
      ]);
      const [webhook] = (await holders[0]!.client.get(copy)).webhooks as Webhook[];
      t.notOk(
        JSON.stringify(findings).includes(webhook!.clientConfig.url!.split('/').at(-1)!),
        'no signature is printed',
      );
      await tenants[0]!.client.delete(`${API_BINDINGS}/gears?dryRun=All`);
    });

    await t.test('the copies follow a gateway to its new URL, and go with their source', async (t) => {
      const { url } = await startGateway(t, world);
      for (const { client } of holders)
        await eventually(async () =>
          ((await client.get(copy)).webhooks as Webhook[])[0]?.clientConfig.url?.startsWith(url),
        );
      await home.client.delete(SOURCE);
      for (const { client } of holders)
        t.ok(await eventually(async () => (await client.request('GET', copy)).status === 404));
    });
  });
}
