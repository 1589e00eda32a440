/** Decides whether the flat view serves a resource from home, from members or from both. */
import { apiBindings, logicalClusters } from '../../lib/kube/kcp.ts';
import { type GroupResource, resourceName, sameResource, type WorkspaceId } from '../../lib/kube/resource.ts';
import { namespaces, nodes, persistentVolumes, signingRequests } from './built-in-kinds.ts';
import type { Placement } from './config.ts';
import type { FlatScope } from './scope.ts';

type Scoped = GroupResource & { namespaced: boolean };

const inMembers = [apiBindings, logicalClusters];
/** Each of these objects has the name of a Node, and so is served from wherever Nodes are. */
const namedAfterNodes = [
  { group: 'storage.k8s.io', resource: 'csinodes' },
  { group: 'metrics.k8s.io', resource: 'nodes' },
];
const inBoth = [namespaces, nodes, persistentVolumes, ...namedAfterNodes];

/**
 * Where the flat view serves a resource from. Most cluster-scoped kinds come from home alone, because controllers
 * trust them as an administrator's input: a tenant's ClusterRole would be aggregated into everyone's `view`.
 */
export function placementOf(resource: Scoped, scope: FlatScope): Placement {
  const configured = scope.rules.placement.get(resourceName(resource));
  if (configured) return configured;
  if (scope.isExported(resource)) return 'members';
  if (namedAfterNodes.some((other) => sameResource(resource, other)))
    return placementOf({ ...nodes, namespaced: false }, scope);
  // A signing request is a user's input. Without a claim it stays out: a cluster's signer would sign for every tenant.
  return sameResource(resource, signingRequests) && scope.isClaimed(resource) ? 'both' : defaultPlacement(resource);
}

/** The placement of a resource that is not exported, claimed or configured. */
export function defaultPlacement(resource: Scoped): Placement {
  const isAmong = (resources: GroupResource[]): boolean => resources.some((other) => sameResource(resource, other));
  if (isAmong(inMembers)) return 'members';
  return resource.namespaced || isAmong(inBoth) ? 'both' : 'home';
}

/** Whether the resource is served from this workspace, which must be home or a member. */
export function isServedFrom(workspace: WorkspaceId, resource: Scoped, scope: FlatScope): boolean {
  const placement = placementOf(resource, scope);
  return workspace === scope.home ? placement !== 'members' || scope.isMember(workspace) : placement !== 'home';
}

/** Whether members' objects of a cluster-scoped resource are in the view, so that references to them need a prefix. */
export const comesFromMembers = ({ group, resource }: GroupResource, scope: FlatScope): boolean =>
  placementOf({ group, resource, namespaced: false }, scope) !== 'home';
