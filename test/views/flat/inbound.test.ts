import fc from 'fast-check';
import t from 'tap';
import { flatSchema } from '../../../config/flat.ts';
import { SettingsError } from '../../../config/settings-error.ts';
import { JsonNode } from '../../../lib/codec/json.ts';
import { matchesLabels, parseFieldSelector, parseLabelSelector } from '../../../lib/kube/selectors.ts';
import { flatName, parseFlatName } from '../../../views/flat/names.ts';
import { placementOf } from '../../../views/flat/placement.ts';
import { compileRules } from '../../../views/flat/rules.ts';
import { homeIsMember, kindNamed, plain, read, scopeWith, send, type Sending } from './fixtures.ts';
import { toProtobuf } from './protobuf-schema.ts';

const seeded = { seed: 5, numRuns: 2000 };
const example = '/apis/example.com/v1';
const rbac = '/apis/rbac.authorization.k8s.io/v1';

/** A request, then the refusal's code, or else its target and perhaps the URL that is sent there. */
type Route = [line: string, to: string | number, url?: string];

function routes(title: string, table: Route[], options?: Sending) {
  return t.test(title, async (t) => {
    for (const [line, to, url] of table) {
      if (typeof to === 'number') t.throws(() => send(line, undefined, options), { code: to }, line);
      else t.hasStrict(send(line, undefined, options), url ? { to, url } : { to }, line);
    }
  });
}

await t.test('names map one to one', async (t) => {
  const text = fc
    .array(fc.constantFrom('-', '--', 'a', 'home', 'alpha'), { minLength: 1 })
    .map((parts) => parts.join(''));
  const there = fc.property(fc.constantFrom('home', 'alpha', 'a', 'a-a'), text, (workspace, name) => {
    const located = parseFlatName(flatName(workspace, name, 'home'), 'home');
    return located.workspace === workspace && located.name === name;
  });
  const back = fc.property(text, (flat) => {
    const { workspace, name } = parseFlatName(flat, 'home');
    return name === undefined || flatName(workspace, name, 'home') === flat;
  });
  t.doesNotThrow(() => fc.assert(there, seeded));
  t.doesNotThrow(() => fc.assert(back, seeded));
});

await routes('a path is split at its first --', [
  ['GET /api/v1/namespaces/alpha--default/pods/beta--p', 'alpha', '/api/v1/namespaces/default/pods/beta--p'],
  ['GET /api/v1/namespaces/alpha--beta--x', 'alpha', '/api/v1/namespaces/beta--x'],
  ['GET /api/v1/nodes/alpha---x-', 'alpha', '/api/v1/nodes/-x-'],
  [`GET /api/v1/namespaces/alpha--${'x'.repeat(63)}`, 'alpha', `/api/v1/namespaces/${'x'.repeat(63)}`],
  ['PUT /api/v1/namespaces/beta--x/finalize', 'beta', '/api/v1/namespaces/x/finalize'],
  ['GET /api/v1/nodes/alpha--n/proxy/beta--x', 'alpha', '/api/v1/nodes/n/proxy/beta--x'],
  ['GET /api/v1/namespaces/beta--x/pods?watch=1', 'beta', '/api/v1/namespaces/x/pods?watch=1'],
  ['GET /apis/coordination.k8s.io/v1/namespaces/ops/leases/alpha--l', 'home'],
  ['GET /api/v1/nodes/home--a--b', 'home', '/api/v1/nodes/a--b'],
  ['POST /apis/authentication.k8s.io/v1/tokenreviews', 'home'],
]);

await routes('an unknown prefix never falls through to home', [
  ['GET /api/v1/nodes/ghost--x', 'ghost'],
  ['GET /api/v1/nodes/hidden--x', 'hidden'],
  ['GET /api/v1/nodes/--x', ''],
  ['GET /api/v1/namespaces/ghost--x/pods', 'ghost'],
  ['GET /api/v1/pods?fieldSelector=metadata.namespace=ghost--x', 'ghost'],
  [`GET ${rbac}/clusterroles/ghost--x`, 'ghost'],
]);

