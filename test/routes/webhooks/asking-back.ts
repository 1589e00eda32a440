/** A webhook asks whether the user of a review may do something. */
import type { Test } from 'tap';
import { entryKey, entryValue, openEnvelope } from '../../../lib/codec/protobuf.ts';
import { mediaTypes } from '../../../lib/kube/body.ts';
import { workspaceExtra } from '../../../lib/kube/published.ts';
import { eventually } from '../../support/eventually.ts';
import { allow } from '../../support/rbac.ts';
import type { Stage } from './stage.ts';

const API = '/apis/authorization.k8s.io/v1';
const REVIEWS = `${API}/subjectaccessreviews`;

export async function testAskingBack(t: Test, { home, alpha, beta, flat, gateway, exported }: Stage): Promise<void> {
  const signers = { apiGroups: ['example.com'], resources: ['signers'], verbs: ['approve'] };
  const entering = { nonResourceURLs: ['/'], verbs: ['access'] } as never;
  const named = { ...signers, resourceNames: ['issuers/default.ca'] };
  await allow(alpha, 'approvers', { kind: 'Group', name: 'system:serviceaccounts:default' }, [named, entering]);
  await allow(alpha, 'ada', { kind: 'User', name: 'ada' }, [signers, entering]);
  await allow(home, 'hal', { kind: 'User', name: 'hal' }, [signers, entering]);

  const inAlpha = `${alpha.id}--default`;
  const from = (...workspaces: string[]) => ({ extra: { [workspaceExtra]: workspaces } });
  const review = (user: string, fields: object = {}, attributes: object = {}) => ({
    spec: {
      user,
      groups: ['system:authenticated'],
      resourceAttributes: { group: 'example.com', resource: 'signers', verb: 'approve', ...attributes },
      ...fields,
    },
  });
  const isAllowed = async (body: object, path = REVIEWS, client = flat) =>
    (await client.create(path, body)).status!.allowed;
  await eventually(() => isAllowed(review('ada', from(alpha.id))));
  await eventually(() => isAllowed(review('hal')));

  await t.test("the user's own workspace answers, and home only for its own users", async (t) => {
    const wildcard = await gateway.client(`${exported.endpoint}/clusters/*`);
    for (const client of [flat, wildcard]) {
      const ask = (user: string, fields?: object) => isAllowed(review(user, fields), REVIEWS, client);
      t.same([await ask('ada', from(alpha.id)), await ask('hal', from(alpha.id))], [true, false]);
      t.same([await ask('ada'), await ask('hal'), await ask('hal', from(home.id))], [false, true, true]);
    }
    const asked = review('ada', from(alpha.id), { namespace: inAlpha });
    t.has(await flat.create(REVIEWS, asked), { ...asked, kind: 'SubjectAccessReview', status: { allowed: true } });
  });

  await t.test("home answers for an account whose prefix is no member's, and at the root for any", async (t) => {
    const root = await gateway.client('/flat');
    for (const [namespace, client] of [
      ['team--mon', flat],
      [`${alpha.id}--mon`, root],
    ] as const) {
      const name = `system:serviceaccount:${namespace}:prometheus`;
      await allow(home, namespace, { kind: 'User', name }, [signers, entering]);
      await t.resolves(eventually(() => isAllowed(review(name), REVIEWS, client)));
    }
  });

  await t.test('names are translated back: of an account, its group, a signer and a namespace', async (t) => {
    const account = `system:serviceaccount:${inAlpha}:bot`;
    const groups = ['system:authenticated', `system:serviceaccounts:${inAlpha}`];
    t.equal(await isAllowed(review(account, { groups }, { name: `issuers/${inAlpha}.ca` })), true);
    t.equal(await isAllowed(review(account, { groups }, { name: `issuers/${inAlpha}.other` })), false);
    const local = { metadata: { namespace: inAlpha }, ...review('ada', from(alpha.id), { namespace: inAlpha }) };
    t.equal(await isAllowed(local, `${API}/namespaces/${inAlpha}/localsubjectaccessreviews`), true);
  });

  await t.test('a review that names two workspaces is not allowed', async (t) => {
    const inBeta = `${beta.id}--default`;
    for (const body of [
      review('ada', from(alpha.id), { namespace: inBeta }),
      review('hal', from(alpha.id), { namespace: 'default' }),
      review('ada', from(alpha.id), { name: `issuers/${inBeta}.ca` }),
      review('ada', from(alpha.id, beta.id)),
      review(`system:serviceaccount:${inBeta}:bot`, from(alpha.id)),
    ]) {
      const reason = /^the user belongs to workspace \S+, and the review names another workspace$/;
      t.match((await flat.create(REVIEWS, body)).status, { allowed: false, reason });
    }
  });

  await t.test('a workspace that is no member, or has not accepted the claim, is not asked', async (t) => {
    const { status, body } = await flat.request('POST', REVIEWS, { body: review('hal', from(beta.id)) });
    t.equal(status, 403);
    t.match(body.message, 'does not grant create on subjectaccessreviews');
    t.equal((await flat.request('POST', REVIEWS, { body: review('hal', from('gone')) })).status, 403);
  });

  await t.test('a review may come as protobuf', async (t) => {
    const envelope = openEnvelope(Buffer.from('k8s\0'));
    const spec = envelope.object.ensure(['spec', 2]);
    const attributes = spec.ensure(['resourceAttributes', 1]);
    attributes.setText(['verb', 2], 'approve');
    attributes.setText(['group', 3], 'example.com');
    attributes.setText(['resource', 5], 'signers');
    attributes.setText(['name', 7], `issuers/${inAlpha}.ca`);
    spec.setText(['user', 3], 'someone');
    spec.setTexts(['groups', 4], ['system:authenticated', `system:serviceaccounts:${inAlpha}`]);
    const entry = spec.ensure(['extra', 5]);
    entry.setText(entryKey, workspaceExtra);
    entry.ensure(entryValue).setTexts(['items', 1], [alpha.id]);
    const answer = await flat.create(REVIEWS, envelope.bytes(), { headers: { 'content-type': mediaTypes.protobuf } });
    t.equal(answer.status!.allowed, true);
  });
}
