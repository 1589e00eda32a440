import t from 'tap';
import type { PublishSettings } from '../../../cli/publish/settings.ts';
import { crd, GROUP, KCP, operator, published, RBAC, rule } from './fixtures.ts';

const ALL = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];

const withPlants = (objects: object[], settings?: Partial<PublishSettings>) =>
  published([crd('Plant'), ...objects], settings);

t.test("the gateway's role in tenants has what admission asks about, and nothing binds it in home", async (t) => {
  const signers = rule(GROUP, 'signers', ['approve'], ['plants/*']);
  const { find, home } = withPlants(
    operator(signers, rule('', 'pods', ['watch']), rule('', 'pods/finalizers', ['update'])),
    {
      gateway: { url: 'https://gateway.example', account: { kind: 'User', name: 'gate' } },
    },
  );
  t.strictSame(find('ClusterRole', 'wildgate:export:garden'), {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRole',
    metadata: {
      name: 'wildgate:export:garden',
      labels: { 'wildgate.dev/export': 'garden', 'wildgate.dev/for-members': 'true' },
      annotations: { 'wildgate.dev/subjects': '[{"kind":"User","name":"gate"}]' },
    },
    rules: [
      rule('', 'pods', ['list', 'watch']),
      rule('', 'pods/finalizers', ['update']),
      signers,
      rule(GROUP, 'plants', ALL),
      rule(GROUP, 'plants/status', ['get', 'patch', 'update']),
      rule(GROUP, 'plants/finalizers', ['update']),
    ],
  });
  t.strictSame(
    home.filter(({ roleRef }) => roleRef?.name === 'wildgate:export:garden'),
    [],
  );
});

t.test("the gateway's role in tenants lets it list without names, and read a subresource's parent", async (t) => {
  const named = rule('', 'configmaps', ['watch'], ['a', 'b']);
  const { find } = withPlants(operator(named, rule('', 'serviceaccounts/token', ['create'])));
  const verbsOn = (resource: string) =>
    find('ClusterRole', 'wildgate:export:garden')
      ?.rules.filter(({ resources, resourceNames }) => resources.includes(resource) && !resourceNames)
      .flatMap(({ verbs }) => verbs);
  t.strictSame([verbsOn('configmaps'), verbsOn('serviceaccounts')], [['list', 'watch'], ['get']]);
});

t.test(
  "the gateway's role in tenants has bind and escalate from a wildcard, and no unclaimed subresource",
  async (t) => {
    const objects = operator(rule(RBAC, 'roles', ['*']), rule('', 'nodes nodes/metrics', ['get']));
    t.strictSame(
      withPlants(objects)
        .find('ClusterRole', 'wildgate:export:garden')
        ?.rules.filter(({ apiGroups }) => !apiGroups.includes(GROUP)),
      [rule('', 'nodes', ['get']), rule(RBAC, 'roles', [...ALL, 'bind', 'escalate'].sort())],
    );
    t.match(
      published([crd('Plant'), ...objects], KCP).notes.join('\n'),
      /only admission asks about.*\n +roles.rbac.authorization.k8s.io \(bind, escalate\)/,
    );
  },
);

t.test("the gateway's role in tenants has all that the operator could pass on in a Role", async (t) => {
  const { find } = withPlants(operator(rule(GROUP, 'plants/status', ['watch']), rule(GROUP, 'plants/scale', ['get'])));
  t.strictSame(find('ClusterRole', 'wildgate:export:garden')?.rules, [
    rule(GROUP, 'plants', ALL),
    rule(GROUP, 'plants/status', ['get', 'patch', 'update', 'watch']),
    rule(GROUP, 'plants/scale', ['get']),
    rule(GROUP, 'plants/finalizers', ['update']),
  ]);
});
