// A real kcp cannot be made to hold back a workspace's path annotation.
import t from 'tap';
import { CLUSTER, CLUSTER_HEADER, CONFIG_MAPS, configMap, refused } from '../routes/stage.ts';
import { eventually } from '../support/eventually.ts';
import { notAMember } from '../support/messages.ts';
import { behindDocuments } from './documents.ts';

t.setTimeout(600_000);

const CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';
const ENDPOINT = '/services/initializingworkspaces/home1:tenant';

const cluster = (id: string, path?: string) => ({
  metadata: { name: 'cluster', uid: id, resourceVersion: '1', annotations: { [CLUSTER]: id, 'kcp.io/path': path } },
});
const listOf = (...items: object[]) => ({ items, metadata: { resourceVersion: '1' } });

const { upstream, documents, emit, gateway } = await behindDocuments(t, { home: '/clusters/root:home' });
const virtualWorkspaces = [{ type: 'initializing', url: upstream.url + ENDPOINT }];
Object.assign(documents, {
  [`/clusters/root:home${CLUSTERS}/cluster`]: cluster('home1', 'root:home'),
  [`/clusters/home1${CLUSTERS}/cluster`]: cluster('home1', 'root:home'),
  '/clusters/home1/apis/tenancy.kcp.io/v1alpha1/workspacetypes': listOf({
    metadata: { name: 'tenant', uid: 'type' },
    status: { virtualWorkspaces },
  }),
  [`${ENDPOINT}/clusters/*${CLUSTERS}`]: listOf(cluster('new1')),
  [`${ENDPOINT}/clusters/new1${CONFIG_MAPS}/settings`]: configMap('settings'),
  [`/clusters/root:new${CLUSTERS}/cluster`]: cluster('new1'),
  [`/clusters/new1${CONFIG_MAPS}/settings`]: configMap('settings'),
});
const served = { status: 200, headers: { [CLUSTER_HEADER]: 'new1' } };

await t.test('a member that gains its path later is then reached by id and by path', async (t) => {
  const client = await gateway.client(ENDPOINT);
  const read = (name: string) => client.request('GET', `/clusters/${name}${CONFIG_MAPS}/settings`);
  t.hasStrict(await read('new1'), served);
  refused(t, await read('root:new'), 403, notAMember('root:new'));

  await eventually(() =>
    emit(`${ENDPOINT}/clusters/*${CLUSTERS}`, { type: 'MODIFIED', object: cluster('new1', 'root:new') }),
  );
  await eventually(async () => (await read('root:new')).status === 200);
  for (const name of ['new1', 'root:new']) t.hasStrict(await read(name), served, name);
});

await t.test('at the root, a token for a path reaches a workspace that does not tell its path yet', async (t) => {
  const client = await gateway.client('/clusters/*', { workspaces: ['root:new'] });
  t.hasStrict(await client.request('GET', `${CONFIG_MAPS}/settings`), served);
});
