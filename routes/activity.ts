/** What routes tell the console beyond a request's status code. None of it is an object's content. */
import type { Caller } from '../auth/caller.ts';
import type { RelayTarget } from '../lib/kube/relay-url.ts';
import type { StatusError } from '../lib/kube/status.ts';
import type { RequestContext } from './request-context.ts';
import type { Outcome, ReviewDetails } from './webhooks/exchange.ts';

export interface ActivityRecord {
  eventsSent(caller: Caller, count: number, now: number): void;
  /** An answer has failed after its status code was out: it was broken off, or a watch ended with an `ERROR` event. */
  failedLate(context: RequestContext, error: StatusError): void;
  reviewed(report: ReviewReport): void;
}

export interface ReviewReport extends ReviewDetails {
  requestId: string;
  /** Missing unless the path was verified. */
  target: RelayTarget | undefined;
  code: number;
  outcome: Outcome;
  reason?: string;
}

/** How far an open watch has come. */
export interface WatchProgress {
  /** Without bookmarks. */
  events: number;
  bytes: number;
  /** How long the oldest change that the client has not taken has waited. */
  lagMs: number;
  /** Whether it reads its sources from the watch cache. */
  shared: 'yes' | 'partly' | 'no';
}
