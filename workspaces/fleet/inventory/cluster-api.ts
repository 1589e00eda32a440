/** Cluster API: the Secret `<cluster>-kubeconfig`, with the labels of its Cluster. */
import { combine, type Live } from '../../../lib/async/live.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { memoize } from '../../../lib/memo.ts';
import { accessBy, type Entry, type InventoryState } from './inventory.ts';
import { entryIn, followAnyVersion, followSecrets, type Reading, type Secret, subjectOf, valueOf } from './objects.ts';
import { connectionInKubeconfig } from './untrusted.ts';

interface Cluster extends KubeObject {
  status?: { conditions?: { type: string; status: string }[] };
}

const nameLabel = 'cluster.x-k8s.io/cluster-name';
const clusterResource = { group: 'cluster.x-k8s.io', resource: 'clusters' };

const clusterOf = ({ metadata }: Secret): string => metadata.labels?.[nameLabel] ?? '';
/** The cluster's CA keys and its machines' bootstrap data have the label too. They are not kept. */
const isKubeconfig = (secret: Secret): boolean => secret.metadata.name === `${clusterOf(secret)}-kubeconfig`;

/** The Secret exists minutes before the API server does. */
const isProvisioning = (cluster?: Cluster): boolean =>
  cluster?.status?.conditions?.some(({ type, status }) => type === 'ControlPlaneInitialized' && status !== 'True') ??
  false;

export function followClusterApi(reading: Reading): Live<InventoryState> {
  const { settings } = reading;
  const secrets = followSecrets(reading, nameLabel, (secret) =>
    isKubeconfig(secret) ? secret : { metadata: secret.metadata },
  );
  const clusters = followAnyVersion<Cluster>(
    reading,
    clusterResource,
    ['v1beta2', 'v1beta1'],
    ({ metadata, status }) => ({
      metadata,
      status: { conditions: status?.conditions },
    }),
  );
  const accessOf = memoize((secret: Secret) =>
    accessBy(() => connectionInKubeconfig(subjectOf('Secret', secret), valueOf(secret, 'value'), settings.plugins)),
  );

  return combine([secrets, clusters], () => {
    const failure = secrets.value.failure ?? clusters.value.failure;
    if (failure || !secrets.value.objects || !clusters.value.objects) return { failure };
    const byName = new Map(clusters.value.objects.map((cluster) => [cluster.metadata.name, cluster]));
    const entryOf = (secret: Secret): Entry => {
      const name = clusterOf(secret);
      const cluster = byName.get(name);
      const labels = { ...secret.metadata.labels, ...cluster?.metadata.labels };
      const problem = `The control plane of Cluster ${settings.namespace}/${name} is not initialized yet.`;
      return entryIn(
        settings,
        { name, labels, lacksSome: !cluster },
        isProvisioning(cluster) ? { problem } : accessOf(secret),
      );
    };
    return { entries: secrets.value.objects.filter(isKubeconfig).map(entryOf) };
  });
}
