import type { Keys } from '../auth/keys.ts';
import type { Settings } from '../config/schema.ts';
import type { Live } from '../lib/async/live.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { Log } from '../lib/log.ts';
import type { Budget } from '../upstream/budget.ts';
import type { ViewServices } from '../views/view.ts';
import type { MembersApi } from '../workspaces/members-api/members-api.ts';
import type { WatchCache } from '../workspaces/sources/cache/watch-cache.ts';
import type { CrdNames } from '../workspaces/sources/crd-names.ts';
import type { Trails } from '../workspaces/sources/trails.ts';
import type { ActivityRecord } from './activity.ts';

/** The long-lived parts of a gateway that routes use. */
export interface RouteServices extends ViewServices {
  settings: Settings;
  membersApi: MembersApi;
  /** Missing during a recording or a replay, where what is sent upstream must not depend on earlier requests. */
  watchCache: WatchCache | undefined;
  /** Only on a fleet, and likewise missing during a recording or a replay. */
  crdNames: CrdNames | undefined;
  trails: Trails;
  budget: Budget;
  metrics: WatchMetrics & ReviewMetrics;
  activity: ActivityRecord;
  keys: Live<Keys>;
  log: Log;
  /** Aborts when the gateway begins to stop. */
  stopping: AbortSignal;
}

/** Counts the reviews that API servers send to the webhook relay. */
export interface ReviewMetrics {
  reviewed(type: string, outcome: string, ms: number): void;
}

/** Counts what happens in a watch after its headers, where no status code shows it. */
export interface WatchMetrics {
  expired(error: StatusError): void;
  sourceFailed(): void;
}
