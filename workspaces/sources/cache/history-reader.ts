import { setImmediate as nextTurn } from 'node:timers/promises';
import type { SharedBatch } from '../plain-source.ts';
import { type Revision, revisionsAfter, sizeOf } from './history.ts';
import type { Selection } from './selection.ts';
import type { SharedCollection } from './shared-collection.ts';

/** Every reader of a difference renders it at the same moment, so each takes only this much at a time. */
const partBytes = 256 * 1024;

/**
 * One watch's place in a collection's history. It is no generator, since there is one for every source of every watch,
 * and a generator that waits takes several times the memory.
 */
export class HistoryReader {
  /** How far it has read. */
  version: bigint;
  readonly #collection: SharedCollection;
  readonly #selection: Selection;
  readonly #from: bigint;
  readonly #closedWatches: number;
  #nextStep: number | undefined;

  constructor(collection: SharedCollection, selection: Selection, from: bigint) {
    this.version = from;
    this.#collection = collection;
    this.#selection = selection;
    this.#from = from;
    this.#closedWatches = collection.closedWatches;
    this.#nextStep = collection.history?.stepAfter(from);
  }

  /** When the collection got the first changes that it has not read, if there are any. */
  get oldestUnreadAt(): number | undefined {
    const step = this.#nextStep === undefined ? undefined : this.#collection.history?.step(this.#nextStep);
    return typeof step === 'object' ? step.at : undefined;
  }

  /**
   * What comes next: a batch, the parts of a difference, or nothing yet. `unknown`: the collection cannot tell.
   * Like a watch of the upstream, it is `closed` or throws when the shared watch is or does.
   */
  read(): SharedBatch | AsyncIterable<SharedBatch> | 'unknown' | 'closed' | undefined {
    const { history, closedWatches, failure } = this.#collection;
    if (!history || this.#nextStep === undefined) return 'unknown';
    for (let step = history.step(this.#nextStep); step; step = history.step(this.#nextStep)) {
      if (step === 'forgotten') return 'unknown';
      const { version, unknownAfter } = step;
      if (unknownAfter !== undefined && unknownAfter < this.version && this.version < version) return 'unknown';
      this.#nextStep++;
      // A reader that comes from a newer list is ahead of the collection.
      if (version < this.version) continue;
      this.version = version;
      const revisions = revisionsAfter(step, this.#from);
      if (unknownAfter !== undefined) return readDifference(revisions, this.#selection, version);
      return { changes: this.#selection.changes(revisions), position: [String(version)], isHistory: true };
    }
    if (history.version > this.version) {
      this.version = history.version;
      return { changes: [], position: [String(this.version)] };
    }
    if (closedWatches === this.#closedWatches) return undefined;
    if (failure) throw failure;
    return 'closed';
  }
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
