// One client for every cluster.
import * as k8s from '@kubernetes/client-node';
import { asMerge, config, ignoreNotFound, type Key } from '../control-loop.ts';
import { finalizer, type Resource, type Type } from './api.ts';

export const core = config.makeApiClient(k8s.CoreV1Api);
export const rbac = config.makeApiClient(k8s.RbacAuthorizationV1Api);
export const custom = config.makeApiClient(k8s.CustomObjectsApi);

/** Returns undefined only if the object's own cluster answered 404. While that cluster is down, this throws. */
export function read<T extends Resource>(type: Type, { namespace, name }: Key): Promise<T | undefined> {
  const reading = namespace
    ? custom.getNamespacedCustomObject({ ...type, namespace, name })
    : custom.getClusterCustomObject({ ...type, name });
  return reading.catch(ignoreNotFound);
}

/** Throws if the list may be partial: with `--skip-unavailable`, it omits a cluster that is down, with a warning. */
export async function listComplete<T extends Resource>(type: Type, labelSelector?: string): Promise<T[]> {
  const answer = await custom.listClusterCustomObjectWithHttpInfo({ ...type, labelSelector });
  const { warning } = answer.headers;
  if (warning) throw new Error(`The list of ${type.plural} may be incomplete: ${warning}`);
  return (answer.data as { items: T[] }).items;
}

/** A merge patch that fails if the object has changed since it was read. */
export function update<T extends Resource>(type: Type, object: T, patch: Partial<Record<keyof T, object>>): Promise<T> {
  const { namespace, name, resourceVersion } = object.metadata;
  const call = { ...type, name, body: { ...patch, metadata: { ...patch.metadata, resourceVersion } } };
  if (patch.status) {
    return namespace
      ? custom.patchNamespacedCustomObjectStatus({ ...call, namespace }, asMerge)
      : custom.patchClusterCustomObjectStatus(call, asMerge);
  }
  return namespace
    ? custom.patchNamespacedCustomObject({ ...call, namespace }, asMerge)
    : custom.patchClusterCustomObject(call, asMerge);
}

export async function setFinalizer<T extends Resource>(type: Type, object: T, held: boolean): Promise<T> {
  const { finalizers = [] } = object.metadata;
  if (finalizers.includes(finalizer) === held) return object;
  const changed = held ? [...finalizers, finalizer] : finalizers.filter((other) => other !== finalizer);
  return (await update<Resource>(type, object, { metadata: { finalizers: changed } })) as T;
}
