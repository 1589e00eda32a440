import t from 'tap';
import {
  ACCOUNT,
  boundTo,
  clusterRole,
  CONTAINER,
  CONVERTED,
  crd,
  deployment,
  GROUP,
  hookJob,
  KCP,
  operator,
  published,
  RBAC,
  READ,
  rule,
  SERVICE,
  version,
  webhook,
} from './fixtures.ts';

const TOKEN_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
const climate = crd('Climate', { scope: 'Cluster' });
const base64 = (text: string): string => Buffer.from(text).toString('base64');
const exportedBy = ({ find }: ReturnType<typeof published>): string[] =>
  (find('APIExport')!.spec!.resources as { name: string }[]).map(({ name }) => name);

t.test('the output depends on the objects, not on their order or on repeats', async (t) => {
  const objects = [crd('Plant'), climate, webhook(), ...operator(rule('', 'secrets', READ))];
  t.equal(published([...objects, ...objects].reverse()).text, published(objects).text);
});

t.test('a schema is named by its content, and has what its backend takes', async (t) => {
  const selectableFields = [{ jsonPath: '.spec.height' }];
  const objects = [crd('Plant', { versions: [{ ...version('v1'), selectableFields }, version('v2', false)] })];
  const [fleet, kcp] = [published(objects), published(objects, KCP)];
  const plain = (name: string, storage: boolean) => ({
    ...version(name, storage),
    schema: version(name).schema.openAPIV3Schema,
  });
  t.strictSame(kcp.find('APIResourceSchema')?.spec, {
    group: GROUP,
    names: { plural: 'plants', kind: 'Plant', singular: 'plant', listKind: 'PlantList' },
    scope: 'Namespaced',
    conversion: { strategy: 'None' },
    versions: [plain('v1', true), plain('v2', false)],
  });
  t.match(kcp.notes.join(), /no selectableFields/);
  t.strictSame(fleet.find('APIResourceSchema')?.spec.versions[0], { ...plain('v1', true), selectableFields });
  t.equal(fleet.find('APIResourceSchema')?.metadata.name, `rc771f16a0cce.plants.${GROUP}`);
  t.not(kcp.find('APIResourceSchema')?.metadata.name, fleet.find('APIResourceSchema')?.metadata.name);
});

t.test('cluster-scoped kinds stay in home unless a flag exports them', async (t) => {
  const objects = [crd('Plant'), climate];
  const [kept, given] = [published(objects), published(objects, { exportClusterScoped: ['climates'] })];
  t.strictSame(
    [exportedBy(kept), kept.find('CustomResourceDefinition')?.metadata.name],
    [['plants'], `climates.${GROUP}`],
  );
  t.strictSame([exportedBy(given), given.find('CustomResourceDefinition')], [['climates', 'plants'], undefined]);
  t.throws(
    () => published(objects, { exportClusterScoped: ['plants'] }),
    /does not name one of the input's cluster-scoped CRDs. It has climates/,
  );
});

t.test('a known operator gets its profile, which no flag overrides', async (t) => {
  const inGroup = (kind: string, scope: string) => ({
    ...crd(kind, { group: 'cert-manager.io', scope }),
    metadata: { name: `${kind.toLowerCase()}s.cert-manager.io` },
  });
  const objects = [inGroup('CertificateRequest', 'Namespaced'), inGroup('ClusterIssuer', 'Cluster')];
  const { find, verdict } = published(objects);
  t.strictSame(find('APIExport')?.metadata.annotations, {
    'wildgate.dev/mode': 'flat',
    'wildgate.dev/flat-profile': 'cert-manager',
  });
  t.equal(verdict, 'Verdict: cert-manager is known to work on /flat, with the profile cert-manager.');
  t.throws(() => published(objects, { exportClusterScoped: ['clusterissuers'] }), /cannot be exported/);
});

t.test('the verdict gives its reasons', async (t) => {
  const withField = (fields: object) => crd('Plant', { versions: [version('v1', true, fields)] });
  const selector = { namespaceSelector: { type: 'object' } };
  const cases: [object[], RegExp][] = [
    [
      [withField({ podAffinity: { type: 'object', properties: selector } }), ...operator()],
      /^Verdict: looks safe on \/flat/,
    ],
    [
      [withField(selector), ...operator()],
      /--mode each.*\n +It selects across namespaces.* Plant.spec.namespaceSelector.$/,
    ],
    [[crd('Plant'), ...operator(rule(RBAC, 'clusterroles', ['create']))], /It creates clusterroles.* land in home/],
    [[crd('Plant'), ...operator(rule('', 'pods services', ['create']))], /DNS names/],
    [[crd('Tree'), ...operator()], /watches only its own/],
    [[climate], /tenants get none/],
    [[crd('Plant'), climate, ...operator()], /use --mode each.*\n +Its cluster-scoped climates.* stay in home/],
  ];
  for (const [objects, verdict] of cases) t.match(published(objects).verdict, verdict);
});

