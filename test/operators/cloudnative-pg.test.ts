// CloudNativePG, as a copy for each tenant, with its webhooks. No Pod runs, so the test reports the first Job as done.
import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { backends } from '../support/world.ts';
import { inputFile, webhookCertificate } from './inputs.ts';
import { core, createSoon, secretIn } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('cloudnative-pg');

const CLUSTERS = '/apis/postgresql.cnpg.io/v1/namespaces/default/clusters';
const JOBS = '/apis/batch/v1/namespaces/default/jobs';

const cluster = (name: string, spec: object) => ({
  apiVersion: 'postgresql.cnpg.io/v1',
  kind: 'Cluster',
  metadata: { name },
  spec: { instances: 1, storage: { size: '1Gi' }, ...spec },
});

/** With this variable, the operator serves the certificate that it is given, and patches no webhook. */
async function withGivenCertificate(): Promise<string> {
  const release = await readFile(`${manifests}/cnpg-1.30.2.yaml`, 'utf8');
  const variable = '- { name: WEBHOOK_CERT_DIR, value: /run/secrets/cnpg.io/webhook }';
  return release.replace(/^( +)- name: OPERATOR_IMAGE_NAME$/m, `$1${variable}\n$&`);
}

// kcp has no Pods.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('CloudNativePG', async (t) => {
    const certificate = await webhookCertificate(
      t,
      'cnpg-system',
      'cnpg-webhook-service',
      'cnpg-webhook-cert',
      'apiserver',
    );
    const stage = await publishTo(
      t,
      'fleet',
      'cloudnative-pg',
      `-f ${await inputFile(t, await withGivenCertificate())} ${certificate}`,
    );
    const { tenants } = stage;
    const [alpha] = tenants;
    t.equal(stage.choice, 'each');
    const strays = await stage.watchForStrays();

    for (const tenant of tenants) {
      const webhookPort = await freePort(t);
      const flags = [`--webhook-port=${webhookPort}`, `--metrics-bind-address=:${await freePort(t)}`];
      await stage.startPod('cnpg-controller-manager', {
        program: program('cloudnative-pg'),
        // It looks up which architectures its image has a program for.
        files: { [`/operator/manager_${process.arch.replace('x64', 'amd64')}`]: program('cloudnative-pg') },
        tenant,
        flags,
        webhookPort,
      });
    }

    await t.test('a Cluster gets its own login, certificate and Services, all in real names', async (t) => {
      const passwords = new Set();
      for (const tenant of tenants) {
        const { spec } = await createSoon(
          tenant,
          CLUSTERS,
          cluster('db', { bootstrap: { initdb: { database: markOf(tenant) } } }),
        );
        t.equal(spec.postgresql.parameters.wal_level, 'logical', "the tenant's copy filled in defaults");
        const { uri, password } = await secretIn(tenant, 'db-app');
        t.equal(uri, `postgresql://${markOf(tenant)}:${password}@db-rw.default:5432/${markOf(tenant)}`);
        passwords.add(password);
        const served = new X509Certificate((await secretIn(tenant, 'db-server'))['tls.crt']!);
        t.equal(served.checkHost('db-rw.default.svc'), 'db-rw.default.svc');
        t.ok(served.verify(new X509Certificate((await secretIn(tenant, 'db-ca'))['ca.crt']!).publicKey));
        t.equal((await eventually(() => tenant.client.get(`${core('services')}/db-rw`))).spec.ports[0].port, 5432);
      }
      t.equal(passwords.size, 2);
    });

    await t.test("once its volume is prepared, its first instance is a Pod of the tenant's", async (t) => {
      for (const { client } of tenants) {
        await eventually(() => client.get(`${JOBS}/db-1-initdb`));
        const time = new Date().toISOString();
        const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
        await client.patch(`${core('persistentvolumeclaims')}/db-1/status`, { status: { phase: 'Bound' } });
        await client.patch(`${JOBS}/db-1-initdb/status`, {
          status: { succeeded: 1, startTime: time, completionTime: time, conditions },
        });
        const { spec } = await eventually(() => client.get(`${core('pods')}/db-1`));
        t.equal(spec.containers[0].env.find(({ name }) => name === 'NAMESPACE').value, 'default');
        t.equal(spec.volumes.find(({ name }) => name === 'pgdata').persistentVolumeClaim.claimName, 'db-1');
      }
    });

    await t.test("the tenant's copy refuses a Cluster that is not valid", async (t) => {
      const { status, body } = await alpha.client.request('POST', CLUSTERS, {
        body: cluster('bad', { maxSyncReplicas: 1 }),
      });
      t.equal(status, 422);
      t.match(body.message, /maxSyncReplicas must be lower than the number of instances/);
    });

    t.strictSame(await strays(), []);
  });
