import { randomInt } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { rule, underRbac } from '../auth/accounts.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, type ClaimAnswer, createExport, type Export } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import {
  ALL_MAPS,
  answer,
  cacheOf,
  configMap,
  isExpiry,
  keyOf,
  keysIn,
  listed,
  MAPS,
  statusOf,
  untilApplied,
  untilCached,
  untilKeys,
  untilStatus,
  watchFrom,
} from './tenants.ts';

const FLIPS = 200;
const NAMES = Array.from({ length: 8 }, (_, index) => `map${index}`);

/** kcp's own wildcards for an export, without the gateway. A fleet has none. */
async function shardWildcards({ home, name }: Export): Promise<Client[]> {
  if (!home.shard) return [];
  const { status } = await home.client.get(`/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/${name}`);
  return (status!.endpoints as { url: string }[]).map(({ url }) => home.client.at(`${url}/clusters/*`));
}

/**
 * A refusal alone does not tell whether the gateway has seen this rejection or still goes by the last one.
 * So each rejection also turns a claim on Secrets on or off.
 */
const rejection = (flip: number): ClaimAnswer[] => [
  { resource: 'configmaps', state: 'Rejected' },
  { resource: 'secrets', verbs: [flip % 2 ? 'get' : 'list'] },
];
const acceptance = (flip: number): ClaimAnswer[] => [{ resource: 'configmaps' }, rejection(flip - 1)[1]!];

