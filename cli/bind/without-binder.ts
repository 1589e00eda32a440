/** Does for a deleted binding what a fleet's binder would. docs/bind.md has the same steps for kubectl. */
import { apiBindings, crds, orphanFinalizer } from '../../lib/kube/kcp.ts';
import type { APIBinding } from '../../lib/kube/kcp-shapes.ts';
import { exportLabel } from '../../lib/kube/published.ts';
import { Api } from '../../workspaces/fleet/binder/api.ts';
import { lacksGarbageCollector } from '../../workspaces/fleet/binder/deletion.ts';
import { bindingFinalizer } from '../../workspaces/fleet/binder/metadata.ts';
import { boundCrds } from './bound-kinds.ts';
import type { BindClient } from './client.ts';

const admissionResources = [
  'mutatingwebhookconfigurations',
  'validatingwebhookconfigurations',
  'validatingadmissionpolicybindings',
  'validatingadmissionpolicies',
].map((resource) => ({ group: 'admissionregistration.k8s.io', version: 'v1', resource }));

/** Deletes the webhooks and policies that the binder made for the binding. A provider's own have no such owner. */
export async function removeAdmission(tenant: BindClient, { metadata, spec }: APIBinding): Promise<void> {
  const labelSelector = `${exportLabel}=${spec.reference?.export?.name}`;
  for (const resource of admissionResources) {
    for (const object of await tenant.listMetadata(resource, { labelSelector }))
      if (object.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid))
        await tenant.delete(resource, object);
  }
}

/** Deletes the binding's CRDs, and says whether they are gone. */
export async function deleteCrds(tenant: BindClient, binding: APIBinding): Promise<boolean> {
  const remaining = await boundCrds(tenant, binding);
  for (const crd of remaining) {
    // The API server must read the objects to delete them, and the webhook's relay is the gateway.
    if (crd.spec.conversion?.strategy === 'Webhook') {
      const body = { metadata: { uid: crd.metadata.uid }, spec: { conversion: { strategy: 'None', webhook: null } } };
      await tenant.write('PATCH', { ...crds, name: crd.metadata.name }, body);
    }
    if (!crd.metadata.deletionTimestamp) await tenant.delete(crds, crd);
  }
  return remaining.length === 0;
}

/** Removes the binder's finalizer, and the orphan finalizer where no garbage collector would. */
export async function release(tenant: BindClient, binding: APIBinding): Promise<void> {
  const isOrphaned =
    binding.metadata.finalizers?.includes(orphanFinalizer) &&
    (await lacksGarbageCollector(new Api(tenant.workspace.upstream, tenant.signal)));
  await tenant.removeFinalizers(apiBindings, binding, [bindingFinalizer, ...(isOrphaned ? [orphanFinalizer] : [])]);
}
