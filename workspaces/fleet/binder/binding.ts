import {
  type APIBinding,
  apiBindings,
  type APIExport,
  type Crd,
  crds,
  orphanFinalizer,
} from '../../../lib/kube/kcp.ts';
import type { Api } from './api.ts';
import {
  type BindingStatus,
  deletionCondition,
  grantedStatus,
  refusedStatus,
  undecidedStatus,
} from './binding-status.ts';
import { deleteBoundCrd, isMadeFor, namingConflicts, type Provision, provide } from './bound-crd.ts';
import { goesWithItsCrd, lacksGarbageCollector, propagationOf } from './deletion.ts';
import { crdNameOf } from './export.ts';
import { boundCrdSelector, type Pass } from './fleet.ts';
import type { Outcome } from './loop.ts';
import { bindingFinalizer } from './objects.ts';
import { anExport, outcomeOf, type Resolution, resolve } from './reference.ts';

export const reconcileBinding = (binding: APIBinding, pass: Pass): Promise<Outcome> =>
  binding.metadata.deletionTimestamp ? unbind(binding, pass) : bind(binding, pass);

async function bind(found: APIBinding, pass: Pass): Promise<Outcome> {
  const { api } = pass.cluster;
  const source = await resolveExport(found, pass);
  let binding = found;
  let provisions: Provision[] = [];
  if (source.state === 'granted') {
    // Before any CRD, so that none can outlive the binding.
    binding = await api.setFinalizer(apiBindings, found, bindingFinalizer, true);
    const resources = source.object.spec?.resources ?? [];
    provisions = await allFinished(resources.map((resource) => provide(binding, source.provider, resource, pass)));
  }
  const { fields, conditions } = statusOf(binding, source, provisions);
  await api.setStatus(apiBindings, binding, fields, conditions);
  return provisions.some(({ problem }) => problem?.reason === namingConflicts) ? 'blocked' : outcomeOf([source]);
}

/** The API server keeps a deleted CRD until its objects are gone, and it stays bound meanwhile for their finalizers. */
async function unbind(binding: APIBinding, pass: Pass): Promise<Outcome> {
  const { api, boundCrds, id } = pass.cluster;
  // Without the finalizer it was never bound, or has been released. A CRD with its name on it is then not its own.
  if (!binding.metadata.finalizers?.includes(bindingFinalizer)) return release(binding, pass);
  pass.inputs.read(boundCrds, ({ byName }) => byName);
  // From the server, because the watch may not have brought a CRD that was made a moment ago.
  const all = await api.list<Crd>(crds, { labelSelector: boundCrdSelector });
  const remaining = all.filter((crd) => isMadeFor(binding, crd));
  if (remaining.length === 0) return release(binding, pass);

  const intact = remaining.filter(({ metadata }) => !metadata.deletionTimestamp);
  const reason = intact.length > 0 ? await reasonToKeepData(api, binding) : undefined;
  if (reason) {
    const subject = {
      workspace: id,
      binding: binding.metadata.name,
      crds: intact.map(({ metadata }) => metadata.name),
    };
    pass.log.warn({ ...subject, reason }, 'the binder lets a binding go, and keeps its CRDs and their objects');
    return release(binding, pass);
  }
  await allFinished(intact.map((crd) => deleteBoundCrd(binding, crd, pass)));

  const source = await resolveExport(binding, pass);
  const exported = source.state === 'granted' ? (source.object.spec?.resources ?? []).map(crdNameOf) : [];
  const provisions = exported.map((name) => ({ crd: remaining.find(({ metadata }) => metadata.name === name) }));
  const { fields, conditions } = statusOf(binding, source, provisions);
  await api.setStatus(apiBindings, binding, fields, [...conditions, deletionCondition(remaining)]);
  return outcomeOf([source]);
}

async function reasonToKeepData(api: Api, binding: APIBinding): Promise<string | undefined> {
  if (await goesWithItsCrd(api, apiBindings, binding)) return 'the CRD of APIBindings was deleted';
  return {
    orphan: 'it was deleted with --cascade=orphan',
    unknown: 'it was deleted so long ago that the cluster cannot tell whether that was with --cascade=orphan',
    cascade: undefined,
  }[await propagationOf(api, apiBindings, binding)];
}

/** Lets a deleted binding go. Where a garbage collector runs, it must first orphan what else the binding owns. */
async function release(binding: APIBinding, { cluster: { api } }: Pass): Promise<Outcome> {
  const released = await api.setFinalizer(apiBindings, binding, bindingFinalizer, false);
  if (released.metadata.finalizers?.includes(orphanFinalizer) && (await lacksGarbageCollector(api)))
    await api.setFinalizer(apiBindings, released, orphanFinalizer, false);
  return 'settled';
}

function resolveExport({ spec }: APIBinding, pass: Pass): Promise<Resolution<APIExport>> {
  const { path, name = '' } = spec?.reference?.export ?? {};
  return resolve(pass, anExport, path || pass.cluster.id, name);
}

function statusOf(binding: APIBinding, source: Resolution<APIExport>, provisions: readonly Provision[]): BindingStatus {
  if (source.state === 'granted') return grantedStatus(binding, source.provider.id, source.object, provisions);
  return source.state === 'unknown' ? undecidedStatus(binding, source.problem) : refusedStatus(source.problem);
}

/** Like `Promise.all`, but a failure waits for the rest: no write of this pass may land during the next. */
async function allFinished<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
