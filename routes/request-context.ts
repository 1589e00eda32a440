import type { Clock } from '../lib/async/clock.ts';
import type { Item } from '../lib/kube/item.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import type { Live } from '../lib/async/live.ts';
import type { Log } from '../lib/log.ts';
import type { ApiRequest } from '../lib/kube/resource.ts';
import type { Source } from '../workspaces/sources/source.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { VirtualWorkspaceClient, Coverage } from '../workspaces/virtual-workspace-client.ts';
import type { MembersApi } from '../workspaces/members-api/members-api.ts';
import type { ListQuery } from '../workspaces/sources/upstream-source.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { Response } from './response.ts';
import type { Traffic } from '../server/traffic/rules.ts';

export interface RouteSettings {
  maxSources: number;
  heartbeatSeconds: number;
  alwaysBookmarks: boolean;
}

/** Told of what happens in a watch after its headers, where no status code shows it. */
export interface Observer {
  expired(error: StatusError): void;
  sourceFailed(): void;
}

/** An authenticated, authorized request, and all that a route needs to answer it. */
export interface Call {
  virtualWorkspace: VirtualWorkspaceClient;
  response: Response;
  /** Aborts when the response is over, for whatever reason. */
  signal: AbortSignal;
  /** Also aborts when an endless answer should come to its end: the token expires, or the gateway stops. */
  closing: AbortSignal;
  cursorSecret: string;
  membersApi: MembersApi;
  traffic: Traffic;
  observer: Observer;
  settings: RouteSettings;
  clock: Clock;
  log: Log;
}

/** How a virtual workspace is shown. A view decides where a request goes, and how its answer reads. */
export interface View {
  /** Whom discovery covers. */
  coverage: Coverage;
  collection(request: ApiRequest): Promise<CollectionPlan>;
  object(request: ApiRequest): Promise<ObjectPlan>;
}

export interface CollectionPlan {
  request: ApiRequest;
  kind: Kind;
  coverage: Coverage;
  /** In place of the span's. */
  sources?: (query: ListQuery) => Live<readonly Source[]>;
  /** The answer when no source has the resource, if that is not an empty list. */
  whenNowhere?: StatusError;
  /** Edits an item for the client. False leaves it out. */
  outbound: (item: Item) => boolean;
}

export interface ObjectPlan {
  request: ApiRequest;
  workspace: WorkspaceClient;
  outbound?: (item: Item) => void;
  /** The workspace's refusal, as the client should read it. */
  explain?: (refusal: StatusError) => StatusError;
}
