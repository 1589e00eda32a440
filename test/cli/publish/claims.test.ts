import fc from 'fast-check';
import t from 'tap';
import type { Claim } from '../../../cli/publish/claims.ts';
import type { PublishSettings } from '../../../cli/publish/settings.ts';
import type { PolicyRule } from '../../../cli/publish/shapes.ts';
import {
  boundTo,
  clusterRole,
  crd,
  GROUP,
  hookJob,
  KCP,
  operator,
  published,
  RBAC,
  READ,
  rule,
  webhook,
} from './fixtures.ts';

const ALL = 'create,delete,deletecollection,get,list,patch,update,watch';

function claimed(objects: object[], settings?: Partial<PublishSettings>) {
  const result = published([crd('Plant'), ...objects], settings);
  const claims = result.find('APIExport')?.spec.permissionClaims as Claim[];
  const lines = claims.map(({ group, resource, verbs, resourceNames }) =>
    [group, resource, verbs.join(), resourceNames?.join()].filter(Boolean).join(' '),
  );
  return { ...result, claims, lines, said: result.notes.join('\n') };
}

const cases: [
  name: string,
  rules: PolicyRule[],
  onFleet: string[],
  onKcp: string[],
  fleetNote?: RegExp,
  kcpNote?: RegExp,
][] = [
  [
    'verbs of several rules add up',
    [rule('', 'secrets', ['get']), rule('', 'secrets', ['create'])],
    ['secrets create,get'],
    ['secrets create,get'],
  ],
  [
    'a wildcard gives the verbs of requests',
    [rule('', 'configmaps', ['*'])],
    [`configmaps ${ALL}`],
    [`configmaps ${ALL}`],
  ],
  [
    'Leases stay in home',
    [rule('coordination.k8s.io', 'leases', ['get'])],
    [],
    [],
    /Leases stay in home.*\n +leases.coordination.k8s.io \(get\)/,
  ],
  [
    'so do most cluster-scoped kinds',
    [rule(RBAC, 'clusterroles', ['get']), rule('', 'namespaces', ['get'])],
    ['namespaces get'],
    ['namespaces get'],
    /from home alone.*\n +clusterroles.rbac/,
  ],
  ['kcp cannot claim Pods', [rule('', 'pods', ['get'])], ['pods get'], [], undefined, /identityHash.*\n +pods \(get\)/],
  [
    'a subresource is a claim of its own',
    [rule('', 'serviceaccounts/token', ['create'])],
    ['serviceaccounts/token create'],
    [],
    undefined,
    /no claims on subresources/,
  ],
  ['a claim includes status', [rule('', 'pods pods/status pods/finalizers', ['update'])], ['pods update'], []],
  [
    'status does not widen its resource',
    [rule('', 'pods', ['get']), rule('', 'pods/status', ['get', 'patch'])],
    ['pods get', 'pods/status patch'],
    [],
  ],
  [
    'names are kept',
    [rule('', 'secrets', ['get', 'create'], ['b', 'a'])],
    ['secrets get a,b'],
    [],
    undefined,
    /no claims on names.*\n +secrets named a and b \(get\)/,
  ],
  [
    'named verbs do not spread to all objects',
    [rule('', 'secrets', ['list']), rule('', 'secrets', ['update'], ['a'])],
    ['secrets list'],
    ['secrets list'],
    /one claim.*\n +secrets named a \(update\)/,
  ],
  [
    'nor to other names',
    [rule('', 'secrets', ['get'], ['a', 'b', 'c']), rule('', 'secrets', ['delete'], ['a'])],
    ['secrets get a,b,c'],
    [],
    /secrets named a \(delete\)/,
  ],
  [
    "a group's wildcard gives its kinds",
    [rule('batch', '*', ['get'])],
    ['batch cronjobs get', 'batch jobs get'],
    [],
    /\* in group "batch"/,
  ],
  [
    '*/scale gives the kinds that scale',
    [rule('apps', '*/scale', ['get'])],
    ['deployments', 'replicasets', 'statefulsets'].map((kind) => `apps ${kind}/scale get`),
    [],
  ],
  [
    "another operator's kind is claimed",
    [rule('other.example.com', 'tools', ['get'])],
    ['other.example.com tools get'],
    [],
  ],
  ['what Kubernetes lacks is not', [rule('extensions', 'ingresses', ['get'])], [], [], /no such resource/],
  [
    "nor is a kubelet's subresource",
    [rule('', 'nodes nodes/metrics', ['get'])],
    ['nodes get'],
    [],
    /no such subresource.*\n +nodes\/metrics \(get\)/,
  ],
  [
    "nor is approving for Kubernetes' signers",
    [rule('certificates.k8s.io', 'signers', ['approve'])],
    [],
    [],
    /from home alone.*\n +signers.certificates.k8s.io \(approve\)/,
  ],
  [
    'nor are TokenReviews',
    [rule('authentication.k8s.io', 'tokenreviews', ['create'])],
    [],
    [],
    /home answers these reviews.*\n +tokenreviews/,
  ],
  ['nor is impersonation', [rule('', 'serviceaccounts', ['impersonate'])], [], [], /no impersonation/],
];

for (const [name, rules, onFleet, onKcp, fleetNote, kcpNote] of cases) {
  t.test(name, async (t) => {
    const [fleet, kcp] = [claimed(operator(...rules)), claimed(operator(...rules), KCP)];
    t.strictSame([fleet.lines, kcp.lines], [onFleet, onKcp]);
    if (fleetNote) t.match(fleet.said, fleetNote);
    if (kcpNote) t.match(kcp.said, kcpNote);
  });
}

