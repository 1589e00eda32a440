/** Keeps a replay in the recorded order: an event is held back until the requests that preceded it have arrived. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../lib/async/clock.ts';
import type { SequenceNumber } from './capture.ts';

/** A recorded request that blocks everything recorded after it until the replay sends it. */
export interface Barrier {
  sequence: SequenceNumber;
  /** A required barrier blocks indefinitely. Any other is skipped once the replay has stalled for `stallTicks`. */
  required: boolean;
  requested: boolean;
}

/** A stall is counted in ticks, so that a pause of this whole process counts as only one. */
const tickMs = 250;
const stallTicks = 20;

/** A replay's position in its recording, and the callbacks that wait for a later one. */
export class Timeline {
  readonly #barriers: readonly Barrier[];
  readonly #clock: Clock;
  readonly #waiting = new Set<{ sequence: SequenceNumber; release: () => void }>();
  #passed = 0;
  #releasing = false;
  #cancelTick: (() => void) | undefined;

  /** `barriers` must be sorted by sequence number. */
  constructor(barriers: readonly Barrier[], clock: Clock) {
    this.#barriers = barriers;
    this.#clock = clock;
  }

  /** The sequence number of the first barrier that still blocks. Everything before it may be replayed. */
  get position(): SequenceNumber {
    return this.#barriers[this.#passed]?.sequence ?? Number.POSITIVE_INFINITY;
  }

  /** Moves the position past the barriers that have been requested. */
  advance(): void {
    this.#passWhile(({ requested }) => requested);
  }

  /** Calls `release` once the position reaches `sequence`. The returned function cancels that. */
  when(sequence: SequenceNumber, release: () => void): () => void {
    const waiter = { sequence, release };
    this.#waiting.add(waiter);
    void this.#release();
    return () => this.#waiting.delete(waiter);
  }

  close(): void {
    this.#waiting.clear();
    this.#cancelTick?.();
  }

  #passWhile(passes: (barrier: Barrier) => boolean): void {
    const before = this.#passed;
    for (let barrier = this.#barriers[before]; barrier && passes(barrier); barrier = this.#barriers[this.#passed])
      this.#passed++;
    if (this.#passed === before) return;
    this.#cancelTick?.();
    this.#cancelTick = undefined;
    void this.#release();
  }

  /** Runs the due callbacks in order, one for each turn of the event loop, so that the gateway handles each event. */
  async #release(): Promise<void> {
    if (this.#releasing) return;
    this.#releasing = true;
    for (;;) {
      await nextTurn();
      const [first] = [...this.#waiting].sort((a, b) => a.sequence - b.sequence);
      if (!first || first.sequence > this.position) break;
      this.#waiting.delete(first);
      first.release();
    }
    this.#releasing = false;
    if (!this.#cancelTick) this.#skipWhenStalled(stallTicks);
  }

  #skipWhenStalled(ticks: number): void {
    this.#cancelTick = undefined;
    if (this.#waiting.size === 0 || this.#barriers[this.#passed]?.required !== false) return;
    if (ticks > 0) {
      this.#cancelTick = this.#clock.after(tickMs, () => this.#skipWhenStalled(ticks - 1));
      return;
    }
    const wanted = Math.min(...Array.from(this.#waiting, ({ sequence }) => sequence));
    this.#passWhile(({ sequence, required, requested }) => requested || (!required && sequence <= wanted));
  }
}
