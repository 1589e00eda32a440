import t from 'tap';
import { relayOnlyCondition } from '../../../lib/kube/published.ts';
import { relayPath } from '../../../lib/kube/relay-url.ts';
import type { Grant, Rule } from '../../../workspaces/grants/grant.ts';
import { quote } from '../../../workspaces/webhooks/cel.ts';
import { copyName, kcpCopies, memberCopies } from '../../../workspaces/webhooks/copies.ts';
import { type AdmissionType, narrow } from '../../../workspaces/webhooks/narrow.ts';
import type { Webhook } from '../../../workspaces/webhooks/shapes.ts';

const granting = (group: string, resources: string, verbs: string, limit: Partial<Rule> = {}): Rule => ({
  groups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
  ...limit,
});

const grant: Grant = [
  granting('apis.kcp.io', 'apibindings', '*'),
  granting('core.kcp.io', 'logicalclusters', '*'),
  granting('admissionregistration.k8s.io', 'validatingwebhookconfigurations', '*'),
  granting('authorization.k8s.io', 'subjectaccessreviews', '*'),
  granting('example.dev', 'widgets widgets/status', '*'),
  granting('', 'pods pods/status', 'list'),
  granting('', 'secrets', 'create delete'),
  granting('', 'configmaps', 'patch'),
  granting('', 'pods/exec', 'create'),
  granting('apps', 'deployments/scale', '*', { selector: { matchLabels: { a: 'b' } } }),
];

const cases: [AdmissionType, operations: string, groups: string, resources: string, expected?: string[]][] = [
  ['validating', '*', '*', '*', ['example.dev: widgets', ': pods']],
  ['mutating', '*', '*', '*', ['example.dev: widgets', ': configmaps']],
  ['validating', '*', '*', '*/*', ['example.dev: widgets widgets/status', ': pods pods/status pods/exec']],
  ['validating', 'UPDATE', '*', '*/status', ['example.dev: widgets/status', ': pods/status']],
  ['validating', 'UPDATE', '', 'pods/*', [': pods pods/status']],
  ['validating', 'CONNECT', '*', '*/*', [': pods/exec']],
  ['validating', 'CONNECT', '', 'pods/attach'],
  ['validating', 'CREATE', 'other.dev', 'widgets'],
  ['validating', 'CREATE', '', 'secrets'],
  ['validating', 'UPDATE', 'apps', 'deployments/scale'],
];

for (const [type, operations, groups, resources, expected] of cases) {
  await t.test(`a ${type} rule for ${operations} of ${resources} in "${groups}"`, async (t) => {
    const rule = { operations: [operations], apiGroups: [groups], resources: [resources] };
    const match = narrow({ rules: [rule] }, grant, type);
    t.strictSame(
      match?.rules.map((each) => `${each.apiGroups.join()}: ${each.resources.join(' ')}`),
      expected,
    );
    t.equal(match?.matchConditions, undefined);
  });
}

await t.test("a tenant's text cannot end a CEL string", async (t) => {
  t.equal(quote('app.kubernetes.io/name'), '"app.kubernetes.io/name"');
  t.equal(quote('a"\\\n😀\ud800'), String.raw`"a\U00000022\U0000005c\U0000000a\U0001f600\U0000fffd"`);
});

await t.test('the names of copies are in the order of their sources, and are never too long', async (t) => {
  const names = ['a', 'a-b', 'a.b', `${'b'.repeat(252)}1`, 'c'].map((name) => copyName('home', name));
  t.strictSame(names.toSorted(), names);
  t.equal(names[3]?.length, 253);
  t.not(copyName('home', `${'b'.repeat(252)}2`), names[3]);
});

const own = { name: 'own', expression: 'true' };
const webhook: Webhook = {
  name: 'guard.example.dev',
  clientConfig: { service: { namespace: 'operator', name: 'webhook' }, caBundle: 'b3du' },
  rules: [
    { operations: ['CREATE'], apiGroups: ['example.dev'], apiVersions: ['v1'], resources: ['widgets'], scope: '*' },
  ],
  failurePolicy: 'Ignore',
  matchPolicy: 'Exact',
  namespaceSelector: { matchLabels: { a: 'b' } },
  objectSelector: { matchLabels: { c: 'd' } },
  matchConditions: [own],
  sideEffects: 'NoneOnDryRun',
  timeoutSeconds: 3,
  reinvocationPolicy: 'IfNeeded',
};
const metadata = { name: 'guard', labels: { 'wildgate.dev/export': 'widgets' }, annotations: { 'inject-ca': 'yes' } };
const route = { relay: { url: 'https://127.0.0.1:1', ca: 'gateway', secret: 'secret' }, provider: 'home' };
const target = { type: 'mutating', provider: 'home', configuration: 'guard', webhook: webhook.name } as const;
const copyFor = (sender: string) => ({
  metadata: {
    name: 'wildgate.home.guard',
    labels: { 'wildgate.dev/export': 'widgets', 'wildgate.dev/copy': 'true' },
    annotations: { 'wildgate.dev/provider': 'home' },
  },
  webhooks: [
    {
      ...webhook,
      clientConfig: { url: route.relay.url + relayPath('secret', target, sender), caBundle: btoa('gateway') },
    },
  ],
});

await t.test(
  "a member's copy differs from its source only in its address, and lacks what is not granted",
  async (t) => {
    const ungranted = { ...webhook, name: 'other', rules: [{ ...webhook.rules![0], resources: ['gadgets'] }] };
    const none = { validating: [], policy: [], policyBinding: [] };
    const sources = { ...none, mutating: [{ metadata, webhooks: [ungranted, webhook] }] };
    t.strictSame(memberCopies(sources, grant, { ...route, sender: 'alpha' }), {
      ...none,
      mutating: [copyFor('alpha')],
    });
  },
);

await t.test('a copy on kcp has only the webhooks that kcp does not call itself', async (t) => {
  const webhooks = [
    { ...webhook, name: 'direct' },
    { ...webhook, matchConditions: [own, relayOnlyCondition] },
  ];
  t.strictSame(kcpCopies('mutating', [{ metadata, webhooks }], route), [copyFor('_kcp')]);
});
