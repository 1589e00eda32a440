import t from 'tap';
import { accept } from '../../../lib/kube/accepting.ts';
import type { AcceptableClaim, APIBinding, PermissionClaim } from '../../../lib/kube/kcp-shapes.ts';

const exportOf = (permissionClaims: PermissionClaim[]) => ({ metadata: { name: 'op' }, spec: { permissionClaims } });
const pods = { resource: 'pods', verbs: ['get', 'list'] };
const morePods = { resource: 'pods', verbs: ['get', 'list', 'delete'] };
const eviction = { resource: 'pods/eviction', verbs: ['create'] };
const status = { resource: 'pods/status', verbs: ['get', 'patch'] };
const exec = { resource: 'pods/exec', verbs: ['get', 'create'] };
const ours = { matchLabels: { team: 'ours' } };
const answer = (claim: PermissionClaim, more?: Partial<AcceptableClaim>) => ({
  ...claim,
  state: 'Accepted',
  selector: { matchAll: true },
  ...more,
});
const stored = (binding: APIBinding): APIBinding => JSON.parse(JSON.stringify(binding));
const first = stored(accept(exportOf([pods]), { path: 'home', current: undefined, taken: [] }).binding);

/** The tenant is bound under a claim on `pods`, changes its answers to `own`, and the export then claims `next`. */
const cases: [says: string, own: object[], next: PermissionClaim[], answers: object[], kept: string[]][] = [
  [
    'an untouched answer follows the export',
    [answer(pods)],
    [morePods, eviction],
    [answer(morePods), answer(eviction)],
    [],
  ],
  ['and goes with its claim', [answer(pods)], [], [], []],
  [
    'a rejection stays, and covers a new subresource',
    [answer(pods, { state: 'Rejected' })],
    [morePods, eviction],
    [answer(morePods, { state: 'Rejected' }), answer(eviction, { state: 'Rejected' })],
    ['pods stays rejected', 'pods/eviction stays rejected'],
  ],
  [
    'so does a selector',
    [answer(pods, { selector: ours })],
    [morePods, eviction],
    [answer(morePods, { selector: ours }), answer(eviction, { selector: ours })],
    ['pods stays limited to the labels team=ours', 'pods/eviction stays limited to the labels team=ours'],
  ],
  [
    'and so do names',
    [answer(pods, { resourceNames: ['web'] })],
    [pods, status],
    [answer(pods, { resourceNames: ['web'] }), answer(status, { verbs: ['get'], resourceNames: ['web'] })],
    ['pods stays limited to the names [web]', 'pods/status stays limited to the verbs [get] and the names [web]'],
  ],
  [
    'fewer verbs stay',
    [answer(pods, { verbs: ['get'] })],
    [morePods],
    [answer(pods, { verbs: ['get'] })],
    ['pods stays limited to the verbs [get]'],
  ],
  [
    'and leave unanswered a new subresource that needs others, or that `get` would connect to',
    [answer(pods, { verbs: ['get'] })],
    [pods, eviction, exec],
    [answer(pods, { verbs: ['get'] })],
    ['pods stays limited to the verbs [get]', 'pods/eviction stays unanswered', 'pods/exec stays unanswered'],
  ],
  [
    'a deleted answer stays deleted',
    [],
    [pods, eviction],
    [],
    ['pods stays unanswered', 'pods/eviction stays unanswered'],
  ],
  [
    'a rejection outlasts its claim',
    [answer(pods, { state: 'Rejected' })],
    [],
    [answer(pods, { state: 'Rejected' })],
    [],
  ],
  [
    'and a change of identity',
    [answer(pods, { state: 'Rejected' })],
    [{ ...pods, identityHash: 'new' }],
    [answer(pods, { state: 'Rejected', identityHash: 'new' })],
    ['pods stays rejected'],
  ],
];

for (const [says, own, next, answers, kept] of cases) {
  await t.test(says, async (t) => {
    const current = { ...first, spec: { ...first.spec, permissionClaims: own as AcceptableClaim[] } };
    const result = accept(exportOf(next), { path: 'home', current, taken: ['op'] });
    t.strictSame([stored(result.binding).spec.permissionClaims, result.kept], [answers, kept]);
    const again = accept(exportOf(next), { path: 'home', current: stored(result.binding), taken: ['op'] });
    t.same([again.isChanged, again.accepted, again.kept], [false, [], kept], 'a second run changes nothing');
    const overwritten = accept(exportOf(next), { path: 'home', current, taken: ['op'], overwrite: true });
    t.strictSame(
      stored(overwritten.binding).spec.permissionClaims,
      next.map((claim) => answer(claim)),
    );
  });
}

await t.test('a new binding takes another name if that of the export is taken', async (t) => {
  t.equal(first.metadata.name, 'op');
  t.match(
    accept(exportOf([]), { path: 'home', current: undefined, taken: ['op'] }).binding.metadata.name,
    /^op-[0-9a-f]{8}$/,
  );
});
