import type { IncomingHttpHeaders } from 'node:http';
import type { Clock } from '../lib/async/clock.ts';
import type { Live } from '../lib/async/live.ts';
import type { ReadonlyJson } from '../lib/codec/json.ts';
import type { Item } from '../lib/kube/item.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import type { ApiRequest } from '../lib/kube/resource.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { Registry } from '../workspaces/registry.ts';
import type { ListQuery, Source } from '../workspaces/sources/source.ts';
import type { Address } from '../workspaces/virtual/address.ts';
import type { Coverage, VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { FlatRules } from './flat/rules.ts';
import type { KubectlSessions } from './kubectl-sessions.ts';
import type { IssuedTokens } from './reviews/token-review.ts';

/**
 * How a virtual workspace is shown: it decides where a request goes, and how its answer reads.
 * The `translateIn` stage calls the first method, and the `resolve` stage the others.
 */
export interface View<T extends Translation = Translation> {
  /** Puts a request into the workspaces' own names. A view that changes no names leaves it out. */
  translateIn?(context: ViewContext, request: ApiRequest): Promise<T>;
  /** The workspaces that the view shows. `request` is missing for discovery. */
  coverage(context: ViewContext, request: ApiRequest | undefined): Coverage | Promise<Coverage>;
  resolveCollection(context: ViewContext, translation: T): Promise<CollectionPlan>;
  resolveObject(context: ViewContext, translation: T): Promise<ObjectPlan>;
}

/** The long-lived parts of a gateway that views use. */
export interface ViewServices {
  clock: Clock;
  flatRules: FlatRules;
  registry: Registry;
  /** Missing on kcp, whose workspaces share one issuer. */
  issuedTokens: IssuedTokens | undefined;
  kubectlSessions: KubectlSessions;
}

/** The part of a `RequestContext` that views use. */
export interface ViewContext {
  readonly services: ViewServices;
  readonly signal: AbortSignal;
  readonly headers: IncomingHttpHeaders;
  readonly response: { warn(texts: Iterable<string>): void };
  readonly address: Address;
  readonly virtualWorkspace: VirtualWorkspaceClient;
  /** What `View.coverage` returned. */
  readonly coverage: Coverage;
}

export interface Translation {
  request: ApiRequest;
}

/** How to answer a list or a watch. */
export interface CollectionPlan {
  type: 'collection';
  /** In the workspaces' own names. */
  request: ApiRequest;
  kind: Kind;
  /** The workspaces to read. */
  coverage: Coverage;
  /** Sources to read instead of those workspaces. */
  sources?: (query: ListQuery) => Live<readonly Source[]>;
  /** The answer when no source has the resource, if that is not an empty list. */
  errorIfUnserved?: StatusError;
  /** The item as the client is to see it, or nothing to leave it out. */
  translateOut: (item: Item) => Item | undefined;
  /** `translateOut` leaves nothing out, so the sources' counts of their objects hold for the client. */
  showsAll?: boolean;
}

/** How to answer any other verb. */
export interface ObjectPlan {
  type: 'object';
  /** In the workspace's own names. */
  request: ApiRequest;
  workspace: WorkspaceClient;
  /** The gateway's own answer. With it, nothing is sent to the workspace. */
  answer?: ReadonlyJson;
  /** The answer as the client is to see it, if that differs. */
  translateOut?: (item: Item) => Item;
  /** The workspace's refusal as the client is to see it, if that differs. */
  translateRefusal?: (refusal: StatusError) => StatusError;
  /** The answer may stay in protobuf, unless there is a `translateOut`. */
  allowsProtobuf?: boolean;
  /** Followed instead when the workspace answers 404. */
  ifNotFound?: ObjectPlan;
}

export type Plan = CollectionPlan | ObjectPlan;

/** Sends the request to the workspace, and its answer back unchanged. */
export const objectPlan = (request: ApiRequest, workspace: WorkspaceClient): ObjectPlan => ({
  type: 'object',
  request,
  workspace,
  translateOut: undefined,
});
