// External Secrets, as a copy for each tenant, with its webhook. Its stores are Kubernetes itself, so no cloud is asked.
import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { rule } from '../auth/accounts.ts';
import { allow } from '../support/rbac.ts';
import { scratchFolder } from '../support/scratch.ts';
import { untilObject } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { renderChart, webhookCertificate } from './inputs.ts';
import { TOKEN_FOLDER } from './kubelet.ts';
import { addNamespace, core, createSoon, secretIn } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('external-secrets');

const NAME = 'external-secrets';
const API = '/apis/external-secrets.io/v1';
const EXTERNAL = `${API}/namespaces/default/externalsecrets`;

const object = (kind: string, name: string, spec: object) => ({
  apiVersion: 'external-secrets.io/v1',
  kind,
  metadata: { name },
  spec,
});

const external = (name: string, kind: string, store: string) =>
  object('ExternalSecret', name, { secretStoreRef: { kind, name: store }, dataFrom: [{ extract: { key: 'db' } }] });

/** The module's chart lacks an optional subchart, and Helm refuses it for that. */
async function chartWithoutSubcharts(dir: string): Promise<string> {
  await cp(join(manifests, NAME), dir, { recursive: true });
  const file = join(dir, 'Chart.yaml');
  await writeFile(file, stringify({ ...parse(await readFile(file, 'utf8')), dependencies: [] }));
  return dir;
}

// kcp cannot claim `serviceaccounts/token`.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('External Secrets', async (t) => {
    const source = await chartWithoutSubcharts(await scratchFolder(t));
    const values =
      '--set certController.create=false,webhook.certManager.enabled=true,webhook.certManager.cert.create=false';
    const chart = await renderChart(t, `${NAME} ${source} -n ${NAME} ${values}`);
    const certificate = await webhookCertificate(t, NAME, `${NAME}-webhook`, `${NAME}-webhook`);
    const stage = await publishTo(t, 'fleet', NAME, `-f ${chart} -f ${manifests}/bundle.yaml ${certificate}`);
    const { home, tenants, gateway } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'each');

    for (const workspace of [home, ...tenants]) {
      await addNamespace(workspace, 'vault');
      const stringData = { password: markOf(workspace) };
      await workspace.client.create(core('secrets', 'vault'), { metadata: { name: 'db' }, stringData });
    }
    await home.client.create(core('secrets', NAME), {
      metadata: { name: 'db' },
      stringData: { password: markOf(home) },
    });
    const strays = await stage.watchForStrays();

    for (const tenant of tenants) {
      const launch = { program: program(NAME), tenant };
      await stage.startPod(NAME, { ...launch, flags: [`--metrics-addr=:${await freePort(t)}`] });
      const webhookPort = await freePort(t);
      const flags = `--port=${webhookPort} --metrics-addr=:${await freePort(t)} --healthz-addr=:${await freePort(t)}`;
      await stage.startPod(`${NAME}-webhook`, { ...launch, flags: flags.split(' '), webhookPort });
    }

    await t.test("a ClusterSecretStore logs in as its own tenant's service account", async (t) => {
      for (const tenant of tenants) {
        const { client } = tenant;
        const serviceAccount = { namespace: 'vault', name: 'reader' };
        await client.create(core('serviceaccounts', 'vault'), { metadata: serviceAccount });
        await allow(tenant, 'reader', { kind: 'ServiceAccount', ...serviceAccount }, [rule('', 'secrets')]);
        const server = { url: client.target.url, caBundle: btoa(client.target.ca!) };
        const provider = { kubernetes: { remoteNamespace: 'vault', server, auth: { serviceAccount } } };
        await createSoon(tenant, `${API}/clustersecretstores`, object('ClusterSecretStore', 'vault', { provider }));
        await untilObject(
          client,
          `${API}/clustersecretstores/vault`,
          ({ status }) => status?.conditions[0].status === 'True',
        );
        await createSoon(tenant, EXTERNAL, external('db', 'ClusterSecretStore', 'vault'));
      }
      for (const tenant of tenants) t.strictSame(await secretIn(tenant, 'db'), { password: markOf(tenant) });
    });

    await t.test("the tenant's copy refuses an ExternalSecret that is not valid", async (t) => {
      const body = object('ExternalSecret', 'empty', { secretStoreRef: { name: 'vault' } });
      const answer = await alpha.client.request('POST', EXTERNAL, { body });
      t.equal(answer.status, 403);
      t.match(answer.body.message, /denied the request: either data or dataFrom should be specified$/);
    });

    /** A store whose kubeconfig names the operator's own token file. Gives the Ready condition of what reads from it. */
    async function readAsOperator(name: string, path: string, remoteNamespace: string): Promise<string> {
      const kubeconfig = stringify({
        'current-context': 'own',
        contexts: [{ name: 'own', context: { cluster: 'own', user: 'own' } }],
        clusters: [
          { name: 'own', cluster: { server: gateway.url + path, 'certificate-authority': `${TOKEN_FOLDER}/ca.crt` } },
        ],
        users: [{ name: 'own', user: { tokenFile: `${TOKEN_FOLDER}/token` } }],
      });
      const { client } = alpha;
      await client.create(core('secrets'), { metadata: { name: `${name}-login` }, stringData: { kubeconfig } });
      const provider = { kubernetes: { remoteNamespace, authRef: { name: `${name}-login`, key: 'kubeconfig' } } };
      await client.create(`${API}/namespaces/default/secretstores`, object('SecretStore', name, { provider }));
      await untilObject(client, `${API}/namespaces/default/secretstores/${name}`, ({ status }) => status?.conditions);
      await client.create(EXTERNAL, external(name, 'SecretStore', name));
      return (await untilObject(client, `${EXTERNAL}/${name}`, ({ status }) => status?.conditions)).status.conditions[0]
        .status;
    }

    await t.test("a store can use its copy's own token, which reaches only that tenant", async (t) => {
      const exported = `/services/apiexport/${home.path}/${NAME}`;
      t.equal(await readAsOperator('own', '', 'vault'), 'True');
      t.strictSame(await secretIn(alpha, 'own'), { password: markOf(alpha) });
      t.equal(await readAsOperator('other', `${exported}/clusters/${beta.id}`, 'vault'), 'False');
      t.equal(await readAsOperator('provider', '', NAME), 'False');
    });

    t.strictSame(await strays(), []);
  });
