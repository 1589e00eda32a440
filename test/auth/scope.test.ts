import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { rotateKeys } from '../../auth/keys.ts';
import { revokeToken } from '../../auth/revocation.ts';
import { State } from '../../server/state.ts';
import { controllerShardOf } from '../../workspaces/controller-shards.ts';
import { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, createCrd, widgets } from '../support/kinds.ts';
import { EXPIRED_TOKEN, notAMember } from '../support/messages.ts';
import { allow } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { ALL_MAPS, configMap, keysIn, listed, MAPS, statusOf, untilKeys, untilStatus } from '../workspaces/tenants.ts';
import { accountToken, GATEWAY_ACCOUNT, rule, underRbac } from './accounts.ts';
import { execPath, openTunnels, runPod } from './tunnels.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
const named = (name: string) => `${ALL_MAPS}?fieldSelector=metadata.name%3D${name}`;

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const admin = await startWorld(t, backend);
    const world = await underRbac(admin, {
      serves: ['exports'],
      shared: ['controllers', 'upstream-tokens', 'impersonation'],
      content: [rule('', 'pods/exec')],
    });
    const { home } = world;
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    for (const workspace of backend === 'fleet' ? [home, alpha, beta] : [home])
      await allow(workspace, 'maps', GATEWAY_ACCOUNT, [rule('', 'configmaps secrets')]);
    const gateway = await startGateway(t, world);
    const exported = await createExport(world, { kinds: [], claims: [{ resource: 'configmaps' }] });
    const { endpoint } = exported;
    await Promise.all([bind(alpha, exported), bind(beta, exported)]);
    for (const { client } of [home, alpha, beta]) await client.create(MAPS, configMap('map'));
    const whole = await gateway.client(endpoint);
    const mapsOf = (...workspaces: Workspace[]) => workspaces.flatMap((each) => keysIn(each, 'map')).sort();
    await untilKeys(() => listed(whole, named('map')), mapsOf(alpha, beta));

    await t.test('a token is confined to its path, which also stands in for one that a tool drops', async (t) => {
      const paths = [`${endpoint}/flat`, `${endpoint}/clusters/*`, `${endpoint}/clusters/${alpha.id}`, '/flat', ''];
      const table = [
        [`${endpoint}/flat`, [200, 403, 403, 403, 200]],
        [`${endpoint}/clusters/*`, [403, 200, 200, 403, 200]],
        [`${endpoint}/clusters/${alpha.path}`, [403, 403, 200, 403, 200]],
        [`${endpoint}/clusters/${beta.id}`, [403, 403, 403, 403, 200]],
        [`/services/apiexport/${home.path}/widgets`, [200, 200, 200, 403, 200]],
      ] as const;
      for (const [own, statuses] of table) {
        const client = (await gateway.client(own)).at('/');
        t.same(await Promise.all(paths.map((path) => statusOf(client, path + ALL_MAPS))), statuses, own);
      }
    });

    await t.test('a token for some workspaces neither reaches nor hears of the others', async (t) => {
      const client = await gateway.client(endpoint, { workspaces: [alpha.path, 'elsewhere'] });
      t.same(await listed(client, named('map')), mapsOf(alpha));
      t.hasStrict(await client.request('GET', `${MAPS}/map`), {
        status: 200,
        headers: { 'x-kubernetes-cluster': alpha.id },
      });
      const tryIn = async (id: string) => {
        const annotated = { ...configMap('new'), metadata: { name: 'new', annotations: { 'kcp.io/cluster': id } } };
        const answers = await Promise.all([
          client.request('GET', `/clusters/${id}/api/v1`),
          client.request('GET', `${MAPS}/map`, { headers: { 'x-kubernetes-cluster': id } }),
          client.request('GET', `/flat/api/v1/namespaces/${id}--default/configmaps/map`),
          client.request('POST', MAPS, { body: annotated }),
        ]);
        return answers.map(({ status, body }) => `${status} ${String(body.message).replace(id, '')}`);
      };
      const [member, stranger] = await Promise.all([tryIn(beta.id), tryIn('nowhere')]);
      t.same(member, stranger);
      t.strictSame(member, Array(4).fill(`403 ${notAMember('')}`));
    });

    await t.test('shards split the members between them', async (t) => {
      const count =
        [2, 3, 4, 5, 6, 7, 8].find(
          (each) => controllerShardOf(alpha, { count: each }) !== controllerShardOf(beta, { count: each }),
        ) ?? 1000;
      for (const [own, other] of [
        [alpha, beta],
        [beta, alpha],
      ] as const) {
        const client = await gateway.client(endpoint, { shard: { index: controllerShardOf(own, { count }), count } });
        t.same(await listed(client, named('map')), mapsOf(own));
        t.equal(await statusOf(client, `/clusters/${other.id}${MAPS}/map`), 403);
      }
    });

    await t.test('in home a token has what a controller needs, and each --home-namespace', async (t) => {
      const plain = await gateway.client(`${endpoint}/flat`);
      await plain.create(LEASES, { metadata: { name: 'leader' } });
      await plain.create('/apis/authentication.k8s.io/v1/tokenreviews', { spec: { token: 'x' } });
      const involvedObject = {
        apiVersion: 'coordination.k8s.io/v1',
        kind: 'Lease',
        namespace: 'default',
        name: 'leader',
      };
      await plain.create('/api/v1/namespaces/default/events', { metadata: { name: 'elected' }, involvedObject });
      t.equal(await statusOf(plain, '/apis/apiextensions.k8s.io/v1/customresourcedefinitions'), 200);
      t.same(await listed(plain, named('map')), mapsOf(alpha, beta));
      t.equal(await statusOf(plain, `${MAPS}/map`), 403);
      t.equal(
        await statusOf(plain, `/api/v1/namespaces/${home.id}--default/configmaps/map`),
        404,
        'home has no second name',
      );

      await home.client.create('/api/v1/namespaces/wildgate/configmaps', configMap('map'));
      const housed = await gateway.client(`${endpoint}/flat`, { homeNamespaces: ['default'] });
      await housed.create(MAPS, configMap('own'));
      t.same(await listed(housed, named('map')), mapsOf(home, alpha, beta));
      t.equal(await statusOf(housed, '/api/v1/namespaces/wildgate/configmaps/map'), 403);
      t.equal((await housed.request('DELETE', '/api/v1/namespaces/default')).status, 403);
    });

    await t.test("with --hide-home-events a token can add to home's Events, and not read them", async (t) => {
      const events = '/api/v1/namespaces/default/events';
      const involvedObject = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace: 'default', name: 'a' };
      async function reach(client: Client) {
        const isListed = async (path: string) => JSON.stringify(await client.request('GET', path)).includes('"told"');
        const patch = { body: {}, headers: { 'content-type': 'application/merge-patch+json' } };
        return [
          await isListed('/api/v1/events'),
          await isListed('/apis/events.k8s.io/v1/namespaces/default/events'),
          await statusOf(client, `${events}/told`),
          (await client.request('PATCH', `${events}/told`, patch)).status,
        ];
      }
      await allow(home, 'events', GATEWAY_ACCOUNT, [rule('', 'events'), rule('events.k8s.io', 'events')]);
      const options = { workspaces: [alpha.id], hideHomeEvents: true };
      const hidden = await gateway.client(`${endpoint}/flat`, options);
      await hidden.create(events, { metadata: { name: 'told' }, involvedObject });
      const plain = await gateway.client(`${endpoint}/flat`, { workspaces: [alpha.id] });
      await untilStatus(plain, `${events}/told`, 200);
      const housed = await gateway.client(`${endpoint}/flat`, { ...options, homeNamespaces: ['default'] });
      t.same(await reach(hidden), [false, false, 403, 403]);
      t.equal(await statusOf(hidden, LEASES), 200);
      for (const client of [plain, housed]) t.same(await reach(client), [true, true, 200, 200]);
    });

    await t.test("home's service account does not share the rights of its namesake elsewhere", async (t) => {
      const account = { kind: 'ServiceAccount', namespace: 'default', name: 'twin' } as const;
      await allow(home, 'twin', account, [rule('apis.kcp.io', 'apiexports/content'), rule('', 'configmaps')]);
      await allow(alpha, 'twin', account, [rule('', 'configmaps')]);
      const as = async (workspace: Workspace) => {
        const client = new Client({ ...whole.target, url: gateway.url, token: await accountToken(workspace, 'twin') });
        t.teardown(() => client.close());
        return client;
      };
      const [ofHome, ofAlpha] = await Promise.all([as(home), as(alpha)]);
      const paths = [`${endpoint}${ALL_MAPS}`, `/clusters/${home.id}${MAPS}`, `/clusters/${alpha.id}${MAPS}`];
      const statuses = (client: Client) => Promise.all(paths.map((path) => statusOf(client, path)));
      await untilStatus(ofHome, paths[0]!, 200);
      t.same(await statuses(ofHome), [200, 200, 403]);
      t.same(await statuses(ofAlpha), backend === 'kcp' ? [403, 403, 200] : [401, 401, 401]);
      if (backend === 'kcp') return;
      const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
      t.same((await ofHome.create(`/clusters/alpha/apis/${review.apiVersion}/selfsubjectreviews`, review)).status, {
        userInfo: {
          username: 'wildgate:home:system:serviceaccount:default:twin',
          groups: [
            'wildgate:home:system:serviceaccounts',
            'wildgate:home:system:serviceaccounts:default',
            'wildgate:home:system:authenticated',
            'system:authenticated',
          ],
        },
      });
    });

    await t.test("discovery shows a workspace's kinds only to callers who may see it", async (t) => {
      const mighty = await startGateway(t, admin, { manageFleet: false });
      await createCrd(beta, widgets);
      const group = collectionOf(widgets).replace('/widgets', '');
      t.equal(await statusOf(await mighty.client('/'), `/clusters/${beta.path}${group}`), 200);
      const confined = await mighty.client('/', { workspaces: [alpha.id, home.id] });
      for (const path of ['/apis', '/flat/apis', '/openapi/v3'])
        t.notMatch(JSON.stringify(await confined.get(path)), widgets.group);
      const externalUser = backend === 'kcp' ? await mighty.client('/', { as: 'eve' }) : confined;
      const { status, headers } = await externalUser.request('GET', `/clusters/${beta.path}${group}`);
      t.same([status, headers['x-kubernetes-cluster']], [403, undefined]);
    });

    if (backend === 'fleet') await runPod(t, alpha, 'shell');
    async function openStreams(client: Client) {
      const watch = await client.watch(`/clusters/${home.id}${MAPS}`);
      const tunnels =
        backend === 'fleet' ? await openTunnels(client, `/clusters/alpha${execPath('shell')}`) : undefined;
      return { watch, statuses: tunnels?.statuses ?? [101, 101], closed: Promise.all([watch.ended, tunnels?.closed]) };
    }

    await t.test('open watches and tunnels end when their token expires', async (t) => {
      const client = await gateway.client('/', { ttlSeconds: 5 });
      const { watch, statuses, closed } = await openStreams(client);
      await closed;
      t.same([statuses, watch.end], [[101, 101], 'finished']);
      t.hasStrict(await client.request('GET', MAPS), { status: 401, body: { message: EXPIRED_TOKEN } });
    });

    await t.test('open watches and tunnels end when their name is revoked', async (t) => {
      const client = await gateway.client('/', { name: 'leaked' });
      const { closed } = await openStreams(client);
      await new State({ stateDir: gateway.stateDir }).updateKeys((keys) => revokeToken(keys, 'leaked', Date.now()));
      await closed;
      t.equal(await statusOf(client, '/version'), 401);
    });

    await t.test('tokens outlive a rotation and a damaged key file, and end with a revocation', async (t) => {
      const state = new State({ stateDir: gateway.stateDir });
      const before = await gateway.client('/');
      const { watch, closed } = await openStreams(before);
      await state.updateKeys((keys) => rotateKeys(keys, { revoke: false }));
      const after = await gateway.client('/');
      t.same([await statusOf(after, '/version'), await statusOf(before, '/version')], [200, 200]);

      const file = join(gateway.stateDir, 'keys.json');
      const text = await readFile(file, 'utf8');
      await writeFile(file, '{');
      await eventually(() => gateway.logs.some(({ msg }) => msg === 'kept the previous keys'));
      t.same([await statusOf(before, '/version'), watch.end], [200, undefined]);
      await writeFile(file, text);

      await state.updateKeys((keys) => rotateKeys(keys, { revoke: true }));
      await closed;
      const clients = [before, after, await gateway.client('/')];
      t.same(await Promise.all(clients.map((client) => statusOf(client, '/version'))), [401, 401, 200]);
    });
  });
}
