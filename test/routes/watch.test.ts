import t from 'tap';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import { about, after, isBookmark, protocols, story, WATCH_LIST, watchOver } from '../support/scripted-clients.ts';
import type { Watch } from '../support/watch.ts';
import { backends } from '../support/world.ts';
import { acceptAs, createWidget, startTenants, WIDGETS } from './tenants.ts';

const endOfInitialEvents = {
  type: 'BOOKMARK',
  object: { kind: 'Widget', metadata: { annotations: { 'k8s.io/initial-events-end': 'true' } } },
};

/** The bookmark that follows the event about `name`. */
async function bookmarkAfter(watch: Watch, name: string): Promise<KubeObject> {
  const index = watch.events.indexOf(await watch.next(about(name)));
  return (await watch.next((event) => isBookmark(event) && watch.events.indexOf(event) > index)).object;
}

async function untilEnded(watch: Watch): Promise<string[]> {
  const end = await watch.ended;
  return [...story(watch), end];
}

for (const backend of backends) {
  await t.test(`watches on ${backend}`, async (t) => {
    const { world, exported, client, alpha, beta, bindAll } = await startTenants(t, backend);
    const fromNow = async (path = WIDGETS) => after(path, await client.get(path));

    await t.test('begin before any tenant, whose objects then arrive with no 410', async (t) => {
      const watch = await client.watch(`${WIDGETS}?${WATCH_LIST}`);
      t.hasStrict(await watch.next(), endOfInitialEvents);
      // `bindAll` deletes its objects at once, perhaps before the watch has asked their source again.
      await bindAll();
      const empty = await client.watch(`${WIDGETS}?${WATCH_LIST}`);
      t.hasStrict(await empty.next(), endOfInitialEvents, 'initial events end at once with tenants and no objects too');

      await Promise.all([createWidget(alpha, 'a'), createWidget(beta, 'b')]);
      await Promise.all([watch.next(about('a')), watch.next(about('b'))]);
      t.same(
        story(watch)
          .filter((line) => !line.endsWith('canary'))
          .sort(),
        ['ADDED a', 'ADDED b'],
      );
    });

    await t.test('send all initial events and then one annotated bookmark, or as asked', async (t) => {
      const streamed = await client.watch(`${WIDGETS}?${WATCH_LIST}&resourceVersion=5`);
      const plain = await client.watch(`${WIDGETS}?resourceVersion=0`);
      const none = await client.watch(`${WIDGETS}?${WATCH_LIST.replace('true', 'false')}`);
      await Promise.all([streamed.next(isBookmark), none.next(isBookmark), plain.next(), plain.next()]);
      await createWidget(alpha, 'next');
      for (const watch of [streamed, plain, none]) await watch.next(about('next'));

      t.hasStrict(streamed.events, [{ type: 'ADDED' }, { type: 'ADDED' }, endOfInitialEvents, { type: 'ADDED' }]);
      t.equal(
        streamed.events.filter(({ object }) => object.metadata.annotations?.['k8s.io/initial-events-end']).length,
        1,
      );
      t.same(
        plain.events.map(({ type }) => type),
        ['ADDED', 'ADDED', 'ADDED'],
        'no bookmark unasked',
      );
      t.same(story(none), ['ADDED next']);
    });

    await t.test('send their headers and a small event without delay', async (t) => {
      const best = { headers: Number.POSITIVE_INFINITY, event: Number.POSITIVE_INFINITY };
      // The best of a few tells the gateway's own delay from that of a busy machine.
      for (let round = 0; round < 10 && (best.headers >= 1000 || best.event >= 200); round++) {
        const path = await fromNow();
        const asked = performance.now();
        const watch = await client.watch(path);
        best.headers = Math.min(best.headers, performance.now() - asked);
        await createWidget(alpha, `quick${round}`);
        const written = performance.now();
        await watch.next();
        best.event = Math.min(best.event, performance.now() - written);
      }
      t.ok(best.headers < 1000 && best.event < 200, JSON.stringify(best));
    });

    await t.test('resume from a bookmark on a gateway that has just started, in order', async (t) => {
      const watch = await client.watch(await fromNow());
      await createWidget(alpha, 'seen');
      const bookmark = await bookmarkAfter(watch, 'seen');
      await createWidget(beta, 'missed');
      await beta.client.patch(`${collectionOf(widgets, 'default')}/missed`, { spec: { size: 2 } });
      await beta.client.delete(`${collectionOf(widgets, 'default')}/missed`);

      const replica = await (await startGateway(t, world, { manageFleet: false })).client(exported.endpoint);
      for (const protocol of protocols) {
        const resumed = await watchOver(replica, protocol, after(WIDGETS, bookmark));
        await resumed.next(({ type }) => type === 'DELETED');
        t.same(story(resumed), ['ADDED missed', 'MODIFIED missed', 'DELETED missed'], protocol);
        resumed.close();
      }
    });

    await t.test('answer any other version with 200, one 410 event and a close', async (t) => {
      const { metadata, items } = await client.get(WIDGETS);
      const versions = {
        "an object's": items[0]!.metadata.resourceVersion,
        'a damaged cursor': `${metadata.resourceVersion}1`,
        "another resource's": (await client.get('/api/v1/configmaps')).metadata.resourceVersion,
      };
      for (const [what, version] of Object.entries(versions))
        for (const protocol of protocols) {
          const watch = await watchOver(client, protocol, `${WIDGETS}?resourceVersion=${version}`);
          t.same(await untilEnded(watch), ['ERROR 410', 'finished'], `${what}, over ${protocol}`);
        }
    });

    await t.test("on one member take and give that member's own versions", async (t) => {
      const path = `/clusters/${alpha.id}${WIDGETS}`;
      t.match((await client.get(path)).metadata.resourceVersion, /^\d{1,19}$/);
      const object = await createWidget(alpha, 'from');
      await createWidget(beta, 'elsewhere');
      const { metadata } = await createWidget(alpha, 'to');
      const watch = await client.watch(after(path, object));
      t.ok(
        Number((await bookmarkAfter(watch, 'to')).metadata.resourceVersion) - Number(metadata.resourceVersion) < 1e6,
      );
      t.same(story(watch), ['ADDED to']);
    });

    await t.test('honour selectors and namespaces, and come as Tables or metadata', async (t) => {
      const paths = [
        `${WIDGETS}?labelSelector=colour`,
        `${WIDGETS}?fieldSelector=metadata.namespace%3Dother`,
        collectionOf(widgets, 'other'),
      ];
      const narrowed = await Promise.all(paths.map(async (path) => client.watch(await fromNow(path))));
      const table = await client.watch(await fromNow(), acceptAs('Table'));
      const partial = await client.watch(await fromNow(), acceptAs('PartialObjectMetadata'));
      await createWidget(beta, 'plain');
      await createWidget(beta, 'red', { namespace: 'other', labels: { colour: 'red' } });

      for (const [index, watch] of narrowed.entries())
        t.equal((await watch.next()).object.metadata.name, 'red', paths[index]);
      for (const name of ['plain', 'red'])
        t.hasStrict((await table.next(({ type }) => type === 'ADDED')).object, {
          kind: 'Table',
          columnDefinitions: [{ name: 'Workspace' }, { name: 'Name' }],
          rows: [{ cells: [beta.path, name] }],
        });
      t.match((await table.next(isBookmark)).object, { kind: 'Table', metadata: { resourceVersion: /^\d{40,}$/ } });
      t.hasStrict((await partial.next()).object, { kind: 'PartialObjectMetadata', spec: undefined });
      t.hasStrict(await bookmarkAfter(partial, 'red'), { kind: 'PartialObjectMetadata', apiVersion: 'meta.k8s.io/v1' });
    });

    await t.test('end cleanly at their timeout, on a bookmark', async (t) => {
      const watch = await client.watch(`${await fromNow()}&timeoutSeconds=1`);
      t.same(await untilEnded(watch), ['finished']);
      t.hasStrict(watch.events, [{ type: 'BOOKMARK' }]);
    });

    await t.test('take back the claimed objects of a tenant that leaves, and tell only who they were', async (t) => {
      const path = '/api/v1/configmaps?labelSelector=test';
      const watch = await client.watch(await fromNow(path));
      const ofWidgets = await client.watch(await fromNow());
      const create = ({ client }: typeof alpha, name: string) =>
        client.create('/api/v1/namespaces/default/configmaps', {
          metadata: { name, labels: { test: '' } },
          data: { a: 'b' },
        });
      const { metadata } = await create(beta, 'claimed');
      const bookmark = await bookmarkAfter(watch, 'claimed');
      await beta.client.delete(`${API_BINDINGS}/${exported.name}`);

      const { type, object } = await watch.next(({ type }) => type === 'DELETED' || type === 'ERROR');
      t.equal(type, 'DELETED', object.message as string);
      t.same(Object.keys(object.metadata).sort(), ['annotations', 'name', 'namespace', 'resourceVersion', 'uid']);
      t.hasStrict(object, { data: undefined, metadata: { uid: metadata.uid } });
      await create(alpha, 'stays');
      await watch.next(about('stays'));

      await eventually(async () => (await client.get(path)).items.length === 1);
      const resumed = await client.watch(after(path, bookmark));
      t.ok(
        await resumed.next(({ type }) => type === 'DELETED' || type === 'ERROR'),
        'also from a client that was away',
      );

      if (backend !== 'kcp') return;
      await bind(beta, exported);
      await createWidget(beta, 'returned');
      await Promise.all([
        ofWidgets.next(about('returned')),
        watch.next((event) => event.type === 'ADDED' && about('claimed')(event)),
      ]);
      t.ok(story(ofWidgets).includes('DELETED b'), "on kcp, a shard's last tenant goes and comes with no 410");
    });
  });
}
