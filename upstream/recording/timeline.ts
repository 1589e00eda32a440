import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../lib/async/clock.ts';
import type { SequenceNumber } from './capture.ts';

/** A recorded request that holds back all that came after it. */
export interface Barrier {
  sequence: SequenceNumber;
  /** Whether it holds for ever. Any other gives way once the replay has stood still for a while. */
  required: boolean;
  requested: boolean;
}

/** Patience is counted in ticks, so that time in which this process did not run uses up only one. */
const tickMs = 250;
const stallTicks = 20;

/** How far a replay has come in its recording. */
export class Timeline {
  readonly #barriers: readonly Barrier[];
  readonly #clock: Clock;
  readonly #waiting = new Set<{ sequence: SequenceNumber; release: () => void }>();
  #passed = 0;
  #releasing = false;
  #cancelTick: (() => void) | undefined;

  /** `barriers` are in the order of their moments. */
  constructor(barriers: readonly Barrier[], clock: Clock) {
    this.#barriers = barriers;
    this.#clock = clock;
  }

  /** All before this moment has happened. */
  get position(): SequenceNumber {
    return this.#barriers[this.#passed]?.sequence ?? Number.POSITIVE_INFINITY;
  }

  /** Moves on past the gates that have been asked for. */
  advance(): void {
    this.#passWhile(({ requested }) => requested);
  }

  /** Calls `release` when the moment has come, unless the returned function is called first. */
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

  /** One at a time and earliest first, with a turn of the event loop between, in which the gateway takes it in. */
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
