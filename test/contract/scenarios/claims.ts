import { setTimeout as delay } from 'node:timers/promises';
import { API_BINDINGS, bind, bindingManifest, createExport, type Export } from '../../support/exports.ts';
import { numbered } from '../../support/scripted.ts';
import type { Workspace } from '../../support/workspace.ts';
import {
  changesOf,
  clusterOf,
  CONFIG_MAPS,
  configMapsIn,
  createConfigMap,
  createWidget,
  exportOf,
  is,
  lastConfigMapsFromKcp,
  listAndWatch,
  listOnShards,
  named,
  namesOf,
  touch,
  untilOnShards,
  WIDGETS,
  widgetsIn,
} from '../props.ts';
import { scenario } from '../stage.ts';

const claim = { resource: 'configmaps' };
const isPrivate = (name: string) => name.startsWith('private-');

/** No status says that kcp has done with its labels. It takes a fraction of this. */
const settlingMs = 2000;

/** Accepts the claim and rejects it within 50 ms. kcp often loses that race, and leaves objects labelled as claimed. */
async function flip(exported: Export, { client }: Workspace, gapMs: number): Promise<void> {
  for (const state of ['Accepted', 'Rejected'] as const) {
    const { spec } = bindingManifest(exported, { claims: [{ ...claim, state }] });
    await client.patch(`${API_BINDINGS}/${exported.name}`, { spec });
    await delay(state === 'Accepted' ? gapMs : settlingMs);
  }
}

async function flipUntilLeak(exported: Export, tenant: Workspace): Promise<void> {
  for (let tries = 0; tries < 20; tries++) {
    await flip(exported, tenant, (tries % 4) * 10);
    if (namesOf(await listOnShards(exported, CONFIG_MAPS)).some(isPrivate)) return;
  }
  throw new Error('kcp did not leak. If a release has mended that, this scenario has nothing left to show.');
}

/** One tenant flips before the recording, as often as the leak takes. Another flips once, under the client's watch. */
export const claimFlip = scenario({
  name: 'claim-flip',
  title: 'what kcp leaks after a claim is accepted and rejected at once does not reach the client',
  tenants: 3,
  // If the gateway acts on the acceptance before the rejection arrives, it asks for that tenant's objects alone.
  optionalRequest: /^GET \S+\/clusters\/\w+\/api\/v1\/configmaps\?\S*resourceVersionMatch=Exact/,
  async prepare(world) {
    const [earlier, , later] = world.tenants as [Workspace, Workspace, Workspace];
    const exported = await createExport(world, { claims: [claim] });
    async function join(tenant: Workspace, state: 'Accepted' | 'Rejected', names: string[]) {
      await bind(tenant, exported, { claims: [{ ...claim, state }] });
      await Promise.all(names.map((name) => createConfigMap(tenant, name)));
    }
    await Promise.all([
      join(world.home, 'Accepted', ['shared']),
      join(earlier, 'Rejected', numbered('private-earlier-', 12)),
      join(later, 'Rejected', numbered('private-later-', 4)),
    ]);
    await untilOnShards(exported, CONFIG_MAPS, 1);
    await flipUntilLeak(exported, earlier);
    return { exported, later };
  },
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(`${exportOf(home)}/clusters/*`);
    const { items, watch } = await listAndWatch(wildcard, CONFIG_MAPS);
    t.strictSame(namesOf(items), ['shared'], 'the first list shows none');
    await touch(wildcard, configMapsIn('default'), items[0]!, watch);

    await meanwhile(async ({ exported, later }) => {
      await flip(exported, later, 10);
      await createConfigMap(exported.home, 'afterwards');
    });
    await watch.next(is('ADDED', 'afterwards'));
    const lastEvents = new Map(watch.events.map(({ type, object }) => [object.metadata.name, type]));
    const cached = [...lastEvents].filter(([, type]) => type !== 'DELETED').map(([name]) => name);
    t.strictSame(cached.sort(), ['afterwards', 'shared'], "the watcher's cache holds none");
    t.strictSame(namesOf((await wildcard.get(CONFIG_MAPS)).items), ['afterwards', 'shared'], 'nor does a new list');
  },
  inspect(t, exchanges) {
    const leaked = lastConfigMapsFromKcp(exchanges).filter(isPrivate);
    t.ok(leaked.length > 0, `kcp's answer to that list held ${leaked.length} of them`);
  },
});

export const unbind = scenario({
  name: 'unbind',
  title: "a tenant that unbinds leaves the client's cache, though kcp goes on listing its claimed objects",
  tenants: 3,
  async prepare(world) {
    const [leaving, , staying] = world.tenants as [Workspace, Workspace, Workspace];
    const exported = await createExport(world, { claims: [claim] });
    for (const [name, tenant] of Object.entries({ leaving, staying })) {
      await bind(tenant, exported);
      await Promise.all([createConfigMap(tenant, name), createWidget(tenant, name)]);
    }
    for (const path of [CONFIG_MAPS, WIDGETS]) await untilOnShards(exported, path, 2);
    return leaving;
  },
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(`${exportOf(home)}/clusters/*`);
    const [claimed, own] = [await listAndWatch(wildcard, CONFIG_MAPS), await listAndWatch(wildcard, WIDGETS)];
    for (const { items } of [claimed, own]) t.strictSame(namesOf(items), ['leaving', 'staying']);
    await touch(wildcard, configMapsIn('default'), named(claimed.items, 'staying'), claimed.watch);
    await touch(wildcard, widgetsIn('default'), named(own.items, 'staying'), own.watch);

    await meanwhile((leaving) => leaving.client.delete(`${API_BINDINGS}/widgets`));
    await own.watch.next(is('DELETED', 'leaving'));
    const { object } = await claimed.watch.next(is('DELETED', 'leaving'));
    t.equal(object.data, undefined, 'the claimed object goes without its content');
    t.strictSame(changesOf(claimed.watch), ['MODIFIED staying', 'DELETED leaving'], 'and the watch goes on');
    t.strictSame(namesOf((await wildcard.get(CONFIG_MAPS)).items), ['staying'], 'a list leaves it out');
    const headers = { 'x-kubernetes-cluster': clusterOf(object) };
    t.equal((await wildcard.request('GET', `${configMapsIn('default')}/leaving`, { headers })).status, 403);
  },
  inspect: (t, exchanges) => t.strictSame(lastConfigMapsFromKcp(exchanges), ['leaving', 'staying'], 'kcp still had it'),
});
