// kubectl resolves `role` or `deploy` by the order of discovery, so that order decides what a command deletes.
import t, { type Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, crdManifest, createCrd, type Kind, untilServed } from '../support/kinds.ts';
import { kubectlOn } from '../support/kubectl.ts';
import { warning } from '../support/messages.ts';
import { createWhenServed, type Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { formsAgree, groupVersionsOf } from './discovering.ts';
import { holds, warningsOf } from './stage.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const ROLES = '/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles';
const MEMBERS_API = 'wildgate.dev/v1alpha1';
const cloudRoles: Kind = { group: 'iam.aws.upbound.io', kind: 'Role' };

const create = ({ client }: Workspace, kind: Kind, name: string) =>
  createWhenServed(client, collectionOf(kind, 'default'), {
    apiVersion: `${kind.group}/v1`,
    kind: kind.kind,
    metadata: { name },
  });

async function installWithShortName(workspace: Workspace, kind: Kind, shortName: string) {
  const crd = crdManifest(kind);
  await workspace.client.create(CRDS, {
    ...crd,
    spec: { ...crd.spec, names: { ...crd.spec.names, shortNames: [shortName] } },
  });
  await untilServed(workspace, kind);
}

/** Gives a workspace an RBAC Role and a cloud Role of one name, and asserts that `deleteRole` takes only the first. */
async function deletesRbacRole(t: Test, workspace: Workspace, name: string, deleteRole: () => Promise<unknown>) {
  await workspace.client.create(ROLES, { metadata: { name } });
  await create(workspace, cloudRoles, name);
  await deleteRole();
  const [rbac, cloud] = [`${ROLES}/${name}`, `${collectionOf(cloudRoles, 'default')}/${name}`];
  t.same(
    { rbac: await holds(workspace, rbac), cloud: await holds(workspace, cloud) },
    { rbac: false, cloud: true },
    name,
  );
}

if (backends.includes('fleet')) {
  await t.test("a fleet's root", async (t) => {
    const world = await startWorld(t, 'fleet');
    const { home } = world;
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const gateway = await startGateway(t, world, { manageFleet: false });
    const kubectlAt = async (path: string) => kubectlOn(t, world, await gateway.kubeconfig(path));
    const ferns: Kind = { group: 'early.wildgate.dev', kind: 'Fern' };
    const vaults: Kind = { group: 'late.wildgate.dev', kind: 'Vault' };
    await Promise.all([
      createCrd(alpha, cloudRoles),
      createCrd(alpha, { group: 'acme.example.com', kind: 'Deployment' }),
      createCrd(beta, { group: 'aaa.example.com', kind: 'Member' }),
      createCrd(home, ferns),
      createCrd(beta, { ...ferns, versions: ['v1', 'v2'] }),
      installWithShortName(home, vaults, 'vt'),
    ]);
    const deployment = {
      metadata: { name: 'web' },
      spec: {
        selector: { matchLabels: { a: 'b' } },
        template: { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'c', image: 'i' }] } },
      },
    };
    await alpha.client.create('/apis/apps/v1/namespaces/default/deployments', deployment);
    await create(home, vaults, 'strong');

    await t.test(
      "home's groups and versions come first and in its order, then the gateway's, then the members'",
      async (t) => {
        const ofHome = await groupVersionsOf(home.client);
        const expected = [
          ...ofHome.flatMap((each) => (each === 'early.wildgate.dev/v1' ? [each, 'early.wildgate.dev/v2'] : each)),
          MEMBERS_API,
          'acme.example.com/v1',
          'iam.aws.upbound.io/v1',
          'aaa.example.com/v1',
        ];
        for (const view of ['/clusters/*', '/flat']) {
          const client = await gateway.client(view);
          t.same(await groupVersionsOf(client), expected, view);
          await formsAgree(t, client);
          t.same(await groupVersionsOf(client), expected, 'also after each group version has been read');
        }
      },
    );

    await t.test("a member's own view has that member's order", async (t) => {
      for (const { id, client: direct } of [alpha, beta]) {
        const client = await gateway.client(`/clusters/${id}`);
        await formsAgree(t, client);
        t.same(await groupVersionsOf(client), await groupVersionsOf(direct), id);
      }
    });

    await t.test('kubectl takes role and deployments for the built-in kinds, on every view', async (t) => {
      const views = [
        ['/clusters/alpha', 'default'],
        ['/clusters/*', 'default'],
        ['/flat', 'alpha--default'],
      ];
      for (const [index, [view, namespace]] of views.entries()) {
        const kubectl = await kubectlAt(view!);
        await deletesRbacRole(t, alpha, `deployer-${index}`, () =>
          kubectl(`delete role deployer-${index} -n ${namespace}`),
        );
        t.equal(await kubectl(`get deployments -n ${namespace} -o name`), 'deployment.apps/web\n', view);
      }
    });

    await t.test("a member cannot take a name through an early group of home's, or by a singular", async (t) => {
      await Promise.all([
        createCrd(beta, { group: ferns.group, kind: 'Vault' }),
        installWithShortName(beta, { group: ferns.group, kind: 'Vent' }, 'vt'),
        createCrd(beta, { group: 'zzz.example.com', kind: 'Deploy' }),
      ]);
      const client = await gateway.client('/clusters/*');
      const warnings = await eventually(async () => {
        const text = warningsOf(await client.request('GET', '/apis'));
        return text.split('\n').length === 2 && text;
      });
      const leftOut = (resource: string, name: string, owner: string) =>
        warning(
          `${resource} of workspace beta is left out of discovery: it would take the name "${name}" from ${owner}. ` +
            'Install its CRD in home too, or use /clusters/<workspace>.',
        );
      t.strictSame(warnings.split('\n').sort(), [
        leftOut('deploys.zzz.example.com', 'deploy', 'deployments.apps'),
        leftOut('vaults.early.wildgate.dev', 'vaults', 'vaults.late.wildgate.dev'),
      ]);
      await formsAgree(t, client);

      const kubectl = await kubectlAt('/clusters/*');
      t.equal(await kubectl('get deploy -o name'), 'deployment.apps/web\n');
      for (const name of ['vault', 'vaults', 'vt'])
        t.equal(await kubectl(`get ${name} -o name`), 'vault.late.wildgate.dev/strong\n', name);
      t.equal(await kubectl('get vents -o name'), '', 'one that only shares a short name is still there');
      t.same((await client.get(`/apis/${ferns.group}/v1/vaults`)).items, [], 'and the others are served by URL');
    });
  });
}

