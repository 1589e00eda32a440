// The Ready condition, which requests, Spaces and Members all have.
import { isDeepStrictEqual } from 'node:util';
import { hasCode, messageOf } from '../control-loop.ts';
import type { Condition, Readiness, Resource, Type } from './api.ts';
import { read, update } from './client.ts';

export const provisioning = { reason: 'Provisioning', message: 'The namespaces are being set up.' };
export const terminating = { reason: 'Terminating', message: 'The namespaces are being deleted.' };

export const unknownTier = (name: string): Readiness => ({
  reason: 'TierNotFound',
  message: `There is no Tier "${name}" in home.`,
});

export const readyCondition = ({ status }: Resource): Condition | undefined =>
  status?.conditions?.find(({ type }) => type === 'Ready');

export const isReady = (object: Resource): boolean => readyCondition(object)?.status === 'True';

/** Sets the Ready condition and `fields`, and leaves the rest of the status as it is. */
export async function setStatus<T extends Resource>(
  type: Type,
  object: T,
  { reason, message }: Readiness,
  fields?: T['status'],
): Promise<T> {
  const before = readyCondition(object);
  const holds = reason === 'Ready' ? 'True' : 'False';
  const lastTransitionTime = before?.status === holds ? before.lastTransitionTime : new Date().toISOString();
  const observedGeneration = object.metadata.generation;
  const conditions = [{ type: 'Ready', status: holds, reason, message, observedGeneration, lastTransitionTime }];
  const status = { ...object.status, ...fields, conditions };
  if (isDeepStrictEqual(status, object.status)) return object;
  return (await update<Resource>(type, object, { status })) as T;
}

/** Runs `work`. If it fails, the object's condition says why, and the error goes on to the queue for a retry. */
export async function withFailureStatus<R>(type: Type, { metadata }: Resource, work: () => Promise<R>): Promise<R> {
  try {
    return await work();
  } catch (error) {
    // A conflict only means that someone else wrote first.
    const latest = hasCode(error, 409) ? undefined : await read(type, metadata);
    const reason = metadata.deletionTimestamp ? 'TerminatingFailed' : 'ProvisioningFailed';
    if (latest?.metadata.uid === metadata.uid) await setStatus(type, latest, { reason, message: messageOf(error) });
    throw error;
  }
}
