/** What a virtual workspace consists of: a home, and a live set of members with a grant for each. */
import type { Caller } from '../auth/caller.ts';
import type { Live } from '../lib/async/live.ts';
import type { APIResourceSchema, KubeObject } from '../lib/kube/kcp-shapes.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import type { MemberLabels } from '../lib/kube/member-labels.ts';
import type { Location, WorkspaceId } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { DiscoveryCache } from '../upstream/discovery-cache.ts';
import type { Delegation, Upstream } from '../upstream/upstream.ts';
import { type ExpectedKinds, noExpectedKinds } from './discovery/expected-kinds.ts';
import type { EndpointObject } from './endpoint-object.ts';
import { everything, type Grant } from './grants/grant.ts';
import type { ListQuery, Source } from './sources/source.ts';

/** A workspace, as the gateway reaches it with its own credentials. */
export interface Workspace {
  id: WorkspaceId;
  path?: string;
  /** On a fleet, its key in the fleet: a context of the kubeconfig, or an inventory's entry. */
  context?: string;
  /** Its shard's address on kcp's exports and lifecycles, and its shard's name in a subtree. */
  shard?: string;
  /** In a subtree, its Workspace's type and phase. */
  type?: string;
  phase?: string;
  upstream: Upstream;
  discoveryCache: DiscoveryCache;
}

export interface Member extends Workspace {
  grant: Grant;
  /** In place of those that the backend knows. */
  labels?: MemberLabels;
  /** The objects that the grant was worked out from, such as its APIBindings. Only the console reads them. */
  requests?: readonly KubeObject[];
}

/** A server or an inventory whose members have never been listed. While there is one, no object is certain to be absent. */
export interface UnsyncedServer {
  upstream: Upstream;
  /** On a fleet, the one workspace that may turn out to be a member. */
  workspace?: Workspace;
  /** The first attempt to list is still under way. */
  pending: boolean;
}

/**
 * A fleet's cluster that is broken or new, or a subtree's workspace that the gateway may not read. It has never been
 * served, so no client can hold an object of it.
 */
export interface LeftOut {
  id: WorkspaceId;
  path?: string;
  /** Its key in the fleet, or its path. */
  context: string;
  problem: string;
  /** No selector can tell whether it would match, so a token with one is not told of it. */
  hasUnknownLabels?: true;
}

export interface ExportedKind extends Kind {
  schema: unknown;
  /** For a cached resource, the name of its CachedResourceEndpointSlice. */
  cachedBy?: string;
}

/** The kinds that are served before any member exists. */
export interface Baseline {
  exported: readonly ExportedKind[];
  /** The schemas that define them. */
  schemas?: readonly APIResourceSchema[];
  /** Selects the other kinds of the baseline from those that home serves. */
  fromHome: Grant;
  /** The most that any member can grant. */
  offered: Grant;
  /** Served where no workspace has the real kind. */
  expected: ExpectedKinds;
  /** The built-in flat profile that the export asks for. */
  flatProfile?: string;
  /** `each` if the export's operator knows each workspace by its real names. */
  mode?: string;
}

/** Members by id. A `Map` satisfies it. */
export interface Members {
  get(id: WorkspaceId): Member | undefined;
  has(id: WorkspaceId): boolean;
  values(): Iterable<Member>;
  /** An index by path, for backends with too many members to search. */
  withPath?(path: string): Member | undefined;
}

/** A virtual workspace's members at one moment. */
export interface Membership {
  members: Members;
  unsynced: readonly UnsyncedServer[];
  /** At the root they are shown as Members. Elsewhere they may or may not have asked to be members. */
  leftOut?: readonly LeftOut[];
  /** Goes with each list and watch of all members. */
  warning?: string;
  baseline: Baseline;
  /** Why nothing can be served: 404 if the export or type does not exist, 503 if that is not known. */
  refusal?: StatusError;
  /** The export or type has not been read yet. */
  loading?: true;
}

export const emptyMembership: Membership = {
  members: new Map(),
  unsynced: [],
  baseline: { exported: [], fromHome: [], offered: everything, expected: noExpectedKinds },
};

/**
 * Whose identity a caller's request has in one workspace or, without one, on a wildcard endpoint.
 * `undefined` means the gateway's own credentials.
 */
export type DelegationRule = (workspace: WorkspaceId | undefined, caller: Caller) => Delegation | undefined;

/** Who reads a source that spans workspaces. */
export interface WildcardReader {
  as: Delegation | undefined;
  /** `sees` needs a workspace's path, whereas most objects carry only its id. */
  needsPaths?: boolean;
  /** `sees` gives the same with and without a path, so no object need be read for one. */
  ignoresPaths?: boolean;
  /** Whether the caller's token covers the workspace. */
  sees(workspace: Pick<Workspace, 'id' | 'path'>): boolean;
}

/** An open virtual workspace, shared by all its callers. The files in `virtual/` make them. */
export interface VirtualWorkspace {
  readonly home: Workspace;
  readonly membership: Live<Membership>;
  readonly endpointObject?: EndpointObject;
  /** For requests to the members. */
  delegation: DelegationRule;
  /** The same with only the members that this caller may know of, until `signal` aborts. Undefined if that is all of them. */
  forCaller?(caller: Caller, verb: string, signal: AbortSignal): Promise<VirtualWorkspace | undefined>;
  /** Is told when a request names a workspace that the caller does not see. That request then waits a moment for it to join. */
  onUnknownMember?(name: string): void;
  /** Finds a workspace that can be reached by name though it is not in `membership`. */
  findUnlisted?(name: string, signal: AbortSignal): Promise<Member>;
  /**
   * Sources that each cover many members, if the backend has them for this query.
   * `narrowed` says that the reader sees only workspaces that it has named.
   */
  wildcardSources?(query: ListQuery, reader: WildcardReader, narrowed: boolean): Live<readonly Source[]> | undefined;
  /** Rules out members that certainly lack the object, more cheaply than by asking each. */
  mayHold?(location: Location, signal: AbortSignal): Promise<(member: Member) => boolean>;
}
