import t, { type Test } from 'tap';
import { base64, startOperator } from '../../routes/webhooks/operator.ts';
import { eventually } from '../../support/eventually.ts';
import { untilObject } from '../../support/workspace.ts';
import { backends } from '../../support/world.ts';
import {
  CONTAINER,
  CONVERTED,
  crd,
  deployment,
  GROUP,
  operator,
  RBAC,
  READ,
  role,
  rule,
  service,
} from '../publish/fixtures.ts';
import { testReviews, webhooksOf } from './reviews.ts';
import { DEPLOYMENTS, IN_GARDEN, SERVICES, type Stage, startStage } from './stage.ts';

const STATEFUL_SETS = '/apis/apps/v1/namespaces/garden/statefulsets';
const TEMPLATE = `${IN_GARDEN}/configmaps/wildgate-garden-template`;
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/garden/leases';
const PLANTS = `/apis/${GROUP}/v1/namespaces/default/plants`;

const labels = { app: 'cache' };
const cache = [
  {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: 'cache', namespace: 'garden' },
    spec: {
      serviceName: 'cache',
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'cache', image: 'example.com/cache' }] } },
    },
  },
  service('cache', { selector: labels }),
];

const release = (workload: object = deployment()): object[] => [
  ...['Plant', 'Seed', 'Bulb'].map((kind) => crd(kind)),
  crd('Climate', { scope: 'Cluster' }),
  ...operator(
    rule(GROUP, 'climates', READ),
    rule(RBAC, 'clusterroles', READ),
    rule('apiextensions.k8s.io', 'customresourcedefinitions', READ),
    rule('coordination.k8s.io', 'leases', ['list']),
  ).filter(({ kind }) => kind !== 'Deployment'),
  ...role([
    rule('', 'secrets', [...READ, 'create']),
    rule('', 'configmaps', READ),
    rule('', 'events', ['create']),
    rule('coordination.k8s.io', 'leases', ['get', 'create', 'update']),
  ]),
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'soil', namespace: 'garden' }, data: { kind: 'clay' } },
  service(),
  workload,
];

