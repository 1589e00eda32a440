/** The requests that multicluster-provider and `kubectl ws` make. */
import type { Client } from '../../support/client.ts';
import { bind, createExport } from '../../support/exports.ts';
import { beginInitializing, createWorkspaceType, WORKSPACE_TYPES } from '../../support/lifecycles.ts';
import { SLICES, urlsIn } from '../../support/slices.ts';
import { clusterOf, createWidget, exportOf, is, namesOf, untilOnShards, WIDGETS, widgetsIn } from '../props.ts';
import { scenario } from '../stage.ts';

const WORKSPACES = '/apis/tenancy.kcp.io/v1alpha1/workspaces';

/** Gets one object as an informer of client-go does. */
async function informed(client: Client, collection: string, name: string) {
  const streamed = 'sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';
  const watch = await client.watch(`${collection}?fieldSelector=metadata.name%3D${name}&${streamed}`);
  return (await watch.next(is('ADDED', name))).object;
}

export const sliceClient = scenario({
  name: 'slice-client',
  title: "a client that follows its export's slice stays on the gateway, and gets each object once",
  tenants: 2,
  async prepare(world) {
    const exported = await createExport(world);
    for (const tenant of world.tenants) {
      await bind(tenant, exported);
      await createWidget(tenant, 'same');
    }
    await untilOnShards(exported, WIDGETS, 2);
  },
  async play(t, { home, client }) {
    const start = await client(exportOf(home));
    const slice = await informed(start, SLICES, 'widgets');
    const url = new URL(start.target.url).origin + exportOf(clusterOf(slice));
    t.strictSame(urlsIn(slice), [url], 'the slice names the gateway, once');
    t.strictSame(JSON.stringify(slice).match(/https:[^"\\]*/g), [url], 'and no shard in any field');

    const { items: bindings } = await start.at(`${url}/clusters/*`).get('/apis/apis.kcp.io/v1alpha1/apibindings');
    const clusters = bindings.map(clusterOf);
    t.equal(new Set(clusters).size, 2, 'its bindings name both tenants');
    const { items } = await start.at(`${url}/clusters/*`).get(WIDGETS);
    t.strictSame(items.map(clusterOf).sort(), clusters.toSorted());
    const written = await start
      .at(`${url}/clusters/${clusters[0]}`)
      .patch(`${widgetsIn('default')}/same/status`, { status: { phase: 'Painted' } });
    t.equal(clusterOf(written), clusters[0], "a write goes to one tenant's URL");
  },
  inspect(t, exchanges) {
    const listed = exchanges.find(({ request }) => request.url.includes(SLICES))!;
    t.equal(urlsIn(JSON.parse(listed.response.body).items[0]).length, 2, "kcp's own slice has two URLs");
  },
});

export const typeClient = scenario({
  name: 'type-client',
  title: 'an initializer that follows its WorkspaceType stays on the gateway',
  tenants: 0,
  async prepare(world) {
    const type = await createWorkspaceType(world);
    for (const _shard of [0, 1]) await beginInitializing(world, type);
  },
  async play(t, { home, client }) {
    const start = await client(`/services/initializingworkspaces/${home}:tenant`);
    const type = await start.get(`${WORKSPACE_TYPES}/tenant`);
    const url = `${new URL(start.target.url).origin}/services/initializingworkspaces/${clusterOf(type)}:tenant`;
    for (const { status } of [type, await informed(start, WORKSPACE_TYPES, 'tenant')])
      t.strictSame(status?.virtualWorkspaces, [{ type: 'initializing', url }]);
    const { items } = await start.at(`${url}/clusters/*`).get('/apis/core.kcp.io/v1alpha1/logicalclusters');
    t.equal(new Set(items.map(clusterOf)).size, 2, 'the one URL has the workspaces of both shards');
  },
});

export const kubectlWs = scenario({
  name: 'kubectl-ws',
  title: 'a kubeconfig made with --enter starts in one workspace, and can create and enter another',
  tenants: 0,
  async prepare() {},
  async play(t, { home, client }) {
    const start = await client('/', { enter: home });
    t.equal(new URL(start.target.url).pathname, `/clusters/${home}`);
    const child = { apiVersion: 'tenancy.kcp.io/v1alpha1', kind: 'Workspace', metadata: { name: 'child' } };
    await start.create(WORKSPACES, child);
    const watch = await start.watch(WORKSPACES);
    await watch.next(({ object }) => object.status?.phase === 'Ready');
    t.strictSame(namesOf((await start.at(`/clusters/${home}:child`).get(WORKSPACES)).items), []);
    t.equal((await start.at(`/clusters/${home}:nobody`).request('GET', '/apis')).status, 403);
  },
});
