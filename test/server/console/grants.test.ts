import t from 'tap';
import type { AcceptableClaim, APIBinding, APIExport } from '../../../lib/kube/kcp-shapes.ts';
import { grantOf, offersOf } from '../../../server/console/data/grants.ts';
import { exportBaseline, exportGrant } from '../../../workspaces/grants/export.ts';

/** The extent, the rules and the reason, of a claim on Secrets and a binding's answer to it. */
function shown(claimed: string[], answer: Partial<AcceptableClaim> | undefined, isKcp = false): string {
  const metadata = { name: 'widgets' };
  const apiExport: APIExport = { metadata, spec: { permissionClaims: [{ resource: 'secrets', verbs: claimed }] } };
  const accepted = { resource: 'secrets', verbs: claimed, state: 'Accepted', selector: { matchAll: true } };
  const binding: APIBinding = { metadata, spec: { permissionClaims: answer && [{ ...accepted, ...answer }] } };
  const [offer] = offersOf(exportBaseline(apiExport, []));
  const { extent, rules, why, unknownVerbs } = grantOf(offer!, exportGrant(apiExport, binding), [binding], isKcp);
  const parts = [extent, ...rules.map(({ verbs, limits }) => [...verbs, ...limits].join(' ')), why, ...unknownVerbs];
  return parts.filter(Boolean).join(' | ');
}

await t.test('the effective grant of a claim', async (t) => {
  const cases: [string, string][] = [
    [shown(['*'], {}), 'full | all verbs'],
    [shown(['get', 'list'], { verbs: ['*'] }), 'full | get list'],
    [shown(['get', 'list'], { verbs: ['get', 'lsit'] }), 'part | get | Not granted: list. | lsit'],
    [shown(['*'], { selector: { matchLabels: { a: 'b' } } }), 'part | all verbs labelled a=b'],
    [shown(['get'], { resourceNames: ['tls'] }), 'part | get named tls'],
    [shown(['*'], undefined), 'none | The binding does not answer the claim.'],
    [shown(['*'], { state: 'Rejected' }), 'none | The binding rejects the claim.'],
    [
      shown(['*'], { verbs: ['all'] }),
      'none | The binding accepts the claim, but with no claimed verb, no matching object, or another identity. | all',
    ],
    [shown(['*'], {}, true), 'full | all verbs'],
    [shown(['get', 'list'], {}, true), 'full | get list'],
    [
      shown(['*'], { verbs: ['get', 'list'] }, true),
      'part | list | kcp refuses get: the export and the binding must both name a verb, or both say *.',
    ],
  ];
  for (const [actual, expected] of cases) t.equal(actual, expected);
});
