// Argo CD's core install, as a copy for each tenant: the application controller, the repository server and Redis.
import { execFileSync } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { inputFile } from './inputs.ts';
import { core, createSoon } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo, type Stage } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('argo-cd');

const ARGO = '/apis/argoproj.io/v1alpha1/namespaces/argocd';
const SETTINGS = `${core('configmaps', 'shop')}/settings`;
const BINDING = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/shop';

const object = (kind: string, name: string, spec: object, metadata = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind,
  metadata: { name, ...metadata },
  spec,
});

/** Manifests that name their own namespace, and a cluster-scoped object. */
const shopOf = (tenant: Workspace) => [
  { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'settings', namespace: 'shop' },
    data: { db: 'db.shop.svc', owner: markOf(tenant) },
  },
  {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: 'shop' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: 'shop' }],
  },
];

async function createRepository(dir: string, objects: object[]): Promise<string> {
  await mkdir(dir);
  await writeFile(join(dir, 'all.yaml'), objects.map((each) => JSON.stringify(each)).join('\n---\n'));
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  for (const step of ['init -q', 'add .', 'commit -qm shop'])
    execFileSync('git', ['-C', dir, ...author, ...step.split(' ')]);
  return `file://${dir}`;
}

async function startCopy({ startPod }: Stage, tenant: Workspace): Promise<void> {
  const [redis, repositories] = [await freePort(t), await freePort(t)];
  await startPod('argocd-redis', { program: program('redis-server'), tenant, flags: ['--port', String(redis)] });
  // One binary is all of Argo CD's programs.
  const start = async (name: string, flags: string) =>
    startPod(name, {
      program: program('argocd'),
      tenant,
      args: `--redis=argocd-redis:${redis} --metrics-port=${await freePort(t)} ${flags}`.split(' '),
      env: { ARGOCD_BINARY_NAME: name, ARGOCD_GPG_ENABLED: 'false' },
    });
  await start('argocd-repo-server', `--port=${repositories}`);
  await start('argocd-application-controller', `--repo-server=argocd-repo-server:${repositories}`);
}

for (const backend of backends)
  await t.test(`Argo CD on ${backend}`, async (t) => {
    const password = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'argocd-redis' },
      stringData: { auth: 'password' },
    };
    const flags = `-f ${manifests} -f ${await inputFile(t, JSON.stringify(password))} -n argocd --share-secrets`;
    const stage = await publishTo(t, backend, 'argo-cd', flags);
    const { tenants, world } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'each');
    const strays = await stage.watchForStrays();

    for (const tenant of tenants) {
      const repoURL = await createRepository(join(world.dir, `git-${tenant.id}`), shopOf(tenant));
      const anywhere = {
        sourceRepos: ['*'],
        destinations: [{ server: '*', namespace: '*' }],
        clusterResourceWhitelist: [{ group: '*', kind: '*' }],
      };
      await createSoon(tenant, `${ARGO}/appprojects`, object('AppProject', 'default', anywhere));
      const spec = {
        project: 'default',
        source: { repoURL, path: '.' },
        destination: { server: 'https://kubernetes.default.svc', namespace: 'shop' },
        syncPolicy: { automated: { selfHeal: true } },
      };
      // Deleting in the foreground would wait for a garbage collector, and none runs.
      const finalizers = ['resources-finalizer.argocd.argoproj.io/background'];
      await createSoon(tenant, `${ARGO}/applications`, object('Application', 'shop', spec, { finalizers }));
      await startCopy(stage, tenant);
    }

    await t.test('manifests that name their own namespace are synced to their tenant as they are', async (t) => {
      for (const tenant of tenants) {
        const { client } = tenant;
        const { status } = await untilObject(
          client,
          `${ARGO}/applications/shop`,
          ({ status }) => status?.sync?.status === 'Synced',
        );
        t.equal(status.health.status, 'Healthy');
        t.strictSame((await client.get(SETTINGS)).data, { db: 'db.shop.svc', owner: markOf(tenant) });
        t.equal((await client.get(BINDING)).subjects[0].namespace, 'shop');
      }
    });

    await t.test('drift is undone', async (t) => {
      await beta.client.patch(SETTINGS, { data: { db: 'elsewhere' } });
      const { data } = await untilObject(beta.client, SETTINGS, ({ data }) => data.db !== 'elsewhere');
      t.equal(data.db, 'db.shop.svc');
    });

    await t.test("deleting an Application deletes its own tenant's objects alone", async (t) => {
      await alpha.client.delete(`${ARGO}/applications/shop`);
      for (const path of [SETTINGS, BINDING]) {
        await eventually(async () => (await alpha.client.request('GET', path)).status === 404);
        t.equal((await beta.client.request('GET', path)).status, 200);
      }
    });

    t.strictSame(await strays(), []);
  });
