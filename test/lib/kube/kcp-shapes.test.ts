import t from 'tap';
import { shapes } from '../../../lib/kube/kcp-shapes.ts';

const binding = (claim: object) => ({
  metadata: { name: 'widgets' },
  spec: { reference: { export: { name: 'widgets' } }, permissionClaims: [{ resource: 'secrets', ...claim }] },
});

t.test('a binding whose fields have other types than a grant reads them as does not count', async (t) => {
  const claims = [
    { verbs: ['get'], selector: { matchLabels: { a: 'b' } } },
    { verbs: {} },
    { verbs: 'get,list' },
    { selector: { matchLabels: { a: {} } } },
    { selector: { matchExpressions: [{ key: 'a', operator: 'In', values: 'b' }] } },
  ];
  t.same(
    claims.map((claim) => shapes.apiBinding.safeParse(binding(claim)).success),
    [true, false, false, false, false],
  );
});

t.test('a field that is only typed may be missing or hold anything', async (t) => {
  const spec = { group: 'example.com', names: { plural: 'widgets', kind: 'Widget' }, versions: [{ name: 'v1' }] };
  const schemas = [spec, { ...spec, scope: 1, conversion: null }, { ...spec, versions: [{ name: 'v1', served: 'a' }] }];
  t.strictSame(
    schemas.map((spec) => shapes.apiResourceSchema.safeParse({ metadata: { name: 'a' }, spec }).success),
    [true, true, true],
  );
  t.equal(shapes.apiBinding.safeParse({ ...binding({ state: 1 }), status: { conditions: null } }).success, true);
});
