/** The seam between the gateway and its backends. `kcp/` and `fleet/` implement it. */
import type { Caller, User } from '../lib/kube/identity.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import type { Live } from '../lib/async/live.ts';
import type { Location, WorkspaceId } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { Endpoint } from '../lib/kube/url.ts';
import type { Source } from './sources/source.ts';
import type { DiscoveryCache } from '../upstream/discovery-cache.ts';
import type { Delegation, Upstream } from '../upstream/upstream.ts';
import type { ListQuery } from './sources/upstream-source.ts';
import { everything, type Grant } from './grants/grant.ts';

/** A workspace, as the gateway reaches it with its own credentials. */
export interface Workspace {
  id: WorkspaceId;
  path?: string;
  /** On a fleet, its context in the kubeconfig. */
  context?: string;
  /** On kcp's exports and lifecycles, the address of its shard. */
  shard?: string;
  upstream: Upstream;
  discoveryCache: DiscoveryCache;
}

export interface Member extends Workspace {
  grant: Grant;
}

/** A server that has never told which members it holds, so nothing is certain to be absent. */
export interface UnsyncedServer {
  upstream: Upstream;
  /** On a fleet, the one workspace that it may be. */
  workspace?: Workspace;
  /** Its first try is still under way. */
  pending: boolean;
}

export interface ExportedKind extends Kind {
  schema: unknown;
}

/** The kinds that are served before any member exists. */
export interface Baseline {
  exported: readonly ExportedKind[];
  /** Picks the others from what home serves. */
  fromHome: Grant;
  /** The most that any member can grant. */
  offered: Grant;
}

/** A Map will do. */
export interface Members {
  get(id: WorkspaceId): Member | undefined;
  has(id: WorkspaceId): boolean;
  values(): Iterable<Member>;
  /** Where there are too many to search. */
  withPath?(path: string): Member | undefined;
}

/** A virtual workspace at one moment. */
export interface Membership {
  members: Members;
  unsynced: readonly UnsyncedServer[];
  baseline: Baseline;
  /** Why nothing can be served: 404 if the export or type does not exist, 503 if that is not known. */
  refusal?: StatusError;
  /** The export or type has not been read yet. */
  loading?: true;
}

export const emptyMembership: Membership = {
  members: new Map(),
  unsynced: [],
  baseline: { exported: [], fromHome: [], offered: everything },
};

/** What a caller brings to sources that span workspaces. */
export interface WildcardReader {
  as: Delegation | undefined;
  /** `sees` cannot tell by an id alone, which is all that most objects carry. */
  needsPaths?: boolean;
  sees(workspace: Pick<Workspace, 'id' | 'path'>): boolean;
}

export interface VirtualWorkspace {
  readonly home: Workspace;
  readonly membership: Live<Membership>;
  /** Finds a workspace that can be reached by name though it is not listed. */
  reach?(name: string, signal: AbortSignal): Promise<Member>;
  /** Sources that each cover many members, if the backend has them for this query. `narrowed`: the viewer sees only named ones. */
  wildcardSources?(query: ListQuery, reader: WildcardReader, narrowed: boolean): Live<readonly Source[]> | undefined;
  /** Rules out members that certainly lack the object, more cheaply than by asking each. */
  mayHold?(location: Location, signal: AbortSignal): Promise<(member: Member) => boolean>;
}

export type ServiceEndpoint = Exclude<Endpoint, { type: 'root' }>;

export interface Backend {
  /** Whether the gateway, and not the server, puts `kcp.io/cluster` on objects. */
  readonly annotatesObjects: boolean;
  /** Without a caller, as the gateway itself sees it. */
  root(signal: AbortSignal, caller?: Caller): Promise<VirtualWorkspace>;
  /** Looks up an id or a path. Starts no watch. */
  findWorkspace(name: string, signal: AbortSignal): Promise<Workspace | undefined>;
  /** Follows an export or a type in `home` until `signal` aborts. */
  open(endpoint: ServiceEndpoint, home: Workspace, signal: AbortSignal): VirtualWorkspace;
  /** Who the caller is to the authorizers of a workspace. */
  userIn(workspace: WorkspaceId, caller: Caller): User;
  /** Whose rights the caller's requests use, in one workspace or on a wildcard. Home is reached `through` the root. */
  delegation(workspace: WorkspaceId | undefined, caller: Caller, through: Endpoint['type']): Delegation | undefined;
  /** The kubeconfig's current context, which alone reviews upstream tokens. */
  readonly current: Upstream;
}
