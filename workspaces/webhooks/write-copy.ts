/** Creates, repairs and deletes copies. Each change is conditional on the version that it was decided from. */
import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf, pathOf } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { findJson, writeJson } from '../../upstream/calls.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import { providerOf } from './copies.ts';
import { isCopy, markedKinds, type MarkedObject, type MarkedType } from './marked.ts';

/** One kind in one workspace. */
export interface CopyPlace {
  upstream: Upstream;
  type: MarkedType;
  signal: AbortSignal;
}

const fieldManager = new URLSearchParams({ fieldManager: 'wildgate' });

/** Whether two objects are the same as JSON, where a field that is `undefined` is none. */
export const isSameJson = (a: object, b: object): boolean =>
  isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));

/**
 * Makes the copy say what `wanted` says. `known` holds the marked objects that a watch has seen. Returns false, and
 * changes nothing, if an object that is no copy has the name.
 */
export async function writeCopy(
  { upstream, type, signal }: CopyPlace,
  wanted: MarkedObject,
  known: readonly MarkedObject[],
): Promise<boolean> {
  const kind = markedKinds[type];
  const { name } = wanted.metadata;
  const typed = { apiVersion: apiVersionOf(kind), kind: kind.kind, ...wanted };
  const current =
    known.find(({ metadata }) => metadata.name === name) ??
    (await findJson<MarkedObject>(upstream, pathOf({ ...kind, name }), signal));
  if (!current) {
    await writeJson(upstream, { method: 'POST', path: pathOf(kind, fieldManager), body: typed }, signal);
    return true;
  }
  if (!isCopy(current) && providerOf(current) !== providerOf(wanted)) return false;

  const metadata = {
    ...current.metadata,
    ...wanted.metadata,
    labels: { ...current.metadata.labels, ...wanted.metadata.labels },
    annotations: { ...current.metadata.annotations, ...wanted.metadata.annotations },
  };
  if (!isSameJson({ ...current, ...wanted, metadata }, current)) {
    const path = pathOf({ ...kind, name }, fieldManager);
    await writeJson(upstream, { method: 'PUT', path, body: { ...typed, metadata } }, signal);
  }
  return true;
}

export async function deleteCopy({ upstream, type, signal }: CopyPlace, { metadata }: MarkedObject): Promise<void> {
  const { name, uid, resourceVersion, deletionTimestamp } = metadata;
  if (deletionTimestamp) return;
  const body = { preconditions: { uid, resourceVersion } };
  await writeJson(upstream, { method: 'DELETE', path: pathOf({ ...markedKinds[type], name }), body }, signal).catch(
    (error: unknown) => (hasCode(error, 404) ? undefined : Promise.reject(error)),
  );
}
