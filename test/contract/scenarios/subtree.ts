import { organizationsIn } from '../../workspaces/kcp/subtree/real-kcp.ts';
import {
  changesOf,
  clusterOf,
  CONFIG_MAPS,
  configMapsIn,
  createConfigMap,
  is,
  listAndWatch,
  namesOf,
} from '../props.ts';
import { scenario } from '../stage.ts';

const MEMBERS = '/apis/wildgate.dev/v1alpha1/members?probe=false';

export const subtree = scenario({
  name: 'subtree',
  title: 'a subtree spans two shards, gains a workspace on an open watch, and leaves out a sibling',
  tenants: 1,
  // Each of three workspaces has its own discovery and bindings.
  mostBytes: 300_000,
  async prepare(world) {
    const kcp = await organizationsIn(world);
    const team = await kcp.add(kcp.org, 'team', 1, { env: 'prod' });
    for (const place of [kcp.org, team, kcp.sibling]) await createConfigMap(kcp.workspaceAt(place), 'same');
    return { kcp, team };
  },
  async play(t, { home, client, meanwhile }) {
    const flat = await client(`/services/subtree/${home}/flat`);
    const { items, watch } = await listAndWatch(flat, CONFIG_MAPS);
    const team = (await flat.get(MEMBERS)).items.find(({ spec }) => spec?.path === `${home}:team`)!;
    t.has(team, {
      metadata: { labels: { env: 'prod' } },
      spec: { type: 'root:universal' },
      status: { phase: 'Ready' },
    });
    const namespace = `${clusterOf(team)}--default`;
    t.strictSame(new Set(items.map(({ metadata }) => metadata.namespace)), new Set(['default', namespace]));
    t.strictSame(namesOf(items), ['same', 'same'], "the sibling's is not among them");

    await flat.patch(`${configMapsIn(namespace)}/same`, { data: { touched: 'yes' } });
    t.equal((await watch.next(is('MODIFIED', 'same'))).object.metadata.namespace, namespace);
    await meanwhile(async ({ kcp, team: parent }) => {
      await createConfigMap(kcp.workspaceAt(await kcp.add(parent, 'deep', 0)), 'late');
    });
    await watch.next(is('ADDED', 'late'));
    t.strictSame(changesOf(watch), ['MODIFIED same', 'ADDED late'], 'with no error, and nothing twice');
    const shards = (await flat.get(MEMBERS)).items.map(({ spec }) => spec?.shard);
    t.strictSame([shards.length, new Set(shards).size], [3, 2], 'three members on two shards');

    const { headers, body } = await (await client('/clusters/*')).request('GET', CONFIG_MAPS);
    t.equal(body.items.length, 1, 'the root has only home');
    t.match(headers.warning, `/services/subtree/${home}`, 'and points to the subtree');
  },
});

export const subtreeByShard: typeof subtree = {
  ...subtree,
  name: 'subtree-by-shard',
  title: "so does a subtree that is read from the shards' wildcards",
  settings: { shardContext: 'shards' },
  // The wildcards also carry the bindings of kcp's own workspaces.
  mostBytes: 600_000,
};
