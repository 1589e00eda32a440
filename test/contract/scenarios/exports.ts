import { bind, createExport } from '../../support/exports.ts';
import {
  changesOf,
  clusterOf,
  createWidget,
  exportOf,
  is,
  listAndWatch,
  namesOf,
  originsOf,
  touch,
  untilOnShards,
  WIDGETS,
  widgetsIn,
} from '../props.ts';
import { scenario } from '../stage.ts';

export const exportAcrossShards = scenario({
  name: 'export-across-shards',
  title: 'an export on two shards is one collection, in which equal names stay apart',
  tenants: 2,
  async prepare(world) {
    const exported = await createExport(world);
    for (const [shard, tenant] of world.tenants.entries()) {
      await bind(tenant, exported);
      await createWidget(tenant, 'same', { shard });
    }
    await untilOnShards(exported, WIDGETS, 2);
    return world.tenants;
  },
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(`${exportOf(home)}/clusters/*`);
    const first = await wildcard.get(`${WIDGETS}?limit=1`);
    const second = await wildcard.get(`${WIDGETS}?limit=1&continue=${first.metadata.continue as string}`);
    const paged = [...first.items, ...second.items];
    t.strictSame(new Set(paged.map(({ spec }) => spec?.shard)), new Set([0, 1]), 'pages span the shards');
    t.equal(second.metadata.resourceVersion, first.metadata.resourceVersion, 'and are one snapshot');
    const ambiguous = await wildcard.request('GET', `${widgetsIn('default')}/same`);
    t.equal(ambiguous.status, 409, 'a name that both have is not guessed at');

    const flat = await client(`${exportOf(home)}/flat`);
    const { items, watch } = await listAndWatch(flat, WIDGETS);
    const namespaces = items.map(({ metadata }) => metadata.namespace!);
    t.strictSame(new Set(namespaces), new Set(paged.map((widget) => `${clusterOf(widget)}--default`)));
    for (const namespace of namespaces) {
      await flat.patch(`${widgetsIn(namespace)}/same/status`, { status: { phase: 'Painted' } });
      const { object } = await watch.next();
      t.hasStrict(
        object,
        { metadata: { namespace }, status: { phase: 'Painted' } },
        'a write reaches its own workspace',
      );
    }

    await meanwhile(([alpha, beta]) =>
      Promise.all([alpha!.client.delete(`${widgetsIn('default')}/same`), createWidget(beta!, 'other')]),
    );
    t.equal((await watch.next(is('DELETED', 'same'))).object.spec?.shard, 0, 'one watch has events of one shard');
    t.ok(await watch.next(is('ADDED', 'other')), 'and of the other');
  },
  inspect: (t, exchanges) => t.equal(originsOf(exchanges, 'status').size, 2, 'each shard got one write'),
});

export const firstBinding = scenario({
  name: 'first-binding',
  title: "a shard's first binding arrives on an open watch",
  tenants: 2,
  async prepare(world) {
    const exported = await createExport(world);
    await bind(world.tenants[0]!, exported);
    await createWidget(world.tenants[0]!, 'early');
    await untilOnShards(exported, WIDGETS, 1);
    return { exported, newcomer: world.tenants[1]! };
  },
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(`${exportOf(home)}/clusters/*`);
    const { items, watch } = await listAndWatch(wildcard, WIDGETS);
    t.strictSame(namesOf(items), ['early']);
    await touch(wildcard, widgetsIn('default'), items[0]!, watch);

    await meanwhile(async ({ exported, newcomer }) => {
      await bind(newcomer, exported);
      await createWidget(newcomer, 'late');
    });
    await watch.next(is('ADDED', 'late'));
    t.strictSame(changesOf(watch), ['MODIFIED early', 'ADDED late'], 'with no error, and nothing twice');
    t.strictSame(namesOf((await wildcard.get(WIDGETS)).items), ['early', 'late'], 'lists have it too');
  },
  inspect: (t, exchanges) => t.equal(originsOf(exchanges, 'widgets').size, 2, 'the newcomer is on another shard'),
});
