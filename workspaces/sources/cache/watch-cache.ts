import type { Settings } from '../../../config/schema.ts';
import type { Clock } from '../../../lib/async/clock.ts';
import type { Log } from '../../../lib/log.ts';

/** What the metrics read. */
export interface WatchCacheStats {
  bytes: number;
  maxBytes: number;
  collections: number;
  objects: number;
  /** The clients' watches that read a collection, counted once for each source. */
  readers: number;
  /** These only grow. */
  evictions: number;
  relists: number;
  lastKnownLists: number;
}

export class WatchCache {
  readonly stats: WatchCacheStats;

  constructor({ watchCacheBytes }: Settings, _options: { clock: Clock; log: Log; signal: AbortSignal }) {
    this.stats = {
      bytes: 0,
      maxBytes: watchCacheBytes,
      collections: 0,
      objects: 0,
      readers: 0,
      evictions: 0,
      relists: 0,
      lastKnownLists: 0,
    };
  }
}
