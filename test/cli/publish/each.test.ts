import t from 'tap';
import type { PublishSettings } from '../../../cli/publish/settings.ts';
import { exportGrant } from '../../../workspaces/grants/export.ts';
import type { KubeObject } from '../../support/objects.ts';
import {
  ACCOUNT,
  boundTo,
  CONVERTED,
  clusterRole,
  crd,
  deployment,
  documentsOf,
  GROUP,
  hookJob,
  KCP,
  operator,
  published,
  RBAC,
  READ,
  role,
  rule,
  service,
  webhook,
} from './fixtures.ts';

const each = (objects: object[], settings: Partial<PublishSettings> = {}, previous?: string) =>
  published(objects, { mode: 'each', ...settings }, previous);
const running = (...workloads: object[]) => [
  crd('Plant'),
  ...operator().filter(({ kind }) => kind !== 'Deployment'),
  ...workloads,
];
const templateIn = ({ find }: ReturnType<typeof each>) =>
  documentsOf(find('ConfigMap', 'wildgate-garden-template', 'garden')!.data['objects.yaml']).map(
    ({ object }) => object as KubeObject,
  );

t.test("a known operator gets its own mode, and a warning with another's", async (t) => {
  const sealed = { ...crd('SealedSecret', { group: 'bitnami.com' }), metadata: { name: 'sealedsecrets.bitnami.com' } };
  const modeOf = ({ find }: ReturnType<typeof each>) => find('APIExport')?.metadata.annotations['wildgate.dev/mode'];
  t.equal(modeOf(published([sealed, ...operator()])), 'each');
  t.equal(modeOf(published([crd('Plant'), ...operator()])), 'flat');
  const flat = published([sealed, ...operator()], { mode: 'flat' });
  t.equal(modeOf(flat), 'flat');
  t.match(flat.notes[0], /^Warning: Sealed Secrets needs a copy for each tenant/);
  t.match(each([sealed, ...operator()], {}, flat.text).notes.join('\n'), /previous output was for the mode flat/);
});

t.test("a Role's rules are granted in the operator's namespace alone", async (t) => {
  const own = [
    rule('', 'secrets', ['create']),
    rule('', 'configmaps', ['get'], ['soil']),
    rule('coordination.k8s.io', 'leases', ['get']),
  ];
  const { find, notes } = each([
    crd('Climate', { scope: 'Cluster' }),
    ...operator(rule('', 'secrets', ['get'])),
    ...role(own),
    ...role([rule('', 'pods', ['list'])], 'kube-system'),
  ]);
  const apiExport = find('APIExport')!;
  const claims = [
    { group: '', resource: 'secrets', verbs: ['create', 'get'] },
    { group: '', resource: 'configmaps', resourceNames: ['soil'], verbs: ['get'] },
  ];
  t.strictSame(apiExport.spec.permissionClaims.slice(1), claims);
  t.strictSame(
    apiExport.spec.resources.map(({ name }) => name),
    ['climates'],
  );
  t.match(notes.join('\n'), /outside the operator's own namespace.*\n +pods \(list\)/);

  const granted = (answers: object[], annotations = apiExport.metadata.annotations) => {
    const permissionClaims = answers.map((answer) => ({ ...answer, state: 'Accepted', selector: { matchAll: true } }));
    const binding = { metadata: { name: 'garden' }, spec: { permissionClaims } } as Parameters<typeof exportGrant>[1];
    const rules = exportGrant({ ...apiExport, metadata: { name: 'garden', annotations } }, binding).slice(1);
    return rules.map(({ resources, verbs, namespaces, names }) => [resources[0], verbs, namespaces, names]);
  };
  t.strictSame(granted(claims), [
    ['secrets', ['get'], undefined, undefined],
    ['secrets', ['create'], ['garden'], undefined],
    ['configmaps', ['get'], ['garden'], ['soil']],
  ]);
  t.strictSame(granted([{ ...claims[0], verbs: ['get'] }]), [['secrets', ['get'], undefined, undefined]]);
  t.strictSame(granted(claims, { 'wildgate.dev/claim-limits': '{' }), [], 'limits that cannot be read grant nothing');
});

t.test('cluster-scoped kinds are claimed, but for those that would reach past the claims', async (t) => {
  const { find, notes } = each([
    crd('Plant'),
    ...operator(
      rule('storage.k8s.io', 'storageclasses', READ),
      rule(RBAC, 'clusterroles', ['create']),
      rule('apiextensions.k8s.io', 'customresourcedefinitions', ['list', 'patch']),
      rule('admissionregistration.k8s.io', 'validatingwebhookconfigurations', ['list', 'patch']),
      rule('certificates.k8s.io', 'certificatesigningrequests', ['create']),
    ),
  ]);
  const { metadata, spec } = find('APIExport')!;
  t.strictSame(
    spec.permissionClaims.map(({ resource, verbs }) => `${resource} ${verbs}`),
    ['clusterroles create', 'customresourcedefinitions list', 'storageclasses get,list,watch'],
  );
  t.match(metadata.annotations['wildgate.dev/expected-kinds'], 'validatingwebhookconfigurations');
  t.strictSame(
    notes.filter((note) => note.startsWith('Not claimed')).map((note) => note.split('\n')[1]?.trim()),
    [
      'validatingwebhookconfigurations.admissionregistration.k8s.io (list, patch)',
      'customresourcedefinitions.apiextensions.k8s.io (patch)',
      'certificatesigningrequests.certificates.k8s.io (create)',
    ],
  );
});

t.test("in home the copies' account keeps no binding of the manifest, and reads Secrets only if told to", async (t) => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'tls', namespace: 'garden' } };
  const objects = [
    ...running(deployment({ volumes: [{ name: 'tls', secret: { secretName: 'tls' } }] })),
    ...role([rule('', 'configmaps secrets pods', ['get', 'update'])]),
    secret,
  ];
  const rulesOf = ({ find }: ReturnType<typeof each>) =>
    find('Role', 'wildgate:export:garden:garden:gardener', 'garden')?.rules;
  t.strictSame(rulesOf(each(objects)), [rule('', 'configmaps', ['get'])]);
  const sharing = each(objects, { shareSecrets: true });
  t.strictSame(rulesOf(sharing), [rule('', 'configmaps secrets', ['get'])]);
  t.strictSame(sharing.find('Secret')?.metadata.labels, { 'wildgate.dev/private': 'true' });
  t.equal(sharing.find('RoleBinding', 'own', 'garden'), undefined);
});

