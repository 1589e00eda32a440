import t from 'tap';
import { rule, underRbac, workspaceAccess } from '../auth/accounts.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, bindingManifest, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { beginInitializing, createWorkspaceType, WORKSPACE_TYPES } from '../support/lifecycles.ts';
import { allow } from '../support/rbac.ts';
import { createSlice, SLICES, urlsIn } from '../support/slices.ts';
import { backends, startWorld } from '../support/world.ts';

const statusOf = async (client: Client, path: string, method = 'GET') => (await client.request(method, path)).status;
const namesIn = async (client: Client, path: string) =>
  (await client.get(path)).items.map(({ metadata }) => metadata.name);

async function canI(client: Client, verb: string, name: string) {
  const { status } = await client.create('/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectAccessReview',
    spec: { resourceAttributes: { verb, name, group: 'apis.kcp.io', resource: 'apiexportendpointslices' } },
  });
  return status?.allowed;
}

for (const backend of backends) {
  await t.test(`slices and types on ${backend}, under the rights in deploy/rbac`, async (t) => {
    const world = await startWorld(t, backend, { tenants: 1 });
    const { home } = world;
    const narrow = await underRbac(world, {
      serves: ['exports', 'lifecycles'],
      shared: ['impersonation'],
      content: [rule('tenancy.kcp.io', 'workspacetypes', 'list')],
    });
    const gateway = await startGateway(t, narrow);
    const exported = await createExport(world);
    await createExport(world, { name: 'other', kinds: [] });
    const client = await gateway.client(exported.endpoint);
    const own = `${SLICES}/widgets`;
    const url = gateway.url + exported.endpoint;
    await eventually(() => client.get(own));

    await t.test("an export's token gets, lists and watches its own slice, before anyone has bound", async (t) => {
      const { resources } = await client.get('/apis/apis.kcp.io/v1alpha1');
      t.hasStrict(
        (resources as { name: string }[]).find(({ name }) => name === 'apiexportendpointslices'),
        { kind: 'APIExportEndpointSlice', namespaced: false, verbs: ['get', 'list', 'watch'] },
      );
      t.strictSame(urlsIn(await client.get(own)), [url]);
      const { items, metadata } = await client.get(SLICES);
      t.strictSame(items.map(urlsIn), [[url]]);
      const watch = await client.watch(`${SLICES}?resourceVersion=${metadata.resourceVersion}`);
      for (const name of ['other', 'widgets'])
        await home.client.patch(`${SLICES}/${name}`, { metadata: { labels: { seen: 'yes' } } });
      const { object } = await watch.next(({ object }) => object.metadata.labels?.seen);
      t.strictSame([object.metadata.name, urlsIn(object)], ['widgets', [url]]);
      watch.close();
    });

    await t.test('the URL has the host that the client asked for, and a Table stays a Table', async (t) => {
      const host = `localhost:${new URL(url).port}`;
      const slice = await client.at(`https://${host}${exported.endpoint}`).get(own);
      t.strictSame(urlsIn(slice), [`https://${host}${exported.endpoint}`]);
      const table = await client.get(SLICES, { headers: { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' } });
      const [row] = table.rows as { cells: string[]; object: object }[];
      t.strictSame([row!.cells[0], Object.keys(row!.object).sort()], ['widgets', ['apiVersion', 'kind', 'metadata']]);
    });

    await t.test('it cannot write that slice or read another, and can-i says so', async (t) => {
      t.equal(await statusOf(client, own, 'DELETE'), 403);
      t.equal(await statusOf(client, `${SLICES}?fieldSelector=metadata.name%3Dother`), 403);
      t.equal(
        (await client.request('GET', `${SLICES}/other`)).body.message,
        `Forbidden: apiexportendpointslices.apis.kcp.io "other" is not this virtual workspace's own. For another slice, use a kubeconfig made with --endpoint-slice.`,
      );
      t.strictSame(
        [
          await canI(client, 'get', 'widgets'),
          await canI(client, 'get', 'other'),
          await canI(client, 'delete', 'widgets'),
        ],
        [true, false, false],
      );
    });

    await t.test('a user needs its own RBAC for the slice', async (t) => {
      const ann = { kind: 'User', name: 'ann' } as const;
      const asAnn = await gateway.client(exported.endpoint, { as: 'ann', asGroups: ['system:authenticated'] });
      await allow(home, 'content', ann, [rule('apis.kcp.io', 'apiexports/content'), workspaceAccess]);
      await eventually(() => asAnn.get('/apis'));
      t.equal(await statusOf(asAnn, own), 403);
      await allow(home, 'slices', ann, [rule('apis.kcp.io', 'apiexportendpointslices', 'get')]);
      t.strictSame(urlsIn(await eventually(() => asAnn.get(own))), [url]);
    });

    await t.test('a token can choose a slice of the export, and none of another', async (t) => {
      await createSlice(home, 'second', exported);
      const second = await gateway.client(exported.endpoint, { endpointSlice: `${home.path}:second` });
      t.strictSame(await namesIn(second, SLICES), ['second']);
      const answerWith = async (endpointSlice: string) =>
        (await gateway.client(exported.endpoint, { endpointSlice })).request('GET', '/apis');
      t.match(await answerWith('other'), {
        status: 503,
        body: { message: /"other" in \S+ \S+ is for another export/ },
      });
      t.match(await answerWith('nowhere:second'), {
        status: 403,
        body: { message: /"nowhere", which does not exist/ },
      });
    });

    await t.test("a lifecycle's token reads its own type, which gives only that lifecycle's URL", async (t) => {
      const type = await createWorkspaceType(world, { terminator: true });
      await createWorkspaceType(world, { name: 'other' });
      const waiting = await beginInitializing(world, type);
      for (const lifecycle of ['initializing', 'terminating'] as const) {
        const controller = await gateway.client(type[lifecycle]);
        const { status } = await controller.get(`${WORKSPACE_TYPES}/tenant`);
        t.strictSame(status?.virtualWorkspaces, [{ type: lifecycle, url: gateway.url + type[lifecycle] }]);
        t.strictSame(await namesIn(controller, WORKSPACE_TYPES), ['tenant']);
        t.strictSame(await namesIn(controller, `${WORKSPACE_TYPES}?fieldSelector=metadata.name%3Dother`), []);
        const forOne = await gateway.client(type[lifecycle], { workspaces: [waiting.id] });
        t.strictSame(await namesIn(forOne, WORKSPACE_TYPES), ['tenant'], 'also with --workspace');
      }
    });

    await t.test(
      'the slice is listed once where home is a member that may grant it',
      { skip: backend !== 'fleet' },
      async (t) => {
        const claim = { group: 'apis.kcp.io', resource: 'apiexportendpointslices' };
        const claiming = await createExport(world, { name: 'claiming', kinds: [], claims: [claim] });
        await bind(home, claiming, { claims: [{ ...claim, state: 'Rejected' }] });
        const provider = await gateway.client(claiming.endpoint);
        await eventually(async () => (await namesIn(provider, API_BINDINGS)).length === 1);
        t.strictSame(await eventually(() => namesIn(provider, SLICES)), ['claiming']);
        await home.client.patch(`${API_BINDINGS}/claiming`, { spec: bindingManifest(claiming).spec });
        await eventually(async () => (await namesIn(provider, SLICES)).includes('other'));
        t.strictSame((await namesIn(provider, SLICES)).sort(), ['claiming', 'other', 'second', 'widgets']);
      },
    );
  });
}
