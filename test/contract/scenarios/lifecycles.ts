import type { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { beginInitializing, createWorkspaceType } from '../../support/lifecycles.ts';
import type { KubeObject } from '../../support/objects.ts';
import { clusterOf, configMapsIn, createConfigMap, is, listAndWatch, namesOf, originsOf } from '../props.ts';
import { scenario } from '../stage.ts';

const LOGICAL_CLUSTERS = '/apis/core.kcp.io/v1alpha1/logicalclusters';

/** Takes the type's own entry, which ends in its name, out of a list in the status. */
function finish(client: Client, { metadata, status }: KubeObject, list: 'initializers' | 'terminators') {
  const others = (status![list] as string[]).filter((name) => !name.endsWith(':tenant'));
  return client.patch(`${LOGICAL_CLUSTERS}/${metadata.name}/status`, { status: { [list]: others } });
}

export const initializer = scenario({
  name: 'initializer',
  title: 'an initializer fills and releases a workspace, loses it, and hears of the next on another shard',
  tenants: 0,
  async prepare(world) {
    const type = await createWorkspaceType(world);
    await beginInitializing(world, type);
    return { world, type };
  },
  async play(t, { home, client, meanwhile }) {
    const flat = await client(`/services/initializingworkspaces/${home}:tenant/flat`);
    const { items, watch } = await listAndWatch(flat, LOGICAL_CLUSTERS);
    const [first] = items as [KubeObject];
    t.strictSame(namesOf(items), [`${clusterOf(first)}--cluster`], 'the waiting workspace has a flat name');

    const namespace = `${clusterOf(first)}--default`;
    const created = await createConfigMap({ client: flat }, 'welcome', namespace);
    t.hasStrict(created, { metadata: { namespace }, data: { owner: 'welcome' } }, 'its content can be written');
    await finish(flat, first, 'initializers');
    await watch.next(is('DELETED', first.metadata.name));

    await meanwhile(({ world, type }) => beginInitializing(world, type));
    const { object } = await watch.next(({ object }) => clusterOf(object) !== clusterOf(first));
    t.equal(object.metadata.name, `${clusterOf(object)}--cluster`, 'a new one arrives on the same watch');
    t.equal(
      (await flat.request('GET', `${configMapsIn(namespace)}/welcome`)).status,
      403,
      'the released one is closed',
    );
  },
  inspect(t, exchanges) {
    const eventful = exchanges.filter(({ events }) => events?.length);
    t.equal(originsOf(eventful, 'logicalclusters').size, 2, 'the two are on different shards');
  },
});

export const terminator = scenario({
  name: 'terminator',
  title: 'a terminator sees only workspaces that are being deleted, and lets each go',
  tenants: 0,
  async prepare(world) {
    const type = await createWorkspaceType(world, { initializer: false, terminator: true });
    const [first, second] = [await world.createTyped(type), await world.createTyped(type)];
    for (const workspace of [first, second]) await eventually(async () => (await workspace.phase()) === 'Ready');
    await first.beginDeleting();
    await eventually(async () => (await first.client.get(`${LOGICAL_CLUSTERS}/cluster`)).metadata.deletionTimestamp);
    return second;
  },
  async play(t, { home, client, meanwhile }) {
    const flat = await client(`/services/terminatingworkspaces/${home}:tenant/flat`);
    const { items, watch } = await listAndWatch(flat, LOGICAL_CLUSTERS);
    t.equal(items.length, 1, 'the workspace that lives on is not listed');

    async function release(cluster: KubeObject) {
      t.ok(cluster.metadata.deletionTimestamp, 'it is being deleted');
      const released = await finish(flat, cluster, 'terminators');
      t.strictSame(released.status?.terminators ?? [], [], 'no terminator is left');
      await watch.next(is('DELETED', cluster.metadata.name));
    }
    await release(items[0]!);
    await meanwhile((second) => second.beginDeleting());
    await release((await watch.next(({ object }) => clusterOf(object) !== clusterOf(items[0]!))).object);
    t.strictSame((await flat.get(LOGICAL_CLUSTERS)).items, [], 'none is left');
  },
  inspect: (t, exchanges) => t.equal(originsOf(exchanges, 'status').size, 2, 'each shard got one release'),
});
