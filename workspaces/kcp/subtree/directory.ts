/** What a subtree needs to know about kcp's workspaces. `by-workspace.ts` and `by-shard.ts` are two ways to read it. */
import type { Live } from '../../../lib/async/live.ts';
import { clusterAnnotation } from '../../../lib/kube/item.ts';
import type { KubeObject, LogicalCluster } from '../../../lib/kube/kcp-shapes.ts';
import { type GroupVersionResource, sameResource, type WorkspaceId } from '../../../lib/kube/resource.ts';
import type { Labels } from '../../../lib/kube/selectors.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import type { DiscoveryCache } from '../../../upstream/discovery-cache.ts';
import type { InformerState, StoreOptions } from '../../../upstream/informer.ts';
import { identityOf, type Shard } from '../shard.ts';

/** A Workspace object, which lies in the parent of the workspace that it stands for. */
export interface Child {
  name: string;
  uid?: string;
  labels: Labels;
  /** With its path, such as `root:universal`. */
  type?: string;
  phase?: string;
  isDeleted: boolean;
}

/** What a workspace's own LogicalCluster says. Its path is left out, because the workspace's administrator can rewrite it. */
export interface ClusterState {
  uid?: string;
  createdAt?: string;
  /** The UID of the Workspace that it was made for, and the id of the workspace that holds that. */
  owner?: { uid?: string; cluster?: string };
  shardName?: string;
  type?: string;
  phase?: string;
  /** kcp is copying it to another shard, and serves none of its content meanwhile. */
  isMoving: boolean;
  /** kcp refuses requests for its content, though a shard's wildcard still lists that. */
  isInactive: boolean;
}

/** The kinds that some workspaces on one shard serve, and how that shard's wildcard reaches them. */
export interface ShardApis {
  shard: Shard;
  discoveryCache: DiscoveryCache;
  /** The export's identity for each bound resource, by the resource's name. */
  identities: ReadonlyMap<string, string>;
  /** The resources that no wildcard serves: a workspace's own CRDs, and bound resources that the shard does not store. */
  unlisted: ReadonlySet<string>;
}

export interface Contents {
  cluster: ClusterState;
  children: SharedMap<Child>;
  /** Missing where the shards' wildcards are not read. */
  apis?: ShardApis;
}

/** Why a workspace that may exist has no contents in a directory. */
export type Unread = 'pending' | 'failed' | 'forbidden';

export interface DirectoryState {
  /** By the workspace's id. */
  contents: SharedMap<Contents>;
  /** Undefined if the workspace certainly does not exist, or cannot be entered yet. */
  whyUnread: (id: WorkspaceId) => Unread | undefined;
}

export type Directory = Live<DirectoryState>;

export interface WorkspaceObject extends KubeObject {
  spec?: { cluster?: string; type?: { name: string; path?: string }; mount?: unknown };
  status?: { phase?: string };
}

interface BoundResource {
  group: string;
  resource: string;
  schema?: { UID?: string; identityHash?: string };
  storageVersions?: string[];
}

export interface Binding extends KubeObject {
  status?: { boundResources?: BoundResource[] };
}

export const workspaces = { group: 'tenancy.kcp.io', version: 'v1alpha1', resource: 'workspaces' } as const;

/** A resource as one export defines it. kcp then serves no CRD or other export that has taken the same name. */
export const withIdentity = <T extends GroupVersionResource>(resource: T, identity: string): T => ({
  ...resource,
  resource: `${resource.resource}:${identity}`,
});

export const boundResourcesOf = (bindings: readonly Binding[]): BoundResource[] =>
  bindings.flatMap(({ status }) => status?.boundResources ?? []);

/** The identity under which these bindings serve Workspaces, if they do. */
export const tenancyIdentityIn = (bindings: readonly Binding[]): string | undefined =>
  boundResourcesOf(bindings).find((bound) => sameResource(bound, workspaces))?.schema?.identityHash;

