import { decodeJwt } from 'jose';
import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import { untilObject } from '../../support/workspace.ts';
import { statusOf, untilGone } from '../running.ts';
import { applyTier, ask, createNamespace, type Fleet, isTerminating, NAMESPACES, SPACES } from './requests.ts';

export async function keepsNamesakesApart(t: Test, { world, home, alpha, beta, relay }: Fleet) {
  const urls = { home: home.cluster.url, alpha: alpha.cluster.url, beta: relay.url };
  const members = [home, alpha, beta];
  const requests = await Promise.all(members.map((member) => ask(world, member, 'demo')));
  for (const [index, { id }] of members.entries()) {
    const { uid, until, spaces, access } = requests[index];
    const name = `demo-${uid.slice(0, 8)}`;
    t.hasStrict(await until('Ready'), {
      conditions: [{ type: 'Ready', status: 'True' }],
      targetClusterURL: urls[id],
      namespaceAccess: [{ name: `${name}-dev`, secretRef: `${name}-dev` }],
    });
    t.same(
      (await spaces()).map(({ metadata, spec }) => [metadata.name, spec.request]),
      [[name, { workspace: id, namespace: 'default', name: 'demo', uid }]],
    );
    const { secret, client, configMaps } = await access(t);
    t.strictSame(secret.metadata.ownerReferences, [
      { apiVersion: 'spaces.wildgate.dev/v1alpha1', kind: 'SpaceRequest', name: 'demo', uid, controller: true },
    ]);
    t.ok(await eventually(() => client.get(configMaps)));
  }
}

export async function opensOneNamespace(t: Test, { world, home }: Pick<Fleet, 'world' | 'home'>) {
  const mine = await (await ask(world, home, 'mine')).access(t);
  const theirs = await (await ask(world, home, 'theirs')).access(t);
  await eventually(() => mine.client.get(mine.configMaps));
  const kubectl = await kubectlOn(t, world, mine.file);
  await kubectl('create configmap hello');
  await kubectl('create secret generic hello');
  t.equal(await statusOf(home, `${mine.configMaps}/hello`), 200, 'its context selects the namespace');

  const closed = [theirs.configMaps, theirs.secretPath, '/api/v1/configmaps', NAMESPACES, SPACES];
  for (const path of [...closed, `${mine.namespacePath}/serviceaccounts`])
    t.equal(await statusOf(mine, path), 403, path);
}

export async function keepsSecrets(t: Test, { world, home, alpha }: Fleet) {
  await applyTier(home, 'brief', { tokenLifetimeSeconds: 900 });
  const request = await ask(world, alpha, 'secrets', { tierName: 'brief' });
  const { secretPath, secret, kubeconfig } = await request.access(t);
  const { iat, exp } = decodeJwt(kubeconfig.users[0].user.token);
  t.equal(exp - iat, 900, "the token has its Tier's lifetime");
  const renewAt = 'spaces.wildgate.dev/renew-at';
  t.ok(Date.parse(secret.metadata.annotations[renewAt]) < (exp - 300) * 1000, 'and is due well before that');

  const mishaps = {
    deleted: () => alpha.client.delete(secretPath),
    overwritten: () => alpha.client.patch(secretPath, { data: { kubeconfig: 'e30=' } }),
    due: () => alpha.client.patch(secretPath, { metadata: { annotations: { [renewAt]: '2001-01-01T00:00:00Z' } } }),
  };
  for (const [mishap, cause] of Object.entries(mishaps)) {
    const before = await alpha.client.get(secretPath);
    await cause();
    await untilObject(
      alpha.client,
      secretPath,
      ({ data }) => ![before.data.kubeconfig, 'e30='].includes(data.kubeconfig),
    );
    const { client, configMaps } = await request.access(t);
    t.ok(await eventually(() => client.get(configMaps)), `a Secret that is ${mishap} gets a new token`);
  }
}

export async function trustsNoTenant(t: Test, { world, home, alpha, beta, controller }: Fleet) {
  const victim = await ask(world, beta, 'payroll');
  const theirs = await victim.access(t);
  const [space] = await victim.spaces();
  const { labels } = (await beta.client.get(theirs.namespacePath)).metadata;

  await controller.stop();
  await createNamespace(alpha, theirs.name, labels);
  await applyTier(alpha, 'base', { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
  const forged = await ask(world, alpha, 'payroll', { targetClusterRoles: ['gpu'] }, theirs.name);
  const metadata = { labels: { ...labels, ...space.metadata.labels }, annotations: { 'kcp.io/cluster': 'beta' } };
  await alpha.client.patch(forged.path, { metadata });
  const { namespaceAccess } = await victim.until('Ready');
  await alpha.client.patch(`${forged.path}/status`, { status: { namespaceAccess } });
  // As if its UID began like the victim's: the names that it would get are taken, in home and in the member.
  const usual = `payroll-${forged.uid.slice(0, 8)}`;
  const taken = { apiVersion: space.apiVersion, kind: 'Space', spec: { ...space.spec, tierName: 'none' } };
  taken.spec.request = { ...space.spec.request, uid: 'another' };
  await home.client.create(SPACES, { ...taken, metadata: { name: usual } });
  const squatted = await ask(world, alpha, 'squatted');
  const occupied = `squatted-${squatted.uid.slice(0, 8)}-dev`;
  await createNamespace(alpha, occupied);
  controller.start();

  const got = await forged.access(t);
  t.match(got.name, new RegExp(`^${usual}-[0-9a-f]{8}-dev$`), 'it gets a Space and a namespace of its own');
  t.hasStrict(await forged.spaces(), [{ spec: { request: { workspace: 'alpha' }, parent: undefined } }]);
  await eventually(() => got.client.get(got.configMaps));
  t.equal(await statusOf(got, theirs.configMaps), 403);
  t.equal(await statusOf(got, `${got.namespacePath}/pods`), 403, "a member's own Tier counts for nothing");
  t.equal((await squatted.access(t)).name, `${occupied}-2`, 'a namespace that exists is never adopted');

  for (const request of [forged, squatted]) {
    await request.delete();
    await untilGone(alpha, request.path);
  }
  t.notOk(await isTerminating(beta, theirs.namespacePath));
  t.notOk(await isTerminating(alpha, `${NAMESPACES}/${occupied}`), 'nor deleted');
  await home.client.delete(`${SPACES}/${usual}`);
}
