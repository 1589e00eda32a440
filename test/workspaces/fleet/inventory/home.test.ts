/** The inventories in a real home, under the RBAC in deploy/, with scripted members. */
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parseAllDocuments } from 'yaml';
import { writeKubeconfig } from '../../../../cli/playground/kubeconfig.ts';
import type { Config } from '../../../../config/schema.ts';
import { eventually } from '../../../support/eventually.ts';
import { startGateway } from '../../../support/gateway.ts';
import { CONFIG_MAPS, startScripted } from '../../../support/scripted.ts';
import { about, after, namesIn, story } from '../../../support/scripted-clients.ts';
import { createWhenServed } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import { membersOf } from '../members.ts';

const world = await startWorld(t, 'fleet', { tenants: 0 });
const home = world.home.client;
const names = ['alpha', 'beta', 'gamma'];
const members = await startScripted(t, names);
for (const name of names) members.store(name).put({ name });
const tokens = new Map<string, string | undefined>();
members.script = ({ cluster, request, serve }) => (tokens.set(cluster, request.headers.authorization), serve());

for (const name of ['wildgate', 'fleet', 'argocd']) await home.create('/api/v1/namespaces', { metadata: { name } });
const rbac = await readFile(new URL(import.meta.resolve('#package/deploy/rbac/fleet/inventories.yaml')), 'utf8');
for (const object of parseAllDocuments(rbac).map((document) => document.toJS()))
  await home.create(
    `/apis/${object.apiVersion}/namespaces/${object.metadata.namespace}/${object.kind.toLowerCase()}s`,
    object,
  );
const accounts = '/api/v1/namespaces/wildgate/serviceaccounts';
await home.create(accounts, { metadata: { name: 'wildgate' } });
const { token } = (await home.create(`${accounts}/wildgate/token`, { spec: {} })).status;
const kubeconfig = join(world.dir, 'narrow.kubeconfig');
await writeKubeconfig(kubeconfig, [{ name: 'home', url: home.target.url, ca: home.target.ca!, token }]);

async function define(group: string, version: string, kind: string): Promise<string> {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await home.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  });
  return `/apis/${group}/${version}/namespaces/fleet/${plural}`;
}

const secrets = (namespace: string) => `/api/v1/namespaces/${namespace}/secrets`;
const addSecret = (namespace: string, name: string, labels: object, stringData: object) =>
  home.create(secrets(namespace), { metadata: { name, labels }, stringData });
const clusterOf = (name: string) => ({
  server: members.endpoint(name).url,
  'certificate-authority-data': btoa(members.authority.cert),
});
const kubeconfigOf = (name: string, user: object = { token: name }, cluster: object = clusterOf(name)) =>
  JSON.stringify({
    'current-context': 'admin',
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'admin', context: { cluster: 'c', user: 'u' } }],
  });

/** The account may list nothing in home, so tokens leave home out by its label. */
async function serve(t: Parameters<typeof startGateway>[0], ...inventory: NonNullable<Config['inventory']>) {
  const workspaces = { home: { labels: { home: 'yes' } } };
  const gateway = await startGateway(t, { ...world, kubeconfig }, { manageFleet: false, inventory, workspaces });
  return { gateway, client: await gateway.client('/', { selector: '!home' }) };
}

