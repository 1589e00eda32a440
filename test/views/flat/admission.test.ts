import fc from 'fast-check';
import t from 'tap';
import { JsonNode } from '../../../lib/codec/json.ts';
import { applyPatch } from '../../../lib/codec/json-patch.ts';
import { readAdmissionReview } from '../../../lib/kube/admission.ts';
import { workspaceExtra } from '../../../lib/kube/published.ts';
import { restoreAdmission, showAdmission } from '../../../views/flat/admission.ts';
import type { ReviewContext } from '../../../views/flat/admission-object.ts';
import { kindNamed, plain } from './fixtures.ts';

const metadata = { name: 'fern', namespace: 'default' };
const userInfo = { username: 'system:serviceaccount:ci:bot', groups: ['system:serviceaccounts:ci', 'devs'] };
const shownUser = {
  username: 'system:serviceaccount:alpha--ci:bot',
  groups: ['system:serviceaccounts:alpha--ci', 'devs'],
  extra: { [workspaceExtra]: ['alpha'] },
};

/** A review of `object` in alpha: what the webhook sees, and what comes of its answers. */
function reviewOf(object: object, resource = 'plants', overrides: Partial<ReviewContext> = {}) {
  const kind = kindNamed(resource);
  const { name, namespace } = (object as { metadata: typeof metadata }).metadata;
  const request = { uid: '1', kind, resource: kind, name, namespace, operation: 'CREATE', userInfo, object };
  const review = readAdmissionReview(
    JsonNode.of({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }),
  );
  const annotations = ['kcp.io/cluster'];
  const context = { workspace: 'alpha', shape: { kind }, scope: plain, isFlat: true, annotations, ...overrides };
  const answer = (response: object) =>
    restoreAdmission(JsonNode.of({ response }), review, context, () => true).get('response')!;
  const patched = (patch: object[]) => answer({ allowed: true, patch: JsonNode.of(patch).bytes().toString('base64') });
  const patchFor = (patch: object[]) => JsonNode.parse(Buffer.from(patched(patch).get('patch')!.text()!, 'base64'));
  return {
    shown: (path: string) =>
      path
        .split('.')
        .reduce((node, key) => node.get(key)!, showAdmission(review, context).get('request')!)
        .value(),
    answer,
    patched,
    patchFor,
    stored: (patch: object[]) => applyPatch(JsonNode.of(object), patchFor(patch), 0).value(),
  };
}

await t.test('a review is shown in flat names, unless the operator knows real ones', async (t) => {
  const plant = reviewOf({ metadata });
  t.same(
    [plant.shown('name'), plant.shown('namespace'), plant.shown('userInfo')],
    ['fern', 'alpha--default', shownUser],
  );
  t.equal(reviewOf({ metadata: { name: 'main' } }, 'gardens').shown('name'), 'alpha--main');
  t.equal(reviewOf({ metadata }, 'plants', { workspace: 'home' }).shown('userInfo.username'), userInfo.username);
  const each = reviewOf({ metadata }, 'plants', { isFlat: false });
  t.same([each.shown('namespace'), each.shown('userInfo')], ['default', { ...userInfo, extra: shownUser.extra }]);
  const binding = reviewOf({ metadata, subjects: [{ name: userInfo.username }] }, 'rolebindings');
  t.same(binding.shown('object.subjects'), [{ name: shownUser.username }]);
});

await t.test('a copy of the requester is stored as on one cluster, and shown as the webhook wrote it', async (t) => {
  const copying = Object.entries(shownUser).map(([key, value]) => ({ op: 'add', path: `/spec/${key}`, value }));
  const forged = { ...userInfo, extra: { [workspaceExtra]: ['beta'] } };
  for (const spec of [{}, userInfo, forged])
    t.same(reviewOf({ metadata, spec }).stored(copying), { metadata, spec: userInfo });
  t.same(reviewOf({ metadata, spec: userInfo }).shown('object.spec'), shownUser);
  t.same(reviewOf({ metadata, spec: forged }).shown('object.spec.extra'), { [workspaceExtra]: ['alpha', 'beta'] });
  const data = { username: userInfo.username };
  t.same(reviewOf({ metadata, data }, 'configmaps').shown('object.data'), { username: shownUser.username });
});