t.test('an operator without CRDs is known by its image, if that is the only one', async (t) => {
  const profileOf = (images: string[], ...more: object[]) => {
    const containers = images.map((image, index) => ({ name: `c${index}`, image }));
    const objects = [...more, ...operator().filter(({ kind }) => kind !== 'Deployment'), deployment({ containers })];
    return published(objects).find('APIExport')?.metadata.annotations?.['wildgate.dev/flat-profile'];
  };
  t.equal(profileOf(['ghcr.io/stakater/reloader:v1.4.25']), 'reloader');
  t.equal(profileOf(['mirror:5000/kube-state-metrics:v2.21.0@sha256:0a1b']), 'kube-state-metrics');
  t.equal(profileOf(['example.com/config-reloader']), undefined);
  t.equal(profileOf(['stakater/reloader', 'example.com/gardener']), undefined);
  t.equal(profileOf(['stakater/reloader'], crd('Plant')), undefined);
});

t.test('a workload is pointed at the gateway, in place of its own token and address', async (t) => {
  const own = {
    ...CONTAINER,
    env: [
      { name: 'KUBERNETES_SERVICE_HOST', value: 'old' },
      { name: 'A', value: 'b' },
    ],
    volumeMounts: [{ name: 'token', mountPath: TOKEN_FOLDER }],
  };
  const sidecar = { name: 'sidecar', image: 'example.com/sidecar' };
  const pod = { automountServiceAccountToken: false, containers: [own, sidecar], volumes: [{ name: 'token' }] };
  const { find } = published([
    crd('Plant'),
    ...operator().filter(({ kind }) => kind !== 'Deployment'),
    deployment(pod),
  ]);
  const { containers, volumes } = find('Deployment')!.spec.template.spec;
  t.strictSame(containers, [
    {
      ...CONTAINER,
      env: [
        { name: 'KUBERNETES_SERVICE_HOST', value: 'gateway.example' },
        { name: 'KUBERNETES_SERVICE_PORT', value: '8443' },
        { name: 'A', value: 'b' },
      ],
      volumeMounts: [{ name: 'wildgate-api-access', mountPath: TOKEN_FOLDER, readOnly: true }],
    },
    sidecar,
  ]);
  t.strictSame(volumes[1].projected.sources, [
    {
      serviceAccountToken: {
        path: 'token',
        audience: 'wildgate:/services/apiexport/home/garden/flat',
        expirationSeconds: 3600,
      },
    },
    { configMap: { name: 'wildgate-garden-ca' } },
    {
      downwardAPI: { items: [{ path: 'namespace', fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.namespace' } }] },
    },
  ]);
  t.strictSame(find('ConfigMap', 'wildgate-garden-ca', 'garden')?.data, { 'ca.crt': 'the CA' });
});

t.test("in home, an account's cluster-wide rules hold in its namespace and on home's kinds", async (t) => {
  const rules = [rule('', 'secrets namespaces', READ), rule(GROUP, 'climates', ['update'])];
  const { find } = published([crd('Plant'), climate, ...operator(...rules)]);
  const name = 'wildgate:export:garden:garden:gardener';
  t.strictSame(find('ClusterRole', name)?.rules, [
    rule('apis.kcp.io', 'apiexports/content', ['discover', ...READ], ['garden']),
    rules[1],
  ]);
  t.strictSame(find('Role', name, 'garden')?.rules, [rule(GROUP, 'plants', READ), ...rules]);
  t.strictSame(find('RoleBinding', name, 'garden')?.subjects, [ACCOUNT]);
  t.strictSame(find('Role', 'wildgate:export:garden:gateway', 'garden')?.rules, [
    rule('', 'serviceaccounts', ['impersonate'], ['gardener']),
  ]);
});

t.test(
  "an account's verbs in tenants come only from its cluster-wide rules on what is exported or claimed",
  async (t) => {
    const election = [
      { ...clusterRole('election', [rule('', 'configmaps', ['*'])]), kind: 'Role' },
      { ...boundTo('election'), kind: 'RoleBinding', roleRef: { apiGroup: RBAC, kind: 'Role', name: 'election' } },
    ].map((each) => ({ ...each, metadata: { name: 'election', namespace: 'garden' } }));
    const verbsWith = (...rules: ReturnType<typeof rule>[]) =>
      published([crd('Plant'), deployment(), ...election, clusterRole('own', rules), boundTo('own')], KCP).find(
        'ClusterRole',
        'wildgate:export:garden:garden:gardener',
      )?.rules[0].verbs;
    t.strictSame(verbsWith(rule(RBAC, 'clusterroles', ['*']), rule('', 'pods', ['delete'])), ['discover']);
    t.strictSame(verbsWith(rule(GROUP, 'plants', ['watch']), rule(GROUP, 'plants/finalizers', ['update'])), [
      'discover',
      ...READ,
    ]);
    t.strictSame(verbsWith(rule('', 'secrets', ['create']), rule(GROUP, 'plants/status', ['patch'])), [
      'discover',
      'create',
      'get',
      'patch',
    ]);
  },
);

t.test('where home does not run the Pods, it knows them as users', async (t) => {
  const election = {
    ...boundTo('election'),
    kind: 'RoleBinding',
    metadata: { name: 'election', namespace: 'kube-system' },
  };
  const { find, home, workloads } = published([crd('Plant'), election, ...operator()], KCP);
  const user = 'wildgate:pod:garden:gardener';
  t.strictSame(find('RoleBinding', 'election', 'kube-system')?.subjects, [
    { kind: 'User', apiGroup: RBAC, name: user },
  ]);
  t.strictSame(
    find('ClusterRole', 'wildgate:export:garden:gateway')?.rules[3],
    rule('', 'users', ['impersonate'], [user]),
  );
  t.strictSame(
    home.slice(0, 2).map(({ metadata }) => metadata.name),
    ['garden', 'kube-system'],
  );
  t.equal(find('Deployment'), undefined);
  t.strictSame(
    workloads.map(({ kind }) => kind),
    ['Namespace', 'ClusterRole', 'ClusterRoleBinding', 'ServiceAccount', 'ConfigMap', 'Deployment'],
  );
});

t.test('an install hook is kept, named by its content and kept from tenants; other hooks are left out', async (t) => {
  const rbac = [clusterRole('setup', [rule('', 'secrets', READ)]), boundTo('setup', { ...ACCOUNT, name: 'setup' })];
  const run = (image: string) =>
    published([...rbac, hookJob('setup', 'pre-install, pre-upgrade', image), hookJob('wipe', 'pre-delete')]);
  const { home, find, notes } = run('setup:1');
  const jobs = home.filter(({ kind }) => kind === 'Job');
  t.strictSame(
    jobs.map(({ spec }) => spec),
    [hookJob('setup', '', 'setup:1').spec],
  );
  t.match(jobs[0]?.metadata.name, /^setup-[0-9a-f]{12}$/);
  t.not(run('setup:2').find('Job')?.metadata.name, jobs[0]?.metadata.name);
  t.strictSame(find('ClusterRole', 'wildgate:export:garden:garden:setup')?.rules, []);
  t.match(notes[0], /^Left out, as Helm hooks.*: Job garden\/wipe\./);
});

t.test('webhooks and policies are marked, and come last', async (t) => {
  const policy = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: 'short' },
  };
  const objects = [webhook('Cg=='), policy, crd('Plant'), ...operator()];
  const labels = { 'wildgate.dev/export': 'garden' };
  t.strictSame(published(objects).home.slice(-2), [
    { ...policy, metadata: { name: 'short', labels } },
    {
      ...webhook(),
      metadata: { name: 'gardener', labels },
      webhooks: [{ ...webhook().webhooks[0], clientConfig: { service: { ...SERVICE, path: '/validate' } } }],
    },
  ]);
  const [hook] = published(objects, { ...KCP, webhookUrl: 'https://hooks.example/base', webhookCa: 'its CA' }).home.at(
    -1,
  )!.webhooks;
  t.strictSame(hook.clientConfig, { url: 'https://hooks.example/base/validate', caBundle: base64('its CA') });
  t.strictSame(hook.matchConditions, [{ name: 'wildgate.dev/relay-only', expression: 'false' }]);
});

t.test('a conversion webhook is carried by a configuration with no rules', async (t) => {
  const annotations = { 'cert-manager.io/inject-ca-from': 'garden/hooks' };
  const plant = crd('Plant', CONVERTED, { ...annotations, other: 'x' });
  const { home, find } = published([plant], KCP);
  t.strictSame(home.at(-1), {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: {
      name: 'garden-conversion',
      labels: { 'wildgate.dev/conversion': 'true', 'wildgate.dev/export': 'garden' },
      annotations,
    },
    webhooks: [
      {
        name: `plants.${GROUP}`,
        clientConfig: CONVERTED.conversion.webhook.clientConfig,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
      },
    ],
  });
  t.strictSame(find('APIResourceSchema')?.spec.conversion.webhook.clientConfig, {
    url: `https://gateway.example:8443/webhooks/conversion/root:providers/garden-conversion/plants.${GROUP}`,
    caBundle: base64('the CA'),
  });
  t.strictSame(published([plant]).find('APIResourceSchema')?.spec.conversion, CONVERTED.conversion);
  t.throws(
    () => published([plant, crd('Tree', CONVERTED, { 'cert-manager.io/inject-ca-from': 'a/b' })]),
    /converters share a CA/,
  );
});
