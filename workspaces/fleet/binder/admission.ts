/** Keeps a member's copies of the webhooks and policies of the exports that it binds. */
import { apiBindings } from '../../../lib/kube/kcp.ts';
import type { APIBinding, APIExport } from '../../../lib/kube/kcp-shapes.ts';
import { apiVersionOf, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { hasCode } from '../../../lib/kube/status.ts';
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

const isSameExport = (a: ExportId, b: ExportId): boolean => a.provider === b.provider && a.name === b.name;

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
  // The sources themselves apply in the provider's cluster.
  if (provider === context.cluster) return undefined;
  const id = { provider: provider.id, name: exported.metadata.name };
  const previous = binding.status?.conditions?.find(({ type }) => type === webhooksReady);
  const { sources, unread, isDown } = readSources(provider, id.name, context);
  if (isDown && binding.status?.phase !== 'Bound') return [sourcesUnread(provider.id)];

  const hasSources = markedTypes.some((type) => sources[type].length > 0);
  const route = routeFor(provider, context);
  const readTypes = markedTypes.filter((type) => !unread.includes(type));
  const problems: Problem[] = [];
  if (route && hasSources) {
    const owners = ownersOf(withBoundResources(binding, crdResults), id, context);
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

function liveBindings(id: ExportId, { cluster, inputs }: ReconcileContext): APIBinding[] {
  const { byName, failure } = cluster.bindings.value;
  if (!byName) {
    inputs.read(cluster.bindings, (state) => state.byName);
    throw new NotSynced(failure ?? 'the first list is under way');
  }
  const select = (all: typeof byName | undefined): APIBinding[] =>
    [...(all?.values() ?? [])].filter(
      (binding) => !binding.metadata.deletionTimestamp && isSameExport(exportOfBinding(binding, cluster), id),
    );
  inputs.read(cluster.bindings, (state) =>
    String(select(state.byName).map(({ metadata }) => metadata.resourceVersion)),
  );
  return select(byName);
}

/** The bindings to one export share its copies, so that no review is made twice. Each lists them in the same order. */
const ownersOf = (binding: APIBinding, id: ExportId, context: ReconcileContext): APIBinding[] =>
  [binding, ...liveBindings(id, context).filter(({ metadata }) => metadata.name !== binding.metadata.name)].sort(
    (a, b) => a.metadata.name.localeCompare(b.metadata.name),
  );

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
    if (isCopy(copy) && isSameExport(exportOfCopy(copy), id) && !isWanted(copy)) await deleteCopy(place, copy);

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
