/** The Secrets of multicluster-runtime's kubeconfig provider. Each is a cluster of the Secret's name. */
import type { Live } from '../../../lib/async/live.ts';
import { memoize } from '../../../lib/memo.ts';
import { accessBy, type InventoryState } from './inventory.ts';
import { asInventory, entryIn, followSecrets, type Reading, type Secret, subjectOf, valueOf } from './objects.ts';
import { connectionInKubeconfig } from './untrusted.ts';

export function followMulticlusterRuntime(reading: Reading): Live<InventoryState> {
  const { settings } = reading;
  const { secretLabel = 'sigs.k8s.io/multicluster-runtime-kubeconfig', secretKey = 'kubeconfig', plugins } = settings;
  const entryOf = memoize((secret: Secret) =>
    entryIn(
      settings,
      secret.metadata,
      accessBy(() => connectionInKubeconfig(subjectOf('Secret', secret), valueOf(secret, secretKey), plugins)),
    ),
  );
  return asInventory(followSecrets(reading, `${secretLabel}=true`), (secret) =>
    secret.metadata.deletionTimestamp ? undefined : entryOf(secret),
  );
}
