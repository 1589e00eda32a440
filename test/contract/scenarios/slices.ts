import { eventually } from '../../support/eventually.ts';
import { bind, createExport } from '../../support/exports.ts';
import { createPartition, createSlice, removeNamesake, SLICES, urlsIn } from '../../support/slices.ts';
import { untilObject } from '../../support/workspace.ts';
import {
  changesOf,
  clusterOf,
  createWidget,
  exportOf,
  is,
  listAndWatch,
  namesOf,
  touch,
  WIDGETS,
  widgetsIn,
} from '../props.ts';
import { scenario } from '../stage.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';

export const chosenSlices = scenario({
  name: 'chosen-slices',
  title: "a token's partitioned slice, in home or elsewhere, confines it to one region",
  tenants: 2,
  async prepare(world) {
    const { home, tenants } = world;
    const exported = await createExport(world);
    const regions = [
      { name: 'west', holder: home, tenant: tenants[0]! },
      { name: 'east', holder: tenants[1]!, tenant: tenants[1]! },
    ];
    for (const { name, holder, tenant } of regions) {
      await createPartition(holder, name, tenant.shard);
      await createSlice(holder, name, exported, name);
    }
    await createSlice(home, 'broken', exported, 'atlantis');
    for (const { name, holder, tenant } of regions) {
      await bind(tenant, exported);
      await createWidget(tenant, name);
      const slice = await untilObject(holder.client, `${SLICES}/${name}`, (slice) => urlsIn(slice).length === 1);
      await eventually(() => home.client.at(`${urlsIn(slice)[0]}/clusters/*`).get(WIDGETS));
    }
  },
  async play(t, { home, client }) {
    const clientOf = (endpointSlice: string) => client(exportOf(home), { endpointSlice });
    const west = await clientOf('west');
    const east = await clientOf(`${home.replace(':home-', ':beta-')}:east`);
    const [inWest, inEast] = [await west.get(WIDGETS), await east.get(WIDGETS)];
    t.strictSame([namesOf(inWest.items), namesOf(inEast.items)], [['west'], ['east']], 'each lists its own shard');
    const across = await west.request('GET', `/clusters/${clusterOf(inEast.items[0]!)}${widgetsIn('default')}/east`);
    t.equal(across.status, 403, "and cannot reach the other's");
    const resumed = await east.watch(`${WIDGETS}?resourceVersion=${inWest.metadata.resourceVersion}`);
    t.equal((await resumed.next()).object.code, 410, "or use the other's cursor");

    const { items } = await east.get(SLICES);
    t.strictSame(namesOf(items), ['east'], 'a token reads its own slice, wherever that is');
    t.equal(new URL(urlsIn(items[0]!)[0]!).origin, new URL(east.target.url).origin, 'which names the gateway');
    t.equal((await west.request('GET', `${SLICES}/widgets`)).status, 403, 'and no other');

    const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'leader' } };
    for (const region of [west, east])
      t.equal((await region.create(LEASES, lease)).metadata.name, 'leader', 'each region elects its own leader');

    const refusals = {
      broken: /"broken" in workspace \S+ has the condition PartitionValid=False \(.*"atlantis" not found\)\. Mend/,
      missing: /"missing" in workspace \S+ does not exist\. Create it/,
    };
    for (const [name, message] of Object.entries(refusals))
      t.match(await (await clientOf(name)).request('GET', WIDGETS), { status: 503, body: { message } }, name);
  },
});

export const foundSlices = scenario({
  name: 'found-slices',
  title: 'an export whose slices are elsewhere is served on all its shards',
  tenants: 2,
  async prepare(world) {
    const exported = await createExport(world);
    const [early, late] = world.tenants;
    await removeNamesake(exported);
    await createSlice(late!, 'elsewhere', exported);
    await bind(early!, exported);
    await createWidget(early!, 'early');
    const slice = await untilObject(late!.client, `${SLICES}/elsewhere`, (slice) => urlsIn(slice).length === 1);
    await eventually(() => world.home.client.at(`${urlsIn(slice)[0]}/clusters/*`).get(WIDGETS));
    return { exported, late: late! };
  },
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(exportOf(home));
    const { items, watch } = await listAndWatch(wildcard, WIDGETS);
    t.strictSame(namesOf(items), ['early']);
    await touch(wildcard, widgetsIn('default'), items[0]!, watch);

    await meanwhile(async ({ exported, late }) => {
      await bind(late, exported);
      await createWidget(late, 'late');
    });
    const { object } = await watch.next(is('ADDED', 'late'));
    await touch(wildcard, widgetsIn('default'), object, watch);
    t.strictSame(
      changesOf(watch),
      ['MODIFIED early', 'ADDED late', 'MODIFIED late'],
      "a shard's first binding arrives",
    );
  },
  inspect: (t, exchanges) =>
    t.ok(
      exchanges.some(({ request }) => request.url.includes('/clusters/root/apis/core.kcp.io/v1alpha1/shards')),
      "kcp's Shards told the URLs",
    ),
});
