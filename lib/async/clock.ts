import { type Live, until } from './live.ts';
import { Signal } from './signal.ts';

/** The source of time, so that tests can run hours in milliseconds. */
export interface Clock {
  now(): number;
  /** Calls `callback` after `ms`, unless the returned function is called first. */
  after(ms: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const maxTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, maxTimerMs));
    return () => clearTimeout(timer);
  },
};

interface CleanUp {
  run: () => void;
  earlier: CleanUp | undefined;
}

/**
 * A signal that aborts with its parent, or by hand. Ending it always unhooks it, which `AbortSignal.any`
 * does not do on Node 20: there a long-lived parent keeps every child.
 */
export class Lifetime {
  /** The abort reason of a normal end. */
  static readonly ended = new Error('ended');

  readonly #signal = new Signal();
  #parent: AbortSignal | undefined;
  #cleanUps: CleanUp | undefined;
  readonly signal: AbortSignal = this.#signal;

  constructor(parent?: AbortSignal) {
    this.#parent = parent;
    if (parent?.aborted) this.end(parent.reason);
    else parent?.addEventListener('abort', this);
  }

  /** The parent's abort listener. An open watch holds a dozen lifetimes, so this saves a closure for each. */
  handleEvent(): void {
    this.end(this.#parent?.reason);
  }

  endWith(other: AbortSignal): this {
    const end = (): void => this.end(other.reason);
    if (other.aborted) end();
    else other.addEventListener('abort', end);
    return this.defer(() => other.removeEventListener('abort', end));
  }

  endAfter(clock: Clock, ms: number): this {
    return this.defer(clock.after(ms, () => this.end(new Error(`no answer within ${ms / 1000} s`))));
  }

  endWhen<T>(live: Live<T>, test: (value: T) => boolean): this {
    if (test(live.value)) this.end();
    return this.defer(live.subscribe(() => test(live.value) && this.end()));
  }

  /** Runs `cleanUp` when this ends, last added first, or at once if it has ended. */
  defer(cleanUp: () => void): this {
    if (this.signal.aborted) cleanUp();
    else this.#cleanUps = { run: cleanUp, earlier: this.#cleanUps };
    return this;
  }

  /** Runs `work`, then ends. */
  async run<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    try {
      return await work(this.signal);
    } finally {
      this.end();
    }
  }

  end(reason: unknown = Lifetime.ended): void {
    this.#signal.abort(reason);
    this.#parent?.removeEventListener('abort', this);
    let cleanUp = this.#cleanUps;
    this.#cleanUps = undefined;
    for (; cleanUp; cleanUp = cleanUp.earlier) cleanUp.run();
  }
}

export const aborted = (signal: AbortSignal): Promise<void> =>
  new Promise((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve(), { once: true }),
  );

/** Resolves after `ms`, or as soon as `signal` aborts. */
export const sleep = (clock: Clock, ms: number, signal: AbortSignal): Promise<void> =>
  aborted(new Lifetime(signal).endAfter(clock, ms).signal);

/** Whether the value passes `test` within `ms`. */
export function within<T>(
  clock: Clock,
  ms: number,
  live: Live<T>,
  test: (value: T) => boolean,
  signal: AbortSignal,
): Promise<boolean> {
  if (test(live.value)) return Promise.resolve(true);
  return new Lifetime(signal).endAfter(clock, ms).run((waiting) => until(live, test, waiting));
}
