import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { untilObject } from '../../support/workspace.ts';
import { statusOf, untilGone } from '../running.ts';
import { applyTier, ask, createNamespace, type Fleet, isTerminating, SPACES } from './requests.ts';

export async function followsRoles(t: Test, { world, home, alpha, beta, relay }: Fleet) {
  const request = await ask(world, alpha, 'roles', { targetClusterRoles: ['gpu', 'large'] });
  const first = await request.access(t);
  t.equal(first.client.target.url, relay.url);
  await eventually(() => first.client.get(first.configMaps));

  await request.change({ targetClusterRoles: ['central'] });
  const moved = await request.access(t);
  t.same([moved.client.target.url, moved.secretPath], [home.cluster.url, first.secretPath]);
  t.hasStrict(await request.spaces(), [{ spec: { targetClusterRoles: ['central'] } }]);
  t.ok(await eventually(() => moved.client.get(moved.configMaps)));
  t.ok(await eventually(() => isTerminating(beta, first.namespacePath)), 'the namespace that it left is deleted');

  const unmet = await ask(world, alpha, 'unmet', { targetClusterRoles: ['gpu', 'central'] });
  t.hasStrict(await unmet.until('Ready'), {
    targetClusterURL: alpha.cluster.url,
    conditions: [{ message: 'The namespaces are in alpha, for want of a member with the requested roles.' }],
  });
}

export async function followsTiers(t: Test, { world, home, alpha }: Fleet) {
  const request = await ask(world, alpha, 'tiers', { tierName: ' ' });
  t.hasStrict(await request.until('TierNotSet'), {
    conditions: [{ status: 'False', message: 'Set spec.tierName to the name of a Tier in home.' }],
  });
  await request.change({ tierName: 'pair' });
  t.hasStrict(await request.until('TierNotFound'), {
    conditions: [{ status: 'False', message: 'There is no Tier "pair" in home.' }],
  });
  t.same(await request.spaces(), []);

  await applyTier(home, 'pair', { namespaces: ['dev', 'stage'] });
  const [dev, stage] = [await request.access(t, 0), await request.access(t, 1)];
  await eventually(() => stage.client.get(stage.configMaps));
  t.equal(await statusOf(stage, dev.configMaps), 403, 'each namespace has a kubeconfig of its own');

  await request.change({ tierName: 'beta--base' });
  await request.until('TierNotFound');
  t.hasStrict(await request.spaces(), [{ spec: { tierName: 'pair' } }], 'a wrong name leaves the Space as it is');

  await request.change({ tierName: 'base' });
  const now = await request.access(t);
  t.equal(now.name, dev.name);
  t.ok(await eventually(() => now.client.create(now.configMaps, { metadata: { name: 'hello' } })), 'new rights');
  t.ok(await eventually(async () => (await statusOf(dev, dev.configMaps)) === 403), 'the old account has none');
  t.equal(await statusOf(alpha, stage.secretPath), 404);
  await eventually(() => isTerminating(alpha, stage.namespacePath));

  await request.change({ tierName: 'pair' });
  t.equal((await request.access(t, 1)).name, `${stage.name}-2`, 'a namespace that lingers is not waited for');
}

export async function mirrorsFailures(t: Test, { world, home, alpha }: Fleet) {
  await applyTier(home, 'broken', { rules: [{ apiGroups: [''], resources: ['pods'] }] });
  const request = await ask(world, alpha, 'failing', { tierName: 'broken' });
  const { path } = request;
  t.match(await request.until('ProvisioningFailed'), { conditions: [{ status: 'False', message: /verbs/ }] });
  await applyTier(home, 'broken');
  await request.until('Ready');

  const watch = await alpha.client.watch(path.replace('/failing', '?fieldSelector=metadata.name%3Dfailing'));
  await request.change({ tierName: 'base' });
  await request.until('Ready');
  await request.delete();
  await watch.next(({ type }) => type === 'DELETED');
  const reasons = watch.events.map(({ object }) => object.status.conditions[0].reason);
  t.same(
    reasons.filter((reason, index) => reason !== reasons[index - 1]),
    ['Ready', 'Provisioning', 'Ready', 'Terminating'],
  );
}

export async function nests(t: Test, { world, home, alpha, beta }: Fleet) {
  await createNamespace(home, 'odd--name');
  const odd = await ask(world, home, `beta--a.b${'c'.repeat(200)}`, {}, 'odd--name');
  t.match((await odd.access(t)).name, /^beta-a-bc{24}-[0-9a-f]{8}-dev$/);
  t.hasStrict(await odd.spaces(), [{ spec: { request: { workspace: 'home', namespace: 'odd--name' } } }]);

  const root = await ask(world, alpha, 'a-rather-long-name', { targetClusterRoles: ['gpu'] });
  const line = [root];
  for (let depth = 1; depth <= 3; depth++) {
    const parent = line.at(-1);
    const child = await ask(world, beta, 'child', {}, (await parent.access(t)).name);
    await child.until('Ready');
    const parentName = await parent.spaceName();
    const name = `${parentName.slice(0, 33)}-${child.uid.slice(0, 8)}`.replace('--', '-');
    t.hasStrict(await child.spaces(), [{ metadata: { name }, spec: { parent: parentName } }]);
    line.push(child);
  }

  const rootSpace = await root.spaceName();
  await root.delete();
  const { conditions } = await line[1].until('ParentTerminating');
  t.hasStrict(conditions, [
    { status: 'False', message: `This namespace is being deleted by its Space, ${rootSpace}.` },
  ]);
}

export async function finalizes(t: Test, { world, home, alpha, beta }: Fleet) {
  const [request, namesake] = [await ask(world, alpha, 'leaving'), await ask(world, beta, 'leaving')];
  const [got, kept] = [await request.access(t), await namesake.access(t)];
  const space = `${SPACES}/${await request.spaceName()}`;
  await home.client.patch(space, [{ op: 'add', path: '/metadata/finalizers/-', value: 'example.com/hold' }]);

  await request.delete();
  await untilObject(home.client, space, ({ metadata }) => metadata.finalizers.length === 1);
  t.ok(await request.until('Terminating'), 'the request stays for as long as its Space');
  t.ok(await isTerminating(alpha, got.namespacePath));
  t.ok(await eventually(async () => (await statusOf(got, got.configMaps)) !== 200), 'the token opens nothing now');

  await home.client.patch(space, { metadata: { finalizers: [] } });
  await untilGone(alpha, request.path);
  t.same([await request.spaces(), await statusOf(alpha, got.secretPath)], [[], 404]);
  t.notOk(await isTerminating(beta, kept.namespacePath));
}

export async function collectsOrphans(t: Test, { world, alpha, controller }: Fleet) {
  const old = await ask(world, alpha, 'reborn');
  const before = await old.access(t);
  await controller.stop();
  await alpha.client.patch(old.path, { metadata: { finalizers: [] } });
  await old.delete();
  const reborn = await ask(world, alpha, 'reborn');
  controller.start();

  t.not((await reborn.access(t)).name, before.name);
  await eventually(async () => (await old.spaces()).length === 0);
  t.ok(await isTerminating(alpha, before.namespacePath));
  t.equal(await statusOf(alpha, before.secretPath), 404);
}