for (const backend of backends) {
  await t.test(`${backend}: a copy for each member`, async (t) => {
    const stage = await startStage(t, backend);
    const { alpha, beta, pods, copies, untilCopiesOf } = stage;
    const servers = await Promise.all([1, 2, 3].map(() => startOperator(t, 'hooks.garden.svc')));
    const caBundle = base64(servers.map((server) => atob(server.caBundle)).join('\n'));
    const converter = { ...CONVERTED.conversion.webhook.clientConfig, caBundle };
    const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig: converter } };
    const trees = backend === 'fleet' ? [crd('Tree', { ...CONVERTED, conversion })] : [];
    const hooks = [...trees, ...webhooksOf(caBundle, servers[2]!)];
    await stage.publish([...release(), ...cache, ...hooks]);
    let controller = await stage.startController();

    await t.test('a join gets its own workloads and Services, which the template owns', async (t) => {
      await stage.bind([alpha]);
      await untilCopiesOf(alpha);
      await stage.bind([beta]);
      await untilCopiesOf(alpha, beta);
      const { name, uid } = (await pods.get(TEMPLATE)).metadata;
      for (const member of [alpha, beta]) {
        const [[own], [set], services] = await Promise.all(
          [DEPLOYMENTS, STATEFUL_SETS, SERVICES].map((path) => copies(path, member)),
        );
        for (const { metadata } of [own, set, ...services])
          t.strictSame(metadata.ownerReferences, [
            { apiVersion: 'v1', kind: 'ConfigMap', name, uid, controller: true },
          ]);
        t.equal(set.spec.serviceName, services[0].metadata.name);
        const { hostAliases, containers } = own.spec.template.spec;
        t.strictSame(
          hostAliases.map(({ ip, hostnames }) => [hostnames[0], ip]),
          ['cache', 'hooks'].map((host, index) => [host, services[index].spec.clusterIP]),
        );
        t.strictSame(containers[0].env[2], { name: 'WILDGATE_WORKSPACE', value: member.id });
      }
    });

    await t.test("a copy's Pod sees its member, and leads there", (t) => testPods(t, stage));
    await t.test('reviews reach the right copy', (t) => testReviews(t, stage, servers));

    await t.test('an edit of a copy is undone, and one of the template reaches all', async (t) => {
      const [own] = await copies(DEPLOYMENTS, alpha);
      const path = `${DEPLOYMENTS}/${own.metadata.name}`;
      await pods.patch(path, [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'other' }]);
      await untilObject(pods, path, ({ spec }) => spec.template.spec.containers[0].image === CONTAINER.image);
      await pods.delete(path);
      await untilCopiesOf(alpha, beta);

      const text = String((await pods.get(TEMPLATE)).data['objects.yaml']);
      await pods.patch(TEMPLATE, { data: { 'objects.yaml': 'kind: [' } });
      await controller.untilPrinted(/cannot read the template/);
      t.equal((await copies(SERVICES)).length, 4);
      await pods.patch(TEMPLATE, { data: { 'objects.yaml': text.replace('--water', '--prune') } });
      await eventually(async () =>
        (await copies(DEPLOYMENTS)).every(({ spec }) => spec.template.spec.containers[0].args[0] === '--prune'),
      );
    });

    await t.test('a StatefulSet is not replaced while that would delete its volumes', async (t) => {
      const [set, ...rest] = cache;
      const publishWith = (more: object) =>
        stage.publish([...release(), { ...set, spec: { ...set!.spec, ...more } }, ...rest, ...hooks]);
      const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
      await publishWith({ persistentVolumeClaimRetentionPolicy });
      const before = await eventually(async () => {
        const sets = await copies(STATEFUL_SETS);
        return sets.every(({ spec }) => spec.persistentVolumeClaimRetentionPolicy.whenDeleted === 'Delete') && sets;
      });
      await publishWith({ persistentVolumeClaimRetentionPolicy, podManagementPolicy: 'Parallel' });
      await controller.untilPrinted(/(would delete its volumes[^]*){2}/);
      t.strictSame(await copies(STATEFUL_SETS), before);
    });

    await t.test(
      'an upgrade replaces what is immutable and drops what is gone, but not for an invalid object',
      async (t) => {
        const uids = async () => (await copies(DEPLOYMENTS)).map(({ metadata }) => metadata.uid);
        const before = await uids();
        await stage.publish([...release(deployment({ restartPolicy: 'Never' })), ...cache, ...hooks]);
        await controller.untilPrinted(/(restartPolicy.*cannot write a copy[^]*){2}/);
        t.strictSame(await uids(), before);

        const next = deployment();
        Object.assign(next.spec.selector.matchLabels, { tier: 'new' });
        Object.assign(next.spec.template.metadata.labels, { tier: 'new' });
        await stage.publish([...release(next), ...hooks]);
        await eventually(
          async () => (await copies(STATEFUL_SETS)).length === 0 && (await copies(SERVICES)).length === 2,
        );
        t.strictSame(
          (await copies(DEPLOYMENTS)).map(({ spec }) => spec.selector.matchLabels.tier),
          ['new', 'new'],
        );
      },
    );

    await t.test('neither an unreachable gateway nor a member that is down is a leave', async (t) => {
      const before = (await copies(DEPLOYMENTS)).map(({ metadata }) => metadata.uid);
      await stage.stopGateway();
      await controller.untilPrinted(/cannot follow a resource/);
      t.equal((await controller.stop()).code, 0);
      await beta.cluster?.kill();
      controller = await stage.startController();
      await controller.untilPrinted(/cannot follow the members/);
      await stage.restartGateway();
      await controller.untilPrinted(/(applied a copy[^]*){2}/);
      // A leave takes the gateway a second to confirm, so by the end of this one it has answered for beta too.
      await stage.bind([alpha], ' --remove --yes');
      await untilCopiesOf(beta);
      await eventually(async () => (await copies(SERVICES, alpha)).length === 0);
      t.ok(before.includes((await copies(DEPLOYMENTS, beta))[0].metadata.uid));
      await beta.cluster?.restart();
    });

    await t.test('--when and --max choose among the members', async (t) => {
      for (const name of ['provider-ca', 'own-ca'])
        await stage.world.home.client.delete(
          `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${name}`,
        );
      await controller.stop();
      await stage.publish([...release(), ...trees], '--when plants --max 1');
      await stage.bind([alpha, beta]);
      controller = await stage.startController();
      await untilCopiesOf();

      const plant = { apiVersion: `${GROUP}/v1`, kind: 'Plant', metadata: { name: 'fern' } };
      await eventually(() => beta.client.create(PLANTS, plant));
      await untilCopiesOf(beta);
      await eventually(() => alpha.client.create(PLANTS, plant));
      await controller.untilPrinted(/raise --max/);
      t.equal((await copies(DEPLOYMENTS, alpha)).length, 0);
      await beta.client.delete(`${PLANTS}/fern`);
      await untilCopiesOf(alpha);
    });
  });
}

