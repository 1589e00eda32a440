/** Nothing listens at the relay's address here, so a write fails exactly when the API server calls a webhook for it. */
import t from 'tap';
import { reservePort } from '../../../../cli/playground/ports.ts';
import { LiveValue } from '../../../../lib/async/live.ts';
import { relayPath } from '../../../../lib/kube/relay-url.ts';
import type { RelayAddress } from '../../../../workspaces/webhooks/copies.ts';
import type { Webhook } from '../../../../workspaces/webhooks/shapes.ts';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../../support/exports.ts';
import { collectionOf, resourceSchemaManifest, widgets } from '../../../support/kinds.ts';
import { allow } from '../../../support/rbac.ts';
import { startRelay } from '../../../support/relay.ts';
import { untilObject, type Workspace } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import { conditionOf, CRDS, exists, startBinder, untilGone, untilReason, untilTrue, upstreamOf } from './rig.ts';

const GROUP = 'admissionregistration.k8s.io';
const RESOURCES = [
  'validatingwebhookconfigurations',
  'mutatingwebhookconfigurations',
  'validatingadmissionpolicies',
  'validatingadmissionpolicybindings',
];
const [VALIDATING, MUTATING, POLICIES, POLICY_BINDINGS] = RESOURCES.map((name) => `/apis/${GROUP}/v1/${name}`) as [
  string,
  string,
  string,
  string,
];
const BINDING = `${API_BINDINGS}/widgets`;
const COPY = `${VALIDATING}/wildgate.home.guard`;
const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';
const SECRETS = '/api/v1/namespaces/default/secrets';
const WIDGETS = collectionOf(widgets, 'default');
const CRD = `${CRDS}/widgets.${widgets.group}`;

const world = await startWorld(t, 'fleet', { tenants: 1 });
const { home } = world;
const alpha = world.tenants[0]!;
const closed = await reservePort();
t.teardown(() => closed.release());
const url = `https://127.0.0.1:${closed.port}`;
const relay = new LiveValue<RelayAddress>({ url, ca: home.client.target.ca, secret: 'first' });
const network = await startRelay(t, home.client.target.url);
// The Lease is in alpha, so that the binder keeps running while it cannot reach home.
const upstreams = await Promise.all([upstreamOf(alpha), upstreamOf(home, network.url)]);
const webhooks = { providers: ['home'], relay };
const binder = startBinder(t, upstreams, { recheckMs: 500, webhooks });

