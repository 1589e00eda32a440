/** Follows a member's reference to an export or a type, which may be in any cluster of the fleet. */
import { apiExports, workspaceTypes } from '../../../lib/kube/kcp.ts';
import type { APIExport, WorkspaceType } from '../../../lib/kube/kcp-shapes.ts';
import { type GroupResource, resourceName, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { memberUser } from '../member-user.ts';
import type { Collection } from './collection.ts';
import type { Problem } from './conditions.ts';
import { type Cluster, findCluster, type ReconcileContext } from './fleet.ts';
import { NotSynced } from './inputs.ts';
import type { Outcome } from './loop.ts';

/** A kind that a member can refer to. */
interface ReferenceTarget<T> extends GroupResource {
  kind: string;
  /** What a member must be allowed to do with it. */
  verb: string;
  in: (cluster: Cluster) => Collection<T>;
}

export const exportTarget: ReferenceTarget<APIExport> = {
  ...apiExports,
  kind: 'APIExport',
  verb: 'bind',
  in: (cluster) => cluster.exports,
};

const typeTarget: ReferenceTarget<WorkspaceType> = {
  ...workspaceTypes,
  kind: 'WorkspaceType',
  verb: 'use',
  in: (cluster) => cluster.types,
};

/** `unknown` means that the provider gave no answer, so access is neither granted nor revoked. */
export type Resolution<T> =
  | { state: 'granted'; provider: Cluster; object: T; problem?: undefined }
  | { state: 'missing' | 'denied'; problem: Problem }
  | { state: 'unknown'; problem: Problem; error: unknown };

export async function resolve<T>(
  context: ReconcileContext,
  target: ReferenceTarget<T>,
  id: WorkspaceId,
  name: string,
): Promise<Resolution<T>> {
  const { kind, verb, group, resource } = target;
  const provider = findCluster(context, id);
  if (!provider && context.isLeftOut?.(id))
    return {
      state: 'unknown',
      problem: providerUnavailable(id),
      error: new Error(`cluster ${id} is left out of the fleet`),
    };
  if (!provider) {
    const message = `The fleet has no cluster "${id}". Refer to the ${kind} by the id of the cluster that holds it.`;
    return { state: 'missing', problem: { reason: `${kind}NotFound`, message } };
  }
  try {
    const object = context.inputs.find(target.in(provider), name);
    if (!object) return { state: 'missing', problem: notFound(kind, id, name) };
    if (await context.cluster.reviewAccess(provider.upstream, { verb, group, resource, name })) {
      return { state: 'granted', provider, object };
    }
    return { state: 'denied', problem: denied(context.cluster.id, target, id, name) };
  } catch (error) {
    if (error instanceof NotSynced) throw error;
    return { state: 'unknown', problem: providerUnavailable(id), error };
  }
}

/** Follows `<cluster id>:<name>`. */
export function resolveType(context: ReconcileContext, name: string): Promise<Resolution<WorkspaceType>> {
  const colon = name.lastIndexOf(':');
  return resolve(context, typeTarget, name.slice(0, Math.max(colon, 0)), name.slice(colon + 1));
}

export const notFound = (kind: string, id: WorkspaceId, name: string): Problem => ({
  reason: `${kind}NotFound`,
  message: `Cluster ${id} has no ${kind} "${name}". Create it there, or refer to another.`,
});

function denied<T>(member: WorkspaceId, target: ReferenceTarget<T>, id: WorkspaceId, name: string): Problem {
  const user = memberUser(member);
  return {
    reason: 'Forbidden',
    message:
      `This cluster may not ${target.verb} ${target.kind} "${name}". In cluster ${id}, give user ${user.name} ` +
      `or group ${user.groups.join(' or ')} the verb ${target.verb} on ${resourceName(target)} of that name.`,
  };
}

/**
 * Leaves out the error itself, which goes to the log: it can hold the provider's address, which a tenant must not see.
 */
const providerUnavailable = (id: WorkspaceId): Problem => ({
  reason: 'ClusterUnavailable',
  message: `Cluster ${id} does not answer the binder, which keeps trying. The gateway's log has the cause.`,
});

/**
 * The outcome of a reconcile whose status is written. A provider's failure is thrown, so that it is logged and retried.
 */
export function outcomeOf(resolutions: readonly Resolution<unknown>[]): Outcome {
  for (const resolution of resolutions) if (resolution.state === 'unknown') throw resolution.error;
  return resolutions.some(({ state }) => state === 'denied') ? 'blocked' : 'settled';
}
