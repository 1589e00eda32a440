import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { stringify } from 'yaml';
import { hasCode } from '../../../lib/kube/status.ts';
import type { FlatScope } from '../../../views/flat/scope.ts';
import { homeIsMember, kindNamed, plain, read, readBytes, scopeWith, send, writeLine } from './fixtures.ts';
import { fieldsOf, packages, toProtobuf } from './protobuf-schema.ts';

/** In `object`, `@` stands where the flat view shows the member's prefix and the member stores nothing. */
type Case = [says: string, resource: string, object: object, scope?: FlatScope];

const filled = (object: unknown, prefix: string) => JSON.parse(JSON.stringify(object).replaceAll('@', prefix));
const pod = { kind: 'Pod', namespace: '@default', name: 'web' };
const node = { kind: 'Node', name: '@n1' };
const clusterRole = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };
const ownedBy = (owner: object) => ({ metadata: { ownerReferences: [{ ...owner, uid: 'u' }] } });
const address = { ip: '10.0.0.1', targetRef: pod, nodeName: '@n1' };
const subjects = [
  { kind: 'ServiceAccount', name: 'builder', namespace: '@ci' },
  { kind: 'ServiceAccount', name: 'local', namespace: '' },
  { kind: 'User', name: 'system:serviceaccount:@ci:builder' },
  { kind: 'Group', name: 'system:serviceaccounts:@ci' },
  { kind: 'Group', name: 'system:serviceaccounts' },
  { kind: 'User', name: 'ada' },
];

const hostname = { 'kubernetes.io/hostname': '@n1' };
const byName = { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['@n1'] }] };
const byHostname = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'NotIn', values: ['@n1', '@n2'] }] };
const nodeAffinity = {
  requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [byName] },
  preferredDuringSchedulingIgnoredDuringExecution: [{ preference: byHostname }],
};
const template = { spec: { nodeName: '@n1' } };

const undiscovered = scopeWith({}, { kindOf: () => undefined });
const nodesInHome = scopeWith({ placement: { nodes: 'home' } });
const tenantsToo = scopeWith({
  placement: {
    'clusterroles.rbac.authorization.k8s.io': 'both',
    'clusterrolebindings.rbac.authorization.k8s.io': 'both',
    'storageclasses.storage.k8s.io': 'members',
    'clusterissuers.cert-manager.io': 'both',
  },
  profiles: ['cert-manager'],
});
const certManager = scopeWith({ profiles: ['cert-manager'] });
const declared = scopeWith({
  references: {
    'widgets.example.com': [
      { path: 'spec.into' },
      { path: 'spec.spaces[]' },
      { path: 'spec.targets[].garden', type: 'name' },
      { path: 'spec.secret', type: 'namespace/name' },
      { path: 'spec.routes[]', type: 'name.namespace' },
      { path: 'spec.shared.namespace', resolve: 'home' },
      { path: 'spec.vault.namespace', resolve: 'ignore' },
      { path: 'spec.ref.name', type: 'name', when: { field: 'kind', equals: 'Garden' } },
    ],
    configmaps: [{ path: 'metadata.annotations.example.com/from', type: 'namespace/name' }],
  },
});

