import { apiBindings, crds } from '../kube/kcp.ts';
import {
  type BindingStatus,
  deletionCondition,
  grantedStatus,
  refusedStatus,
  undecidedStatus,
} from './binding-status.ts';
import { isMadeFor, namingConflicts, type Provision, provide } from './bound-crd.ts';
import { crdNameOf } from './export.ts';
import { boundCrdSelector, type Pass } from './fleet.ts';
import type { Outcome } from './loop.ts';
import type { APIBinding, APIExport, Crd } from './objects.ts';
import { anExport, outcomeOf, type Resolution, resolve } from './reference.ts';

const finalizer = 'wildgate.dev/bound-resources';

export const reconcileBinding = (binding: APIBinding, pass: Pass): Promise<Outcome> =>
  binding.metadata.deletionTimestamp ? unbind(binding, pass) : bind(binding, pass);

async function bind(found: APIBinding, pass: Pass): Promise<Outcome> {
  const { api } = pass.cluster;
  const source = await resolveExport(found, pass);
  let binding = found;
  let provisions: Provision[] = [];
  if (source.state === 'granted') {
    // Before any CRD, so that none can outlive the binding.
    binding = await api.setFinalizer(apiBindings, found, finalizer, true);
    const resources = source.object.spec?.resources ?? [];
    provisions = await allFinished(resources.map((resource) => provide(binding, source.provider, resource, pass)));
  }
  const { fields, conditions } = statusOf(binding, source, provisions);
  await api.setStatus(apiBindings, binding, fields, conditions);
  return provisions.some(({ problem }) => problem?.reason === namingConflicts) ? 'blocked' : outcomeOf([source]);
}

/** The API server keeps a deleted CRD until its objects are gone, and it stays bound meanwhile for their finalizers. */
async function unbind(binding: APIBinding, pass: Pass): Promise<Outcome> {
  const { api, boundCrds } = pass.cluster;
  pass.inputs.read(boundCrds, ({ byName }) => byName);
  // From the server, because the watch may not have brought a CRD that was made a moment ago.
  const remaining = (await api.list<Crd>(crds, boundCrdSelector)).filter((crd) => isMadeFor(binding, crd));
  if (remaining.length === 0) {
    await api.setFinalizer(apiBindings, binding, finalizer, false);
    return 'settled';
  }
  await allFinished(
    remaining.filter(({ metadata }) => !metadata.deletionTimestamp).map((crd) => api.delete(crds, crd)),
  );

  const source = await resolveExport(binding, pass);
  const exported = source.state === 'granted' ? (source.object.spec?.resources ?? []).map(crdNameOf) : [];
  const provisions = exported.map((name) => ({ crd: remaining.find(({ metadata }) => metadata.name === name) }));
  const { fields, conditions } = statusOf(binding, source, provisions);
  await api.setStatus(apiBindings, binding, fields, [...conditions, deletionCondition(remaining)]);
  return outcomeOf([source]);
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
