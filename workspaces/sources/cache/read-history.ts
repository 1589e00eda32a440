import { until } from '../../../lib/async/live.ts';
import type { PlainBatch } from '../plain-source.ts';
import { revisionsAfter } from './history.ts';
import type { Selection } from './selection.ts';
import type { SharedCollection } from './shared-collection.ts';

/**
 * Yields what happens in a collection after `from`, at the reader's own pace. Like a watch of the upstream, it returns
 * `closed` or throws when the shared watch does. It returns `unknown` when the collection cannot tell what comes next.
 */
export async function* readHistory(
  collection: SharedCollection,
  selection: Selection,
  from: bigint,
  signal: AbortSignal,
): AsyncGenerator<PlainBatch, 'closed' | 'unknown'> {
  const { closedWatches } = collection;
  let number = collection.history?.stepAfter(from);
  if (number === undefined) return 'unknown';
  let version = from;
  yield { changes: [], position: [String(version)] };
  const next = (): ReturnType<NonNullable<typeof collection.history>['step']> =>
    collection.history ? collection.history.step(number ?? 0) : 'forgotten';
  const latest = (): bigint => collection.history?.version ?? 0n;
  const hasNews = (): boolean => next() !== undefined || latest() > version || collection.closedWatches > closedWatches;
  while (await until(collection.changes, hasNews, signal)) {
    signal.throwIfAborted();
    let step = next();
    if (step === 'forgotten') return 'unknown';
    if (step) {
      const { unknownAfter } = step;
      if (unknownAfter !== undefined && unknownAfter < version && version < step.version) return 'unknown';
      number++;
      // A reader that comes from a newer list is ahead of the collection.
      if (step.version < version) continue;
      version = step.version;
      const changes = selection.changes(revisionsAfter(step, from));
      // A slow reader must not keep a step alive that the log has forgotten.
      step = undefined;
      yield { changes, position: [String(version)], isHistory: unknownAfter === undefined };
      changes.length = 0;
    } else if (latest() > version) {
      version = latest();
      yield { changes: [], position: [String(version)] };
    } else if (collection.failure) throw collection.failure;
    else return 'closed';
  }
  throw signal.reason;
}
