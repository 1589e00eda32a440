import type { Test } from 'tap';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { notAMember } from '../../support/messages.ts';
import { refused, type Stage } from '../stage.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';

/** The gateway pins alpha to shard 0 and beta to shard 1. */
const shardsOf = ({ gateway, endpoint }: Stage, view: string) =>
  Promise.all([0, 1].map((index) => gateway.client(endpoint + view, { shard: { index, count: 2 } })));

export async function splitsMembers(t: Test, stage: Stage) {
  const { alpha, beta } = stage;
  const [first, second] = await shardsOf(stage, '/flat');
  const watches = await Promise.all([first, second].map((client) => client.watch(collectionOf(widgets))));
  const widget = { apiVersion: `${widgets.group}/v1`, kind: widgets.kind, metadata: { name: 'shared' } };
  await first.create(collectionOf(widgets, `${alpha.id}--default`), widget);
  await second.create(collectionOf(widgets, `${beta.id}--default`), widget);

  for (const [index, own] of [alpha, beta].entries()) {
    const { items } = await [first, second][index].get(collectionOf(widgets));
    t.same(
      items.map(({ metadata }) => metadata.namespace),
      [`${own.id}--default`],
    );
    await watches[index].next(({ object }) => object.metadata.namespace === `${own.id}--default`);
    t.equal(watches[index].events.length, 1);
  }
  const outside = await first.request('DELETE', `${collectionOf(widgets, `${beta.id}--default`)}/shared`);
  refused(t, outside, 403, notAMember(beta.id));
}

export async function electsOneLeaderEach(t: Test, stage: Stage) {
  const [first, second] = await shardsOf(stage, '/flat');
  const [firstOnWildcard] = await shardsOf(stage, '/clusters/*');
  const lease = (holderIdentity: string) => ({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'leader' },
    spec: { holderIdentity },
  });
  const watch = await second.watch(`${LEASES}?fieldSelector=metadata.name%3Dleader`);

  const missing = await first.request('GET', `${LEASES}/leader`);
  t.hasStrict(missing.body, {
    code: 404,
    message: 'leases.coordination.k8s.io "leader" not found',
    details: { name: 'leader' },
  });
  const held = await first.create(LEASES, lease('a1'));
  t.equal(held.metadata.name, 'leader');
  await second.create(LEASES, lease('b1'));
  refused(
    t,
    await firstOnWildcard.request('POST', LEASES, { body: lease('a2') }),
    409,
    'leases.coordination.k8s.io "leader" already exists',
  );
  await firstOnWildcard.replace(`${LEASES}/leader`, { ...held, spec: { holderIdentity: 'a2' } });

  const holders = ({ items }) => items.map(({ metadata, spec }) => `${metadata.name} ${spec.holderIdentity}`);
  t.same(holders(await stage.world.home.client.get(LEASES)), ['leader-shard-0 a2', 'leader-shard-1 b1']);
  t.same(holders(await first.get(LEASES)), ['leader a2']);
  t.hasStrict((await watch.next()).object, { metadata: { name: 'leader' }, spec: { holderIdentity: 'b1' } });

  refused(
    t,
    await first.request('DELETE', LEASES),
    403,
    "Forbidden: a shard deletes its Leases one by one, since home holds the other shards' too.",
  );
  t.equal((await first.delete(`${LEASES}/leader`)).details.name, 'leader');
  t.same(holders(await stage.world.home.client.get(LEASES)), ['leader-shard-1 b1']);
}
