import fc from 'fast-check';
import t from 'tap';
import { kindNamed, read, scopeWith, send, writeLine } from './fixtures.ts';
import { toProtobuf } from './protobuf-schema.ts';

const scope = scopeWith({ serviceNames: true, namespaceLabels: ['site'], profiles: ['helm'] });

/** `@` stands where the flat view shows the member's prefix and the member stores nothing. */
const filled = (object: unknown, prefix: string) => JSON.parse(JSON.stringify(object).replaceAll('@', prefix));

const labels = { site: '@shop', app: 'shop' };
const selector = {
  matchLabels: labels,
  matchExpressions: [
    { key: 'site', operator: 'In', values: ['@shop', '@till'] },
    { key: 'app', operator: 'In', values: ['shop'] },
  ],
};
const container = {
  name: 'web',
  command: ['wait-for', 'db.@shop.svc:5432'],
  args: ['--peers=$(POD).db.@shop.svc.cluster.local,*.@till.svc', '--api=https://kubernetes.default.svc'],
  env: [{ name: 'DB', value: 'postgres://db.@shop.svc/orders' }],
};
const term = {
  labelSelector: selector,
  namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': '@shop' } },
};
const spec = {
  containers: [container],
  affinity: {
    podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] },
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ podAffinityTerm: term }] },
  },
  initContainers: [container],
  topologySpreadConstraints: [{ labelSelector: selector }],
};
const template = { metadata: { labels }, spec };
const workload = { metadata: { labels }, spec: { selector, template } };
const peer = { podSelector: selector, namespaceSelector: selector };

const cases: Record<string, object> = {
  configmaps: {
    metadata: { annotations: { 'meta.helm.sh/release-namespace': '@shop' } },
    data: { 'app.ini': 'db = db.@shop.svc\nfile = orders.svc\nother = a.b.svcs' },
  },
  cronjobs: { spec: { jobTemplate: workload } },
  daemonsets: workload,
  deployments: workload,
  jobs: workload,
  networkpolicies: { spec: { podSelector: selector, ingress: [{ from: [peer] }], egress: [{ to: [peer] }] } },
  poddisruptionbudgets: { spec: { selector } },
  pods: template,
  podtemplates: { template },
  replicasets: workload,
  replicationcontrollers: { spec: { selector: labels, template } },
  services: { spec: { selector: labels, externalName: 'db.@shop.svc.cluster.local' } },
  statefulsets: { spec: { selector, template, volumeClaimTemplates: [{ metadata: { labels } }] } },
  namespaces: { metadata: { name: '@x', labels: { 'kubernetes.io/metadata.name': '@x', ...labels } } },
  widgets: { spec: { selector, template, workers: [{ podTemplate: template }], host: 'db.shop.svc' } },
};

for (const [name, object] of Object.entries(cases)) {
  await t.test(`${name} read back as they were written`, async (t) => {
    const [flat, stored] = [filled(object, 'alpha--'), filled(object, '')];
    t.strictSame(read(name, 'alpha', stored, scope), flat);
    t.strictSame(send(writeLine(name), flat, { scope }).json(), stored);
    const patch = writeLine(name, 'alpha', 'PATCH');
    t.strictSame(send(patch, flat, { scope, type: 'strategicPatch' }).json(), stored);
    const additions = (whole: object) =>
      Object.entries(whole).map(([key, value]) => ({ op: 'add', path: `/${key}`, value }));
    t.strictSame(send(patch, additions(flat), { scope, type: 'jsonPatch' }).json(), additions(stored));
    if (name === 'widgets') return;
    const { kind } = kindNamed(name);
    t.same(send(writeLine(name), toProtobuf(kind, flat), { scope, type: 'protobuf' }).bytes, toProtobuf(kind, stored));
  });
}

await t.test('nothing is translated unless the settings ask, and never in home', async (t) => {
  const stored = filled(workload, '');
  t.strictSame(read('deployments', 'alpha', stored), stored);
  t.strictSame(read('deployments', 'home', stored, scope), stored);
});

await t.test("another member's Service or label is refused", async (t) => {
  for (const object of [{ data: { url: 'db.beta--shop.svc' } }, { metadata: { labels: { site: 'beta--shop' } } }])
    t.throws(() => send(writeLine('configmaps'), object, { scope }), { code: 422, message: /in another workspace/ });
});

await t.test('writing back what was read changes no text', async (t) => {
  const pieces = fc.constantFrom(
    '.',
    '.svc',
    'kubernetes',
    'default',
    'alpha--',
    'beta--',
    'db',
    '-',
    ' ',
    '.default.svc',
  );
  fc.assert(
    fc.property(fc.array(pieces, { maxLength: 10 }), (parts) => {
      const stored = { data: { text: parts.join('') } };
      const written = send(writeLine('configmaps'), read('configmaps', 'alpha', stored, scope), { scope }).json();
      return JSON.stringify(written) === JSON.stringify(stored);
    }),
    { seed: 16, numRuns: 5000 },
  );
  t.pass();
});

await t.test('a label selector finds what the label reads as', async (t) => {
  const list = (path: string, selector: string) => {
    const { to, url } = send(`GET /api/v1${path}/pods?labelSelector=${encodeURIComponent(selector)}`, undefined, {
      scope,
    });
    return `${to} ${url.split('?')[1] ?? ''}`.trim();
  };
  const inAlpha = '/namespaces/alpha--x';
  t.equal(list(inAlpha, 'site=alpha--shop,app=a'), 'alpha labelSelector=site=shop,app=a');
  t.equal(list(inAlpha, 'site in (alpha--shop,beta--till)'), 'alpha labelSelector=site=shop');
  t.equal(list(inAlpha, 'site=shop').split(' ')[0], 'none');
  t.equal(list(inAlpha, 'site!=beta--shop'), 'alpha');
  t.equal(list('/namespaces/x', 'site=alpha--shop'), 'home labelSelector=site=alpha--shop');
  t.equal(list('', 'site=alpha--shop'), 'all both labelSelector=site in (shop,alpha--shop)');
  t.throws(() => list('', 'site!=alpha--shop'), { code: 400, message: /cannot apply it exactly/ });
});
