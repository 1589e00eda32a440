import fc from 'fast-check';
import t from 'tap';
import { render } from '../../../cli/each-controller/render.ts';
import { readTemplate } from '../../../cli/each-controller/template.ts';
import { printObjects } from '../../../cli/publish/print.ts';
import { memberLabelValue, nameInCopy } from '../../../lib/kube/copy-names.ts';
import type { KubeObject } from '../../support/objects.ts';
import { deployment } from '../publish/fixtures.ts';

const templateOf = (text: string) =>
  readTemplate({ metadata: { name: 't', uid: 'u' }, data: { 'objects.yaml': text } }, 'garden');
const own = { 'wildgate.dev/export': 'garden', 'wildgate.dev/member': 'alpha' };

function rendered(object: object): KubeObject {
  const template = templateOf(printObjects([object]));
  return render(template.objects[0]!.object, { template, namespace: 'garden', member: 'alpha', addresses: new Map() });
}

t.test('names and labels fit Kubernetes, and differ between members', async (t) => {
  t.equal(
    nameInCopy('hooks', 'alpha'),
    'hooks-alpha-fb2lrtz81b',
    'gateways and controllers of all releases must agree on it',
  );
  t.not(nameInCopy('api-metrics', 'a'), nameInCopy('api', 'metrics-a'));
  const text = fc.stringMatching(/^[a-z][a-z0-9-]{0,120}$/, { size: 'max' });
  const holds = fc.property(
    text,
    text,
    (name, id) =>
      [nameInCopy(name, id)].every(
        (each) => /^[a-z][a-z0-9-]{0,50}[a-z0-9]$/.test(each) && each !== nameInCopy(name, `${id}x`),
      ) &&
      /^[a-z]([\w-]{0,61}[a-z0-9])?$/.test(memberLabelValue(id)) &&
      memberLabelValue(id) !== memberLabelValue(`${id}x`),
  );
  t.doesNotThrow(() => fc.assert(holds));
});

t.test("a policy admits only the copy's own Pods, and other namespaces as before", async (t) => {
  const outside = { namespaceSelector: {}, podSelector: { matchLabels: { app: 'prometheus' } } };
  const policy = (labels: object) => ({
    podSelector: { matchLabels: { app: 'cache', ...labels } },
    ingress: [{ from: [{ podSelector: { matchLabels: { app: 'gardener', ...labels } } }, outside] }],
  });
  const object = {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'cache' },
    spec: policy({}),
  };
  t.strictSame(rendered(object).spec, policy(own));
});

t.test("a copy's replicas avoid each other, and not other copies", async (t) => {
  const affinity = (labels: object) => ({
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [
        { labelSelector: { matchLabels: { app: 'gardener', ...labels } } },
      ],
    },
  });
  t.strictSame(rendered(deployment({ affinity: affinity({}) })).spec.template.spec.affinity, affinity(own));
});

t.test('a template with other kinds or with nothing is refused', async (t) => {
  t.throws(
    () => templateOf('{apiVersion: v1, kind: Secret, metadata: {name: a}}'),
    /be one of: NetworkPolicy, Service/,
  );
  t.throws(() => templateOf(''), /has no objects/);
});
