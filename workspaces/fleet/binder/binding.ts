/**
 * Reconciles an APIBinding: creates its export's CRDs in the cluster, and deletes or orphans them when it is deleted.
 */
import { apiBindings, crds, orphanFinalizer } from '../../../lib/kube/kcp.ts';
import type { APIBinding, APIExport, Crd } from '../../../lib/kube/kcp-shapes.ts';
import { ensureAdmission, removeAdmission } from './admission.ts';
import { dropFailingConversion, hasConversionWebhook } from './admission-conversion.ts';
import type { Api } from './api.ts';
import {
  type BindingStatus,
  deletionCondition,
  grantedStatus,
  refusedStatus,
  undecidedStatus,
} from './binding-status.ts';
import { type CrdResult, deleteBoundCrd, ensureBoundCrd, isMadeFor, namingConflicts } from './bound-crd.ts';
import type { Problem } from './conditions.ts';
import { isDeletedWithCrd, lacksGarbageCollector, propagationOf } from './deletion.ts';
import { crdNameOf } from './export.ts';
import { boundCrdSelector, type ReconcileContext } from './fleet.ts';
import type { Outcome } from './loop.ts';
import { bindingFinalizer } from './metadata.ts';
import { exportTarget, outcomeOf, type Resolution, resolve } from './reference.ts';

export const reconcileBinding = (binding: APIBinding, context: ReconcileContext): Promise<Outcome> =>
  binding.metadata.deletionTimestamp ? unbind(binding, context) : bind(binding, context);

async function bind(found: APIBinding, context: ReconcileContext): Promise<Outcome> {
  const { api } = context.cluster;
  const resolution = await resolveExport(found, context);
  let binding = found;
  let crdResults: CrdResult[] = [];
  let admission: Problem[] | undefined;
  if (resolution.state === 'granted') {
    // The finalizer comes before any CRD, so that the binding cannot vanish and leave one behind.
    binding = await api.setFinalizer(apiBindings, found, bindingFinalizer, true);
    const resources = resolution.object.spec?.resources ?? [];
    crdResults = await allFinished(
      resources.map((resource) => ensureBoundCrd(binding, resolution.provider, resource, context)),
    );
    admission = await ensureAdmission(binding, resolution, crdResults, context);
  } else if (resolution.state !== 'unknown') await removeAdmission(binding, context);
  const { fields, conditions } = statusOf(binding, resolution, crdResults, admission);
  await api.setStatus(apiBindings, binding, fields, conditions);
  const isBlocked = admission?.length || crdResults.some(({ problem }) => problem?.reason === namingConflicts);
  return isBlocked ? 'blocked' : outcomeOf([resolution]);
}

/**
 * Handles a deleted binding. The API server keeps a deleted CRD until its objects are gone. The resource stays bound
 * meanwhile, so that the provider's controller can remove their finalizers.
 */
async function unbind(binding: APIBinding, context: ReconcileContext): Promise<Outcome> {
  const { api, boundCrds, id } = context.cluster;
  await removeAdmission(binding, context);
  // Without the finalizer it was never bound, or has been released. A CRD with its name on it is then not its own.
  if (!binding.metadata.finalizers?.includes(bindingFinalizer)) return release(binding, context);
  context.inputs.read(boundCrds, ({ byName }) => byName);
  // From the server, because the watch may not have brought a CRD that was made a moment ago.
  const all = await api.list<Crd>(crds, { labelSelector: boundCrdSelector });
  const remaining = all.filter((crd) => isMadeFor(binding, crd));
  if (remaining.length === 0) return release(binding, context);

  const intact = remaining.filter(({ metadata }) => !metadata.deletionTimestamp);
  const reason = intact.length > 0 ? await reasonToKeepData(api, binding) : undefined;
  if (reason) {
    const subject = {
      workspace: id,
      binding: binding.metadata.name,
      crds: intact.map(({ metadata }) => metadata.name),
    };
    context.log.warn({ ...subject, reason }, 'the binder lets a binding go, and keeps its CRDs and their objects');
    return release(binding, context);
  }
  await allFinished(intact.map((crd) => deleteBoundCrd(binding, crd, context)));
  await allFinished(remaining.map((crd) => dropFailingConversion(crd, context)));

  const resolution = await resolveExport(binding, context);
  const exported = resolution.state === 'granted' ? (resolution.object.spec?.resources ?? []).map(crdNameOf) : [];
  const crdResults = exported.map((name) => ({ crd: remaining.find(({ metadata }) => metadata.name === name) }));
  const { fields, conditions } = statusOf(binding, resolution, crdResults);
  await api.setStatus(apiBindings, binding, fields, [...conditions, deletionCondition(remaining)]);
  const outcome = outcomeOf([resolution]);
  return remaining.some(hasConversionWebhook) ? 'blocked' : outcome;
}

async function reasonToKeepData(api: Api, binding: APIBinding): Promise<string | undefined> {
  if (await isDeletedWithCrd(api, apiBindings, binding)) return 'the CRD of APIBindings was deleted';
  return {
    orphan: 'it was deleted with --cascade=orphan',
    unknown: 'it was deleted so long ago that the cluster cannot tell whether that was with --cascade=orphan',
    cascade: undefined,
  }[await propagationOf(api, apiBindings, binding)];
}

/**
 * Removes the binder's finalizer. The orphan finalizer is left to the garbage collector, unless the cluster has none.
 */
async function release(binding: APIBinding, { cluster: { api } }: ReconcileContext): Promise<Outcome> {
  const released = await api.setFinalizer(apiBindings, binding, bindingFinalizer, false);
  if (released.metadata.finalizers?.includes(orphanFinalizer) && (await lacksGarbageCollector(api)))
    await api.setFinalizer(apiBindings, released, orphanFinalizer, false);
  return 'settled';
}

function resolveExport({ spec }: APIBinding, context: ReconcileContext): Promise<Resolution<APIExport>> {
  const { path, name = '' } = spec?.reference?.export ?? {};
  return resolve(context, exportTarget, path || context.cluster.id, name);
}

function statusOf(
  binding: APIBinding,
  resolution: Resolution<APIExport>,
  crdResults: readonly CrdResult[],
  admission?: readonly Problem[],
): BindingStatus {
  if (resolution.state === 'granted')
    return grantedStatus(binding, resolution.provider.id, resolution.object, crdResults, admission);
  return resolution.state === 'unknown'
    ? undecidedStatus(binding, resolution.problem)
    : refusedStatus(binding, resolution.problem);
}

/** Like `Promise.all`, but a failure waits for the rest: no write of this reconcile may land during the next. */
async function allFinished<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