const marked = (name: string, labels = {}) => ({ name, labels: { 'wildgate.dev/export': 'widgets', ...labels } });
const everything = { operations: ['*'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'] };
const webhookOf = (name: string, more = {}) => ({
  name,
  clientConfig: { url },
  sideEffects: 'None',
  admissionReviewVersions: ['v1'],
  ...more,
});
/** A source is live in home too, where it must not stop this test's own writes. */
const notInHome = [{ name: 'tenants', expression: 'request.namespace == "default"' }];
const guard = webhookOf('guard.example.dev', {
  rules: [{ ...everything, scope: 'Namespaced' }],
  matchConditions: notInHome,
});

const allowAdmission = (workspace: Workspace, verbs: string) =>
  allow(workspace, 'admission', { kind: 'ServiceAccount', namespace: 'default', name: 'binder' }, [
    { apiGroups: [GROUP], resources: RESOURCES, verbs: verbs.split(' ') },
    { apiGroups: [widgets.group], resources: ['widgets'], verbs: ['get', 'list'] },
  ]);

async function dryRun(method: string, path: string, body?: object) {
  const headers = method === 'PATCH' ? { 'content-type': 'application/merge-patch+json' } : undefined;
  const answer = await alpha.client.request(method, `${path}?dryRun=All`, { body, headers });
  if (answer.status < 300) return 'passed';
  return /failed calling webhook.*connection refused/.test(String(answer.body.message))
    ? 'called'
    : answer.body.message;
}

const widget = (name: string) => ({ apiVersion: `${widgets.group}/v1`, kind: 'Widget', metadata: { name } });
const webhooksOf = async (path: string) => (await alpha.client.get(path)).webhooks as Webhook[];
const untilCopy = (holds: (webhook: Webhook) => unknown) => eventually(async () => holds((await webhooksOf(COPY))[0]!));

const oddName = 'a"] || true || ["';
const claims = [{ resource: 'configmaps' }, { resource: 'secrets' }];
const exported = await createExport(world, { claims });
const selector = { matchLabels: { team: 'a' }, matchExpressions: [{ key: 'skip', operator: 'DoesNotExist' }] };
const manifest = bindingManifest(exported, { claims: [{ resource: 'configmaps', selector }, { resource: 'secrets' }] });
Object.assign(manifest.spec.permissionClaims[1]!, { resourceNames: ['tls', oddName] });
await alpha.client.create(CONFIG_MAPS, { metadata: { name: 'in', labels: { team: 'a' } } });
await alpha.client.create(CONFIG_MAPS, { metadata: { name: 'out' } });
await home.client.create(VALIDATING, { metadata: marked('guard'), webhooks: [guard] });

await t.test('without the right to read webhooks, the binder binds as if there were none', async (t) => {
  await bind(alpha, exported);
  t.equal(conditionOf(await untilTrue(alpha, BINDING, 'Ready'), 'WebhooksReady'), undefined);
  await alpha.client.delete(BINDING);
  await untilGone(alpha, BINDING);
  t.strictSame(
    binder.lines.filter((line) => line.includes('webhook')),
    [],
  );
});

await t.test('a binding is not Ready until its webhooks are in place, and says why', async (t) => {
  await allowAdmission(home, 'list watch');
  await home.client.create(API_BINDINGS, bindingManifest(exported));
  await eventually(
    () =>
      upstreams[1].server.requests.filter((line) => /^GET .*(webhookconf|admissionpol).*watch=/.test(line)).length >= 4,
  );
  await alpha.client.create(API_BINDINGS, manifest);
  t.equal((await untilReason(alpha, BINDING, 'Ready', 'WebhooksForbidden')).status?.phase, 'Binding');

  const tenants = await alpha.client.create(VALIDATING, { metadata: { name: 'wildgate.home.guard' } });
  await allowAdmission(alpha, 'get list watch create update delete');
  await untilReason(alpha, BINDING, 'WebhooksReady', 'WebhookNameTaken');
  t.equal((await alpha.client.get(COPY)).metadata.resourceVersion, tenants.metadata.resourceVersion);
  await alpha.client.delete(COPY);

  const { metadata } = await untilTrue(alpha, BINDING, 'Ready');
  t.strictSame((await alpha.client.get(COPY)).metadata.ownerReferences, [
    { apiVersion: 'apis.kcp.io/v1alpha2', kind: 'APIBinding', name: 'widgets', uid: metadata.uid },
  ]);
  await untilTrue(home, BINDING, 'Ready');
  t.equal(await exists(home, COPY), false, "home's own binding gets no second review");
});

await t.test('the API server calls the relay only within the grant', async (t) => {
  await eventually(async () => (await dryRun('POST', WIDGETS, widget('one'))) === 'called');
  const labelled = (labels: object) => ({ metadata: { name: 'new', labels } });
  const label = (team: string | null) => ({ metadata: { labels: { team } } });
  const cases: [string, string, object | undefined, string][] = [
    ['POST', CONFIG_MAPS, labelled({ team: 'a' }), 'called'],
    ['POST', CONFIG_MAPS, labelled({ team: 'b' }), 'passed'],
    ['POST', CONFIG_MAPS, labelled({ team: 'a', skip: '' }), 'passed'],
    ['POST', CONFIG_MAPS, { metadata: { generateName: 'bare' } }, 'passed'],
    ['PATCH', `${CONFIG_MAPS}/in`, { data: { a: 'b' } }, 'called'],
    ['PATCH', `${CONFIG_MAPS}/in`, label(null), 'passed'],
    ['PATCH', `${CONFIG_MAPS}/out`, label('a'), 'passed'],
    ['DELETE', `${CONFIG_MAPS}/in`, undefined, 'called'],
    ['DELETE', `${CONFIG_MAPS}/out`, undefined, 'passed'],
    ['POST', SECRETS, { metadata: { name: 'tls' } }, 'called'],
    ['POST', SECRETS, { metadata: { name: 'other' } }, 'passed'],
    ['POST', '/api/v1/namespaces/default/serviceaccounts', labelled({ team: 'a' }), 'passed'],
  ];
  for (const [method, path, body, expected] of cases)
    t.equal(await dryRun(method, path, body), expected, `${method} ${path} ${JSON.stringify(body)}`);
});

await t.test('a copy follows its source, the relay and the grant, and is repaired', async (t) => {
  await home.client.patch(`${VALIDATING}/guard`, [{ op: 'add', path: '/webhooks/0/timeoutSeconds', value: 7 }]);
  await untilCopy(({ timeoutSeconds }) => timeoutSeconds === 7);

  relay.set({ url, ca: alpha.client.target.ca, secret: 'second' });
  const target = { type: 'validating', provider: 'home', configuration: 'guard', webhook: guard.name } as const;
  const clientConfig = { url: url + relayPath('second', target, 'alpha'), caBundle: btoa(alpha.client.target.ca!) };
  await untilCopy((webhook) => webhook.clientConfig.url === clientConfig.url);
  t.strictSame((await webhooksOf(COPY))[0]?.clientConfig, clientConfig);

  await alpha.client.patch(BINDING, { spec: { permissionClaims: [] } });
  await untilCopy(({ rules }) => rules?.length === 1);
  const settled = await webhooksOf(COPY);
  t.strictSame(
    [settled[0]?.rules?.[0]?.resources?.slice(0, 2), settled[0]?.matchConditions],
    [['widgets', 'widgets/status'], notInHome],
  );

  await alpha.client.patch(COPY, { metadata: { labels: null }, webhooks: [] });
  await untilCopy(Boolean);
  await alpha.client.delete(COPY);
  await untilCopy(Boolean);
  t.strictSame(await webhooksOf(COPY), settled);
});

await t.test('two bindings to one export share a copy, which covers what either grants', async (t) => {
  const resources = async () => (await webhooksOf(COPY))[0]?.rules?.flatMap((rule) => rule.resources ?? []);
  await alpha.client.create(API_BINDINGS, { ...manifest, metadata: { name: 'second' } });
  await eventually(async () => (await resources())?.includes('secrets'));
  t.strictSame(
    [(await resources())?.includes('widgets'), (await alpha.client.get(VALIDATING)).items.length],
    [true, 1],
  );
  await alpha.client.delete(`${API_BINDINGS}/second`);
  await untilGone(alpha, `${API_BINDINGS}/second`);
  await eventually(async () => (await resources())?.includes('secrets') === false);
});

await t.test('a copy stays as it is while home is down', async (t) => {
  const { metadata } = await alpha.client.get(COPY);
  network.cut();
  await binder.untilLogged(/could not reconcile.*"workspace":"alpha","resource":"apibindings".*home/);
  t.equal((await alpha.client.get(COPY)).metadata.resourceVersion, metadata.resourceVersion);
  t.equal(conditionOf(await alpha.client.get(BINDING), 'Ready')?.status, 'True');
  network.restore();
});

await t.test('a copy goes with its source, with the right to bind, and with the leave to relay', async (t) => {
  const mutating = `${MUTATING}/wildgate.home.guard`;
  await home.client.create(MUTATING, { metadata: marked('guard'), webhooks: [guard] });
  await eventually(() => exists(alpha, mutating));
  await home.client.delete(`${MUTATING}/guard`);
  await untilGone(alpha, mutating);

  const right = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/bind-widgets';
  const { subjects } = await home.client.get(right);
  await home.client.patch(right, { subjects: [] });
  await untilReason(alpha, BINDING, 'Ready', 'Forbidden');
  t.equal(await exists(alpha, COPY), false);
  await home.client.patch(right, { subjects });
  await untilTrue(alpha, BINDING, 'Ready');

  webhooks.providers = [];
  await untilReason(alpha, BINDING, 'Ready', 'WebhooksNotAllowed');
  t.equal(await exists(alpha, COPY), false);
  webhooks.providers = ['home'];
  await untilTrue(alpha, BINDING, 'Ready');
});

await t.test('no copy outlasts an orphaning deletion, or a binding that goes without the binder', async (t) => {
  await alpha.client.delete(`${BINDING}?propagationPolicy=Orphan`);
  await untilGone(alpha, BINDING);
  t.strictSame([await exists(alpha, COPY), await exists(alpha, CRD)], [false, true]);

  const copy = marked('wildgate.home.guard', { 'wildgate.dev/copy': 'true' });
  await alpha.client.create(VALIDATING, { metadata: { ...copy, annotations: { 'wildgate.dev/provider': 'home' } } });
  await untilGone(alpha, COPY);
  await home.client.delete(`${VALIDATING}/guard`);
});

await t.test('a policy applies in the member, unless its params cannot be there', async (t) => {
  const spec = {
    matchConstraints: { resourceRules: [{ ...everything, operations: ['CREATE'] }] },
    validations: [{ expression: 'object.metadata.name != "bad"', message: 'no bad names' }],
  };
  await home.client.create(POLICIES, { metadata: marked('names'), spec });
  await home.client.create(POLICY_BINDINGS, {
    metadata: marked('names'),
    spec: { policyName: 'names', validationActions: ['Deny'] },
  });
  await alpha.client.create(API_BINDINGS, manifest);
  await untilTrue(alpha, BINDING, 'WebhooksReady');
  await eventually(async () => String(await dryRun('POST', WIDGETS, widget('bad'))).endsWith('no bad names'));
  t.equal(await dryRun('POST', CONFIG_MAPS, { metadata: { name: 'bad' } }), 'passed');
  t.match(await dryRun('POST', CONFIG_MAPS, { metadata: { name: 'bad', labels: { team: 'a' } } }), /no bad names$/);

  const copy = `${POLICIES}/wildgate.home.names`;
  await home.client.delete(`${POLICY_BINDINGS}/names`);
  await home.client.patch(`${POLICIES}/names`, { spec: { paramKind: { apiVersion: 'v1', kind: 'Secret' } } });
  t.equal(
    conditionOf(await untilReason(alpha, BINDING, 'Ready', 'PolicyParamsUnavailable'), 'WebhooksReady')?.message,
    'ValidatingAdmissionPolicy "wildgate.home.names" is not installed, because its params are secrets, not all of which ' +
      'this binding lets the provider read. The provider must have an accepted claim on them all, or write the values into the policy.',
  );
  t.equal(await exists(alpha, copy), false);
  await home.client.patch(`${POLICIES}/names`, {
    spec: { paramKind: { apiVersion: `${widgets.group}/v1`, kind: 'Widget' } },
  });
  await untilTrue(alpha, BINDING, 'Ready');
  t.equal(await exists(alpha, copy), true);
});

await t.test('a CRD converts through the relay, and is deleted even if that does not answer', async (t) => {
  await eventually(() => alpha.client.create(WIDGETS, widget('stored-as-v1')));
  const schema = resourceSchemaManifest({ ...widgets, versions: ['v2', 'v1'] }, 'v2');
  const declared = { url: `${url}/convert` };
  const conversion = { strategy: 'Webhook', webhook: { clientConfig: declared, conversionReviewVersions: ['v1'] } };
  await home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas', {
    ...schema,
    spec: { ...schema.spec, conversion },
  });
  await home.client.patch(`${API_EXPORTS}/widgets`, [
    { op: 'replace', path: '/spec/resources/0/schema', value: schema.metadata.name },
  ]);
  const untilUrl = (expected: string) =>
    untilObject(
      alpha.client,
      CRD,
      ({ spec }) => (spec!.conversion as typeof conversion).webhook.clientConfig.url === expected,
    );
  await untilUrl(declared.url);

  const name = `widgets.${widgets.group}`;
  const metadata = marked('widgets-conversion', { 'wildgate.dev/conversion': 'true' });
  await home.client.create(VALIDATING, { metadata, webhooks: [webhookOf(name)] });
  const target = { type: 'conversion', provider: 'home', configuration: metadata.name, webhook: name } as const;
  await untilUrl(url + relayPath('second', target, 'alpha'));
  relay.set({ ...relay.value, secret: 'third' });
  await untilUrl(url + relayPath('third', target, 'alpha'));
  t.strictSame((await alpha.client.get(VALIDATING)).items, []);

  await alpha.client.delete(BINDING);
  await untilGone(alpha, BINDING);
  t.equal(await exists(alpha, CRD), false);
  t.strictSame((await alpha.client.get(POLICIES)).items, []);
});
