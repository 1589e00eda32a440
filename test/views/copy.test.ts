import t from 'tap';
import { rule } from '../auth/accounts.ts';
import { configMap, refused } from '../routes/stage.ts';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import type { KubeObject } from '../support/objects.ts';
import { allow } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';

const leasesIn = (namespace: string) => `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
const ALL_LEASES = '/apis/coordination.k8s.io/v1/leases';
const eventsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/events`;
const MAPS = '/api/v1/namespaces/op/configmaps';
const SECRETS = '/api/v1/namespaces/op/secrets';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const REVIEWS = '/apis/authorization.k8s.io/v1';

const lease = (name: string, holderIdentity: string) => ({ metadata: { name }, spec: { holderIdentity } });
const event = (name: string, namespace: string, kind = 'Widget') => ({
  metadata: { name, namespace },
  involvedObject: { kind, namespace, name: 'subject' },
  reason: 'Tested',
});
const keyOf = ({ metadata }: KubeObject) => `${metadata.namespace}/${metadata.name}`;
const keysAt = async (client: Client, path: string) => (await client.get(path)).items.map(keyOf).sort();
const holdersAt = async (client: Client, path: string) =>
  (await client.get(path)).items.map((each) => `${keyOf(each)} ${String(each.spec?.holderIdentity)}`).sort();
const createNamespace = ({ client }: Workspace, name: string) =>
  client.create('/api/v1/namespaces', { metadata: { name } });

