import type { Test } from 'tap';
import { expectedKindsAnnotation } from '../../../lib/kube/published.ts';
import type { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { API_EXPORTS, bind, createExport } from '../../support/exports.ts';
import type { TestGateway } from '../../support/gateway.ts';
import { collectionOf, createCrd } from '../../support/kinds.ts';
import type { World } from '../../support/world.ts';
import { statusOf, untilStatus } from '../tenants.ts';

const group = 'routes.example.com';
const routes = { group, kind: 'Route' };
const expected = [
  { group, version: 'v1', resource: 'routes', kind: 'Route', namespaced: true },
  { group, version: 'v1', resource: 'classes', kind: 'Class', namespaced: false },
  { group: '', version: 'v1', resource: 'pods', kind: 'Pod', namespaced: true },
  { group: '', version: 'v1', resource: 'secrets', kind: 'Mistake', namespaced: false },
];
const [ROUTES, PODS] = [collectionOf(routes), '/api/v1/pods'];

async function described(client: Client, groupVersion: string, resource: string) {
  const resources = (await client.get(groupVersion)).resources as { name: string; kind: string; namespaced: boolean }[];
  return resources.filter(({ name }) => name === resource).map(({ kind, namespaced }) => [kind, namespaced]);
}

export async function expectedKinds(t: Test, world: World, gateway: TestGateway) {
  const { home, backend } = world;
  const tenant = world.tenants[0]!;
  // kcp takes a claim on a custom kind only with the identity of an export that has it.
  const claims = [{ resource: 'secrets' }, ...(backend === 'fleet' ? [{ group, resource: 'routes' }] : [])];
  const exported = await createExport(world, { name: 'expecting', kinds: [], claims });
  const annotate = (text: string) =>
    home.client.patch(`${API_EXPORTS}/expecting`, { metadata: { annotations: { [expectedKindsAnnotation]: text } } });
  await annotate(JSON.stringify(expected));
  const flat = await gateway.client(`${exported.endpoint}/flat`, { homeNamespaces: ['default'] });
  const wildcard = await gateway.client(exported.endpoint);
  const member = await gateway.client(`${exported.endpoint}/clusters/${tenant.id}`);
  await untilStatus(flat, ROUTES, 200);

  async function assertEmpty(client: Client) {
    t.ok(((await client.get('/apis')).groups as { name: string }[]).some(({ name }) => name === group));
    t.same(await described(client, `/apis/${group}/v1`, 'routes'), [['Route', true]]);
    t.same(await described(client, '/api/v1', 'pods'), [['Pod', true]]);
    t.same(await described(client, '/api/v1', 'secrets'), [['Secret', true]], 'the real kind wins');
    t.ok(
      `/apis/${group}/v1/namespaces/{namespace}/routes` in
        ((await client.get(`/openapi/v3/apis/${group}/v1`)).paths as object),
    );
    for (const [path, kind] of [
      [ROUTES, 'RouteList'],
      [PODS, 'PodList'],
      [`/apis/${group}/v1/classes`, 'ClassList'],
    ]) {
      const { kind: listKind, items } = await client.get(path!);
      t.same([listKind, items], [kind, []]);
    }
  }
  for (const client of [flat, wildcard]) await assertEmpty(client);
  const watches = await Promise.all([
    flat.watch(ROUTES),
    wildcard.watch(ROUTES),
    flat.watch(PODS),
    wildcard.watch(PODS),
  ]);

  await bind(tenant, exported);
  await untilStatus(member, '/api/v1/secrets', 200);
  for (const client of [flat, wildcard, member]) await assertEmpty(client);
  const inTenant = `${tenant.id}--default`;
  t.equal(await statusOf(flat, `/api/v1/namespaces/${inTenant}/pods/web`), 403, 'what is not granted may exist');
  t.equal(await statusOf(wildcard, '/api/v1/namespaces/default/pods/web'), 403);
  t.equal(await statusOf(flat, '/api/v1/namespaces/default/pods/web'), 404, 'home says so');

  if (backend === 'fleet') {
    t.equal(await statusOf(flat, `${collectionOf(routes, inTenant)}/main`), 404, 'the member says so');
    await createCrd(tenant, routes);
    await tenant.client.create(collectionOf(routes, 'default'), {
      apiVersion: `${group}/v1`,
      kind: 'Route',
      metadata: { name: 'main' },
    });
    const added = await Promise.all(watches.slice(0, 2).map((watch) => watch.next(({ type }) => type === 'ADDED')));
    t.same(
      added.map(({ object }) => object.metadata.namespace),
      [inTenant, 'default'],
    );

    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } };
    await home.client.apply('/api/v1/namespaces/default/serviceaccounts/default', account);
    await home.client.create('/api/v1/namespaces/default/pods', {
      metadata: { name: 'own' },
      spec: { containers: [{ name: 'main', image: 'none' }] },
    });
    t.same(
      (await flat.get(PODS)).items.map(({ metadata }) => metadata.name),
      ['own'],
      "home's are served",
    );
  }
  t.same(
    watches.map(({ end }) => end),
    [undefined, undefined, undefined, undefined],
    'the watches are still open',
  );

  await annotate('[{"group":""}]');
  const warning = await eventually(async () => (await wildcard.request('GET', '/apis')).headers.warning);
  t.match(warning, `The annotation ${expectedKindsAnnotation} of APIExport expecting is ignored: [0].version`);
  t.equal(await statusOf(wildcard, PODS), 403);
}