await t.test('a patch applies to the real object, which lacks maps that the shown one has', async (t) => {
  const plant = reviewOf({ metadata, spec: userInfo });
  const patch = [
    { op: 'test', path: '/metadata/namespace', value: 'alpha--default' },
    { op: 'add', path: '/metadata/annotations/a', value: 'b' },
    { op: 'add', path: '/spec/extra/c', value: ['d'] },
  ];
  t.same(plant.patchFor(patch).value(), [
    { op: 'add', path: '/metadata/annotations', value: { a: 'b' } },
    { op: 'add', path: '/spec/extra', value: { c: ['d'] } },
  ]);
  t.same(plant.patchFor([{ op: 'remove', path: '/metadata/annotations' }]).value(), []);
});

await t.test("flat names are taken out of new text, and the tenant's own text is kept", async (t) => {
  const cases: [namespace: string, written: string, stored: string][] = [
    ['default', 'alpha--default', 'default'],
    ['default', 'tls-alpha--default.svc, alpha--main', 'tls-default.svc, main'],
    ['default', 'alpha--default-alpha--main', 'default-main'],
    ['default', 'see alpha--mine and beta--mine', 'see alpha--mine and beta--mine'],
    ['default', 'xalpha--y --flag gamma--z', 'xalpha--y --flag gamma--z'],
    ['alpha--x', 'in alpha--alpha--x', 'in alpha--x'],
    ['beta--x', 'in alpha--beta--x', 'in beta--x'],
  ];
  for (const [namespace, written, stored] of cases) {
    const object = { metadata: { name: 'fern', namespace }, note: 'alpha--mine, beta--mine' };
    const patch = [{ op: 'add', path: '/spec', value: { [written]: written } }];
    t.same(reviewOf(object).stored(patch), { ...object, spec: { [stored]: stored } });
  }
});

await t.test('a patch that names another member, or does not apply, denies the write', async (t) => {
  for (const value of [{ namespace: 'beta--x' }, { host: 'a.hidden--x.svc' }, 'system:serviceaccount:beta--x:bot']) {
    const response = reviewOf({ metadata }).patched([{ op: 'add', path: '/spec', value }]);
    t.has(response.value(), { uid: '1', allowed: false, status: { code: 422 } });
    t.notMatch(String(response.bytes()), /beta|hidden/);
  }
  const misfit = reviewOf({ metadata }).patched([{ op: 'remove', path: '/spec' }]);
  t.has(misfit.value(), { allowed: false, status: { code: 500 } });
});

await t.test('audit annotations are in real names too', async (t) => {
  const response = reviewOf({ metadata }).answer({ allowed: true, auditAnnotations: { in: 'alpha--default' } });
  t.same(response.value(), { allowed: true, auditAnnotations: { in: 'default' } });
});

await t.test('whatever a tenant stores, a patch changes only what the webhook changed', async (t) => {
  const piece = fc.constantFrom('alpha--', 'beta--', 'home--', 'x', '-', ':', 'system:serviceaccount:', 'alpha');
  const text = fc.array(piece, { maxLength: 4 }).map((pieces) => pieces.join(''));
  const extra = fc.record({ [workspaceExtra]: fc.array(text, { minLength: 1, maxLength: 2 }) });
  const spec = fc.record({ namespace: text, note: text, extra }, { requiredKeys: [] });
  const marking = [{ op: 'add', path: '/marked', value: true }];
  const holds = (spec: object, note: string, workspace: string) => {
    const object = { metadata: { ...metadata, annotations: { note, 'kcp.io/cluster': note } }, spec };
    return String(reviewOf(object, 'plants', { workspace }).patchFor(marking).bytes()) === JSON.stringify(marking);
  };
  const property = fc.property(spec, text, fc.constantFrom('alpha', 'home'), holds);
  t.equal(fc.check(property, { seed: 15, numRuns: 2000 }).counterexample, null);
});
