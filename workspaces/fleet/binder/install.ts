import { crds } from '../../../lib/kube/kcp.ts';
import type { Crd } from '../../../lib/kube/kcp-shapes.ts';
import { pathOf } from '../../../lib/kube/resource.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { Api } from './api.ts';
import { watchCollection } from './collection.ts';
import { apiBindingCrd, apiExportCrd, apiResourceSchemaCrd, endpointSliceCrd } from './crds/apis.ts';
import { formatVersion } from './crds/definition.ts';
import { logicalClusterCrd, workspaceTypeCrd } from './crds/lifecycles.ts';
import type { Inputs } from './inputs.ts';
import { type LoopOptions, type Outcome, reconcileLoop } from './loop.ts';
import { crdKeys } from './metadata.ts';

export const fleetCrds: readonly Crd[] = [
  apiResourceSchemaCrd,
  apiExportCrd,
  apiBindingCrd,
  endpointSliceCrd,
  workspaceTypeCrd,
  logicalClusterCrd,
];

/**
 * Keeps the fleet's own kinds installed in one cluster. Replicas of different releases may do this at the same time,
 * because each only ever creates a CRD or raises its format version.
 */
export function keepInstalled(upstream: Upstream, options: LoopOptions): void {
  const { signal } = options;
  const api = new Api(upstream, signal);
  const installed = watchCollection<Crd>(upstream, crds, { labelSelector: `${crdKeys.purpose}=fleet`, signal });

  async function install(wanted: Crd, inputs: Inputs): Promise<Outcome> {
    const { name } = wanted.metadata;
    const current = inputs.find(installed, name) ?? (await api.find<Crd>(pathOf({ ...crds, name })));
    if (!current) await api.create(crds, wanted);
    else if (current.metadata.labels?.[crdKeys.purpose] !== 'fleet') {
      throw new Error(`${name} was not installed by wildgate, so it is left as it is. Delete it to get wildgate's.`);
    } else if (Number(current.metadata.annotations?.[crdKeys.formatVersion] ?? 0) < formatVersion) {
      await api.update(crds, current, wanted);
    }
    return 'settled';
  }

  for (const wanted of fleetCrds) {
    const subject = { workspace: upstream.name, resource: crds.resource, name: wanted.metadata.name };
    void reconcileLoop(subject, (inputs) => install(wanted, inputs), options);
  }
}