t.test('no claim allows what no rule does', async (t) => {
  const some = (...values: string[]) => fc.subarray(values, { minLength: 1 });
  const rules = fc.record({
    apiGroups: some('', 'apps'),
    resources: some('secrets', 'pods', 'pods/status', 'pods/eviction', 'deployments', '*/scale'),
    verbs: some('get', 'list', 'update', 'create'),
    resourceNames: fc.subarray(['a', 'b']),
  });
  const isNarrow = fc.property(fc.array(rules, { maxLength: 4 }), (given) =>
    claimed(operator(...given)).claims.every(({ group, resource, verbs, resourceNames = ['any'] }) =>
      verbs.every((verb) =>
        resourceNames.every((name) =>
          given.some(
            (each) =>
              each.apiGroups.includes(group) &&
              each.resources.some((path) => path === resource || path === resource.replace(/^\w+\//, '*/')) &&
              each.verbs.includes(verb) &&
              (each.resourceNames.length === 0 || each.resourceNames.includes(name)),
          ),
        ),
      ),
    ),
  );
  t.doesNotThrow(() => fc.assert(isNarrow, { seed: 1, numRuns: 40 }));
});

t.test("only what is bound cluster-wide to a workload's account is claimed", async (t) => {
  const secrets = (name: string) => clusterRole(name, [rule('', 'secrets', ['get'])]);
  const account = (name: string) => ({ kind: 'ServiceAccount', namespace: 'garden', name });
  const { lines, said, home } = claimed([
    ...operator(),
    ...['unbound', 'stranger', 'setup', 'local'].map(secrets),
    boundTo('stranger', account('stranger')),
    boundTo('setup', account('setup')),
    hookJob('setup', 'pre-install'),
    { ...boundTo('local'), kind: 'RoleBinding', metadata: { name: 'local', namespace: 'garden' } },
    boundTo('absent'),
  ]);
  t.strictSame(lines, []);
  t.match(said, /ClusterRole absent of garden\/gardener, which is not in the input/);
  t.match(said, /no workload of the input runs as them: stranger in ClusterRoleBinding stranger-binding/);
  t.strictSame(
    home.filter(({ kind, metadata }) => kind === 'ClusterRoleBinding' && !metadata.name.startsWith('wildgate:')),
    [],
  );
});

t.test('aggregated and built-in roles are resolved', async (t) => {
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: 'yes' } }] };
  const whole = { ...clusterRole('whole', [rule('', 'pods', ['get'])], { part: 'yes' }), aggregationRule };
  const aggregated = claimed([
    ...operator(),
    whole,
    clusterRole('part', [rule('', 'secrets', ['get'])], { part: 'yes' }),
    boundTo('whole'),
  ]);
  t.strictSame(aggregated.lines, ['secrets get']);
  t.equal(aggregated.find('ClusterRole', 'whole')?.rules, undefined);

  const delegating = [...operator(), boundTo('system:auth-delegator')];
  t.strictSame(claimed(delegating).lines, []);
  t.strictSame(claimed([...delegating, webhook()]).lines, ['authorization.k8s.io subjectaccessreviews create']);

  const viewer = claimed([...operator(), boundTo('view')], KCP);
  t.strictSame(
    viewer.lines,
    ['configmaps', 'events', 'namespaces', 'resourcequotas', 'serviceaccounts'].map((kind) => `${kind} get,list,watch`),
  );
  const admin = claimed([...operator(), boundTo('cluster-admin')]);
  t.ok(admin.lines.includes(`secrets ${ALL}`));
  t.strictSame(
    admin.lines.filter((line) => /\*|leases|clusterroles|\//.test(line)),
    [],
  );
  t.match(admin.verdict, /It may create any kind/);
});

t.test("signing requests are claimed only for signers that are not Kubernetes' own", async (t) => {
  const group = 'certificates.k8s.io';
  const signing = (names?: string[]) =>
    claimed(operator(rule(group, 'certificatesigningrequests', READ), rule(group, 'signers', ['sign'], names)));
  const { lines, find } = signing([`${GROUP}/*`]);
  t.strictSame(lines, [`${group} certificatesigningrequests get,list,watch`]);
  t.strictSame(
    find('ClusterRole', 'wildgate:export:garden')?.rules[1],
    rule(group, 'signers', ['sign'], [`${GROUP}/*`]),
  );
  t.strictSame([signing().lines, signing([`${GROUP}/*`, 'kubernetes.io/kube-apiserver-client']).lines], [[], []]);
});

t.test('kinds that a workspace may lack are expected', async (t) => {
  const objects = operator(
    rule('', 'pods secrets', READ),
    rule('monitoring.coreos.com', 'podmonitors', READ),
    rule('', 'services', ['create']),
  );
  const expected = (settings?: Partial<PublishSettings>): unknown =>
    JSON.parse(
      claimed(objects, settings).find('APIExport')?.metadata.annotations?.['wildgate.dev/expected-kinds'] ?? '',
    );
  const monitors = {
    group: 'monitoring.coreos.com',
    version: 'v1',
    resource: 'podmonitors',
    kind: 'PodMonitor',
    namespaced: true,
  };
  t.strictSame(expected(), [monitors]);
  t.strictSame(expected(KCP), [
    { group: '', version: 'v1', resource: 'pods', kind: 'Pod', namespaced: true },
    monitors,
  ]);
});
