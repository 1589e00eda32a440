/** Each tenant's reviews reach its own copy, through that copy's Service. */
import type { Test } from 'tap';
import { type Operator, startForwardingKubelet } from '../../routes/webhooks/operator.ts';
import { eventually } from '../../support/eventually.ts';
import type { Workspace } from '../../support/workspace.ts';
import { GROUP, SERVICE } from '../publish/fixtures.ts';
import { DEPLOYMENTS, IN_GARDEN, SERVICES, type Stage } from './stage.ts';

const hook = (resource: string, clientConfig: object) => ({
  name: `${resource}.${GROUP}`,
  clientConfig,
  rules: [{ apiGroups: [GROUP], resources: [resource], apiVersions: ['*'], operations: ['CREATE'] }],
  admissionReviewVersions: ['v1'],
  sideEffects: 'None',
});

const configuration = (name: string, webhooks: object[], annotations?: object) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name, annotations },
  webhooks,
});

/** Plants are checked with the provider's CA, Seeds with each copy's own, and Bulbs at a URL. */
export const webhooksOf = (caBundle: string, atUrl: Operator) => [
  configuration('provider-ca', [
    hook('plants', { service: { ...SERVICE, path: '/plants' }, caBundle }),
    hook('bulbs', { url: atUrl.url('/__workspace__/bulbs'), caBundle: atUrl.caBundle }),
    // Never called. It shows that API servers take the placeholder in a host.
    hook('unserved', { url: 'https://__workspace__.hooks.invalid', caBundle }),
  ]),
  configuration('own-ca', [hook('seeds', { service: { ...SERVICE, path: '/seeds' } })], {
    'cert-manager.io/inject-ca-from-secret': 'garden/hooks-ca',
  }),
];

/** Does what a scheduler, a kubelet and the EndpointSlice controller would: the Pod is behind each Service that selects it. */
export async function runPod(t: Test, { pods, copies }: Stage, member: Workspace, server: Operator): Promise<void> {
  const [{ metadata, spec }] = await copies(DEPLOYMENTS, member);
  const { name } = metadata;
  const { port } = await startForwardingKubelet(t, server);
  const addresses = [{ type: 'InternalIP', address: '127.0.0.1' }];
  await pods.create('/api/v1/nodes', {
    metadata: { name },
    status: { addresses, daemonEndpoints: { kubeletEndpoint: { Port: port } } },
  });
  const { labels } = spec.template.metadata;
  await pods.create(`${IN_GARDEN}/pods`, {
    metadata: { name, labels },
    spec: { ...spec.template.spec, nodeName: name },
  });
  for (const service of await copies(SERVICES)) {
    if (!Object.entries(service.spec.selector).every(([key, value]) => labels[key] === value)) continue;
    await pods.create('/apis/discovery.k8s.io/v1/namespaces/garden/endpointslices', {
      metadata: { generateName: 'slice-', labels: { 'kubernetes.io/service-name': service.metadata.name } },
      addressType: 'IPv4',
      ports: [{ name: 'https', port: 443 }],
      // The address is for documentation, and is never dialled.
      endpoints: [{ addresses: ['192.0.2.1'], conditions: { ready: true }, targetRef: { kind: 'Pod', name } }],
    });
  }
}

async function tryCreate({ client }: Workspace, kind: string, name: string): Promise<string> {
  const path = `/apis/${GROUP}/v1/namespaces/default/${kind.toLowerCase()}s?dryRun=All`;
  const answer = await client.request('POST', path, { body: { apiVersion: `${GROUP}/v1`, kind, metadata: { name } } });
  return answer.status === 201 ? 'created' : String(answer.body.message);
}

const namesAt = ({ seen }: Operator, path: string): string[] => [
  ...new Set(seen.filter((each) => each.path === path).map(({ request }) => `${request.namespace}/${request.name}`)),
];

export async function testReviews(t: Test, stage: Stage, [first, second, atUrl]: Operator[]): Promise<void> {
  const { world, alpha, beta } = stage;
  await runPod(t, stage, alpha, first!);
  await eventually(async () => (await tryCreate(alpha, 'Plant', 'of-alpha')) === 'created' && first!.seen.length > 0);
  await eventually(async () =>
    /Service garden\/hooks-\S+ has no ready Pod/.test(await tryCreate(beta, 'Plant', 'early')),
  );
  await runPod(t, stage, beta, second!);
  t.equal(await tryCreate(beta, 'Plant', 'of-beta'), 'created');
  t.strictSame([namesAt(first!, '/plants'), namesAt(second!, '/plants')], [['default/of-alpha'], ['default/of-beta']]);

  await eventually(async () => /copy is not in its Secret garden\/hooks-ca/.test(await tryCreate(alpha, 'Seed', 'a')));
  const keepCa = (member: Workspace, { caBundle }: Operator) =>
    member.client.apply(`${IN_GARDEN}/secrets/hooks-ca`, {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'hooks-ca' },
      data: { 'ca.crt': caBundle },
    });
  await keepCa(alpha, first!);
  await keepCa(beta, first!);
  t.match(await tryCreate(beta, 'Seed', 'b'), 'its certificate does not verify', "a copy's CA verifies no other copy");
  t.equal(await tryCreate(alpha, 'Seed', 'a'), 'created');
  await keepCa(beta, second!);
  t.equal(await tryCreate(beta, 'Seed', 'b'), 'created');
  t.strictSame([namesAt(first!, '/seeds'), namesAt(second!, '/seeds')], [['default/a'], ['default/b']]);

  for (const member of [alpha, beta]) t.equal(await tryCreate(member, 'Bulb', 'tulip'), 'created');
  t.strictSame(
    atUrl!.seen.map(({ path }) => path),
    [`/${alpha.id}/bulbs`, `/${beta.id}/bulbs`],
  );

  for (const server of [first!, second!])
    server.handle(t, '/convert', ({ objects, desiredAPIVersion: apiVersion }) => ({
      result: { status: 'Success' },
      convertedObjects: objects.map((object) => ({ ...object, apiVersion })),
    }));
  if (world.backend === 'fleet') {
    const tree = { apiVersion: `${GROUP}/v1`, kind: 'Tree', metadata: { name: 'oak' } };
    await beta.client.create(`/apis/${GROUP}/v1/namespaces/default/trees`, tree);
    t.equal(second!.last('/convert').request.objects[0]?.metadata.namespace, 'default');
    t.equal(first!.last('/convert'), undefined);
  }

  const path = `/services/apiexport/${world.home.path}/garden`;
  const report = await stage.wildgate.run(`doctor ${path} --kubeconfig ${world.kubeconfig}`);
  t.equal(report.code, 0, `the doctor finds nothing: ${report.stdout}${report.stderr}`);

  if (world.backend === 'kcp') return;
  await stage.bind([world.home]);
  await eventually(async () => /hooks-home-\S+ has no ready Pod/.test(await tryCreate(world.home, 'Plant', 'of-home')));
  await stage.bind([world.home], ' --remove --yes');
  await stage.untilCopiesOf(alpha, beta);
  await eventually(async () => (await stage.copies(SERVICES, world.home)).length === 0);
}
