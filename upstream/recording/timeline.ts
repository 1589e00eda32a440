/** Keeps a replay in the recorded order: an event is held back until the requests that preceded it have arrived. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../lib/async/clock.ts';
import type { SequenceNumber } from './capture.ts';

/** A recorded request that blocks everything recorded after it until the replay sends it. */
export interface Barrier {
  sequence: SequenceNumber;
  /** It is skipped once the replay has stalled for this long. Infinite for a write that the replay must send. */
  patienceMs: number;
  requested: boolean;
}

/** A stall is counted in ticks, so that a pause of this whole process counts as only one. */
const tickMs = 250;

/** A replay's position in its recording, and the callbacks that wait for a later one. */
export class Timeline {
  readonly #barriers: readonly Barrier[];
  readonly #causes: ReadonlyMap<SequenceNumber, { requested: boolean }>;
  readonly #clock: Clock;
  readonly #waiting = new Set<{ sequence: SequenceNumber; release: () => void }>();
  #passed = 0;
  #releasing = false;
  #cancelTick: (() => void) | undefined;

  /** `barriers` must be sorted by sequence number. `causes` has the write behind each event that only reports one. */
  constructor(barriers: readonly Barrier[], causes: ReadonlyMap<SequenceNumber, { requested: boolean }>, clock: Clock) {
    this.#barriers = barriers;
    this.#causes = causes;
    this.#clock = clock;
  }

  /** The sequence number of the first barrier that still blocks. Everything before it may be replayed. */
  get position(): SequenceNumber {
    return this.#barriers[this.#passed]?.sequence ?? Number.POSITIVE_INFINITY;
  }

  /**
   * Whether what was recorded at `sequence` may be replayed. The event of a write waits only for that write, as on a
   * real server, since a controller may take its objects in another order than in the recording.
   */
  hasReached(sequence: SequenceNumber): boolean {
    return sequence <= this.position || this.#causes.get(sequence)?.requested === true;
  }

  /** Moves the position past the barriers that have been requested. */
  advance(): void {
    this.#passWhile(({ requested }) => requested);
    void this.#release();
  }

  /** Calls `release` once the timeline has reached `sequence`. The returned function cancels that. */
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
  }

  /** Runs the due callbacks in order, one for each turn of the event loop, so that the gateway handles each event. */
  async #release(): Promise<void> {
    if (this.#releasing) return;
    this.#releasing = true;
    for (;;) {
      await nextTurn();
      const due = [...this.#waiting].filter(({ sequence }) => this.hasReached(sequence));
      const [first] = due.sort((a, b) => a.sequence - b.sequence);
      if (!first) break;
      this.#waiting.delete(first);
      first.release();
    }
    this.#releasing = false;
    if (!this.#cancelTick) this.#skipWhenStalled(0);
  }

  #skipWhenStalled(stalledMs: number): void {
    this.#cancelTick = undefined;
    const limitMs = this.#barriers[this.#passed]?.patienceMs ?? Number.POSITIVE_INFINITY;
    if (this.#waiting.size === 0 || limitMs === Number.POSITIVE_INFINITY) return;
    if (stalledMs < limitMs) {
      this.#cancelTick = this.#clock.after(tickMs, () => this.#skipWhenStalled(stalledMs + tickMs));
      return;
    }
    const wanted = Math.min(...Array.from(this.#waiting, ({ sequence }) => sequence));
    this.#passWhile(
      ({ sequence, patienceMs, requested }) => requested || (patienceMs <= stalledMs && sequence <= wanted),
    );
    void this.#release();
  }
}