// biome-ignore format: a table
const builtIn: Case[] = [
  ['a namespace, but not the name in it', 'configmaps', { metadata: { name: 'x', generateName: 'x-', namespace: '@default' } }],
  ['a cluster-scoped name and generateName', 'nodes', { metadata: { name: '@x', generateName: '@x-' } }],
  ["a Namespace's name label, and no other", 'namespaces', { metadata: { name: '@x', labels: { 'kubernetes.io/metadata.name': '@x', team: 'x' } } }],
  ['no name label on other kinds', 'nodes', { metadata: { labels: { 'kubernetes.io/metadata.name': 'x' } } }],
  ['a cluster-scoped owner', 'configmaps', ownedBy({ apiVersion: 'example.com/v1', kind: 'Garden', name: '@main' })],
  ['a cluster-scoped owner that only home serves', 'configmaps', ownedBy({ ...clusterRole, name: '@admin' })],
  ['a built-in owner that discovery lacks', 'configmaps', ownedBy({ ...clusterRole, name: '@admin' }), undiscovered],
  ["kcp's owners when discovery lacks them", 'configmaps', ownedBy({ apiVersion: 'core.kcp.io/v1alpha1', kind: 'LogicalCluster', name: '@cluster' }), undiscovered],
  ['no namespaced owner', 'pods', ownedBy({ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' })],
  ['no owner of unknown scope', 'pods', ownedBy({ apiVersion: 'new.io/v1', kind: 'Novel', name: 'web' })],
  ['an owner of unknown scope that would name a member', 'pods', ownedBy({ apiVersion: 'new.io/v1', kind: 'Novel', name: '@beta--web' })],
  ['any owner of a cluster-scoped object', 'nodes', ownedBy({ apiVersion: 'new.io/v1', kind: 'Novel', name: '@web' })],
  ['an annotation only if it would name another member', 'configmaps', { metadata: { annotations: { a: '@beta--x', 0: '@hidden--x/y', b: 'alpha--x', c: 'ghost--x', d: 'see beta--x' } } }],
  ['a declared annotation', 'configmaps', { metadata: { annotations: { 'example.com/from': '@certs/ca' } } }, declared],
  ['no free text', 'configmaps', { data: { namespace: 'default', other: 'beta--x' } }],
  ["an Event's references", 'events', { involvedObject: pod, message: 'in default', related: node }],
  ["a new Event's references", 'events.events.k8s.io', { regarding: node, related: pod }],
  ["kopf's cluster-scoped subject, which has a namespace", 'events', { involvedObject: { apiVersion: 'example.com/v1', kind: 'Garden', namespace: '@default', name: '@main' } }],
  ['a subject of unknown kind without a namespace', 'events', { involvedObject: { kind: 'Novel', name: '@x' } }],
  ['no subject that only home serves', 'events', { involvedObject: { ...clusterRole, name: 'admin' } }],
  ["a binding's subjects, but not home's role", 'rolebindings', { subjects, roleRef: { kind: 'ClusterRole', name: 'view' } }],
  ['a ClusterRole that members serve', 'clusterrolebindings', { subjects, roleRef: { kind: 'ClusterRole', name: '@view' } }, tenantsToo],
  ['no Role', 'rolebindings', { roleRef: { kind: 'Role', name: 'view' } }, tenantsToo],
  ["a Pod's node", 'pods', { spec: { serviceAccountName: 'default', nodeName: '@n1' } }],
  ["a Pod's node whatever it says", 'pods', { spec: { nodeName: '@beta--n1' } }],
  ['no empty node', 'pods', { spec: { nodeName: '' } }],
  ['no node that only home serves', 'pods', { spec: { nodeName: 'n1' } }, nodesInHome],
  ["a Pod's nominated node", 'pods', { status: { nominatedNodeName: '@n1' } }],
  ['node affinity by name and by hostname', 'pods', { spec: { affinity: { nodeAffinity } } }],
  ['a hostname in a node selector, and no other label', 'pods', { spec: { nodeSelector: { ...hostname, zone: 'a' } } }],
  ["a Node's hostname label", 'nodes', { metadata: { labels: hostname } }],
  ['no hostname that would be too long for a label', 'nodes', { metadata: { labels: { 'kubernetes.io/hostname': 'n'.repeat(60) } } }],
  ["a volume's node affinity", 'persistentvolumes', { spec: { nodeAffinity: { required: { nodeSelectorTerms: [byHostname] } } } }],
  ["a claim's selected node", 'persistentvolumeclaims', { metadata: { annotations: { 'volume.kubernetes.io/selected-node': '@n1' } } }],
  ...['daemonsets', 'deployments', 'jobs', 'replicasets', 'replicationcontrollers', 'statefulsets'].map((name): Case => [`the node in the template of ${name}`, name, { spec: { template } }]),
  ["the node in a CronJob's template", 'cronjobs', { spec: { jobTemplate: { spec: { template } } } }],
  ['the node in a PodTemplate', 'podtemplates', { template }],
  ["the volume in a StatefulSet's claims", 'statefulsets', { spec: { volumeClaimTemplates: [{ spec: { volumeName: '@v' } }] } }],
  ["an EndpointSlice's targets and nodes", 'endpointslices', { endpoints: [{ hostname: 'h', targetRef: pod, nodeName: '@n1' }, { targetRef: node }] }],
  ["the targets and nodes of Endpoints", 'endpoints', { subsets: [{ addresses: [address], notReadyAddresses: [address, address] }] }],
  ["a claim's volume, but not home's class", 'persistentvolumeclaims', { spec: { volumeName: '@v', storageClassName: 'fast' } }],
  ["a claim's class that members serve", 'persistentvolumeclaims', { spec: { storageClassName: '@fast' } }, tenantsToo],
  ["a volume's claim and class", 'persistentvolumes', { spec: { claimRef: { namespace: '@default', name: 'data' }, storageClassName: '@fast' } }, tenantsToo],
  ["a CronJob's active jobs", 'cronjobs', { status: { active: [{ kind: 'Job', namespace: '@default', name: 'j' }] } }],
  ["a signing request's issuer and account", 'certificatesigningrequests', { spec: { username: 'system:serviceaccount:@ci:builder', signerName: 'issuers.cert-manager.io/@default.ca' } }, scopeWith({}, { isClaimed: () => true })],
  ['a Binding', 'bindings', { metadata: { namespace: '@default' }, target: node }],
  ["a Pod's binding", 'pods/binding', { metadata: { name: 'x', namespace: '@default' }, target: { name: '@n1' } }],
  ['an Eviction', 'pods/eviction', { metadata: { name: 'x', namespace: '@default' } }],
  ['a Scale', 'deployments/scale', { metadata: { name: 'x', namespace: '@default' } }],
  ["a token's node", 'serviceaccounts/token', { metadata: { namespace: '@default' }, spec: { boundObjectRef: node } }],
  ["no token's pod", 'serviceaccounts/token', { spec: { boundObjectRef: { kind: 'Pod', name: 'web' } } }],
];

// biome-ignore format: a table
const custom: Case[] = [
  ['fields named like a namespace, anywhere', 'widgets', { spec: { namespace: '@a', refs: [{ targetNamespace: '@beta--b' }] }, status: { namespace: '@c' } }],
  ['such fields in a CRD under k8s.io', 'httproutes', { spec: { parentRefs: [{ namespace: '@infra', name: 'gw' }] } }],
  ['none whose value is no DNS label', 'widgets', { spec: { namespace: 'AWS/EC2', aNamespace: '', bNamespace: 'x'.repeat(64), cNamespace: 7, dNamespace: null } }],
  ['a label of 63 characters', 'widgets', { spec: { namespace: `@${'x'.repeat(63)}` } }],
  ['none that is only nearly so named', 'widgets', { spec: { namespaces: ['a'], subnamespace: 'a', namespaceName: 'a' } }],
  ['none in a label map', 'widgets', { metadata: { labels: { namespace: 'a' } }, spec: { selector: { matchLabels: { namespace: 'a' } }, labels: { namespace: 'a' }, podLabels: { namespace: 'a' } } }],
  ['a string in the spec that would name another member', 'widgets', { spec: { a: '@beta--x', b: ['@hidden--x/y'], c: '@alpha--alpha--beta--x', namespace: '@beta--X' } }],
  ['no other string', 'widgets', { spec: { a: 'alpha--x', b: 'ghost--beta--x', c: '--flag' }, status: { a: 'beta--x' } }],
  ["a cluster-scoped Scale's name", 'gardens/scale', { metadata: { name: '@x' }, status: { selector: 'a=b' } }],
  ['declared namespaces, single and in lists', 'widgets', { spec: { into: '@A', spaces: ['@a', '', '@b'] } }, declared],
  ['declared names', 'widgets', { spec: { targets: [{ garden: '@main', other: 'main' }] } }, declared],
  ['a declared namespace/name', 'widgets', { spec: { secret: '@certs/ca' } }, declared],
  ['a declared name.namespace', 'widgets', { spec: { routes: ['a', 'a.b.@shop', 'a.@shop.cluster.local'] } }, declared],
  ['no namespace/name without a namespace', 'widgets', { spec: { secret: 'ca' } }, declared],
  ['nothing that is resolved in home', 'widgets', { spec: { shared: { namespace: 'tools' } } }, declared],
  ['nothing that is ignored', 'widgets', { spec: { vault: { namespace: 'beta--team' } } }, declared],
  ['a name whose sibling matches', 'widgets', { spec: { ref: { kind: 'Garden', name: '@main' } } }, declared],
  ['no name whose sibling differs', 'widgets', { spec: { ref: { kind: 'Plant', name: 'main' } } }, declared],
  ['no name whose sibling is missing', 'widgets', { spec: { ref: { name: 'main' } } }, declared],
  ["not cert-manager's ClusterIssuer", 'certificates', { spec: { issuerRef: { kind: 'ClusterIssuer', name: 'ca' } } }, certManager],
  ['a ClusterIssuer that members serve', 'certificates', { spec: { issuerRef: { kind: 'ClusterIssuer', name: '@ca' } } }, tenantsToo],
  ["not an Issuer's Vault namespace", 'issuers', { spec: { vault: { namespace: 'team' } } }, certManager],
];

const subresourceMessages = { binding: 'Binding', eviction: 'Eviction', scale: 'Scale', token: 'TokenRequest' };

function messageOf(name: string): string {
  const [resource = '', subresource] = name.split('/');
  if (subresource) return subresourceMessages[subresource as keyof typeof subresourceMessages];
  return resource === 'events.events.k8s.io' ? 'events.Event' : kindNamed(resource).kind;
}

/** A JSON patch that adds the object, and then each part of it. */
function additions(value: unknown, path = ''): { op: string; path: string; value: unknown }[] {
  const parts = typeof value === 'object' && value ? Object.entries(value) : [];
  const deeper = parts.flatMap(([key, part]) => additions(part, `${path}/${key.replaceAll('/', '~1')}`));
  return [{ op: 'add', path, value }, ...deeper];
}

for (const row of [...builtIn, ...custom]) {
  const [says, name, object, scope = plain] = row;
  await t.test(`the view translates ${says}`, async (t) => {
    const [stored, flat] = [filled(object, ''), filled(object, 'alpha--')];
    t.strictSame(read(name, 'alpha', stored, scope), flat, 'on read');
    t.strictSame(send(writeLine(name), flat, { scope }).json(), stored, 'in JSON');
    t.strictSame(
      send(writeLine(name), Buffer.from(stringify(flat)), { scope, type: 'yaml' }).json(),
      stored,
      'in YAML',
    );
    if (builtIn.includes(row)) {
      const sent = send(writeLine(name), toProtobuf(messageOf(name), flat), { scope, type: 'protobuf' });
      t.same(sent.bytes, toProtobuf(messageOf(name), stored), 'in protobuf');
    }
    const patch = writeLine(name, 'alpha', 'PATCH');
    if (!patch.startsWith('PATCH')) return;
    for (const type of ['mergePatch', 'strategicPatch', 'apply'] as const) {
      t.strictSame(send(patch, flat, { scope, type }).json(), stored, `in a ${type}`);
    }
    t.strictSame(
      send(patch, additions(flat), { scope, type: 'jsonPatch' }).json(),
      additions(stored),
      'in a JSON patch',
    );
  });
}

await t.test("a kubelet's Event has its Node's flat name as the UID too", async (t) => {
  for (const uid of ['@n1', 'u']) {
    const event = { involvedObject: { ...node, uid } };
    t.strictSame(read('events', 'alpha', filled(event, '')), filled(event, 'alpha--'));
    t.strictSame(send(writeLine('events'), filled(event, 'alpha--')).json(), filled(event, ''));
  }
});

await t.test("references in home's objects are flat names already", async (t) => {
  const object = {
    metadata: { annotations: { a: 'beta--x' } },
    spec: { namespace: 'alpha--a', nodeName: 'n', b: 'beta--x' },
  };
  for (const scope of [plain, homeIsMember]) {
    for (const name of ['widgets', 'pods']) {
      t.strictSame(read(name, 'home', object, scope), object);
      t.strictSame(send(writeLine(name, 'home'), object, { scope }).json(), object);
    }
  }
});

await t.test("home's own names take a prefix only when they hold --", async (t) => {
  const owners = (a: string, b: string) => [a, b].map((name) => ({ ...clusterRole, name }));
  const stored = {
    metadata: { namespace: 'a--b', ownerReferences: owners('x', 'beta--x') },
    involvedObject: { namespace: 'a--b' },
  };
  const flat = {
    metadata: { namespace: 'home--a--b', ownerReferences: owners('x', 'home--beta--x') },
    involvedObject: { namespace: 'home--a--b' },
  };
  t.strictSame(read('events', 'home', stored), flat);
  t.strictSame(send('POST /api/v1/namespaces/home--a--b/events', flat).json(), stored);
});

await t.test('a reference that is resolved in home cannot name a member', async (t) => {
  const widget = (namespace: string) => ({ spec: { shared: { namespace } } });
  t.strictSame(read('widgets', 'alpha', widget('beta--x'), declared), widget('home--beta--x'));
  t.strictSame(send(writeLine('widgets'), widget('home--beta--x'), { scope: declared }).json(), widget('beta--x'));
  t.throws(() => send(writeLine('widgets'), widget('beta--x'), { scope: declared }), { code: 422 });
});

await t.test("a write passes what has no member's prefix, and refuses another member's", async (t) => {
  const places: [string, (value: string) => object][] = [
    ['pods', (nodeName) => ({ spec: { nodeName } })],
    ['widgets', (namespace) => ({ spec: { namespace } })],
    ['rolebindings', (namespace) => ({ subjects: [{ name: `system:serviceaccount:${namespace}:x` }] })],
    ['configmaps', (name) => ownedBy({ ...clusterRole, name })],
  ];
  for (const [name, holding] of places) {
    for (const value of ['', 'default', 'ghost--x'])
      t.strictSame(send(writeLine(name), holding(value)).json(), holding(value));
    for (const value of ['beta--x', 'hidden--x']) {
      t.throws(() => send(writeLine(name), holding(value)), { code: 422, message: /is in another workspace/ });
    }
  }
  t.throws(() => send(writeLine('pods'), { spec: { nodeName: 'alpha--' } }), { code: 422 }, 'a bare prefix');
  t.throws(() => send(writeLine('pods', 'home'), ownedBy({ apiVersion: 'v1', kind: 'Node', name: 'alpha--n' })), {
    code: 422,
  });
});

await t.test("a JSON patch's tests are translated, and what has no value is left alone", async (t) => {
  const patch = [
    { op: 'test', path: '/metadata/namespace', value: '@default' },
    { op: 'add', path: '/spec/refs/-', value: { namespace: '@a' } },
    { op: 'copy', from: '/spec/a', path: '/spec/namespace' },
    { op: 'move', from: '/spec/namespace', path: '/spec/a' },
    { op: 'remove', path: '/spec/namespace' },
    'nonsense',
  ];
  const line = writeLine('widgets', 'alpha', 'PATCH');
  t.strictSame(send(line, filled(patch, 'alpha--'), { type: 'jsonPatch' }).json(), filled(patch, ''));
  t.throws(() => send(line, [{ op: 'add', path: '/a'.repeat(1e5), value: 1 }], { type: 'jsonPatch' }), { code: 400 });
});

await t.test('the directives and nulls of a strategic merge patch survive', async (t) => {
  const patch = {
    metadata: {
      '$setElementOrder/ownerReferences': [{ uid: 'a' }, { uid: 'b' }],
      ownerReferences: [
        { uid: 'a', name: '@n1' },
        { uid: 'c', $patch: 'delete' },
      ],
      annotations: { $patch: 'replace', gone: null },
    },
    spec: { $retainKeys: ['nodeName'], nodeName: null },
  };
  const sent = send(writeLine('pods', 'alpha', 'PATCH'), filled(patch, 'alpha--'), { type: 'strategicPatch' });
  t.strictSame(sent.json(), filled(patch, ''));
});

await t.test('bytes that need no change stay as they are', async (t) => {
  const text = '{ "spec" : {"n":9007199254740993, "f":1.0,"s":"\\u00e9\\/",\n"namespace": "@a" } }';
  const [stored, flat] = [text.replace('@', ''), text.replace('@', 'alpha--')];
  t.equal(readBytes('widgets', 'alpha', Buffer.from(stored)).toString(), flat);
  t.equal(send(writeLine('widgets'), Buffer.from(flat)).bytes.toString(), stored);
});

await t.test('JSON escapes hide no reference', async (t) => {
  const stored = Buffer.from('{"spec":{"a":{"n\\u0061mespace":"x"},"b":["beta\\u002d\\u002dx"]}}');
  t.strictSame(JSON.parse(readBytes('widgets', 'alpha', stored).toString()), {
    spec: { a: { namespace: 'alpha--x' }, b: ['alpha--beta--x'] },
  });
});

await t.test('a write that stores its own prefix gets a warning', async (t) => {
  const warnings = (name: string, object: object) => send(writeLine(name), object).warnings;
  const data = { data: { host: 'db.alpha--default.svc' } };
  const stored =
    'this write stores the prefix alpha-- in text that the flat view does not translate, where it means nothing to workspace alpha. ' +
    'Declare the field in flat.references, or use /clusters/alpha';
  t.strictSame(warnings('configmaps', data), [stored]);
  t.strictSame(send(writeLine('configmaps'), toProtobuf('ConfigMap', data), { type: 'protobuf' }).warnings, [stored]);
  t.strictSame(warnings('configmaps', { metadata: { namespace: 'alpha--default' } }), []);
  t.strictSame(warnings('events', { message: 'made alpha--default/x' }), [], 'but not an Event, which is for people');
});

await t.test("kubectl's last applied configuration stays text", async (t) => {
  const applied = '{"metadata":{"namespace":"alpha--default"}}';
  const object = { metadata: { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': applied } } };
  const sent = send(writeLine('widgets'), object);
  t.strictSame([sent.json(), sent.warnings, read('widgets', 'alpha', object)], [object, [], object]);
});

await t.test("a review is asked in its namespace's workspace and answered in flat names", async (t) => {
  const access = { resourceAttributes: { namespace: '@ci', verb: 'get' } };
  const reviews: [string, string, object][] = [
    ['selfsubjectaccessreviews', '', { spec: access }],
    ['subjectaccessreviews', '', { spec: { ...access, user: 'ada' } }],
    ['localsubjectaccessreviews', '/namespaces/@ci', { metadata: { namespace: '@ci' }, spec: access }],
    ['selfsubjectrulesreviews', '', { spec: { namespace: '@ci' } }],
  ];
  const places = [
    ['alpha', 'alpha--', ''],
    ['home', '', ''],
    ['home', 'home--a--', 'a--'],
  ] as const;
  for (const [name, path, review] of reviews) {
    for (const [workspace, shown, kept] of places) {
      const line = filled(`POST /apis/authorization.k8s.io/v1${path}/${name}`, shown);
      const [flat, stored] = [filled(review, shown), filled(review, kept)];
      const binary = send(line, toProtobuf(messageOf(name), flat), { type: 'protobuf' });
      t.strictSame([send(line, flat).to, send(line, flat).json()], [workspace, stored]);
      t.same([binary.to, binary.bytes], [workspace, toProtobuf(messageOf(name), stored)]);
      t.strictSame(read(name, workspace, stored), flat);
    }
  }
});

const seeded = { seed: 5, numRuns: 1500 };
const awkward = fc
  .array(
    fc.constantFrom('alpha--', 'beta--', 'hidden--', 'home--', 'ghost--', '-', 'x', 'X', '/', ':', 'é', 'y'.repeat(55)),
    { maxLength: 4 },
  )
  .map((parts) => parts.join(''));

/** A case from the tables with awkward text where it had a reference, and the same with its references marked. */
const variations = (cases: Case[]) =>
  fc.tuple(fc.constantFrom(...cases), fc.array(awkward, { minLength: 8, maxLength: 8 })).map(([row, texts]) => {
    const [, name, object, scope = plain] = row;
    // A body must repeat its path's name or namespace, which has properties of its own.
    const { metadata: { name: _name, namespace: _namespace, ...metadata } = {}, ...rest } = object as {
      metadata?: Record<string, unknown>;
    };
    let next = 0;
    const text = JSON.stringify({ metadata, ...rest }).replace(/@[^":/]*/g, () => texts[next++ % 8] ?? '');
    return { name, scope, text };
  });

function outcome<T>(action: () => T): T | 'refused' {
  try {
    return action();
  } catch (error) {
    if (hasCode(error, 422)) return 'refused';
    throw error;
  }
}

await t.test('reading an object and writing it back stores the same bytes', async (t) => {
  const property = fc.property(
    variations([...builtIn, ...custom]),
    fc.constantFrom('alpha', 'home'),
    ({ name, scope, text }, workspace) => {
      const withHome = { ...scope, isMember: (id: string) => homeIsMember.isMember(id) };
      const flat = readBytes(name, workspace, Buffer.from(text), withHome);
      return send(writeLine(name, workspace), flat, { scope: withHome }).bytes.toString() === text;
    },
  );
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('editing protobuf agrees with editing JSON', async (t) => {
  const property = fc.property(variations(builtIn), ({ name, scope, text }) => {
    const encoded = (object: unknown) => toProtobuf(messageOf(name), object);
    const viaJson = outcome(() => encoded(send(writeLine(name), JSON.parse(text), { scope }).json()).toString('hex'));
    const direct = outcome(() =>
      send(writeLine(name), encoded(JSON.parse(text)), { scope, type: 'protobuf' }).bytes.toString('hex'),
    );
    return viaJson === direct;
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

const stringsIn = (value: unknown): string[] =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(stringsIn);
const namesAnother = (text: string) => /^(system:serviceaccounts?:)?(beta|hidden)--/.test(text);

await t.test('whatever a tenant stores in a reference, it never reads as a name in another member', async (t) => {
  const references = [...builtIn, ...custom].filter(([, , object]) => !stringsIn(object).some(namesAnother));
  const property = fc.property(
    variations(references),
    ({ name, scope, text }) => !stringsIn(read(name, 'alpha', JSON.parse(text), scope)).some(namesAnother),
  );
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('nor does any string in a spec of any shape', async (t) => {
  const key = fc.constantFrom(
    'namespace',
    'aNamespace',
    'labels',
    'into',
    'spaces',
    'secret',
    'shared',
    'ref',
    'kind',
    'name',
    '$patch',
    '0',
  );
  const { spec } = fc.letrec((tie) => ({
    spec: fc.oneof(
      { maxDepth: 4 },
      awkward,
      fc.constant('Garden'),
      fc.array(tie('spec'), { maxLength: 3 }),
      fc.dictionary(key, tie('spec'), { maxKeys: 4 }),
    ),
  }));
  const property = fc.property(spec, (spec) => {
    const flat = read('widgets', 'alpha', { spec }, declared);
    const back = send(writeLine('widgets'), flat, { scope: declared }).bytes.toString();
    return !stringsIn(flat).some(namesAnother) && back === JSON.stringify({ spec });
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

await t.test('no JSON patch carries a name into another member, whatever it moves or copies', async (t) => {
  const field = fc.constantFrom('namespace', 'into', 'secret', 'text');
  const operation = fc.record({
    op: fc.constantFrom('add', 'test', 'move', 'copy'),
    from: field,
    path: field,
    value: awkward,
  });
  const property = fc.property(fc.array(operation, { maxLength: 5 }), (operations) => {
    const patch = operations.map((each) => ({ ...each, from: `/spec/${each.from}`, path: `/spec/${each.path}` }));
    const sent = outcome(() =>
      send(writeLine('widgets', 'alpha', 'PATCH'), patch, { scope: declared, type: 'jsonPatch' }),
    );
    if (sent === 'refused') return patch.some(({ value }) => /^(beta|hidden|alpha)--/.test(value));
    const spec: Record<string, string | undefined> = { text: 'beta--default' };
    for (const { op, from, path, value } of sent.json() as typeof patch) {
      const [source, target] = [from.slice('/spec/'.length), path.slice('/spec/'.length)];
      if (op !== 'test') spec[target] = op === 'add' ? value : spec[source];
      if (op === 'move' && source !== target) delete spec[source];
    }
    return sent.to === 'alpha' && !stringsIn(read('widgets', 'alpha', { spec }, declared)).some(namesAnother);
  });
  t.doesNotThrow(() => fc.assert(property, seeded));
});

/** Where Go has cached a module of Kubernetes, itself or as forked by kcp. */
function goModule(name: string): string | undefined {
  const cache = spawnSync('go', ['env', 'GOMODCACHE'], { encoding: 'utf8' }).stdout?.trim();
  return (cache ? ['github.com/kcp-dev/kubernetes/staging/src/k8s.io', 'k8s.io'] : [])
    .map((parent) => join(cache, parent))
    .filter((parent) => existsSync(parent))
    .flatMap((parent) =>
      readdirSync(parent)
        .filter((entry) => entry.startsWith(`${name}@`))
        .map((entry) => join(parent, entry)),
    )
    .at(0);
}

const modules: Record<string, string | undefined> = { api: goModule('api'), apimachinery: goModule('apimachinery') };
const skip = !(modules.api && modules.apimachinery) && "k8s.io/api is not in Go's module cache";

await t.test("the tests' field numbers are those of Kubernetes' own .proto files", { skip }, async (t) => {
  for (const [path, messages] of Object.entries(packages)) {
    const [module = '', ...folders] = path.split('/');
    const proto = readFileSync(join(modules[module] ?? '', ...folders, 'generated.proto'), 'utf8');
    for (const [message, description] of Object.entries(messages)) {
      const body = new RegExp(`^message ${message.split('.').at(-1)} \\{$[^]*?^\\}`, 'm').exec(proto)?.[0] ?? '';
      const wrong = fieldsOf(description).filter(({ name, number, type }) => {
        const declaration = `[ .]${type === 'map' ? 'map<string, (string|bytes)>' : type} ${name} = ${number};`;
        return !new RegExp(declaration).test(body);
      });
      t.strictSame(wrong, [], message);
    }
  }
});
