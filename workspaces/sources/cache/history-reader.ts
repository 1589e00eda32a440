import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Change } from '../../../lib/kube/item.ts';
import type { SharedBatch } from '../plain-source.ts';
import { type Revision, revisionsAfter, sizeOf } from './history.ts';
import type { Selection } from './selection.ts';
import type { SharedCollection } from './shared-collection.ts';
import type { Waiter } from './waiters.ts';

/** A reader that is behind takes about this much at a time: less would cost more writes, and more would keep others waiting. */
const partBytes = 256 * 1024;

/**
 * One watch's place in a collection's history. It is no generator, since there is one for every source of every watch,
 * and a generator that waits takes several times the memory.
 */
export class HistoryReader implements Waiter {
  /** How far it has read. */
  version: bigint;
  readonly #collection: SharedCollection;
  readonly #selection: Selection;
  readonly #from: bigint;
  readonly #closedWatches: number;
  #nextStep: number | undefined;
  #signal: AbortSignal | undefined;
  /** Set while it waits. */
  #resume: (() => void) | undefined;

  constructor(collection: SharedCollection, selection: Selection, from: bigint) {
    this.version = from;
    this.#collection = collection;
    this.#selection = selection;
    this.#from = from;
    this.#closedWatches = collection.closedWatches;
    this.#nextStep = collection.history?.stepAfter(from);
  }

  get topic(): string {
    return this.#selection.topic;
  }

  /** When the collection got the first changes that it has not read, if there are any. */
  get oldestUnreadAt(): number | undefined {
    if (this.#resume || this.#nextStep === undefined) return undefined;
    const step = this.#collection.history?.step(this.#nextStep);
    return typeof step === 'object' ? step.at : undefined;
  }

  /**
   * What comes next: a batch, the parts of a difference, or nothing yet. `unknown`: the collection cannot tell.
   * Like a watch of the upstream, it is `closed` or throws when the shared watch is or does.
   */
  read(): SharedBatch | AsyncIterable<SharedBatch> | 'unknown' | 'closed' | undefined {
    const { history, closedWatches, failure } = this.#collection;
    if (!history || this.#nextStep === undefined) return 'unknown';
    const changes: Change[] = [];
    let bytes = 0;
    for (let step = history.step(this.#nextStep); step && bytes < partBytes; step = history.step(this.#nextStep)) {
      if (step === 'forgotten') return 'unknown';
      const { version, unknownAfter } = step;
      if (unknownAfter !== undefined && bytes > 0) break;
      if (unknownAfter !== undefined && unknownAfter < this.version && this.version < version) return 'unknown';
      this.#nextStep++;
      // A reader that comes from a newer list is ahead of the collection.
      if (version < this.version) continue;
      this.version = version;
      const revisions = revisionsAfter(step, this.#from);
      if (unknownAfter !== undefined) return readDifference(revisions, this.#selection, version);
      this.#selection.changes(revisions, changes);
      bytes += step.bytes;
    }
    if (bytes > 0) return { changes, position: [String(this.version)], isHistory: true };
    if (history.version > this.version) {
      this.version = history.version;
      return { changes, position: [String(this.version)] };
    }
    if (closedWatches === this.#closedWatches) return undefined;
    if (failure) throw failure;
    return 'closed';
  }

  /** Call it right after `read` has given nothing. Resolves when that may have changed, or `signal` aborts. */
  wait(signal: AbortSignal): Promise<void> | undefined {
    if (signal.aborted) return undefined;
    this.#signal = signal;
    signal.addEventListener('abort', this);
    this.#collection.waiters.add(this);
    return new Promise((resume) => (this.#resume = resume));
  }

  wake(firstStep: number): void {
    this.#nextStep = Math.max(this.#nextStep ?? 0, firstStep);
    this.#stopWaiting();
  }

  /** The abort listener. */
  handleEvent(): void {
    this.#collection.waiters.delete(this);
    this.#stopWaiting();
  }

  #stopWaiting(): void {
    this.#signal?.removeEventListener('abort', this);
    this.#resume?.();
    this.#resume = undefined;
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