t.test('the template has the workloads and their Services, whatever the order of the input', async (t) => {
  const outside = service('hooks', {
    type: 'NodePort',
    clusterIP: '10.0.0.9',
    ports: [{ port: 443, nodePort: 30_443 }],
  });
  const objects = [
    ...running(deployment()),
    outside,
    service('other', { selector: { app: 'other' } }),
    hookJob('setup', 'post-install'),
  ];
  const result = each(objects, { controllerImage: 'example.com/wildgate:1', when: 'plants', max: 5 });
  const [copied, workload, ...rest] = templateIn(result);
  t.strictSame([copied?.spec, rest], [{ selector: { app: 'gardener' }, ports: [{ port: 443 }] }, []]);
  t.equal(
    workload?.spec.template.spec.volumes[0].projected.sources[0].serviceAccountToken.audience,
    'wildgate:/services/apiexport/home/garden/clusters/__workspace__',
  );
  const once = result.home.filter(({ kind }) => ['Service', 'Job', 'Deployment'].includes(kind));
  t.strictSame(
    once.map(({ metadata }) => metadata.name.replace(/-[0-9a-f]{12}$/, '')),
    ['other', 'setup', 'wildgate-garden-copies'],
  );
  const [{ image, args }] = once[2]!.spec.template.spec.containers;
  t.strictSame(
    [image, ...args],
    [
      'example.com/wildgate:1',
      'each-controller',
      '/services/apiexport/home/garden',
      '--server=https://gateway.example:8443',
      `--when=plants.${GROUP}`,
      '--max=5',
    ],
  );
  t.equal(each(objects.toReversed()).text, each(objects).text);
});

t.test("a Job runs once, and keeps its rights on home's webhook configurations", async (t) => {
  const patching = rule('admissionregistration.k8s.io', 'validatingwebhookconfigurations', ['patch']);
  const { find } = each([
    ...running(deployment()),
    hookJob('setup', 'post-install'),
    clusterRole('setup', [patching]),
    boundTo('setup', { ...ACCOUNT, name: 'setup' }),
  ]);
  t.strictSame(find('ClusterRole', 'wildgate:export:garden:garden:setup')?.rules, [patching]);
  t.strictSame(find('APIExport')?.spec.permissionClaims, []);
});

t.test('what cannot have a copy for each tenant is refused', async (t) => {
  const plain = running(deployment(), service());
  const onCreate = webhook();
  Object.assign(onCreate.webhooks[0]!, { failurePolicy: 'Fail' }).rules[0]!.operations = ['CREATE'];
  const cases: [object[], Partial<PublishSettings>, RegExp][] = [
    [running({ ...deployment(), kind: 'DaemonSet' }), {}, /DaemonSet garden\/gardener cannot have a copy/],
    [
      running(deployment({ volumes: [{ name: 'a', persistentVolumeClaim: { claimName: 'a' } }] })),
      {},
      /would share its Pers/,
    ],
    [running(deployment({ hostNetwork: true })), {}, /Turn off hostNetwork/],
    [[...plain, { ...deployment(), metadata: { name: 'b', namespace: 'shed' } }], {}, /are in garden and shed/],
    [running(deployment(), webhook()), {}, /calls the Service garden\/hooks, but the input has none/],
    [[...plain, crd('Tree', CONVERTED)], KCP, /kcp's conversions name no workspace/],
    [[...plain, onCreate], { when: 'plants' }, /would never start a copy/],
    [plain, { when: 'pods' }, /--when pods does not name one resource/],
    [plain, { webhookUrl: 'https://hooks.example' }, /needs \{workspace\}/],
    [plain, { mode: 'flat', webhookUrl: 'https://__workspace__.example' }, /only with --mode each/],
    [plain, { mode: 'flat', max: 3 }, /need --mode each/],
  ];
  for (const [objects, settings, message] of cases) t.throws(() => each(objects, settings), message);
});
