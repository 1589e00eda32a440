/** Reviews must agree with the requests that they ask about. */
import t from 'tap';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { bind, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { widgets } from '../support/kinds.ts';
import { kubectlOn } from '../support/kubectl.ts';
import { allow } from '../support/rbac.ts';
import type { Workspace } from '../support/workspace.ts';
import { startWorld } from '../support/world.ts';

interface Asked {
  verb: 'get' | 'list' | 'delete';
  group?: string;
  resource: string;
  namespace?: string;
  name?: string;
}

const AUTHORIZATION = '/apis/authorization.k8s.io/v1';
const TOKEN_REVIEWS = '/apis/authentication.k8s.io/v1/tokenreviews';

async function canI(client: Client, resourceAttributes: object): Promise<unknown> {
  const { status } = await client.create(`${AUTHORIZATION}/selfsubjectaccessreviews`, { spec: { resourceAttributes } });
  return status?.allowed;
}

/** What the review says, and whether the request then gets past authorization. No object of a name that is asked for exists. */
async function sayAndDo(client: Client, asked: Asked): Promise<unknown[]> {
  const { verb, group, resource, namespace, name } = asked;
  const version = group === 'wildgate.dev' ? 'v1alpha1' : 'v1';
  const path = [
    group ? `/apis/${group}/${version}` : '/api/v1',
    namespace && `namespaces/${namespace}`,
    resource,
    name,
  ];
  const { status } = await client.request(verb === 'delete' ? 'DELETE' : 'GET', path.filter(Boolean).join('/'));
  return [await canI(client, asked), status !== 403];
}

await t.test('on a fleet', async (t) => {
  const world = await startWorld(t, 'fleet');
  const [alpha, beta] = world.tenants as [Workspace, Workspace];
  const gateway = await startGateway(t, world);
  const ada = { kind: 'User', name: 'ada' } as const;
  const rule = (resource: string, verbs: string[], group = '') => ({
    apiGroups: [group],
    resources: [resource],
    verbs,
  });
  await allow(alpha, 'ada', ada, [rule('limitranges', ['get', 'list', 'delete']), rule('nodes', ['get'])]);
  await allow(world.home, 'ada', ada, [rule('secrets', ['list'])]);
  const exported = await createExport(world, { claims: [{ resource: 'configmaps', verbs: ['get', 'list'] }] });
  await bind(alpha, exported);
  await allow(world.home, 'ada-export', ada, [rule('apiexports/content', ['get', 'list'], 'apis.kcp.io')]);

  const as = { as: 'ada' };
  const [ranges, ofWidgets] = [{ resource: 'limitranges' }, { group: widgets.group, resource: 'widgets' }];
  const one = (namespace: string) => ({ namespace, name: 'none' });
  const table: [string, Parameters<typeof gateway.client>[1], Asked, boolean][] = [
    ['/', as, { verb: 'list', ...ranges }, true],
    ['/flat', as, { verb: 'list', ...ranges }, true],
    ['/flat', as, { verb: 'list', resource: 'pods' }, false],
    ['/flat', as, { verb: 'list', ...ranges, namespace: 'default' }, false],
    ['/flat', as, { verb: 'delete', ...ranges, ...one('alpha--default') }, true],
    ['/flat', as, { verb: 'delete', ...ranges, ...one('beta--default') }, false],
    ['/flat', as, { verb: 'get', resource: 'nodes', name: 'alpha--none' }, true],
    ['/flat', as, { verb: 'get', resource: 'nodes', name: 'none' }, false],
    ['/', as, { verb: 'get', ...ranges, ...one('default') }, true],
    ['/', as, { verb: 'list', group: 'wildgate.dev', resource: 'members' }, true],
    ['/', { ...as, workspaces: ['alpha', 'beta'] }, { verb: 'list', resource: 'secrets' }, false],
    ['/clusters/beta', as, { verb: 'list', ...ranges }, false],
    ['/clusters/beta', { readOnly: true }, { verb: 'delete', ...ranges, ...one('default') }, false],
    ['/flat', { strict: true }, { verb: 'delete', ...ranges, ...one('default') }, false],
    ['/flat', { workspaces: ['alpha'] }, { verb: 'get', ...ranges, ...one('default') }, false],
    [exported.endpoint, as, { verb: 'list', ...ofWidgets }, true],
    [`${exported.endpoint}/flat`, as, { verb: 'delete', ...ofWidgets, ...one('alpha--default') }, false],
    [`${exported.endpoint}/flat`, {}, { verb: 'delete', ...ofWidgets, ...one('alpha--default') }, true],
    [`${exported.endpoint}/flat`, {}, { verb: 'delete', resource: 'configmaps', ...one('alpha--default') }, false],
    [`${exported.endpoint}/flat`, {}, { verb: 'get', resource: 'configmaps', ...one('beta--default') }, false],
  ];
  await eventually(async () =>
    (await gateway.client(`${exported.endpoint}/clusters/alpha`, as)).get('/api/v1/configmaps'),
  );
  for (const [path, options, asked, allowed] of table) {
    const title = `${path} ${JSON.stringify({ ...options, ...asked })}`;
    t.same(await sayAndDo(await gateway.client(path, options), asked), [allowed, allowed], title);
  }

  await t.test('kubectl auth can-i', async (t) => {
    const kubectl = async (path: string, options = {}) => kubectlOn(t, world, await gateway.kubeconfig(path, options));
    const [wildcard, flat] = [await kubectl('/', as), await kubectl('/flat', as)];
    for (const run of [wildcard, flat]) t.equal(await run('auth can-i list limitranges -A'), 'yes\n');
    await t.rejects(flat('auth can-i delete limitranges -A'), { stdout: /^no/ }, 'one member is not all namespaces');
    t.equal(await flat('auth can-i get nodes/alpha--none'), 'yes\n');
    t.match(await wildcard('auth can-i --list'), /^limitranges .*\[get list delete\]$/m);
    t.match(await (await kubectl('/flat', { readOnly: true }))('auth can-i --list'), /^\*\.\* .*\[get list watch\]$/m);
    const granted = await (await kubectl(`${exported.endpoint}/flat`))('auth can-i --list -n alpha--default');
    t.match(granted, /^configmaps .*\[get list\]$/m);
    t.notMatch(granted, /^\*/m);
  });

  await t.test("a member's token is reviewed by that member, under a name that tells it", async (t) => {
    for (const { client } of [alpha, beta])
      await client.create('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'bot' } });
    const reviewsInHome = async () =>
      /^apiserver_request_total.*resource="tokenreviews".*$/m.exec(
        (await world.home.client.request<string>('GET', '/metrics')).body,
      )?.[0];
    const before = await reviewsInHome();
    for (const [path, namespace, headers] of [
      ['/flat', 'alpha--default', {}],
      ['/', 'default', { 'x-kubernetes-cluster': 'alpha' }],
    ] as const) {
      const client = await gateway.client(path);
      const issued = await client.create(
        `/api/v1/namespaces/${namespace}/serviceaccounts/bot/token`,
        { spec: {} },
        { headers },
      );
      const { status } = await client.create(TOKEN_REVIEWS, { spec: { token: issued.status?.token } });
      t.hasStrict(status, {
        authenticated: true,
        user: {
          username: 'system:serviceaccount:alpha--default:bot',
          groups: ['system:serviceaccounts', 'system:serviceaccounts:alpha--default', 'system:authenticated'],
          extra: { 'wildgate.dev/workspace': ['alpha'] },
        },
      });
    }
    t.equal(await reviewsInHome(), before, 'home has not seen it');
  });

  await t.test('kubectl rollout status on the wildcard takes no notice of a namesake', async (t) => {
    const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
    const labels = { app: 'd' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
    const deploy = ({ client }: Workspace) =>
      client.create(DEPLOYMENTS, { metadata: { name: 'd' }, spec: { selector: { matchLabels: labels }, template } });
    const report = ({ client }: Workspace, ready: number) =>
      client.patch(`${DEPLOYMENTS}/d/status`, {
        status: {
          observedGeneration: 1,
          replicas: 1,
          updatedReplicas: 1,
          readyReplicas: ready,
          availableReplicas: ready,
        },
      });
    await deploy(alpha);
    const { output } = (await kubectlOn(t, world, await gateway.kubeconfig('/'))).start(
      t,
      'rollout status deployment/d',
    );
    await eventually(() => output().includes('Waiting'));
    await deploy(beta);
    await report(beta, 1);
    await report(alpha, 0);
    await eventually(() => /updated replicas are available|successfully/.test(output()));
    t.notMatch(output(), 'successfully');
    await report(alpha, 1);
    t.ok(await eventually(() => output().includes('successfully rolled out')));
  });
});