await routes('a name that no object can have names nothing', [
  ['GET /api/v1/nodes/home--x', 404],
  ['GET /api/v1/nodes/home---x', 404],
  ['DELETE /api/v1/nodes/alpha--', 404],
  ['GET /api/v1/nodes/alpha--..', 404],
  ['GET /api/v1/namespaces/alpha--./pods/p', 404],
  ['GET /api/v1/namespaces/alpha--x/nodes', 404],
  ['POST /api/v1/namespaces/home--x/pods', 422],
  ['GET /api/v1/namespaces/home--x/pods', 'none'],
  ['GET /api/v1/namespaces/alpha--../pods', 'none'],
]);

await t.test('each resource has a placement, which the config can change', async (t) => {
  const defaults = {
    members: ['plants', 'gardens', 'apibindings', 'logicalclusters'],
    both: ['pods', 'widgets', 'namespaces', 'nodes', 'persistentvolumes'],
    home: ['clusterroles', 'storageclasses', 'policies'],
  };
  for (const [placement, names] of Object.entries(defaults)) {
    for (const name of names) t.equal(placementOf(kindNamed(name), plain), placement, name);
  }
  const scope = scopeWith({ placement: { 'deployments.apps': 'home', 'plants.example.com': 'both' } });
  t.equal(placementOf(kindNamed('deployments'), scope), 'home');
  t.equal(placementOf(kindNamed('plants'), scope), 'both');
});

await routes('what placement leaves out is absent from lists, and refused by name but never as 404', [
  ['GET /api/v1/pods', 'all both'],
  [`GET ${example}/plants`, 'all members'],
  [`GET ${rbac}/clusterroles`, 'all home'],
  [`GET ${example}/namespaces/ops/plants`, 'none'],
  [`GET ${rbac}/clusterroles?fieldSelector=metadata.name=alpha--x`, 'none'],
  [`GET ${example}/namespaces/ops/plants/x`, 403],
  ['GET /apis/core.kcp.io/v1alpha1/logicalclusters/cluster', 403],
  [`GET ${rbac}/clusterroles/alpha--admin`, 403],
]);

await routes(
  'a home that is a member keeps its plain names',
  [
    [`GET ${example}/gardens/x`, 'home'],
    [`GET ${example}/gardens/home--x`, 404],
  ],
  { scope: homeIsMember },
);

await routes('a deletecollection stays in one workspace', [
  ['DELETE /api/v1/namespaces/alpha--x/pods', 'alpha', '/api/v1/namespaces/x/pods'],
  ['DELETE /api/v1/nodes?fieldSelector=metadata.name=beta--n', 'beta', '/api/v1/nodes?fieldSelector=metadata.name=n'],
  [`DELETE ${rbac}/clusterroles`, 'home'],
  [`DELETE ${rbac}/clusterroles?fieldSelector=metadata.name!=x`, 'home'],
  ['DELETE /api/v1/nodes', 400],
  ['DELETE /api/v1/namespaces/alpha--x/events?fieldSelector=involvedObject.name=alpha--n', 400],
  [`DELETE ${example}/namespaces/ops/plants`, 404],
]);

await t.test('a cluster-scoped create goes where its name or generateName says', async (t) => {
  const create = (metadata: object) => send('POST /api/v1/nodes', { metadata });
  const table: [object, string, object][] = [
    [{ name: 'alpha--x' }, 'alpha', { name: 'x' }],
    [{ name: '', generateName: 'beta--x-' }, 'beta', { name: '', generateName: 'x-' }],
    [{ name: 'beta--x', generateName: 'x-' }, 'beta', { name: 'x', generateName: 'x-' }],
    [{ generateName: 'alpha-' }, 'home', { generateName: 'alpha-' }],
    [{ generateName: 'home--x--' }, 'home', { generateName: 'x--' }],
    [{ name: 'ghost--x' }, 'ghost', { name: 'ghost--x' }],
  ];
  for (const [flat, to, metadata] of table) t.strictSame([create(flat).to, create(flat).json()], [to, { metadata }]);
  for (const metadata of [{ name: 'home--x' }, { generateName: 'alpha--' }, { name: 'alpha--a/b' }]) {
    t.throws(() => create(metadata), { code: 422 });
  }
  t.equal(
    send('POST /api/v1/nodes', toProtobuf('Node', { metadata: { name: 'beta--x' } }), { type: 'protobuf' }).to,
    'beta',
  );
});