async function testPods(t: Test, { world, alpha, beta, copies, clientOf }: Stage): Promise<void> {
  await world.home.client.create(`${IN_GARDEN}/secrets`, { metadata: { name: 'of-provider' } });
  const climate = (name: string) => ({ apiVersion: `${GROUP}/v1`, kind: 'Climate', metadata: { name } });
  for (const [member, other] of [
    [alpha, beta],
    [beta, alpha],
  ] as const) {
    const [own] = await copies(DEPLOYMENTS, member);
    const [pod, replica] = [await clientOf(own), await clientOf(own)];
    const names = async (path: string) => (await pod.get(path)).items.map(({ metadata }) => metadata.name);
    await member.client.create(`/apis/${GROUP}/v1/climates`, climate(`of-${member.id}`));
    await eventually(async () => (await names(`/apis/${GROUP}/v1/climates`)).join() === `of-${member.id}`);

    const lease = (holderIdentity: string) => ({ metadata: { name: 'leader' }, spec: { holderIdentity } });
    await pod.create(LEASES, lease(member.id));
    t.equal((await replica.request('POST', LEASES, { body: lease('second') })).status, 409);
    t.equal((await replica.get(`${LEASES}/leader`)).spec.holderIdentity, member.id);
    const involvedObject = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace: 'garden', name: 'leader' };
    await pod.create(`${IN_GARDEN}/events`, { metadata: { name: 'elected' }, involvedObject });

    await pod.create(`${IN_GARDEN}/secrets`, { metadata: { name: 'key' }, stringData: { of: member.id } });
    t.equal(atob((await member.client.get(`${IN_GARDEN}/secrets/key`)).data.of), member.id);
    await member.client.create('/api/v1/namespaces/default/secrets', { metadata: { name: 'of-tenant' } });
    await eventually(async () => (await names('/api/v1/secrets')).includes('key'));
    t.strictSame(
      (await names('/api/v1/secrets')).filter((name) => !name.startsWith('default-token')),
      ['key'],
    );
    const expected = {
      [`${IN_GARDEN}/configmaps/soil`]: 200,
      [TEMPLATE]: 404,
      [`${IN_GARDEN}/secrets/of-provider`]: 404,
      '/api/v1/namespaces/default/secrets/of-tenant': 403,
      [`/apis/${RBAC}/v1/clusterroles`]: 200,
      '/apis/apiextensions.k8s.io/v1/customresourcedefinitions': 200,
      '/apis/coordination.k8s.io/v1/namespaces/default/leases': 200,
      [`/services/apiexport/${world.home.path}/garden/clusters/${other.id}${PLANTS}`]: 403,
    };
    for (const [path, status] of Object.entries(expected))
      t.equal((await pod.request('GET', path)).status, status, path);
  }
}