for (const backend of backends) {
  await t.test(`a copy on ${backend}`, async (t) => {
    const world = await startWorld(t, backend);
    const { home } = world;
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const gateway = await startGateway(t, world);
    const exported = await createExport(world, {
      claims: [{ resource: 'configmaps' }, { resource: 'secrets' }, { resource: 'events' }],
    });
    // Alpha accepts every claim and has the operator's namespace. Beta has neither.
    await Promise.all([bind(alpha, exported), bind(beta, exported, { claims: [] })]);
    await Promise.all([createNamespace(home, 'op'), createNamespace(alpha, 'op')]);
    const copyAt = (endpoint: string, { id }: Workspace) =>
      gateway.client(`${endpoint}/clusters/${id}`, { copy: true, homeNamespaces: ['op'] });
    const [first, second] = [await copyAt(exported.endpoint, alpha), await copyAt(exported.endpoint, beta)];
    for (const client of [first, second]) await eventually(() => client.get(collectionOf(widgets)));
    await eventually(() => first.create(`${MAPS}?dryRun=All`, configMap('probe')));

    await t.test('each member has its own leader, under the names that the copy chose', async (t) => {
      const watch = await second.watch(`${leasesIn('op')}?fieldSelector=metadata.name%3Dleader`);
      t.hasStrict((await first.request('GET', `${leasesIn('op')}/leader`)).body, {
        code: 404,
        message: 'leases.coordination.k8s.io "leader" not found',
        details: { name: 'leader' },
      });
      const held = await first.create(leasesIn('op'), lease('leader', 'a1'));
      await first.create(leasesIn('nowhere'), lease('leader', 'a3'));
      await second.create(leasesIn('op'), lease('leader', 'b1'));
      const rival = await first.request('POST', leasesIn('op'), { body: lease('leader', 'a2') });
      refused(t, rival, 409, 'leases.coordination.k8s.io "leader" already exists');
      await first.replace(`${leasesIn('op')}/leader`, { ...held, spec: { holderIdentity: 'a2' } });

      t.strictSame(
        await holdersAt(home.client, leasesIn('op')),
        [
          `op/leader.nowhere.copy.${alpha.id} a3`,
          `op/leader.op.copy.${alpha.id} a2`,
          `op/leader.op.copy.${beta.id} b1`,
        ].sort(),
      );
      t.strictSame(await holdersAt(first, ALL_LEASES), ['nowhere/leader a3', 'op/leader a2']);
      t.strictSame(await holdersAt(second, leasesIn('op')), ['op/leader b1']);
      t.hasStrict((await watch.next()).object, { metadata: { name: 'leader' }, spec: { holderIdentity: 'b1' } });
      t.equal((await first.request('GET', `${leasesIn('op')}/leader.op.copy.${beta.id}`)).status, 404);
      const all =
        "Forbidden: a copy deletes its leases.coordination.k8s.io one by one, since home holds the other copies' too.";
      refused(t, await first.request('DELETE', leasesIn('op')), 403, all);
      await first.delete(`${leasesIn('nowhere')}/leader`);
      t.strictSame(await holdersAt(first, ALL_LEASES), ['op/leader a2']);
    });

    await t.test('an Event is with its subject where that is granted, and else in home', async (t) => {
      await first.create(eventsIn('default'), event('granted', 'default'));
      await first.create(eventsIn('op'), event('elected', 'op', 'Lease'));
      await second.create(eventsIn('shop'), event('unclaimed', 'shop'));
      const patched = await second.patch(`${eventsIn('shop')}/unclaimed`, { count: 2 }, { type: 'strategic' });
      t.hasStrict(patched, { ...event('unclaimed', 'shop'), count: 2 });
      const { regarding } = await second.create('/apis/events.k8s.io/v1/namespaces/default/events', {
        metadata: { name: 'new' },
        regarding: { kind: 'Node', name: 'n' },
        eventTime: '2026-01-01T00:00:00.000000Z',
        reportingController: 'example.com/op',
        reportingInstance: 'op',
        action: 'Test',
        reason: 'Tested',
        type: 'Normal',
      });
      t.strictSame(regarding, { kind: 'Node', name: 'n' });

      t.strictSame(await keysAt(alpha.client, '/api/v1/events?fieldSelector=reason%3DTested'), ['default/granted']);
      t.strictSame(await keysAt(home.client, eventsIn('op')), [
        `op/elected.op.copy.${alpha.id}`,
        `op/new.default.copy.${beta.id}`,
        `op/unclaimed.shop.copy.${beta.id}`,
      ]);
      t.strictSame(await keysAt(second, '/api/v1/events?fieldSelector=involvedObject.namespace%3Dshop'), [
        'shop/unclaimed',
      ]);
    });

    await t.test("home's configuration is shared and read-only, and what a copy creates is its own", async (t) => {
      await alpha.client.create(MAPS, configMap('settings', { labels: { by: 'tenant' } }, { from: 'tenant' }));
      await home.client.create(MAPS, configMap('settings', {}, { from: 'home' }));
      await home.client.create(SECRETS, { metadata: { name: 'licence' } });
      await home.client.create(SECRETS, { metadata: { name: 'key', labels: { 'wildgate.dev/private': 'true' } } });
      await home.client.create(SECRETS, { metadata: { name: 'sh.helm.release.v1.op.v1' } });
      await home.client.create('/api/v1/namespaces/default/secrets', { metadata: { name: 'elsewhere' } });
      const listed = await first.get(SECRETS);
      const watch = await first.watch(`${SECRETS}?resourceVersion=${listed.metadata.resourceVersion}`);
      await first.create(SECRETS, { metadata: { name: 'key' }, stringData: { of: 'alpha' } });
      t.hasStrict(await watch.next(), { type: 'ADDED', object: { data: { of: btoa('alpha') } } });
      await home.client.patch(`${SECRETS}/licence`, { stringData: { seats: '2' } });
      t.hasStrict(await watch.next(), { type: 'MODIFIED', object: { metadata: { name: 'licence' } } });

      for (const client of [first, second]) {
        t.strictSame((await client.get(`${MAPS}/settings`)).data, { from: 'home' });
        const { items } = await client.get('/api/v1/configmaps?fieldSelector=metadata.name%3Dsettings');
        t.strictSame(
          items.map(({ data }) => data),
          [{ from: 'home' }],
        );
      }
      t.strictSame(await keysAt(first, `${MAPS}?labelSelector=by`), []);
      t.strictSame(await keysAt(first, SECRETS), ['op/key', 'op/licence']);
      t.strictSame(await keysAt(alpha.client, SECRETS), ['op/key']);
      t.strictSame(await keysAt(second, '/api/v1/secrets'), ['op/licence']);
      refused(t, await second.request('GET', `${SECRETS}/key`), 404, 'secrets "key" not found');
      const again = await first.request('POST', MAPS, { body: configMap('settings') });
      refused(t, again, 409, 'configmaps "settings" already exists');
      refused(
        t,
        await first.request('DELETE', `${MAPS}/settings`),
        403,
        'Forbidden: configmaps "settings" is in home, where all copies of the operator read it and none may change it. ' +
          'Change it in home, or delete it there so that each copy keeps its own.',
      );
    });

    await t.test('it discovers, and is told that it may use, what it needs without a claim', async (t) => {
      const namesIn = async (path: string) =>
        ((await second.get(path)).resources as { name: string }[]).map(({ name }) => name).sort();
      t.strictSame(await namesIn('/api/v1'), ['configmaps', 'events', 'secrets']);
      t.strictSame(await namesIn('/apis/coordination.k8s.io/v1'), ['leases']);
      t.equal((await second.get(`${CRDS}/widgets.${widgets.group}`)).spec?.group, widgets.group);

      const may = async (resourceAttributes: object) =>
        (await second.create(`${REVIEWS}/selfsubjectaccessreviews`, { spec: { resourceAttributes } })).status?.allowed;
      const answers = [
        await may({ verb: 'update', group: 'coordination.k8s.io', resource: 'leases', namespace: 'op' }),
        await may({ verb: 'list', group: widgets.group, resource: 'widgets' }),
        await may({ verb: 'get', resource: 'secrets', namespace: 'op' }),
        await may({ verb: 'create', resource: 'secrets', namespace: 'op' }),
        await may({ verb: 'get', resource: 'secrets', namespace: 'default' }),
      ];
      t.strictSame(answers, [true, true, true, false, false]);
    });

    await t.test('it reaches nothing else in home, and no other member', async (t) => {
      const review = (attributes: object) =>
        second.request('POST', `${REVIEWS}/subjectaccessreviews`, { body: { spec: { user: 'ann', ...attributes } } });
      const answers = [
        await review({ nonResourceAttributes: { verb: 'get', path: '/metrics' } }),
        await review({ resourceAttributes: { verb: 'get', resource: 'secrets' } }),
        await second.request('GET', '/api/v1/namespaces/op/serviceaccounts'),
        await second.request('GET', '/api/v1/namespaces/default/secrets/elsewhere'),
        await second.request('GET', CRDS),
        await second.at(`${exported.endpoint}/clusters/${alpha.id}`).request('GET', collectionOf(widgets)),
        await second.at(`${exported.endpoint}/flat`).request('GET', SECRETS),
        await second.at(`/clusters/${home.id}`).request('GET', SECRETS),
      ];
      t.strictSame(
        answers.map(({ status }) => status),
        [201, 403, 403, 403, 403, 403, 403, 403],
      );
    });

    await t.test('a member token that is no copy gets nothing from home', async (t) => {
      const plain = await gateway.client(`${exported.endpoint}/clusters/${beta.id}`, { homeNamespaces: ['op'] });
      t.equal((await plain.request('GET', `${leasesIn('op')}/leader`)).status, 403);
      t.equal((await plain.request('GET', `${MAPS}/settings`)).status, 403);
    });

    await t.test("at the root, only a home namespace's Leases are in home", async (t) => {
      const copy = await copyAt('', beta);
      await copy.create(leasesIn('default'), lease('node', 'kubelet'));
      await copy.create(leasesIn('op'), lease('root', 'r1'));
      await copy.create(eventsIn('op'), event('started', 'op', 'Pod'));
      t.equal((await copy.patch(`${eventsIn('op')}/started`, { count: 2 })).count, 2);
      t.strictSame(await holdersAt(beta.client, leasesIn('default')), ['default/node kubelet']);
      t.strictSame(await holdersAt(copy, `${ALL_LEASES}?fieldSelector=metadata.namespace!%3Dkube-system`), [
        'default/node kubelet',
        'op/leader b1',
        'op/root r1',
      ]);
    });

    await t.test("what home's own copy creates is not shared with the others", async (t) => {
      const copy = await copyAt('', home);
      await copy.create(SECRETS, { metadata: { name: 'of-home' } });
      t.strictSame(await keysAt(copy, SECRETS), ['op/key', 'op/licence', 'op/of-home', 'op/sh.helm.release.v1.op.v1']);
      t.strictSame(await keysAt(second, SECRETS), ['op/licence']);
      t.strictSame(await keysAt(copy, leasesIn('op')), []);

      const own = { 'wildgate.dev/private': 'true' };
      for (const [patch, labels] of [
        [[{ op: 'add', path: '/metadata/labels', value: { a: 'b' } }], { a: 'b', ...own }],
        [[{ op: 'remove', path: '/metadata/labels' }], own],
        [[{ op: 'remove', path: '/metadata/labels/wildgate.dev~1private' }], own],
        [{ metadata: { labels: { c: 'd' } } }, { c: 'd', ...own }],
        [{ metadata: { labels: { $patch: 'delete' } } }, own],
      ] as const) {
        const type = Array.isArray(patch) ? 'json' : 'strategic';
        const { metadata } = await copy.patch(`${SECRETS}/of-home`, patch, { type });
        t.strictSame(metadata.labels, labels, `it stays private after ${JSON.stringify(patch)}`);
      }
      t.strictSame(await keysAt(second, SECRETS), ['op/licence']);
    });

    await t.test("an initializer's copy has a Lease and its configuration", async (t) => {
      const type = await createWorkspaceType(world, {
        spec: { initializerPermissions: [{ apiGroups: [''], resources: ['namespaces'], verbs: ['*'] }] },
      });
      const workspace = await beginInitializing(world, type);
      const copy = await copyAt(type.initializing, workspace);
      await eventually(() => copy.get('/api/v1/namespaces'));
      await copy.create(leasesIn('op'), lease('initializer', 'i1'));
      await copy.create(eventsIn('default'), event('seeded', 'default'));
      const kept = await home.client.get(`${leasesIn('op')}/initializer.op.copy.${workspace.id}`);
      t.equal(kept.spec?.holderIdentity, 'i1');
      t.strictSame(await keysAt(copy, SECRETS), ['op/licence']);
    });

    if (backend !== 'fleet') return;
    await t.test("a Pod's token for one member is a copy's, under its account's RBAC in home", async (t) => {
      const account = '/api/v1/namespaces/op/serviceaccounts';
      await home.client.create(account, { metadata: { name: 'operator' } });
      await allow(home, 'operator', { kind: 'ServiceAccount', namespace: 'op', name: 'operator' }, [
        rule('apis.kcp.io', 'apiexports/content'),
        rule('coordination.k8s.io', 'leases'),
        rule('', 'configmaps serviceaccounts'),
      ]);
      const { status } = await home.client.create(`${account}/operator/token`, {
        spec: { audiences: [`wildgate:${exported.endpoint}/clusters/${alpha.id}`] },
      });
      const pod = new Client({ url: gateway.url, ca: first.target.ca, token: String(status?.token) });
      t.teardown(() => pod.close());
      await eventually(() => pod.get(leasesIn('op')));
      await pod.create(leasesIn('kube-system'), lease('pod', 'p1'));
      t.strictSame(await holdersAt(pod, ALL_LEASES), ['kube-system/pod p1', 'op/leader a2']);
      t.strictSame((await pod.get(`${MAPS}/settings`)).data, { from: 'home' });
      t.strictSame(await keysAt(pod, SECRETS), ['op/key']);
      t.equal((await pod.request('GET', `${SECRETS}/licence`)).status, 404);
      t.equal((await pod.request('GET', account)).status, 403);
    });
  });
}
