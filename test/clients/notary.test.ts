// A stock controller-runtime operator with a certificate operator's traits, from its install manifest to three tenants.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { reservePort } from '../../cli/playground/ports.ts';
import { createAuthority, issueServing } from '../../server/certificates.ts';
import { accountToken, rule, workspaceAccess } from '../auth/accounts.ts';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { allow } from '../support/rbac.ts';
import { scratchFolder } from '../support/scratch.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { testWith } from './program.ts';
import { publishOperator } from './publishing.ts';

const MANIFEST = fileURLToPath(import.meta.resolve('#package/test/clients/notary.yaml'));
const GROUP = 'notary.wildgate.dev';
const DEEDS = `/apis/${GROUP}/v1/namespaces/default/deeds`;
const SECRETS = '/api/v1/namespaces/default/secrets';
const DENIED = `admission webhook "validate.${GROUP}" denied the request`;

const object = (kind: string, name: string, spec: object) => ({
  apiVersion: `${GROUP}/v1`,
  kind,
  metadata: { name },
  spec,
});
const deed = (name: string, kind: string, seal: string) => object('Deed', name, { sealRef: { kind, name: seal } });
const secret = (name: string, key: string) => ({ metadata: { name }, stringData: { key } });

async function addSeal({ client, id }: Workspace): Promise<void> {
  await client.create(SECRETS, secret('key', `of ${id}`));
  await client.create(`/apis/${GROUP}/v1/namespaces/default/seals`, object('Seal', 'own', { secretName: 'key' }));
}

async function stampOf({ client }: Workspace, name: string, kind: string, seal: string): Promise<string> {
  await eventually(() => client.create(DEEDS, deed(name, kind, seal)));
  return atob((await eventually(() => client.get(`${SECRETS}/${name}`))).data.stamp);
}

for (const backend of backends) {
  await testWith(t, 'controller-runtime', `serves tenants once published, on ${backend}`, async (t, program) => {
    const [certificates, authority, reserved] = [
      await scratchFolder(t),
      await createAuthority('notary'),
      await reservePort(),
    ];
    t.teardown(() => reserved.release());
    const { cert, key } = await issueServing(authority, ['127.0.0.1']);
    for (const [file, text] of Object.entries({ 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.cert }))
      await writeFile(join(certificates, file), text);
    const webhook = `--webhook-url https://127.0.0.1:${reserved.port} --webhook-ca-file ${certificates}/ca.crt`;
    const { world, podOf, bind } = await publishOperator(t, backend, 'notary', `-f ${MANIFEST} ${webhook}`);
    const { home } = world;
    const [alpha, beta, gamma] = world.tenants as [Workspace, Workspace, Workspace];
    await bind([alpha, beta]);
    const pod = await podOf('notary');
    await program.start(pod.kubeconfig, 'notary', String(reserved.port), certificates);

    await home.client.create('/api/v1/namespaces/notary/secrets', secret('root', 'of home'));
    await eventually(() =>
      home.client.create(`/apis/${GROUP}/v1/clusterseals`, object('ClusterSeal', 'shared', { secretName: 'root' })),
    );

    await t.test(
      "tenants with equal names each get their own result, from their own seal and from home's",
      async (t) => {
        for (const tenant of [alpha, beta]) {
          await addSeal(tenant);
          t.equal(await stampOf(tenant, 'house', 'Seal', 'own'), `of ${tenant.id}`);
          t.equal(await stampOf(tenant, 'car', 'ClusterSeal', 'shared'), 'of home');
        }
      },
    );

    await t.test("the webhook looks things up in the tenant, and refuses in the tenant's names", async (t) => {
      const { status, body } = await alpha.client.request('POST', DEEDS, { body: deed('boat', 'Seal', 'none') });
      t.strictSame([status, body.message], [403, `${DENIED}: there is no such seal for default/boat`]);
    });

    await t.test("a tenant has no kind whose references lead into the operator's namespace", async (t) => {
      t.equal((await alpha.client.request('GET', `/apis/${GROUP}/v1/clusterseals`)).status, 404);
    });

    await t.test("a mutation is stored in real names, and alpha's approver approves in alpha only", async (t) => {
      const subject = { kind: 'ServiceAccount', namespace: 'default', name: 'clerk' };
      const mayApprove = [rule(GROUP, 'signers', 'approve')];
      await Promise.all([allow(alpha, 'approve', subject, mayApprove), allow(home, 'approve', subject, mayApprove)]);
      const verdicts = [];
      for (const tenant of [alpha, beta]) {
        await allow(tenant, 'deeds', subject, [rule(GROUP, 'deeds'), workspaceAccess]);
        const clerk = new Client({
          ...tenant.client.target,
          cert: undefined,
          key: undefined,
          token: await accountToken(tenant, 'clerk'),
        });
        t.teardown(() => clerk.close());
        const { requester } = (await eventually(() => clerk.create(DEEDS, deed('land', 'Seal', 'own')))).spec;
        t.equal(requester.username, 'system:serviceaccount:default:clerk');
        t.notMatch(JSON.stringify(requester), /--default|wildgate\.dev/);
        const headers = { 'content-type': 'application/merge-patch+json' };
        const { body } = await clerk.request('PATCH', `${DEEDS}/land`, { headers, body: { spec: { approved: true } } });
        verdicts.push(body.message ?? body.spec.approved);
      }
      t.strictSame(verdicts, [true, `${DENIED}: system:serviceaccount:default:clerk may not approve`]);
    });

    await t.test("the Pod's token reaches its export and its own namespace, and its reviews agree", async (t) => {
      const client = new Client(pod.target);
      t.teardown(() => client.close());
      await home.client.create(SECRETS, secret('private', 'of the provider'));
      const namespaces = (await client.get('/api/v1/secrets')).items.map(({ metadata }) => metadata.namespace);
      t.strictSame(new Set(namespaces), new Set(['notary', `${alpha.id}--default`, `${beta.id}--default`]));
      t.equal((await client.request('GET', `/clusters/${alpha.id}/api`)).status, 403);

      const crd = await client.get(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/deeds.${GROUP}`);
      t.equal(crd.spec.names.kind, 'Deed', 'it finds its own CRD, which home does not have');

      // biome-ignore format: a table
      const table = [
        ['secrets', `${alpha.id}--default`, true],
        ['secrets', `${gamma.id}--default`, false],
        ['secrets', 'notary', true],
        ['secrets', undefined, true],
        ['configmaps', `${alpha.id}--default`, false],
      ] as const;
      for (const [resource, namespace, expected] of table) {
        const spec = { resourceAttributes: { verb: namespace ? 'get' : 'list', resource, namespace } };
        const { status } = await client.create('/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', { spec });
        const path = namespace ? `/api/v1/namespaces/${namespace}/${resource}/key` : `/api/v1/${resource}`;
        const answer = await client.request('GET', path);
        t.strictSame([status.allowed, answer.status !== 403], [expected, expected], `${resource} in ${namespace}`);
      }
    });

    await t.test('a tenant that binds later is served too, and can leave', async (t) => {
      await bind([gamma]);
      await addSeal(gamma);
      t.equal(await stampOf(gamma, 'house', 'Seal', 'own'), `of ${gamma.id}`);
      await bind([gamma], ' --remove --yes');
      t.ok(await eventually(async () => (await gamma.client.request('GET', DEEDS)).status === 404));
    });
  });
}
