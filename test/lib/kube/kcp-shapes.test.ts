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
