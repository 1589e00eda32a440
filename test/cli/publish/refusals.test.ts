import t from 'tap';
import { crd, deployment, KCP, published, version } from './fixtures.ts';

t.test('an upgrade that would lose data is refused', async (t) => {
  const release = (...versions: object[]) => [crd('Plant', { versions })];
  const first = published(release(version('v1')));
  const second = published(release(version('v1', false), version('v2')), {}, first.text);
  const cases: [object[], string, RegExp][] = [
    [release(version('v2')), first.text, /plants.garden.example.com would drop the stored version v1\./],
    [release(version('v1', true, {})), first.text, /would drop the field spec.height\./],
    [release(version('v2')), second.text, /the version v1, in which older objects may still be stored/],
    [[crd('Tree')], first.text, /plants.garden.example.com would no longer be exported/],
    [[crd('Plant', { scope: 'Cluster' })], first.text, /changes its scope or its kind/],
    [release(version('v1')), '', /--previous has no APIExport garden/],
  ];
  for (const [objects, previous, message] of cases) t.throws(() => published(objects, {}, previous), message);
  t.strictSame(
    published(release(version('v2')), { allowLoss: true }, first.text).find('APIResourceSchema')?.metadata.annotations,
    {
      'wildgate.dev/may-drop-data-of': first.find('APIResourceSchema')?.metadata.name,
    },
  );
});

t.test('a dropped version is allowed by an annotation, which a rerun keeps', async (t) => {
  const first = published([crd('Plant', { versions: [version('v1', false), version('v2')] })]);
  const release = [crd('Plant', { versions: [version('v2')] })];
  const second = published(release, { allowLoss: true }, first.text);
  t.strictSame(second.find('APIResourceSchema')?.metadata.annotations, {
    'wildgate.dev/may-drop-data-of': first.find('APIResourceSchema')?.metadata.name,
  });
  t.equal(published(release, {}, second.text).text, second.text);
});

t.test('without --previous, a note says where nothing holds back a loss', async (t) => {
  const [plant, climate] = [crd('Plant'), crd('Climate', { scope: 'Cluster' })];
  const runs = [
    published([plant]),
    published([plant], KCP),
    published([plant, climate]),
    published([climate], {}, published([climate]).text),
  ];
  t.strictSame(
    runs.map(({ notes }) => /drops data of (.*?)\. .*--previous/.exec(notes.join('\n'))?.[1]),
    [undefined, 'any kind on kcp', 'climates.garden.example.com in home', undefined],
  );
});

t.test('a manifest that cannot be published is refused with the cause', async (t) => {
  const configMap = (metadata: object, data = {}) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
  const cases: [object[], RegExp][] = [
    [[], /^The input has no objects/],
    [
      [configMap({ name: 'a' })],
      /^in.yaml, document 1 \(line 2\): ConfigMap a has no namespace. Name the operator's with --namespace/,
    ],
    [[configMap({ namespace: 'a' })], /has no metadata.name/],
    [[configMap({ name: 'a', namespace: 'x--y' })], /for a tenant's/],
    [
      [configMap({ name: 'a', namespace: 'b' }), configMap({ name: 'a', namespace: 'b' }, { c: 'd' })],
      /document 2 .* differs from the one in in.yaml, document 1/,
    ],
    [[{ ...crd('Plant'), apiVersion: 'apiextensions.k8s.io/v1beta1' }], /stopped serving in 1.22/],
    [[crd('Plant', { versions: [version('v1', false)] })], /spec.versions: exactly one must have storage: true/],
    [[crd('Plant.')], /spec.names.plural: expected ASCII letters/],
    [[deployment({ containers: 'main' })], /spec.template.spec.containers: expected array, received string/],
    [published([crd('Plant')]).home, /is published already/],
  ];
  for (const [objects, message] of cases) t.throws(() => published(objects), { name: 'SettingsError', message });
  t.equal(
    published([configMap({ name: 'a' })], { namespace: 'garden' }).find('ConfigMap')?.metadata.namespace,
    'garden',
  );
});