await t.test('a body must agree with its path', async (t) => {
  for (const namespace of ['default', 'beta--default']) {
    t.throws(() => send('POST /api/v1/namespaces/alpha--default/pods', { metadata: { namespace } }), { code: 400 });
  }
  t.throws(() => send('PUT /api/v1/nodes/home--a--b', { metadata: { name: 'a--b' } }), { code: 400 });
});

await t.test('DeleteOptions pass as they are', async (t) => {
  const options = Buffer.from('k8s\0\x12\x07\x08\x00\x12\x03\x0a\x01u');
  t.hasStrict(send('DELETE /api/v1/nodes/alpha--n', options, { type: 'protobuf' }), { to: 'alpha', bytes: options });
});

await t.test('an Event without a prefix follows its subject', async (t) => {
  const garden = { apiVersion: 'example.com/v1', kind: 'Garden' };
  const table: [object, string, object][] = [
    [{ kind: 'Node', name: 'alpha--n' }, 'alpha', { kind: 'Node', name: 'n' }],
    [{ ...garden, namespace: 'default', name: 'beta--g' }, 'beta', { ...garden, namespace: 'default', name: 'g' }],
    [{ kind: 'Pod', namespace: 'beta--x', name: 'p' }, 'beta', { kind: 'Pod', namespace: 'x', name: 'p' }],
    [
      { kind: 'Pod', namespace: 'default', name: 'alpha--p' },
      'home',
      { kind: 'Pod', namespace: 'default', name: 'alpha--p' },
    ],
    [{ kind: 'Node', name: 'n' }, 'home', { kind: 'Node', name: 'n' }],
  ];
  for (const [root, field] of [
    ['/api/v1', 'involvedObject'],
    ['/apis/events.k8s.io/v1', 'regarding'],
  ] as const) {
    for (const [subject, to, stored] of table) {
      const [url, metadata] = [`${root}/namespaces/default/events`, { namespace: 'default' }];
      const sent = send(`POST ${url}`, { metadata, [field]: subject });
      t.strictSame([sent.to, sent.url, sent.json()], [to, url, { metadata, [field]: stored }]);
    }
  }
  const repeat = (path: string) =>
    send(`PATCH /api/v1/namespaces/${path}`, { count: 2 }, { type: 'strategicPatch' }).to;
  t.equal(repeat('default/events/alpha--n.17a'), 'alpha', 'and so does the patch that counts a repeat');
  t.strictSame([repeat('default/events/my--pod.17a'), repeat('ops/events/alpha--p.17a')], ['home', 'home']);
});

await t.test('on a lifecycle endpoint, a create without a prefix follows its annotation or its owner', async (t) => {
  const scope = scopeWith({}, { lifecycle: true });
  const create = 'POST /api/v1/namespaces/default/configmaps';
  const annotations = { 'kcp.io/cluster': 'beta' };
  const ownerReferences = [{ apiVersion: 'core.kcp.io/v1alpha1', kind: 'LogicalCluster', name: 'alpha--cluster' }];
  const namespacedOwner = { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'alpha--p' }] };
  const table: [string, object, string, Sending?][] = [
    [create, { annotations }, 'beta'],
    [create, { ownerReferences }, 'alpha'],
    [create, namespacedOwner, 'owner'],
    [create, namespacedOwner, 'beta', { owner: 'beta' }],
    [create, {}, 'home'],
    [create, { annotations, ownerReferences: [] }, 'home', { scope: plain }],
    ['POST /api/v1/namespaces/alpha--default/configmaps', { annotations }, 'alpha'],
    [`POST ${rbac}/clusterroles`, { name: 'x', ownerReferences }, 'alpha'],
    ['PATCH /api/v1/namespaces/default/configmaps/x', { annotations }, 'beta', { type: 'apply' }],
    ['PUT /api/v1/namespaces/default/configmaps/x', { annotations }, 'home'],
  ];
  for (const [line, metadata, to, options] of table)
    t.equal(send(line, { metadata }, { scope, ...options }).to, to, line);
  t.hasStrict(send(create, { metadata: { ownerReferences } }, { scope }).json(), {
    metadata: { ownerReferences: [{ name: 'cluster' }] },
  });
  t.throws(() => send(create, { metadata: { annotations, ownerReferences } }, { scope }), { code: 422 });
});