await t.test("Cluster API's Secrets are members with their Clusters' labels, which tokens follow live", async (t) => {
  const clusters = await define('cluster.x-k8s.io', 'v1beta1', 'Cluster');
  const add = async (name: string, labels: object, status?: object) => {
    const type = { apiVersion: 'cluster.x-k8s.io/v1beta1', kind: 'Cluster' };
    await createWhenServed(home, clusters, { ...type, metadata: { name, labels }, status });
    for (const suffix of ['kubeconfig', 'user-kubeconfig', 'ca'])
      await addSecret(
        'fleet',
        `${name}-${suffix}`,
        { 'cluster.x-k8s.io/cluster-name': name },
        { value: kubeconfigOf(name) },
      );
  };
  const label = (name: string, env: string) => home.patch(`${clusters}/${name}`, { metadata: { labels: { env } } });
  await add('alpha', { env: 'prod' });
  await add('gamma', { env: 'prod' }, { conditions: [{ type: 'ControlPlaneInitialized', status: 'False' }] });
  const { gateway, client } = await serve(t, { type: 'cluster-api', namespace: 'fleet' });
  t.strictSame(await membersOf(client), { alpha: 'Ready', gamma: 'LeftOut' });
  t.strictSame((await membersOf(client, 'labels')).alpha, { 'cluster.x-k8s.io/cluster-name': 'alpha', env: 'prod' });

  const prod = await gateway.client('/', { selector: 'env=prod' });
  const watch = await prod.watch(after(CONFIG_MAPS, await prod.get(CONFIG_MAPS)));
  await add('beta', { env: 'dev' });
  await eventually(async () => (await membersOf(client)).beta === 'Ready');
  t.strictSame(namesIn(await prod.get(CONFIG_MAPS)), ['alpha']);
  await label('beta', 'prod');
  await watch.next(about('beta'));
  const single = await prod.watch(`/clusters/alpha${CONFIG_MAPS}`);
  await label('alpha', 'dev');
  await Promise.all([watch.next(about('alpha')), single.ended]);
  members.store('alpha').put({ name: 'hidden' });
  members.store('beta').put({ name: 'shown' });
  await watch.next(about('shown'));
  t.strictSame(story(watch), ['ADDED beta', 'DELETED alpha', 'ADDED shown']);
  t.equal((await prod.request('GET', `/clusters/alpha${CONFIG_MAPS}`)).status, 403);

  await home.patch(`${secrets('fleet')}/beta-kubeconfig`, {
    stringData: { value: kubeconfigOf('beta', { token: 'new' }) },
  });
  await eventually(async () => (await prod.get(CONFIG_MAPS)) && tokens.get('beta') === 'Bearer new');
  await home.delete(`${secrets('fleet')}/beta-kubeconfig`);
  await eventually(async () => !(await membersOf(client)).beta);
});

await t.test("Argo CD's Secrets are members, and a project's labels widen no token", async (t) => {
  const add = (name: string, labels: object, data: object) =>
    addSecret('argocd', name, { 'argocd.argoproj.io/secret-type': 'cluster', ...labels }, data);
  const config = JSON.stringify({ bearerToken: 'argo', tlsClientConfig: { caData: btoa(members.authority.cert) } });
  const at = (name: string) => ({ name, server: `${members.endpoint(name).url}/`, config });
  await add('cluster-1', { env: 'prod' }, at('alpha'));
  await add('cluster-2', { env: 'prod' }, { ...at('beta'), project: 'tenant' });
  await add('local', { region: 'eu' }, { server: 'https://kubernetes.default.svc' });
  await add('narrow', {}, { ...at('gamma'), namespaces: 'a,b' });
  await add('second', {}, { ...at('gamma'), name: 'home' });
  await add('syntax', {}, { server: 'https://a.invalid', config: '{"bearerToken": secret' });
  await add('aws', {}, { server: 'https://a.invalid', config: '{"awsAuthConfig": {"clusterName": "a"}}' });
  const { gateway, client } = await serve(t, { type: 'argocd', namespace: 'argocd' });
  t.strictSame(Object.values(await membersOf(client, 'message')), [
    undefined,
    'Secret argocd/aws names the plugin "argocd-k8s-auth", which the inventory\'s "plugins" does not list.',
    'Secret argocd/narrow confines Argo CD to some namespaces, and a member is a whole cluster.',
    '"home" and "argocd/argocd/second" both become the workspace id "home". Give one another id under "workspaces" in the config file.',
    'The config in Secret argocd/syntax is not valid: it is not JSON.',
  ]);
  await client.get(CONFIG_MAPS);
  t.equal(tokens.get('alpha'), 'Bearer argo');
  const selected = async (selector: string) => membersOf(await gateway.client('/', { selector }), 'labels');
  t.strictSame(await selected('env=prod'), { alpha: { env: 'prod' } });
  t.strictSame(await selected('region'), { home: { region: 'eu', home: 'yes' } });
  t.strictSame((await membersOf(await gateway.client('/'), 'labels')).beta, { env: 'prod' });
  for (const selector of ['!home', 'env!=dev']) t.equal((await selected(selector)).beta, undefined, selector);
});

