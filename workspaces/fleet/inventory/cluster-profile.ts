/** SIG Multicluster's ClusterProfiles. A profile has the address, and the config has the plugin that logs in. */
import type { InventorySettings } from '../../../config/inventory.ts';
import type { Live } from '../../../lib/async/live.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { memoize } from '../../../lib/memo.ts';
import type { Connection } from '../../../upstream/connection.ts';
import { checkShape, clusterSchema, userSchema } from '../../../upstream/kubeconfig-document.ts';
import { accessBy, type InventoryState } from './inventory.ts';
import { asInventory, entryIn, followAnyVersion, type Reading, subjectOf } from './objects.ts';
import { untrustedConnection } from './untrusted.ts';

interface ClusterProfile extends KubeObject {
  /** `credentialProviders` is the older name. `properties` come from the cluster itself, and never become labels. */
  status?: Partial<Record<'accessProviders' | 'credentialProviders', { name: string; cluster?: unknown }[]>>;
}

const profiles = { group: 'multicluster.x-k8s.io', resource: 'clusterprofiles' };

export function followClusterProfiles(reading: Reading): Live<InventoryState> {
  const { settings } = reading;
  const entryOf = (profile: ClusterProfile) =>
    entryIn(
      settings,
      profile.metadata,
      accessBy(() => connectionOf(profile, settings)),
    );
  return asInventory(followAnyVersion<ClusterProfile>(reading, profiles, ['v1alpha2', 'v1alpha1']), memoize(entryOf));
}

function connectionOf(profile: ClusterProfile, { providers = [] }: InventorySettings): Connection {
  const subject = subjectOf('ClusterProfile', profile);
  const offered = [...(profile.status?.accessProviders ?? []), ...(profile.status?.credentialProviders ?? [])];
  for (const { name, execConfig: exec } of providers) {
    const offer = offered.find((provider) => provider.name === name);
    if (!offer) continue;
    const cluster = checkShape(clusterSchema, offer.cluster ?? {}, `The cluster in ${subject}`);
    return untrustedConnection(subject, { ...cluster, ...userSchema.parse({ exec }) }, (plugin) => plugin);
  }
  const wanted = providers.map(({ name }) => name).join(' or ');
  throw new Error(`${subject} has no access provider called ${wanted} in its status.`);
}
