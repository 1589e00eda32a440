import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { printObjects } from '../../../cli/publish/print.ts';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import { createWhenServed } from '../../support/workspace.ts';
import { backends, startWorld } from '../../support/world.ts';
import { CONVERTED, crd, GROUP, hookJob, operator, READ, rule, version, webhook } from './fixtures.ts';

const height = { type: 'integer', format: 'int64' };
const rules = [
  rule('', 'secrets pods', READ),
  rule('', 'pods/eviction', ['create']),
  rule('', 'configmaps', ['get'], ['soil']),
  rule(GROUP, 'climates', READ),
];

const release = (image: string, ...versions: object[]): object[] => [
  crd('Plant', { versions }),
  crd('Tree', CONVERTED),
  crd('Climate', { scope: 'Cluster' }),
  { apiVersion: `${GROUP}/v1`, kind: 'Climate', metadata: { name: 'mild' } },
  webhook('Cg=='),
  hookJob('setup', 'post-install', image),
  ...operator(...rules),
];

for (const backend of backends) {
  t.test(`${backend}: one apply installs a release, and one more upgrades it`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const { home, dir } = world;
    const tenant = world.tenants[0]!.client;
    const gateway = await startGateway(t, world);
    const kubectl = await kubectlOn(t, world, world.kubeconfig);
    await eventually(() => home.client.get(API_EXPORTS));
    await eventually(() => kubectl('get apiexports,apiresourceschemas -o name').then(() => true));

    async function install(objects: object[], flags = ''): Promise<void> {
      await writeFile(join(dir, 'in.yaml'), printObjects(objects));
      const line = `publish -f in.yaml --name garden --workspace ${home.path} --state-dir ${gateway.stateDir} ${flags}`;
      await writeFile(join(dir, 'out.yaml'), await wildgateIn(t, dir).output(line.trim()));
      await kubectl(`apply --server-side -f ${join(dir, 'out.yaml')}`);
    }

    await install(release('setup:1', version('v1', true, { height })));
    const claims = (await home.client.get(`${API_EXPORTS}/garden`)).spec.permissionClaims as { resource: string }[];
    t.strictSame(
      claims.map(({ resource }) => resource),
      backend === 'fleet' ? ['configmaps', 'pods', 'pods/eviction', 'secrets'] : ['secrets'],
    );
    await createWhenServed(tenant, API_BINDINGS, {
      apiVersion: 'apis.kcp.io/v1alpha2',
      kind: 'APIBinding',
      metadata: { name: 'garden' },
      spec: {
        reference: { export: { path: home.path, name: 'garden' } },
        permissionClaims: claims.map((claim) => ({ ...claim, state: 'Accepted', selector: { matchAll: true } })),
      },
    });
    const plants = (apiVersion: string): string => `/apis/${GROUP}/${apiVersion}/namespaces/default/plants`;
    await createWhenServed(tenant, plants('v1'), {
      apiVersion: `${GROUP}/v1`,
      kind: 'Plant',
      metadata: { name: 'fern' },
      spec: { height: 3 },
    });

    const fields = { height, age: { ...height, default: 7 } };
    await install(release('setup:2', version('v1', false, fields), version('v2', true, fields)), '--previous out.yaml');
    t.strictSame((await eventually(() => tenant.get(`${plants('v2')}/fern`))).spec, { height: 3, age: 7 });

    if (backend === 'kcp') return;
    const audience = 'wildgate:/services/apiexport/home/garden/flat';
    const token = await kubectl(`create token gardener -n garden --audience ${audience}`);
    const pod = new Client({ ...(await gateway.client('/flat')).target, url: gateway.url, token: token.trim() });
    t.teardown(() => pod.close());
    const expected = {
      [`/apis/${GROUP}/v1/namespaces/alpha--default/plants/fern`]: 200,
      [`/apis/${GROUP}/v1/climates`]: 200,
      '/api/v1/namespaces/alpha--default/secrets': 200,
      '/api/v1/namespaces/garden/secrets': 200,
      '/api/v1/namespaces/kube-system/secrets': 403,
      '/api/v1/namespaces/alpha--default/configmaps/soil': 404,
      '/api/v1/namespaces/alpha--default/configmaps/other': 403,
    };
    for (const [path, status] of Object.entries(expected))
      t.equal((await pod.request('GET', path)).status, status, path);
  });
}