await t.test('a Secret can name no file, and only a plugin that is listed', async (t) => {
  const marker = join(world.dir, 'ran');
  const script = 'echo "{\\"status\\":{\\"token\\":\\"$0\\"}}"';
  const exec = (args: string[], env: object[] = [], command = 'sh') => ({
    exec: { apiVersion: 'v', command, args, env },
  });
  const cases = {
    listed: kubeconfigOf('gamma', exec(['-c', script, 'minted'])),
    command: kubeconfigOf('gamma', exec([marker], [], 'touch')),
    args: kubeconfigOf('gamma', exec(['-c', `touch ${marker}`, 'minted'])),
    flag: kubeconfigOf('gamma', exec(['-c', script, '--flag'])),
    env: kubeconfigOf('gamma', exec(['-c', script, 'minted'], [{ name: 'ENV', value: 'a' }])),
    file: kubeconfigOf('gamma', { tokenFile: kubeconfig }),
    ca: kubeconfigOf('gamma', {}, { server: 'https://a.invalid', 'certificate-authority': kubeconfig }),
    plain: kubeconfigOf('gamma', {}, { server: 'http://127.0.0.1:1' }),
  };
  for (const [name, value] of Object.entries(cases))
    await addSecret('fleet', name, { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' }, { kubeconfig: value });
  const plugins = [{ command: 'sh', args: ['-c', script, '*'] }];
  const { client } = await serve(t, { type: 'multicluster-runtime', namespace: 'fleet', plugins });
  const unlisted = (name: string, what = '"sh" with arguments or variables') =>
    `Secret fleet/${name} names the plugin ${what} which the inventory's "plugins" does not list.`;
  const file = (name: string, field: string) =>
    `Secret fleet/${name} names a file in ${field}, which only the gateway's own kubeconfig may. Put it inline.`;
  t.strictSame(await membersOf(client, 'message'), {
    listed: undefined,
    command: unlisted('command', '"touch",'),
    args: unlisted('args'),
    flag: unlisted('flag'),
    env: unlisted('env'),
    file: file('file', 'tokenFile'),
    ca: file('ca', 'certificate-authority'),
    plain: 'The server of Secret fleet/plain must be an https:// URL.',
  });
  t.strictSame(
    [namesIn(await client.get(CONFIG_MAPS)), tokens.get('gamma'), existsSync(marker)],
    [['gamma'], 'Bearer minted', false],
  );
});

await t.test("a ClusterProfile logs in with the config's plugin, which gets its extension", async (t) => {
  const script = `const { cluster } = JSON.parse(process.env.KUBERNETES_EXEC_INFO).spec;
    console.log(JSON.stringify({ status: { token: cluster.config.clusterName } }))`;
  const providers = [{ name: 'mock', execConfig: { command: process.execPath, args: ['-e', script] } }];
  const { client } = await serve(t, { type: 'cluster-profile', namespace: 'fleet', providers });
  t.strictSame(await membersOf(client), {}, 'its CRD may come later');

  const profiles = await define('multicluster.x-k8s.io', 'v1alpha1', 'ClusterProfile');
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { clusterName: 'from-profile' } }];
  for (const name of ['mock', 'other']) {
    await createWhenServed(home, profiles, {
      apiVersion: 'multicluster.x-k8s.io/v1alpha1',
      kind: 'ClusterProfile',
      metadata: { name, labels: { env: 'prod' } },
      status: { accessProviders: [{ name, cluster: { ...clusterOf('gamma'), extensions } }] },
    });
  }
  await eventually(async () => Object.values(await membersOf(client)).join() === 'Ready,LeftOut');
  t.strictSame([namesIn(await client.get(CONFIG_MAPS)), tokens.get('gamma')], [['gamma'], 'Bearer from-profile']);
});

await t.test('an inventory that the gateway may not read fails lists, and the log says why', async (t) => {
  const { gateway, client } = await serve(t, { type: 'argocd', namespace: 'default' });
  t.equal((await client.request('GET', CONFIG_MAPS)).status, 503);
  t.match(
    gateway.logs.find(({ inventory }) => inventory === 'argocd in default')?.reason,
    /cannot list resource "secrets"/,
  );
});
