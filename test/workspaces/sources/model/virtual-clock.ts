import { setImmediate as settle } from 'node:timers/promises';
import type { Clock } from '../../../../lib/async/clock.ts';

/** Time that passes only when it is told to. */
export class VirtualClock implements Clock {
  #now = 0;
  readonly #timers = new Set<{ at: number; callback: () => void }>();

  get pendingTimers(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#now;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { at: this.#now + Math.max(ms, 0), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Fires the timers of the next `ms` in order. All that one sets off comes to rest before the next. */
  async advance(ms: number): Promise<void> {
    const end = this.#now + ms;
    for (;;) {
      await settle();
      let next: { at: number; callback: () => void } | undefined;
      for (const timer of this.#timers) if (timer.at <= end && (!next || timer.at < next.at)) next = timer;
      this.#now = next?.at ?? end;
      if (!next) return;
      this.#timers.delete(next);
      next.callback();
    }
  }
}
