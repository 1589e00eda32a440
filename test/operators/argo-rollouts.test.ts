// Argo Rollouts, as one copy on the flat view. No Pod runs, so the test reports ReplicaSets as ready.
import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { backends } from '../support/world.ts';
import { core, createSoon, podsOf } from './objects.ts';
import { install } from './recipes.ts';
import { freePort, publishTo } from './stage.ts';
import { markOf } from './strays.ts';

const { program, manifests } = await install('argo-rollouts');

const ARGO = '/apis/argoproj.io/v1alpha1/namespaces/default';
const REPLICA_SETS = '/apis/apps/v1/namespaces/default/replicasets';
const virtualServices: Kind = { group: 'networking.istio.io', kind: 'VirtualService', versions: ['v1alpha3'] };
const ROUTES = collectionOf(virtualServices, 'default');

const object = (kind: string, name: string, spec: object) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

async function addCanary(tenant: Workspace, name: string, virtualService: string): Promise<void> {
  for (const service of ['stable', 'canary']) {
    const spec = { clusterIP: 'None', selector: { app: name } };
    await tenant.client.create(core('services'), { metadata: { name: `${name}-${service}` }, spec });
  }
  const canary = {
    stableService: `${name}-stable`,
    canaryService: `${name}-canary`,
    trafficRouting: { istio: { virtualService: { name: virtualService } } },
    steps: [{ setWeight: 20 }, { pause: {} }],
  };
  const spec = { replicas: 1, ...podsOf(name, { image: `${markOf(tenant)}:1` }), strategy: { canary } };
  await createSoon(tenant, `${ARGO}/rollouts`, object('Rollout', name, spec));
}

const addRoute = ({ client }: Workspace, name: string) => {
  const route = ['stable', 'canary'].map((service) => ({ destination: { host: `${name}-${service}` }, weight: 50 }));
  const type = { apiVersion: 'networking.istio.io/v1alpha3', kind: 'VirtualService' };
  return client.create(ROUTES, { ...type, metadata: { name }, spec: { http: [{ route }] } });
};

const weightsOf = async ({ client }: Workspace, name: string): Promise<number[]> =>
  (await client.get(`${ROUTES}/${name}`)).spec.http[0].route.map(({ weight }) => weight);

const untilPhase = ({ client }: Workspace, phase: string) =>
  eventually(async () => {
    for (const { metadata, spec } of (await client.get(REPLICA_SETS)).items) {
      const status = { replicas: spec.replicas, readyReplicas: spec.replicas, availableReplicas: spec.replicas };
      await client.patch(`${REPLICA_SETS}/${metadata.name}/status`, { status });
    }
    const { status } = await client.get(`${ARGO}/rollouts/web`);
    if (status?.phase !== phase) throw new Error(`It has status ${JSON.stringify(status)}`);
    return true;
  });

// kcp has no ReplicaSets.
if (!backends.includes('fleet')) t.plan(0, 'needs a fleet');
else
  await t.test('Argo Rollouts', async (t) => {
    const stage = await publishTo(t, 'fleet', 'argo-rollouts', `-f ${manifests} -n argo-rollouts`);
    const { home, tenants } = stage;
    const [alpha, beta] = tenants;
    t.equal(stage.choice, 'flat argo-rollouts');

    for (const workspace of [home, ...tenants]) await createCrd(workspace, virtualServices);
    await Promise.all([
      addRoute(alpha, 'web'),
      addRoute(beta, 'web'),
      addRoute(beta, 'shop'),
      addRoute(home, 'office'),
    ]);
    const strays = await stage.watchForStrays();
    const ports = [`--metricsPort=${await freePort(t)}`, `--healthzPort=${await freePort(t)}`];
    await stage.startPod('argo-rollouts', { program: program('argo-rollouts'), flags: ports });

    await t.test("a canary shifts its own tenant's traffic, pauses and is promoted", async (t) => {
      await addCanary(alpha, 'web', 'web.default');
      await addCanary(beta, 'web', 'web');
      for (const tenant of tenants) await untilPhase(tenant, 'Healthy');

      const image = { op: 'replace', path: '/spec/template/spec/containers/0/image', value: `${markOf(alpha)}:2` };
      await alpha.client.patch(`${ARGO}/rollouts/web`, [image]);
      await untilPhase(alpha, 'Paused');
      t.strictSame(await weightsOf(alpha, 'web'), [80, 20]);
      t.strictSame(await weightsOf(beta, 'web'), [100, 0]);

      await alpha.client.patch(`${ARGO}/rollouts/web/status`, { status: { pauseConditions: null } });
      await untilPhase(alpha, 'Healthy');
      for (const [tenant, version] of [[alpha, 2] as const, [beta, 1] as const]) {
        const { selector } = (await tenant.client.get(`${core('services')}/web-stable`)).spec;
        const stable = await tenant.client.get(`${REPLICA_SETS}/web-${selector['rollouts-pod-template-hash']}`);
        t.equal(stable.spec.template.spec.containers[0].image, `${markOf(tenant)}:${version}`);
      }
    });

    await t.test("a Rollout cannot steer the other tenant's or the provider's VirtualService", async (t) => {
      for (const [owner, name, namespace] of [
        [beta, 'shop', 'beta--default'],
        [home, 'office', 'default'],
      ] as const) {
        await addCanary(alpha, name, `${name}.${namespace}`);
        const { status } = await untilObject(alpha.client, `${ARGO}/rollouts/${name}`, ({ status }) => status?.phase);
        t.match(status, { phase: 'Degraded', message: `virtualservices.networking.istio.io "${name}" not found` });
        t.strictSame(await weightsOf(owner, name), [50, 50]);
        await alpha.client.delete(`${ARGO}/rollouts/${name}`);
      }
    });

    await t.test('a tenant has no kind that makes the operator fetch a URL or use its own Secrets', async (t) => {
      const { resources } = await alpha.client.get('/apis/argoproj.io/v1alpha1');
      const kinds = resources.map(({ name }) => name).filter((name) => !name.includes('/'));
      t.strictSame(kinds.sort(), ['experiments', 'rollouts']);
    });

    t.strictSame(await strays(), ['home: leases argo-rollouts/argo-rollouts-controller-lock is new']);
  });
