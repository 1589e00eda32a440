// Sealed Secrets, as a copy for each tenant. Each copy makes a key of its own, and kubeseal seals with it.
import { execFileSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { renderChart } from './inputs.ts';
import { core, createSoon, secretIn } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo, tools } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('sealed-secrets');

const SEALED = '/apis/bitnami.com/v1alpha1/namespaces/default/sealedsecrets';
const KEYS = `${core('secrets', 'sealed-secrets')}?labelSelector=sealedsecrets.bitnami.com/sealed-secrets-key`;

const keysOf = async ({ client }: Workspace) => (await client.get(KEYS)).items;

for (const backend of backends)
  await t.test(`Sealed Secrets on ${backend}`, async (t) => {
    const chart = await renderChart(t, `sealed-secrets ${manifests}/sealed-secrets -n sealed-secrets`);
    const stage = await publishTo(t, backend, 'sealed-secrets', `-f ${chart}`);
    const { home, tenants, world } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'each');
    const strays = await stage.watchForStrays();

    async function startCopy(tenant: Workspace) {
      const flags = [`--listen-addr=:${await freePort(t)}`, `--listen-metrics-addr=:${await freePort(t)}`];
      return stage.startPod('sealed-secrets', { program: program('sealed-secrets'), tenant, flags });
    }
    const [ofAlpha] = await Promise.all(tenants.map(startCopy));

    /** Seals with the certificate that the tenant finds in its own workspace. */
    async function seal(tenant: Workspace, name: string, scope = 'strict'): Promise<object> {
      const key = await eventually(async () => (await keysOf(tenant))[0]);
      const certificate = join(world.dir, `${tenant.id}.crt`);
      await writeFile(certificate, atob(key.data['tls.crt']));
      const metadata = { name, namespace: 'default' };
      const input = JSON.stringify({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata,
        stringData: { password: markOf(tenant) },
      });
      const flags = [`--cert=${certificate}`, `--scope=${scope}`];
      return JSON.parse(execFileSync(tools.program('kubeseal'), flags, { input, env: {}, encoding: 'utf8' }));
    }

    await t.test("a secret that is sealed for the namespace's real name opens in its tenant", async (t) => {
      for (const tenant of tenants) await createSoon(tenant, SEALED, await seal(tenant, 'db'));
      for (const tenant of tenants) t.strictSame(await secretIn(tenant, 'db'), { password: markOf(tenant) });
      t.strictSame(await keysOf(home), [], 'no key is in home');
    });

    await t.test("one tenant's cluster-wide secret does not open in another", async (t) => {
      const sealed = await seal(alpha, 'wide', 'cluster-wide');
      for (const { client } of tenants) await client.create(SEALED, sealed);
      t.strictSame(await secretIn(alpha, 'wide'), { password: markOf(alpha) });
      const { status } = await untilObject(beta.client, `${SEALED}/wide`, ({ status }) => status?.conditions);
      t.match(status.conditions, [{ type: 'Synced', status: 'False', message: 'no key could decrypt secret' }]);
      t.equal((await beta.client.request('GET', `${core('secrets')}/wide`)).status, 404);
    });

    await t.test('a copy that starts again finds its key', async (t) => {
      const sealed = await seal(alpha, 'later');
      await ofAlpha!.stop();
      await alpha.client.create(SEALED, sealed);
      await startCopy(alpha);
      t.strictSame(await secretIn(alpha, 'later'), { password: markOf(alpha) });
      t.equal((await keysOf(alpha)).length, 1);
    });

    t.strictSame(await strays(), []);
  });
