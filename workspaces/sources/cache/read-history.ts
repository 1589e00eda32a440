import { setImmediate as nextTurn } from 'node:timers/promises';
import { until } from '../../../lib/async/live.ts';
import type { SharedBatch } from '../plain-source.ts';
import { type Revision, revisionsAfter, sizeOf, type Step } from './history.ts';
import type { Selection } from './selection.ts';
import type { SharedCollection } from './shared-collection.ts';

/** Every reader of a difference renders it at the same moment, so each takes only this much at a time. */
const partBytes = 256 * 1024;

/**
 * Yields what happens in a collection after `from`, at the reader's own pace. Like a watch of the upstream, it ends or
 * throws when the shared watch does. If the collection cannot tell what comes next, it returns the version it reached.
 */
export async function* readHistory(
  collection: SharedCollection,
  selection: Selection,
  from: bigint,
  signal: AbortSignal,
): AsyncGenerator<SharedBatch, bigint | undefined> {
  const { closedWatches } = collection;
  const first = collection.history?.stepAfter(from);
  if (first === undefined) return from;
  let [number, version] = [first, from];
  yield { changes: [], position: [String(version)] };
  const next = (): Step | 'forgotten' | undefined =>
    collection.history ? collection.history.step(number) : 'forgotten';
  const latest = (): bigint => collection.history?.version ?? 0n;
  const hasNews = (): boolean => next() !== undefined || latest() > version || collection.closedWatches > closedWatches;
  while (await until(collection.changes, hasNews, signal)) {
    signal.throwIfAborted();
    const step = next();
    if (step === 'forgotten' || (step && (step.unknownAfter ?? version) < version && version < step.version))
      return version;
    if (step) {
      number++;
      // A reader that comes from a newer list is ahead of the collection.
      if (step.version < version) continue;
      version = step.version;
      const revisions = revisionsAfter(step, from);
      if (step.unknownAfter !== undefined) yield* readDifference(revisions, selection, version);
      else {
        const changes = selection.changes(revisions);
        yield { changes, position: [String(version)], isHistory: true };
        changes.length = 0;
      }
    } else if (latest() > version) {
      version = latest();
      yield { changes: [], position: [String(version)] };
    } else if (collection.failure) throw collection.failure;
    else return undefined;
  }
  throw signal.reason;
}

/** Yields a difference that ends at `version`. */
export async function* readDifference(
  revisions: readonly Revision[],
  selection: Selection,
  version: bigint,
): AsyncGenerator<SharedBatch> {
  let [start, bytes] = [0, 0];
  for (const [index, revision] of revisions.entries()) {
    if (bytes >= partBytes) {
      const changes = selection.changes(revisions.slice(start, index));
      if (changes.length > 0) yield { changes, position: 'unsettled' };
      await nextTurn();
      [start, bytes] = [index, 0];
    }
    bytes += sizeOf(revision);
  }
  yield { changes: selection.changes(revisions.slice(start)), position: [String(version)] };
}