export function trimBinding(binding: Binding): Binding {
  const metadata = { ...identityOf(binding), deletionTimestamp: binding.metadata.deletionTimestamp };
  return { metadata, status: { boundResources: binding.status?.boundResources } };
}

export interface TrimmedCluster extends KubeObject {
  state?: ClusterState;
}

/** kcp lets nobody into a workspace that is still being scheduled, so that one gets no state. */
export function trimCluster(cluster: LogicalCluster): TrimmedCluster {
  const { annotations = {} } = cluster.metadata;
  const phase = cluster.status?.phase;
  const { owner } = (cluster.spec ?? {}) as Pick<ClusterState, 'owner'>;
  const state = {
    uid: cluster.metadata.uid,
    createdAt: cluster.metadata.creationTimestamp,
    owner: owner && { uid: owner.uid, cluster: owner.cluster },
    shardName: annotations['core.kcp.io/shard'],
    type: annotations['internal.tenancy.kcp.io/type'],
    phase,
    isMoving: Boolean(annotations['internal.kcp.io/migrating']),
    isInactive: [annotations['core.kcp.io/inactive'], annotations['internal.kcp.io/inactive']].includes('true'),
  };
  return { metadata: identityOf(cluster), state: phase && phase !== 'Scheduling' ? state : undefined };
}

export const clusterOf = ({ metadata }: KubeObject): WorkspaceId => metadata.annotations?.[clusterAnnotation] ?? '';

/** A mount has no logical cluster, and its owner may write any id into `spec.cluster`. */
export const idOf = ({ spec, status }: WorkspaceObject): WorkspaceId | undefined =>
  spec?.mount || (status?.phase ?? 'Scheduling') === 'Scheduling' ? undefined : spec?.cluster;

export function childOf({ metadata, spec, status }: WorkspaceObject): Child {
  const type = spec?.type && [spec.type.path, spec.type.name].filter(Boolean).join(':');
  const { name, uid, labels = {}, deletionTimestamp } = metadata;
  return { name, uid, labels, type, phase: status?.phase, isDeleted: deletionTimestamp !== undefined };
}

/** Keeps Workspace objects by their parent's id, and then by their own. */
export const childrenByParent: StoreOptions<WorkspaceObject, SharedMap<SharedMap<Child>>> = {
  trim(workspace) {
    const { metadata, spec, status } = workspace;
    return {
      metadata: { ...identityOf(workspace), labels: metadata.labels, deletionTimestamp: metadata.deletionTimestamp },
      spec: { cluster: spec?.cluster, type: spec?.type, mount: spec?.mount && true },
      status: { phase: status?.phase },
    };
  },
  collect(_store, revisions, previous = SharedMap.empty) {
    const edits = new Map<WorkspaceId, [WorkspaceId, Child | undefined][]>();
    const edit = (workspace: WorkspaceObject, child: Child | undefined): void => {
      const [parent, id] = [clusterOf(workspace), idOf(workspace)];
      if (id && !edits.get(parent)?.push([id, child])) edits.set(parent, [[id, child]]);
    };
    for (const { before, after } of revisions) {
      if (before) edit(before, undefined);
      if (after) edit(after, childOf(after));
    }
    return previous.with(
      Array.from(edits, ([parent, changes]) => {
        const children = (previous.get(parent) ?? SharedMap.empty).with(changes);
        return [parent, children.size > 0 ? children : undefined];
      }),
    );
  },
};

/** Undefined once all of these informers have listed. */
export function unreadAmong(informers: readonly InformerState<unknown, unknown>[]): Unread | undefined {
  const unread = informers.filter(({ objects }) => objects === undefined);
  if (unread.length === 0) return undefined;
  if (unread.some(({ forbidden }) => forbidden)) return 'forbidden';
  return unread.some(({ failure }) => failure) ? 'failed' : 'pending';
}
