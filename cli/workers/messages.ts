/** What the primary and its workers say to each other. */
import type { Sources } from '../../config/load.ts';
import type { Settings } from '../../config/schema.ts';
import type { Sample } from '../../server/metrics/metrics.ts';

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
export interface Ask {
  type: 'ask';
  asker: number;
  scrape: number;
}

/** The primary passes this to the asker. */
export interface Answer {
  type: 'answer';
  ask: Ask;
  index: number;
  outcome: Sample | { failure: string };
}

export type ToWorker = Start | Ask | Answer;
/** A worker hears nothing before it has said `loaded`, and answers no `ask` before `ready`. */
export type ToPrimary = { type: 'loaded' } | { type: 'ready' } | { type: 'refused'; message: string } | Ask | Answer;
