import t from 'tap';
import type { BindClient } from '../../../cli/bind/client.ts';
import { exportRefusalTest } from '../../../cli/bind/refusal.ts';
import type { APIBinding } from '../../../lib/kube/kcp-shapes.ts';

const binding = {
  metadata: { name: 'widgets', uid: '1' },
  spec: { reference: { export: { name: 'widgets' } } },
} as APIBinding;
const copy = { name: 'copy', labels: { 'wildgate.dev/export': 'widgets' }, ownerReferences: [{ uid: '1' }] };
const objects: Record<string, object[]> = {
  validatingwebhookconfigurations: [
    { metadata: copy, webhooks: [{ name: 'provider' }, { name: 'both' }] },
    { metadata: { name: 'own' }, webhooks: [{ name: 'guard' }, { name: 'both' }] },
  ],
  validatingadmissionpolicies: [{ metadata: copy }, { metadata: { name: 'own' } }],
};
const tenant = { list: async ({ resource }: { resource: string }) => objects[resource] } as Pick<BindClient, 'list'>;

const cases: [message: string, onFleet: boolean, onKcp: boolean][] = [
  ['admission webhook "provider" denied the request: no', true, true],
  ['Internal error occurred: failed calling webhook "provider": refused', true, true],
  [`widgets "a" is forbidden: ValidatingAdmissionPolicy 'copy' with binding 'copy' denied request: no`, true, true],
  ['conversion webhook for example.com/v1, Kind=Widget failed: refused', true, true],
  ['admission webhook "elsewhere" denied the request: no', false, true],
  ['admission webhook "guard" denied the request: ask admission webhook "provider"', false, false],
  ['admission webhook "both" denied the request: no', false, false],
  [`widgets "a" is forbidden: ValidatingAdmissionPolicy 'own' with binding 'copy' denied request: no`, false, false],
  ['widgets "webhook-cert" is forbidden: User "a" cannot delete resource "widgets"', false, false],
];

const onFleet = await exportRefusalTest(tenant, binding, { onKcp: false, isProvider: false });
const onKcp = await exportRefusalTest(tenant, binding, { onKcp: true, isProvider: false });
for (const [message, ...expected] of cases)
  t.strictSame([onFleet(new Error(message)), onKcp(new Error(message))], expected, message);
