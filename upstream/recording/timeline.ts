import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../lib/async/clock.ts';
import type { Moment } from './capture.ts';

/** A recorded request that holds back all that came after it. */
export interface Gate {
  moment: Moment;
  /** Whether it holds for ever. Any other gives way once the replay has stood still for a while. */
  firm: boolean;
  asked: boolean;
}

/** Patience is counted in ticks, so that time in which this process did not run uses up only one. */
const tickMs = 250;
const patienceTicks = 20;

/** How far a replay has come in its recording. */
export class Timeline {
  readonly #gates: readonly Gate[];
  readonly #clock: Clock;
  readonly #waiting = new Set<{ moment: Moment; release: () => void }>();
  #passed = 0;
  #releasing = false;
  #cancelTick: (() => void) | undefined;

  /** `gates` are in the order of their moments. */
  constructor(gates: readonly Gate[], clock: Clock) {
    this.#gates = gates;
    this.#clock = clock;
  }

  /** All before this moment has happened. */
  get now(): Moment {
    return this.#gates[this.#passed]?.moment ?? Number.POSITIVE_INFINITY;
  }

  /** Moves on past the gates that have been asked for. */
  advance(): void {
    this.#passWhile(({ asked }) => asked);
  }

  /** Calls `release` when the moment has come, unless the returned function is called first. */
  when(moment: Moment, release: () => void): () => void {
    const waiter = { moment, release };
    this.#waiting.add(waiter);
    void this.#release();
    return () => this.#waiting.delete(waiter);
  }

  close(): void {
    this.#waiting.clear();
    this.#cancelTick?.();
  }

  #passWhile(passes: (gate: Gate) => boolean): void {
    const before = this.#passed;
    for (let gate = this.#gates[before]; gate && passes(gate); gate = this.#gates[this.#passed]) this.#passed++;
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
      const [first] = [...this.#waiting].sort((a, b) => a.moment - b.moment);
      if (!first || first.moment > this.now) break;
      this.#waiting.delete(first);
      first.release();
    }
    this.#releasing = false;
    if (!this.#cancelTick) this.#losePatience(patienceTicks);
  }

  #losePatience(ticks: number): void {
    this.#cancelTick = undefined;
    if (this.#waiting.size === 0 || this.#gates[this.#passed]?.firm !== false) return;
    if (ticks > 0) {
      this.#cancelTick = this.#clock.after(tickMs, () => this.#losePatience(ticks - 1));
      return;
    }
    const wanted = Math.min(...Array.from(this.#waiting, ({ moment }) => moment));
    this.#passWhile(({ moment, firm, asked }) => asked || (!firm && moment <= wanted));
  }
}
