/** Reviews that no honest API server would send, posted straight to the relay. */
import type { Test } from 'tap';
import { workspaceExtra } from '../../../lib/kube/published.ts';
import { eventually } from '../../support/eventually.ts';
import { widgets } from '../../support/kinds.ts';
import { patching, type Request } from './operator.ts';
import { type Stage, widget } from './stage.ts';

const object = { ...widget('w'), metadata: { name: 'w', namespace: 'default' } };

const review = (fields: object = {}) => ({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: '1',
    kind: { group: widgets.group, version: 'v1', kind: 'Widget' },
    resource: { group: widgets.group, version: 'v1', resource: 'widgets' },
    name: 'w',
    namespace: 'default',
    operation: 'CREATE',
    userInfo: { username: 'ada' },
    object,
    ...fields,
  },
});

function coreReview(kind: string, shared: string, wasShared?: string) {
  const labelled = (value: string) => ({
    apiVersion: 'v1',
    kind,
    metadata: { ...object.metadata, labels: { shared: value } },
  });
  return review({
    kind: { version: 'v1', kind },
    resource: { version: 'v1', resource: `${kind.toLowerCase()}s` },
    operation: wasShared ? 'UPDATE' : 'CREATE',
    object: labelled(shared),
    oldObject: wasShared && labelled(wasShared),
  });
}

export async function testUnsignedPath(t: Test, { world, anonymous, unsigned, home }: Stage): Promise<void> {
  await t.test("an unsigned path serves only kcp's conversions of the export's own kind", async (t) => {
    const request = { uid: '1', desiredAPIVersion: `${widgets.group}/v2`, objects: [object] };
    const body = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'ConversionReview', request };
    t.equal((await anonymous.request('POST', unsigned, { body })).status, world.backend === 'kcp' ? 400 : 403);
    const admission = `/webhooks/validating/${home.id}/hooks/validate.wildgate.dev`;
    t.equal((await anonymous.request('POST', admission, { body: review() })).status, 403);
  });
}

export async function testGuards(t: Test, { alpha, beta, operator, gateway, anonymous, signed }: Stage) {
  const post = (body: unknown, path = signed(alpha.id)) => anonymous.request('POST', path, { body });
  /** The status, and how many calls the webhook got. */
  async function outcome(body: unknown, path?: string): Promise<[number, number]> {
    operator.seen.length = 0;
    return [(await post(body, path)).status, operator.seen.length];
  }

  await t.test('a path counts only for the sender, the provider and the webhook that it was signed for', async (t) => {
    t.same(await outcome(review()), [200, 1]);
    t.same(await outcome(review(), signed(alpha.id).replace('/alpha/', '/beta/')), [403, 0]);
    t.same(await outcome(review(), signed(alpha.id).replace('validate.', 'lenient.')), [403, 0]);
    t.same(await outcome(review(), signed(alpha.id).slice(0, -1)), [403, 0]);
    t.same(await outcome(review(), signed(alpha.id, { provider: beta.id })), [403, 0]);
    t.same(await outcome(review(), signed(alpha.id, { webhook: 'none.wildgate.dev' })), [404, 0]);
    t.equal((await anonymous.request('GET', signed(alpha.id))).status, 405);
    t.equal((await anonymous.request('PURGE', signed(alpha.id))).status, 401);
    t.notMatch(JSON.stringify(gateway.logs), signed(alpha.id).slice(-40, -1));
  });

  await t.test('what is outside the grant is allowed without a call', async (t) => {
    t.same(await outcome(coreReview('ConfigMap', 'yes', 'yes')), [200, 1]);
    const secrets = { version: 'v1', resource: 'secrets' };
    for (const [body, sender = alpha.id] of [
      [coreReview('ConfigMap', 'no')],
      [coreReview('ConfigMap', 'yes', 'no')],
      [coreReview('ConfigMap', 'no', 'yes')],
      [coreReview('ConfigMap', 'yes'), beta.id],
      [coreReview('Secret', 'yes')],
      [review({ requestResource: secrets })],
      [review({ subResource: 'exec' })],
      [review(), 'gone'],
    ] as [object, string?][]) {
      operator.seen.length = 0;
      t.same((await post(body, signed(sender))).body.response, { uid: '1', allowed: true });
      t.same(operator.seen, []);
    }
  });

  await t.test('a patch that takes the object outside the grant denies the write', async (t) => {
    const path = signed(alpha.id, { type: 'mutating', webhook: 'mutate.wildgate.dev' });
    let patch: object = { op: 'add', path: '/metadata/labels/more', value: 'yes' };
    operator.handle(t, '/mutate', () => patching([patch]));
    t.has((await post(coreReview('ConfigMap', 'yes'), path)).body.response, { allowed: true });
    patch = { op: 'remove', path: '/metadata/labels/shared' };
    t.has((await post(coreReview('ConfigMap', 'yes'), path)).body.response, { allowed: false, status: { code: 403 } });
  });

  await t.test("a member cannot speak in another's name", async (t) => {
    const namespace = 'beta--default';
    const userInfo = { username: `system:serviceaccount:${namespace}:bot`, extra: { [workspaceExtra]: ['beta'] } };
    await post(review({ namespace, Namespace: namespace, userInfo, object: { ...object, metadata: { namespace } } }));
    const { request } = operator.last('/validate');
    t.same([request.namespace, request.object.metadata.namespace], Array(2).fill('alpha--beta--default'));
    t.same(request.userInfo, {
      username: 'system:serviceaccount:alpha--beta--default:bot',
      extra: { [workspaceExtra]: ['alpha'] },
    });
    t.notOk('Namespace' in request);
  });

  await t.test('a review that is malformed, inconsistent or over a limit is refused', async (t) => {
    const deep = JSON.parse('['.repeat(300) + ']'.repeat(300));
    for (const [code, body] of [
      [400, 'text'],
      [400, { ...review(), apiVersion: 'v1' }],
      [400, review({ userInfo: 'ada' })],
      [400, review({ object: null })],
      [400, review({ namespace: '', object: { ...object, metadata: {} } })],
      [400, review({ namespace: 'other' })],
      [400, review({ object: { ...object, kind: 'ClusterIssuer' } })],
      [400, review({ object: { ...object, Metadata: { namespace: 'beta--default' } } })],
      [413, review({ object: { ...object, spec: deep } })],
      [413, review({ object: { ...object, spec: 'x'.repeat(300_000) } })],
    ] as const)
      t.same(await outcome(body), [code, 0]);
  });

  await t.test('a member that has used up its share does not hold up another', async (t) => {
    const waiting: ((response: object) => void)[] = [];
    const hold = ({ namespace }: Request) =>
      namespace === 'alpha--default' ? new Promise<object>((resolve) => waiting.push(resolve)) : { allowed: true };
    operator.handle(t, '/validate', hold);
    const held = [1, 2, 3].map(() => post(review()));
    await eventually(() => waiting.length === 3);
    t.has(await post(review()), { status: 429, headers: { 'retry-after': '1' } });
    t.equal((await post(review(), signed(beta.id))).status, 200);
    for (const release of waiting) release({ allowed: true });
    t.same(new Set((await Promise.all(held)).map(({ status }) => status)), new Set([200]));
  });

  await t.test('reviews are counted by type and outcome', async (t) => {
    const { body } = await (await gateway.client('/')).request<string>('GET', '/metrics');
    t.match(body, 'wildgate_webhook_reviews_total{type="validating",outcome="skipped"} 8\n');
    t.match(body, /^wildgate_webhook_review_duration_seconds_count{type="conversion"} \d+$/m);
  });
}
