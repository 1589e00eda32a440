/** Tells why one of the fleet's objects is being deleted. Only a tenant's own, cascading deletion may cost it data. */
import { crds, orphanFinalizer } from '../../../lib/kube/kcp.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { type GroupVersionResource, pathOf, resourceName } from '../../../lib/kube/resource.ts';
import { hasCode } from '../../../lib/kube/status.ts';
import type { Api } from './api.ts';

/** How many versions of a deleted object are read, at most, to find the first. */
const maxVersions = 100;

/** Whether the object is being deleted only because the CRD of its kind is, or was. */
export async function isDeletedWithCrd(api: Api, resource: GroupVersionResource, object: KubeObject): Promise<boolean> {
  const crd = await api.find<KubeObject>(pathOf({ ...crds, name: resourceName(resource) }));
  if (!crd || crd.metadata.deletionTimestamp) return true;
  // A CRD that is removed by force leaves its objects in etcd, where the next CRD of that name finds them half deleted.
  return (object.metadata.deletionTimestamp ?? '') <= (crd.metadata.creationTimestamp ?? '');
}

/**
 * The propagation policy that a deleted object's owner asked for. The orphan finalizer may be gone before the binder
 * looks, so this reads the object's earlier versions, back to the deletion. `unknown`: etcd no longer has them.
 */
export async function propagationOf(
  api: Api,
  resource: GroupVersionResource,
  object: KubeObject,
): Promise<'orphan' | 'cascade' | 'unknown'> {
  let version: KubeObject | undefined = object;
  for (let read = 0; read < maxVersions; read++) {
    if (version.metadata.finalizers?.includes(orphanFinalizer)) return 'orphan';
    try {
      version = await api.previousVersion(resource, version);
    } catch (error) {
      if (hasCode(error, 410)) return 'unknown';
      throw error;
    }
    if (!version || version.metadata.uid !== object.metadata.uid) return 'unknown';
    if (!version.metadata.deletionTimestamp) return 'cascade';
  }
  return 'unknown';
}

/**
 * kube-controller-manager runs the garbage collector and also creates this account, so its absence shows that neither
 * runs.
 */
const defaultServiceAccount = {
  group: '',
  version: 'v1',
  resource: 'serviceaccounts',
  namespace: 'kube-system',
  name: 'default',
};

/** Whether this is certainly an API server on its own, as in the playground, where nothing removes the orphan finalizer. */
export const lacksGarbageCollector = (api: Api): Promise<boolean> =>
  api.find(pathOf(defaultServiceAccount)).then(
    (account) => account === undefined,
    (error: unknown) => (hasCode(error, 403) ? false : Promise.reject(error)),
  );
