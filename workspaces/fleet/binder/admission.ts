/** Keeps a member's copies of the webhooks and policies of the exports that it binds. */
import { apiBindings } from '../../../lib/kube/kcp.ts';
import type { APIBinding, APIExport } from '../../../lib/kube/kcp-shapes.ts';
import { apiVersionOf, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { hasCode } from '../../../lib/kube/status.ts';
import { memoize } from '../../../lib/memo.ts';
import { modeAnnotation } from '../../../lib/kube/published.ts';
import { exportGrant } from '../../grants/export.ts';
import { memberCopies, providerOf } from '../../webhooks/copies.ts';
import {
  exportNameOf,
  isCopy,
  markedKinds,
  type MarkedObject,
  type MarkedType,
  markedTypes,
} from '../../webhooks/marked.ts';
import { deleteCopy, writeCopy } from '../../webhooks/write-copy.ts';
import { withUsableParams } from './admission-params.ts';
import { readMarked, readSources, routeFor } from './admission-sources.ts';
import { webhooksReady } from './binding-status.ts';
import { type CrdResult, isEstablished } from './bound-crd.ts';
import type { Problem } from './conditions.ts';
import type { Cluster, ReconcileContext } from './fleet.ts';
import { NotSynced } from './inputs.ts';
import type { Outcome } from './loop.ts';

/** Which export a binding refers to, or a copy was made for. */
interface ExportId {
  provider: WorkspaceId | undefined;
  name: string | undefined;
}

/** How many of one cluster's bindings to one export get its webhooks. */
const maxBindings = 16;

const keyOf = ({ provider, name }: ExportId): string => JSON.stringify([provider, name]);

const exportOfCopy = (copy: MarkedObject): ExportId => ({ provider: providerOf(copy), name: exportNameOf(copy) });

const exportOfBinding = ({ spec }: APIBinding, cluster: Cluster): ExportId => ({
  provider: spec?.reference?.export?.path || cluster.id,
  name: spec?.reference?.export?.name,
});

/**
 * Brings the copies in step with the export's sources and the member's grant. Returns why they are not all in place, or
 * undefined if the binding needs no `WebhooksReady` condition.
 */
export async function ensureAdmission(
  binding: APIBinding,
  { provider, object: exported }: { provider: Cluster; object: APIExport },
  crdResults: readonly CrdResult[],
  context: ReconcileContext,
): Promise<Problem[] | undefined> {
  const id = { provider: provider.id, name: exported.metadata.name };
  const previous = binding.status?.conditions?.find(({ type }) => type === webhooksReady);
  // The sources themselves apply in the provider's cluster, unless only the operator's copies serve them.
  if (provider === context.cluster && exported.metadata.annotations?.[modeAnnotation] !== 'each') {
    for (const type of previous ? markedTypes : []) await keepCopies(type, id, [], context);
    return previous && [];
  }
  const { sources, unread, isDown } = readSources(provider, id.name, context);
  if (isDown && binding.status?.phase !== 'Bound') return [sourcesUnread(provider.id)];

  const hasSources = markedTypes.some((type) => sources[type].length > 0);
  const route = routeFor(provider, context);
  const readTypes = markedTypes.filter((type) => !unread.includes(type));
  const problems: Problem[] = [];
  if (route && hasSources) {
    const own = withBoundResources(binding, crdResults);
    const owners = liveBindings(id, context).map((each) => (each.metadata.uid === own.metadata.uid ? own : each));
    if (!owners.includes(own) && owners.length < maxBindings) throw new NotSynced('the binding has changed');
    if (!owners.includes(own)) return [tooManyBindings];
    const grant = owners.flatMap((owner) => exportGrant(exported, owner));
    const usable = await withUsableParams(memberCopies(sources, grant, route), grant, context.cluster);
    problems.push(...usable.problems);
    for (const type of readTypes) {
      const wanted = usable.copies[type].map((copy) => ownedBy(owners, copy));
      problems.push(...(await keepCopies(type, id, wanted, context)));
    }
  } else {
    for (const type of readTypes) await keepCopies(type, id, [], context);
    if (hasSources) problems.push(notRelayed(provider.id));
  }
  // What could not be read is as it was, and so is what was wrong with it.
  if (!hasSources && unread.length > 0 && previous?.status === 'False')
    return [isDown ? sourcesUnread(provider.id) : sourcesForbidden(provider.id)];
  return hasSources || previous ? problems : undefined;
}

/** Removes the copies of a binding that grants nothing, or is being deleted. */
export async function removeAdmission(binding: APIBinding, context: ReconcileContext): Promise<void> {
  const id = exportOfBinding(binding, context.cluster);
  // Another binding to the same export narrows them to its own grant.
  if (binding.metadata.deletionTimestamp && liveBindings(id, context).length > 0) return;
  for (const type of markedTypes) await keepCopies(type, id, [], context);
}

/** Removes the copies whose binding went without the binder, as when its finalizer was removed by hand. */
export async function sweepAdmission(context: ReconcileContext): Promise<Outcome> {
  const { cluster } = context;
  for (const type of markedTypes) {
    for (const copy of readMarked(cluster, type, context).objects?.filter(isCopy) ?? []) {
      // A copy that has lost this annotation is repaired by its binding, or removed with it by the garbage collector.
      if (providerOf(copy) === undefined || liveBindings(exportOfCopy(copy), context).length > 0) continue;
      await deleteCopy({ ...cluster, type }, copy);
    }
  }
  return 'settled';
}

const compareNames = (a: APIBinding, b: APIBinding): number => a.metadata.name.localeCompare(b.metadata.name);

/** Groups a cluster's bindings by export, once for each version of them. */
const indexOf = memoize((cluster: Cluster) =>
  memoize((bindings: ReadonlyMap<string, APIBinding>) => {
    const index = new Map<string, APIBinding[]>();
    for (const binding of [...bindings.values()].sort(compareNames)) {
      const key = keyOf(exportOfBinding(binding, cluster));
      const same = index.get(key) ?? [];
      if (!binding.metadata.deletionTimestamp && same.length < maxBindings) index.set(key, [...same, binding]);
    }
    return index;
  }),
);

/** The bindings to an export that are not being deleted. They share its copies, so that no review is made twice. */
function liveBindings(id: ExportId, { cluster, inputs }: ReconcileContext): APIBinding[] {
  const select = ({ byName }: Cluster['bindings']['value']): APIBinding[] | undefined =>
    byName && (indexOf(cluster)(byName).get(keyOf(id)) ?? []);
  inputs.read(cluster.bindings, (state) =>
    select(state)
      ?.map(({ metadata }) => metadata.resourceVersion)
      .join(),
  );
  const bindings = select(cluster.bindings.value);
  if (!bindings) throw new NotSynced('the first list is under way');
  return bindings;
}

/** The binding with the resources that its status is about to name. */
function withBoundResources(binding: APIBinding, crdResults: readonly CrdResult[]): APIBinding {
  const boundResources = crdResults.flatMap(({ crd }) =>
    crd && isEstablished(crd) ? [{ group: crd.spec.group, resource: crd.spec.names.plural }] : [],
  );
  return { ...binding, status: { boundResources } };
}

function ownedBy(owners: readonly APIBinding[], copy: MarkedObject): MarkedObject {
  const ownerReferences = owners.map(({ metadata: { name, uid } }) => ({
    apiVersion: apiVersionOf(apiBindings),
    kind: 'APIBinding',
    name,
    uid,
  }));
  return { ...copy, metadata: { ...copy.metadata, ownerReferences } };
}

/** Makes `wanted` the export's only copies of one kind. */
async function keepCopies(
  type: MarkedType,
  id: ExportId,
  wanted: readonly MarkedObject[],
  context: ReconcileContext,
): Promise<Problem[]> {
  const place = { ...context.cluster, type };
  const { objects, failure } = readMarked(context.cluster, type, context);
  if (failure !== undefined) throw new Error(failure);
  if (!objects) return wanted.length > 0 ? [copiesForbidden(type)] : [];

  const isWanted = (copy: MarkedObject): boolean => wanted.some(({ metadata }) => metadata.name === copy.metadata.name);
  for (const copy of objects)
    if (isCopy(copy) && keyOf(exportOfCopy(copy)) === keyOf(id) && !isWanted(copy)) await deleteCopy(place, copy);

  const problems: Problem[] = [];
  for (const copy of wanted) {
    const what = `${markedKinds[type].kind} "${copy.metadata.name}"`;
    try {
      if (!(await writeCopy(place, copy, objects))) problems.push(nameTaken(what));
    } catch (error) {
      if (!hasCode(error, 400, 403, 404, 413, 422)) throw error;
      problems.push(refused(what, error.message));
    }
  }
  return problems;
}

const tooManyBindings: Problem = {
  reason: 'TooManyBindings',
  message: `Only ${maxBindings} bindings of one cluster can share an export's webhooks. Delete some.`,
};

const sourcesUnread = (provider: WorkspaceId): Problem => ({
  reason: 'ClusterUnavailable',
  message: `The binder has not been able to read the webhooks and policies of cluster ${provider}, and keeps trying.`,
});

const sourcesForbidden = (provider: WorkspaceId): Problem => ({
  reason: 'WebhooksForbidden',
  message: `The gateway may not read the webhooks and policies of cluster ${provider}. Give it the rights in deploy/rbac/fleet/binder.yaml there.`,
});

const notRelayed = (provider: WorkspaceId): Problem => ({
  reason: 'WebhooksNotAllowed',
  message: `The export has webhooks or policies, and the gateway does not install those of cluster ${provider}. Add it to the gateway's webhookWorkspaces.`,
});

const copiesForbidden = (type: MarkedType): Problem => ({
  reason: 'WebhooksForbidden',
  message: `The gateway may not list ${markedKinds[type].resource} in this cluster. Give it the rights in deploy/rbac/fleet/binder.yaml.`,
});

const nameTaken = (what: string): Problem => ({
  reason: 'WebhookNameTaken',
  message: `This cluster has a ${what} that wildgate did not make. Delete or rename it.`,
});

const refused = (what: string, message: string): Problem => ({
  reason: 'WebhookRefused',
  message: `This cluster refuses ${what}. The API server says: ${message}.`,
});
