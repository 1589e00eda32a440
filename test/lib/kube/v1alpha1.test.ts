import t from 'tap';
import { accept } from '../../../lib/kube/accepting.ts';
import type { APIExport, PermissionClaim } from '../../../lib/kube/kcp-shapes.ts';
import { answersOf, withV1alpha2Spec } from '../../../lib/kube/v1alpha1.ts';

const metadata = { name: 'ferns' };
const claiming = (claim: Partial<PermissionClaim>): APIExport =>
  withV1alpha2Spec({ metadata, spec: { permissionClaims: [{ resource: 'secrets', ...claim }] } });

t.test("a schema's name gives its resource", async (t) => {
  const latestResourceSchemas = ['v1.ferns.example.com', 'today.pods.core', 'v2.ferns.example.com', 'ferns'];
  t.strictSame(withV1alpha2Spec({ metadata, spec: { latestResourceSchemas } }).spec?.resources, [
    { group: 'example.com', name: 'ferns', schema: 'v1.ferns.example.com' },
    { group: '', name: 'pods', schema: 'today.pods.core' },
  ]);
});

t.test('only a claim in the shape of v1alpha1 gets every verb and object', async (t) => {
  const [resource, selector] = ['secrets', { matchLabels: { team: 'ours' } }];
  const permissionClaims = [
    { resource, all: true },
    { resource, all: true, verbs: ['get'], selector },
    { resource, all: false },
    { resource },
  ];
  t.strictSame(answersOf({ metadata, spec: { permissionClaims } }), [
    { resource, verbs: ['*'], selector: { matchAll: true } },
    { resource, verbs: ['get'], selector },
    { resource, all: false },
    { resource },
  ]);
});

t.test("accepting again follows the export's resourceSelector, and keeps a tenant's own", async (t) => {
  const options = { path: 'home', taken: [] };
  const { binding } = accept(claiming({ resourceSelector: [{ name: 'a' }] }), { ...options, current: undefined });
  const stored = [{ resource: 'secrets', resourceSelector: [{ name: 'a' }], state: 'Accepted' }];
  t.strictSame(binding.spec.permissionClaims, stored, 'without its resourceSelector it would grant nothing');
  t.notOk(accept(claiming({ resourceSelector: [{ name: 'a' }] }), { ...options, current: binding }).isChanged);
  const again = accept(claiming({ all: true }), { ...options, current: binding });
  t.strictSame([again.accepted, again.kept], [['secrets'], []]);
  t.equal(again.binding.spec.permissionClaims?.[0]?.resourceSelector, undefined);

  const resourceSelector = [{ namespace: 'garden' }];
  const narrowed = {
    ...again.binding,
    spec: { permissionClaims: [{ resource: 'secrets', resourceSelector, state: 'Accepted' }] },
  };
  const last = accept(claiming({ all: true }), { ...options, current: narrowed });
  t.strictSame([last.isChanged, last.kept], [false, ['secrets stays limited to the objects [garden/*]']]);
});