for (const backend of backends) {
  await t.test(`on ${backend}, an export's own kinds come after the built-in ones that it claims`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const alpha = world.tenants[0]!;
    const gateway = await startGateway(t, world);
    const claims = [{ group: 'rbac.authorization.k8s.io', resource: 'roles' }];
    const exported = await createExport(world, { name: 'cloud', kinds: [cloudRoles], claims });
    await bind(alpha, exported);

    const views = [
      [`/clusters/${alpha.id}`, 'default'],
      ['/clusters/*', 'default'],
      ['/flat', `${alpha.id}--default`],
    ];
    for (const [index, [view, namespace]] of views.entries()) {
      const client = await gateway.client(exported.endpoint + view);
      await eventually(() => client.get(ROLES.replace('default', namespace!)));
      await eventually(async () => (await groupVersionsOf(client)).includes(`${cloudRoles.group}/v1`));
      await formsAgree(t, client);
      const kubectl = await kubectlOn(t, world, await gateway.kubeconfig(exported.endpoint + view));
      const name = `deployer-${index}`;
      await deletesRbacRole(t, alpha, name, async () => {
        await eventually(() => client.get(`${ROLES.replace('default', namespace!)}/${name}`));
        await kubectl(`delete role ${name} -n ${namespace} --wait=false`);
      });
    }
  });
}