const fields = (path: string, selector: string) => `${path}?fieldSelector=${selector}`;
const byName = (term: string) => `/api/v1/namespaces?labelSelector=kubernetes.io/metadata.name${term}`;
const [pods, events] = ['/api/v1/pods', '/api/v1/events'];

// biome-ignore format: a table
await routes('selectors are translated, narrow the target, or are refused', [
  [`GET ${fields(pods, 'metadata.namespace=alpha--x,status.phase=Running')}`, 'alpha', fields(pods, 'metadata.namespace=x,status.phase=Running')],
  [`GET ${fields(pods, 'metadata.name==alpha--x')}`, 'all both', fields(pods, 'metadata.name==alpha--x')],
  [`GET ${fields(pods, 'metadata.namespace=alpha--x,metadata.namespace=beta--x')}`, 'none'],
  [`GET ${fields(pods, 'metadata.namespace!=alpha--x')}`, 'all both', pods],
  ['GET /api/v1/watch/nodes/beta--n', 'beta', fields('/api/v1/nodes', 'metadata.name=n')],
  [`GET ${fields(pods, 'spec.nodeName=alpha--n')}`, 'alpha', fields(pods, 'spec.nodeName=n')],
  [`GET ${fields(pods, 'spec.nodeName=n')}`, 'home', fields(pods, 'spec.nodeName=n')],
  [`GET ${fields(pods, 'spec.nodeName!=')}`, 'all both', fields(pods, 'spec.nodeName!=')],
  [`GET ${fields(pods, 'spec.nodeName!=alpha--n')}`, 400],
  [`GET ${fields('/api/v1/namespaces/alpha--x/pods', 'spec.nodeName!=alpha--n')}`, 'alpha', fields('/api/v1/namespaces/x/pods', 'spec.nodeName!=n')],
  [`GET ${fields('/api/v1/namespaces/alpha--x/pods', 'spec.nodeName=beta--n')}`, 'none'],
  [`GET ${fields(events, 'involvedObject.name=p,involvedObject.namespace=alpha--x')}`, 'alpha', fields(events, 'involvedObject.name=p,involvedObject.namespace=x')],
  [`GET ${fields(events, 'involvedObject.name=alpha--n,involvedObject.uid=u')}`, 'all both', fields(events, 'involvedObject.uid=u')],
  [`GET ${fields(`${example}/plants`, 'spec.namespace=beta--x')}`, 'beta', fields(`${example}/plants`, 'spec.namespace=x')],
  [`GET ${fields(`${example}/widgets`, 'spec.namespace=beta--x')}`, 400],
  [`GET ${fields(`${example}/widgets`, 'spec.colour=red')}`, 'all both', fields(`${example}/widgets`, 'spec.colour=red')],
  [`GET ${byName('=alpha--x,team')}`, 'alpha', byName('=x,team')],
  [`GET ${byName(' in (alpha--a,beta--b)')}`, 'all both', byName(' in (a,b)')],
  [`GET ${byName('=home--x')}`, 'none'],
  [`GET ${byName('')}`, 'all both', byName('')],
  [`GET ${byName('>1')}`, 400],
  [`GET ${pods}?labelSelector=kubernetes.io/metadata.name=alpha--x`, 'all both', `${pods}?labelSelector=kubernetes.io/metadata.name=alpha--x`],
]);

