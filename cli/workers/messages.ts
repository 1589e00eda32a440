/** The IPC messages between the primary and its workers. */
import type { Worker } from 'node:cluster';
import type { SettingsInputs } from '../../config/load.ts';
import type { Settings } from '../../config/schema.ts';
import type { Sample } from '../../server/metrics/metrics.ts';

export interface Start {
  type: 'start';
  /** Counted from 0. */
  index: number;
  isReplacement: boolean;
  /** The counters of the workers that it replaces. */
  inherited: Sample['metrics'];
  settings: Settings;
  /** Where the settings came from, for reading them again. */
  flags: SettingsInputs['flags'];
  file: SettingsInputs['file'];
}

/** Asks for every worker's metrics. The primary forwards it to all workers, including the requester. */
export interface MetricsRequest {
  type: 'metrics-request';
  /** Unique among all workers. */
  scrape: string;
}

/** One worker's metrics. The primary forwards it to the requester. */
export interface MetricsResponse {
  type: 'metrics-response';
  scrape: string;
  index: number;
  outcome: Sample | { failure: string };
}

export type ToWorker = Start | MetricsRequest | MetricsResponse;
/** The primary sends a worker nothing before its `loaded`, and no `metrics-request` before its `ready`. */
export type ToPrimary =
  { type: 'loaded' } | { type: 'ready' } | { type: 'refused'; message: string } | MetricsRequest | MetricsResponse;

export function sendTo(worker: Worker, message: ToWorker): void {
  if (worker.isConnected()) worker.send(message);
}
