import type { Test } from 'tap';
import type { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { bind, type ClaimAnswer, createExport } from '../../support/exports.ts';
import type { TestGateway } from '../../support/gateway.ts';
import type { World } from '../../support/world.ts';
import {
  ALL_MAPS,
  answer,
  configMap,
  keysIn,
  listed,
  MAPS,
  statusOf,
  untilCached,
  untilStatus,
  watchFrom,
} from '../tenants.ts';

const code = async (client: Client, method: string, path: string, body?: object) => {
  const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
  return (await client.request(method, path, { body, headers })).status;
};

async function discovered(client: Client, groupVersion: string) {
  const resources = (await client.get(groupVersion)).resources as { name: string; verbs: string[] }[];
  return Object.fromEntries(resources.map(({ name, verbs }) => [name, verbs.toSorted().join(' ')]));
}

export async function namedObjects(t: Test, world: World, gateway: TestGateway) {
  const tenant = world.tenants[0]!;
  const claims = [{ resource: 'configmaps', resourceNames: ['both', 'later', 'claimed'] }];
  const exported = await createExport(world, { name: 'names', kinds: [], claims });
  await bind(tenant, exported, { claims: [{ resource: 'configmaps', resourceNames: ['both', 'later', 'accepted'] }] });
  for (const name of ['both', 'claimed', 'accepted']) await tenant.client.create(MAPS, configMap(name));
  const member = await gateway.client(`${exported.endpoint}/clusters/alpha`);
  const flat = await gateway.client(`${exported.endpoint}/flat`);
  await untilStatus(member, `${MAPS}/both`, 200);

  const list = await flat.get(ALL_MAPS);
  const watch = await watchFrom(flat, ALL_MAPS, list);
  for (const [client, maps] of [
    [member, MAPS],
    [flat, MAPS.replace('default', 'alpha--default')],
  ] as const) {
    t.same(await listed(client, maps), keysIn(tenant, 'both'));
    for (const name of ['claimed', 'accepted']) {
      for (const method of ['GET', 'PUT', 'PATCH', 'DELETE'])
        t.equal(
          await code(client, method, `${maps}/${name}`, method.startsWith('P') ? configMap(name) : undefined),
          403,
        );
    }
    t.equal(await code(client, 'POST', maps, configMap('other')), 403);
    t.equal(await code(client, 'POST', maps, { ...configMap(''), metadata: { generateName: 'later' } }), 403);
    t.equal(await code(client, 'DELETE', maps), 403);
    t.equal(await code(client, 'POST', maps, configMap('later')), 201);
    t.equal(await code(client, 'DELETE', `${maps}/later`), 200);
  }
  t.same(await discovered(member, '/api/v1'), { configmaps: 'create delete get list patch update watch' });

  await tenant.client.patch(`${MAPS}/claimed`, { data: { seen: 'no' } });
  await tenant.client.patch(`${MAPS}/both`, { data: { seen: 'yes' } });
  await watch.next(({ type }) => type === 'MODIFIED');
  const names = watch.events.filter(({ type }) => type !== 'BOOKMARK').map(({ object }) => object.metadata.name);
  t.same(names, ['later', 'later', 'later', 'later', 'both']);

  await answer(tenant, exported, [{ resource: 'configmaps', resourceNames: ['claimed'] }]);
  t.ok(await untilCached(watch, keysIn(tenant, 'claimed'), list.items), 'an open watch follows a change of names');
  await answer(tenant, exported, [{ resource: 'configmaps', resourceNames: ['accepted'] }]);
  t.ok(await untilCached(watch, [], list.items), 'no name in common grants nothing');
  t.equal(await statusOf(member, MAPS), 403);
}

const ours = { team: 'ours' };
const pod = { containers: [{ name: 'main', image: 'none' }], serviceAccountName: 'ours' };
const paths = (namespace: string, name: string) => ({
  scale: `/apis/apps/v1/namespaces/${namespace}/deployments/${name}/scale`,
  pod: `/api/v1/namespaces/${namespace}/pods/${name}`,
  token: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
});

/** Each body claims the selector's labels, which must count for nothing. */
async function tryAll(client: Client, namespace: string, name: string) {
  const { scale, pod, token } = paths(namespace, name);
  const metadata = { name, namespace, labels: ours };
  return [
    await code(client, 'GET', scale),
    await code(client, 'PUT', scale, { apiVersion: 'autoscaling/v1', kind: 'Scale', metadata, spec: { replicas: 2 } }),
    await code(client, 'PATCH', scale, { spec: { replicas: 3 } }),
    await code(client, 'POST', token, {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenRequest',
      metadata,
      spec: {},
    }),
    await code(client, 'GET', `${pod}/log`),
    await code(client, 'POST', `${pod}/eviction`, { apiVersion: 'policy/v1', kind: 'Eviction', metadata }),
  ];
}

export async function subresources(t: Test, world: World, gateway: TestGateway) {
  const tenant = world.tenants[0]!;
  const parents = [{ group: 'apps', resource: 'deployments' }, { resource: 'pods' }, { resource: 'serviceaccounts' }];
  const parts = [
    { group: 'apps', resource: 'deployments/scale' },
    { resource: 'pods/eviction', verbs: ['create'] },
    { resource: 'pods/log', verbs: ['get'] },
    { resource: 'serviceaccounts/token', verbs: ['create'] },
  ];
  const exported = await createExport(world, { name: 'parts', kinds: [], claims: [...parents, ...parts] });
  await bind(tenant, exported, { claims: [...parents, { resource: 'pods/exec' }] });
  const member = await gateway.client(`${exported.endpoint}/clusters/alpha`);
  const flat = await gateway.client(`${exported.endpoint}/flat`);

  async function plant(name: string) {
    const metadata = { name, labels: { team: name } };
    const spec = { selector: { matchLabels: ours }, template: { metadata: { labels: ours }, spec: pod } };
    const { scale, pod: podPath, token } = paths('default', name);
    await tenant.client.apply(token.replace('/token', ''), { apiVersion: 'v1', kind: 'ServiceAccount', metadata });
    await tenant.client.apply(scale.replace('/scale', ''), {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { ...spec, replicas: 1 },
    });
    await tenant.client.apply(podPath, { apiVersion: 'v1', kind: 'Pod', metadata, spec: pod });
  }
  const stateOf = async (name: string) => [
    (await tenant.client.get(paths('default', name).scale)).spec?.replicas,
    await statusOf(tenant.client, paths('default', name).pod),
  ];
  const views = [
    [member, 'default'],
    [flat, 'alpha--default'],
  ] as const;
  const refused = Array.from({ length: 6 }, () => 403);
  // A Pod that has no node has an empty log.
  const allowed = [200, 200, 200, 201, 204, 201];
  await plant('ours');
  await plant('theirs');
  await untilStatus(member, paths('default', 'ours').pod, 200);

  for (const [client, namespace] of views) t.same(await tryAll(client, namespace, 'ours'), refused, 'not accepted');
  t.equal(await code(member, 'POST', `${paths('default', 'ours').pod}/exec`), 403, 'not claimed');
  t.same(Object.keys(await discovered(member, '/apis/apps/v1')), ['deployments', 'deployments/status']);

  const limits: Partial<ClaimAnswer>[] = [{ selector: { matchLabels: ours } }, { resourceNames: ['ours'] }];
  for (const limit of limits) {
    await answer(tenant, exported, []);
    await untilStatus(member, paths('default', 'ours').scale, 403);
    await answer(
      tenant,
      exported,
      parts.map((part) => ({ ...part, ...limit })),
    );
    await untilStatus(member, paths('default', 'ours').scale, 200);
    for (const [client, namespace] of views) {
      await plant('ours');
      t.equal(await statusOf(client, paths(namespace, 'ours').pod), 403, 'a subresource does not open its parent');
      t.same(await tryAll(client, namespace, 'theirs'), refused, JSON.stringify(limit));
      t.same(await tryAll(client, namespace, 'ours'), allowed, JSON.stringify(limit));
      t.same(
        [await stateOf('ours'), await stateOf('theirs')],
        [
          [3, 404],
          [1, 200],
        ],
      );
    }
  }
  t.same(await eventually(() => discovered(member, '/api/v1')), {
    pods: '',
    'pods/eviction': 'create',
    'pods/log': 'get',
    serviceaccounts: '',
    'serviceaccounts/token': 'create',
  });
  t.same((await flat.get(paths('alpha--default', 'ours').scale)).metadata.namespace, 'alpha--default');
}