await t.test(
  "a filter on an Event's subject keeps tombstones, and is refused when it could not see the subject",
  async (t) => {
    const line = `GET ${fields(events, 'involvedObject.name=alpha--n')}`;
    const { target } = send(line);
    const kept = (object: object) =>
      target.type === 'all' && target.keep?.({ workspace: 'alpha', object: JsonNode.of(object) });
    t.equal(kept({ involvedObject: { name: 'alpha--n' } }), true);
    t.equal(kept({ involvedObject: { name: 'beta--n' } }), false);
    t.equal(kept({ metadata: { name: 'e' } }), true);
    t.throws(() => send(line, undefined, { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' }), { code: 400 });
  },
);

await t.test('selecting Namespaces by name gives just what one cluster with the flat names would', async (t) => {
  const label = 'kubernetes.io/metadata.name';
  const everything = ['home', 'alpha', 'beta'].flatMap((workspace) =>
    ['a', 'b', 'alpha--a'].map((name) => ({ workspace, name, flat: flatName(workspace, name, 'home') })),
  );
  const value = fc.constantFrom(...everything.map(({ flat }) => flat), 'home--a', 'alpha--');
  const fieldTerm = fc.tuple(fc.constantFrom('=', '!='), value).map(([sign, name]) => `metadata.name${sign}${name}`);
  const labelTerm = fc
    .tuple(fc.constantFrom('in', 'notin'), fc.array(value, { minLength: 1, maxLength: 4 }))
    .map(([operator, names]) => `${label} ${operator} (${names.join()})`);
  const matches = (url: string, name: string) => {
    const query = new URLSearchParams(url.split('?')[1]);
    return (
      parseFieldSelector(query.get('fieldSelector') ?? '').every((term) => (term.value === name) === term.equal) &&
      matchesLabels(parseLabelSelector(query.get('labelSelector') ?? ''), { [label]: name })
    );
  };
  const property = fc.property(
    fc.array(fieldTerm, { maxLength: 2 }),
    fc.array(labelTerm, { maxLength: 2 }),
    (byField, byLabel) => {
      const asked = `/api/v1/namespaces?fieldSelector=${byField.join()}&labelSelector=${byLabel.join()}`;
      const { target, url } = send(`GET ${asked}`);
      return everything.every(({ workspace, name, flat }) => {
        const item = { workspace, object: JsonNode.of(read('namespaces', workspace, { metadata: { name } })) };
        const reached = target.type === 'all' || (target.type === 'one' && target.workspace === workspace);
        return (reached && matches(url, name) && (target.keep?.(item) ?? true)) === matches(asked, flat);
      });
    },
  );
  t.doesNotThrow(() => fc.assert(property, { ...seeded, numRuns: 500 }));
});

await t.test('settings that cannot be honoured are refused with the reason', async (t) => {
  t.strictSame(flatSchema.parse({}), {
    placement: {},
    references: {},
    serviceNames: false,
    namespaceLabels: [],
    namespaceAnnotations: [],
    aliases: false,
    profiles: [],
  });
  for (const config of [{ profile: [] }, { placement: { pods: 'all' } }, { placement: { Pods: 'home' } }]) {
    t.notOk(flatSchema.safeParse(config).success);
  }
  const declare = (resource: string, reference: object) => ({ references: { [resource]: [reference] } });
  const table: [object, string][] = [
    [
      { profiles: ['nope'] },
      'flat.profiles: there is no profile "nope". Choose from: argo-rollouts, cert-manager, helm, kube-state-metrics, reloader.',
    ],
    [
      declare('a.example.com', { path: 'spec..a' }),
      'flat.references: spec..a of a.example.com is not a path such as spec.targets[].namespace.',
    ],
    [
      declare('a.example.com', { path: 'metadata.labels.a' }),
      'flat.references: metadata.labels.a of a.example.com is in metadata, where only annotations can be declared.',
    ],
    [
      declare('a.example.com', { path: 'metadata.annotations.a', when: { field: 'b', equals: 'c' } }),
      'flat.references: metadata.annotations.a of a.example.com is an annotation, which cannot have a condition.',
    ],
    [
      declare('deployments.apps', { path: 'spec.a' }),
      'flat.references: spec.a of deployments.apps is in a built-in kind. Those also arrive as protobuf, so only their annotations can be declared.',
    ],
  ];
  for (const [config, message] of table) {
    const error = t.throws(() => compileRules(flatSchema.parse(config)));
    t.equal(error instanceof SettingsError && error.message, message);
  }
});
