/** What the primary and its workers say to each other. */
import type { Sources } from '../../config/load.ts';
import type { Settings } from '../../config/schema.ts';
import type { Sample } from '../../server/metrics.ts';

export interface Start {
  type: 'start';
  /** Counted from 0. */
  index: number;
  settings: Settings;
  /** Where the settings came from, for reading them again. */
  flags: Sources['flags'];
  file: Sources['file'];
}

/** The primary passes this to every worker, the asker included. */
export interface MetricsRequest {
  type: 'metrics-request';
  requester: number;
  scrape: number;
}

/** The primary passes this to the asker. */
export interface MetricsResponse {
  type: 'metrics-response';
  request: MetricsRequest;
  index: number;
  outcome: Sample | { failure: string };
}

export type ToWorker = Start | MetricsRequest | MetricsResponse;
/** A worker hears nothing before it has said `loaded`, and answers no `metrics-request` before `ready`. */
export type ToPrimary =
  { type: 'loaded' } | { type: 'ready' } | { type: 'refused'; message: string } | MetricsRequest | MetricsResponse;
