import t from 'tap';
import { describeResource } from '../../../cli/doctor/flat-fields.ts';
import type { Schema } from '../../../cli/doctor/schema.ts';
import type { FlatConfig } from '../../../views/flat/config.ts';
import { compileRules } from '../../../views/flat/rules.ts';

const text = { type: 'string' };
const object = (properties: Record<string, Schema>): Schema => ({ type: 'object', properties });
const list = (items: Schema): Schema => ({ type: 'array', items });

function describe(resource: string, spec: Record<string, Schema>, config: FlatConfig = {}, namespaced = true) {
  const kind = { group: 'cert-manager.io', version: 'v1', resource, kind: 'Any', singular: 'any', namespaced };
  const scope = {
    rules: compileRules(config),
    home: 'home',
    isMember: () => true,
    isKnown: () => true,
    lifecycle: false,
    isExported: () => false,
    kindOf: () => undefined,
  };
  const schema = object({ metadata: object({ namespace: text }), spec: object(spec) });
  return describeResource({ ...kind, verbs: [], subresources: [] }, [schema], scope);
}

const paths = (fields: { path: string }[]) => fields.map(({ path }) => path);
const issuerRef = object({ kind: text, name: text });

t.test('fields are sorted into translated, undeclared and of no concern', async (t) => {
  const { translated, undeclared, freeForm } = describe('certificates', {
    targets: list(object({ namespace: text, name: text })),
    watchedNamespaces: list(text),
    namespaceSelector: object({}),
    matchLabels: object({ namespace: object({}) }),
    issuerRef,
    secretRef: object({ name: text }),
    ownerRef: object({ kind: text, name: text, namespace: text }),
    values: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  });
  t.same(paths(translated), ['spec.targets[].namespace', 'spec.ownerRef.namespace']);
  t.same(paths(undeclared), ['spec.watchedNamespaces[]', 'spec.namespaceSelector', 'spec.issuerRef.name']);
  t.same(freeForm, ['spec.values']);
});

t.test('a profile declares some fields and has others ignored', async (t) => {
  const config = { profiles: ['cert-manager'] };
  t.strictSame(describe('certificates', { issuerRef }, config).translated, [
    { path: 'spec.issuerRef.name', as: 'declared as a cluster-scoped name in home, when kind is ClusterIssuer' },
  ]);
  const { translated, undeclared } = describe('issuers', { vault: object({ namespace: text }) }, config);
  t.same([translated, undeclared], [[], []]);
});

t.test('a selector that is declared as ignored is not listed again', async (t) => {
  const references = {
    'orders.cert-manager.io': [{ path: 'spec.namespaceSelector', type: 'namespace', resolve: 'ignore' }],
  } as const;
  t.same(describe('orders', { namespaceSelector: object({}) }, { references }).undeclared, []);
});

t.test('nothing is translated in a kind that comes from home alone', async (t) => {
  const { servedFrom, translated } = describe('clusterissuers', { namespace: text }, {}, false);
  t.same([servedFrom, translated], ['home', []]);
});
