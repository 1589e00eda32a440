import t from 'tap';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { createWidget, WIDGETS } from '../routes/tenants.ts';
import type { Answer } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { collectionOf, createCrd, widgets } from '../support/kinds.ts';
import { allow } from '../support/rbac.ts';
import { startRelay } from '../support/relay.ts';
import { about, after, namesIn, story } from '../support/scripted-clients.ts';
import { startWorld } from '../support/world.ts';

await t.test('with two real clusters', async (t) => {
  const world = await startWorld(t, 'fleet', { tenants: 1 });
  const { home } = world;
  const alpha = world.tenants[0]!;
  const relay = await startRelay(t, alpha.cluster!.url);
  await writeKubeconfig(world.kubeconfig, [home.cluster!, { ...alpha.cluster!, url: relay.url }]);

  const gadgets = { group: 'alpha.wildgate.dev', kind: 'Gadget' };
  await Promise.all([createCrd(home, widgets), createCrd(alpha, widgets), createCrd(alpha, gadgets)]);
  for (const workspace of [home, alpha]) {
    await createWidget(workspace, workspace.id);
    await allow(workspace, 'ann', { kind: 'User', name: 'ann' }, [
      { apiGroups: ['*'], resources: ['*'], verbs: ['*'] },
    ]);
  }
  const gateway = await startGateway(t, world, { manageFleet: false, heartbeatSeconds: 2 });
  const client = await gateway.client('/');

  await t.test('while a server restarts, each answer is whole or a 503 to retry', async (t) => {
    // A starting server refuses her, since it has not read its RBAC yet.
    const ann = await gateway.client('/', { as: 'ann' });
    const named = `${collectionOf(widgets, 'default')}/alpha`;
    const mentions = (text: string) => (answer: Answer) => JSON.stringify(answer.body).includes(text);
    const hasBoth = ({ body }: Answer) => namesIn(body).join() === 'alpha,home';
    const polls = [
      [client, WIDGETS, hasBoth],
      [ann, WIDGETS, hasBoth],
      [ann, named, mentions('"alpha"')],
      [ann, `/clusters/alpha${named}`, mentions('"alpha"')],
      [client, collectionOf(gadgets), mentions('GadgetList')],
      [client, '/apis', mentions(gadgets.group)],
      [client, '/clusters/alpha/apis', mentions(gadgets.group)],
      [client, `/apis/${gadgets.group}/v1`, mentions('gadgets')],
    ] as const;
    for (const [caller, path] of polls) await eventually(() => caller.get(path));

    const tally = { whole: 0, retryable: 0, wrong: [] as unknown[] };
    let isRestarting = true;
    const polling = polls.map(async ([caller, path, isWhole]) => {
      while (isRestarting) {
        const answer = await caller.request('GET', path);
        if (answer.status === 200 && isWhole(answer)) tally.whole++;
        else if (answer.status === 503 && answer.headers['retry-after'] && answer.body.kind === 'Status')
          tally.retryable++;
        else tally.wrong.push([path, answer.status, answer.body]);
      }
    });
    try {
      // A new server takes its port at once and answers late, so only a refusal shows that a poll met the outage.
      await alpha.cluster!.kill();
      await eventually(() => tally.retryable > 0 || tally.wrong.length > 0);
      await alpha.cluster!.restart();
    } finally {
      isRestarting = false;
    }
    await Promise.all(polling);
    t.same(tally.wrong.slice(0, 3), []);
    t.ok(tally.retryable > 0, JSON.stringify(tally));

    await eventually(() => alpha.client.get(WIDGETS));
    t.ok(hasBoth(await client.request('GET', WIDGETS)), 'and service resumes as soon as the server does');
  });

  for (const fault of ['cut', 'mute'] as const) {
    await t.test(`what changes in a source during a ${fault} arrives afterwards, and the others flow`, async (t) => {
      const watch = await client.watch(after(WIDGETS, await client.get(WIDGETS)));
      await createWidget(alpha, `before-${fault}`);
      await watch.next(about(`before-${fault}`));
      relay[fault]();
      await createWidget(alpha, `during-${fault}`);
      await createWidget(home, `beside-${fault}`);
      await watch.next(about(`beside-${fault}`));
      relay.restore();
      await watch.next(about(`during-${fault}`));
      t.same(story(watch), [`ADDED before-${fault}`, `ADDED beside-${fault}`, `ADDED during-${fault}`]);
    });
  }

  await t.test('a member that gains a resource joins the watch that is open on it', async (t) => {
    const watch = await client.watch(after(collectionOf(gadgets), await client.get(collectionOf(gadgets))));
    await createCrd(home, gadgets);
    const gadget = { apiVersion: `${gadgets.group}/v1`, kind: gadgets.kind, metadata: { name: 'first' } };
    await home.client.create(collectionOf(gadgets, 'default'), gadget);
    await watch.next(about('first'));
    t.same(story(watch), ['ADDED first']);
  });

  await t.test('a write to a server that cannot be reached is refused as safe to retry', async (t) => {
    await alpha.cluster!.kill();
    relay.cut();
    await client.request('GET', WIDGETS);
    const answer = await client.request('POST', `/clusters/alpha${collectionOf(widgets, 'default')}`, { body: {} });
    t.hasStrict(answer, { status: 503, headers: { 'retry-after': '1' } });
  });
});