const untilRejectionSeen = (client: Client, { id }: Workspace, flip: number) =>
  eventually(async () => {
    const { body } = await client.request('GET', `/clusters/${id}/api/v1/namespaces/default/secrets/none`);
    return /does not grant/.test(String(body.message)) === (flip % 2 === 0);
  });

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await underRbac(await startWorld(t, backend), {
      serves: ['exports'],
      content: [rule('', 'configmaps secrets', 'get list watch')],
    });
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const gateway = await startGateway(t, world);

    await t.test("an export shows its own bindings, and a tenant's others only under an accepted claim", async (t) => {
      const create = (name: string) => createExport(world, { name, kinds: [] });
      const [one, two, three] = await Promise.all([create('one'), create('two'), create('three')]);
      await Promise.all([bind(alpha, one), bind(beta, one), bind(alpha, two)]);
      const shows = async ({ endpoint }: Export, keys: string[]) => {
        const client = await gateway.client(endpoint);
        t.same(await untilKeys(() => listed(client, API_BINDINGS), keys), keys.toSorted());
      };
      const own = [...keysIn(alpha, 'one'), ...keysIn(beta, 'one')];
      await shows(one, own);
      await shows(two, keysIn(alpha, 'two'));
      await shows(three, []);

      const claim = { group: 'apis.kcp.io', resource: 'apibindings', verbs: ['get', 'list', 'watch'] };
      await world.home.client.patch(`${API_EXPORTS}/one`, { spec: { permissionClaims: [claim] } });
      await answer(alpha, one, [claim]);
      await shows(one, [...own, ...keysIn(alpha, 'two')]);
      const client = await gateway.client(one.endpoint);
      const other = `/clusters/${alpha.id}${API_BINDINGS}/two`;
      await untilStatus(client, other, 200);
      const watch = await client.watch(API_BINDINGS);
      await untilCached(watch, [...own, ...keysIn(alpha, 'two')]);

      await answer(alpha, one, [{ ...claim, state: 'Rejected' }]);
      await untilCached(watch, own);
      t.same(await listed(client, API_BINDINGS), own.toSorted());
      t.equal(await statusOf(client, other), 403);
      watch.close();
    });

    await t.test(
      `over ${FLIPS} quick rejections, nothing withdrawn shows and nothing granted is missing`,
      async (t) => {
        const claims = [{ resource: 'configmaps' }, { resource: 'secrets' }];
        const exported = await createExport(world, { name: 'flips', kinds: [], claims });
        await Promise.all([bind(alpha, exported, { claims: rejection(0) }), bind(beta, exported)]);
        await Promise.all(NAMES.map((name) => alpha.client.create(MAPS, configMap(name))));
        await beta.client.create(MAPS, configMap('steady'));
        const steady = keysIn(beta, 'steady');
        const granted = [...steady, ...keysIn(alpha, ...NAMES)];
        const inAlpha = (object: KubeObject) => keyOf(object).startsWith(`${alpha.id}/`);
        const map = `/clusters/${alpha.id}${MAPS}/map0`;

        const replica = await startGateway(t, world, { manageFleet: false });
        const clients = await Promise.all([gateway, replica].map((each) => each.client(exported.endpoint)));
        const client = clients[0]!;
        for (const each of clients) await untilKeys(() => listed(each, ALL_MAPS), steady);
        const open = await client.watch(ALL_MAPS);
        const wildcards = await shardWildcards(exported);
        const leaks = { list: 0, cached: 0, get: 0, open: 0, resumed: 0 };
        const counts = { resumed: 0, heldWithdrawn: 0, expired: 0, shownByKcp: 0 };

        async function resume(on: Client, list: KubeObject) {
          const watch = await watchFrom(on, ALL_MAPS, list);
          await untilCached(watch, steady, list.items).catch(() => watch.next(isExpiry));
          counts.resumed++;
          if (list.items.some(inAlpha)) counts.heldWithdrawn++;
          if (watch.events.some(isExpiry)) counts.expired++;
          return watch;
        }

        for (let flip = 1; flip <= FLIPS; flip++) {
          const lingers = flip % 20 === 0;
          if (lingers) await untilApplied(alpha, exported);
          await answer(alpha, exported, acceptance(flip));
          if (lingers) {
            await untilKeys(() => listed(client, ALL_MAPS), granted);
            await Promise.all([untilCached(open, granted), untilStatus(client, map, 200)]);
          }
          const gap = randomInt(101);
          // A list that the rejection overtakes is refused.
          const listing = delay(gap / 2).then(() => client.get(ALL_MAPS).catch(() => undefined));
          await delay(gap);
          await answer(alpha, exported, rejection(flip));
          const pause = delay(randomInt(101));

          await Promise.all(clients.map((each) => untilRejectionSeen(each, alpha, flip)));
          const secret = `written after rejection ${flip}.`;
          await alpha.client.patch(`${MAPS}/map0`, { data: { secret } });
          const [before, turn] = [await listing, clients[flip % 2]!];
          const [list, cached, get, resumed, ...direct] = await Promise.all([
            listed(turn, ALL_MAPS),
            listed(turn, `${ALL_MAPS}?resourceVersion=0`),
            statusOf(turn, map),
            before && resume(turn, before),
            ...wildcards.map((wildcard) => wildcard.get(ALL_MAPS)),
          ]);
          await Promise.all([untilCached(open, steady), pause]);

          if (list.join() !== steady.join()) leaks.list++;
          if (cached.join() !== steady.join()) leaks.cached++;
          if (get !== 403) leaks.get++;
          if (open.events.slice(-50).some((event) => JSON.stringify(event).includes(secret))) leaks.open++;
          if (resumed?.events.some(({ object }) => inAlpha(object) && object.data)) leaks.resumed++;
          if (direct.some(({ items }) => items.some(inAlpha))) counts.shownByKcp++;
          resumed?.close();
        }

        t.comment(JSON.stringify(counts));
        t.same(leaks, { list: 0, cached: 0, get: 0, open: 0, resumed: 0 });
        t.ok(counts.heldWithdrawn >= FLIPS / 40, 'some resumed clients held what was withdrawn');
        if (backend === 'kcp') t.equal(counts.expired, 0, 'on kcp every resumed watch goes on');
        t.same([open.end, cacheOf(open)], [undefined, steady], 'one watch stayed open throughout');
      },
    );
  });
}
