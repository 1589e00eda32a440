import { type Clock, Lifetime } from './clock.ts';

interface Entry<T> {
  value: T;
  lifetime: Lifetime;
  users: number;
  cancelEnd?: () => void;
}

/** Long-lived values by key. Each is started by its first user, and ends `lingerMs` after its last has gone. */
export class SharedWhileUsed<T> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #clock: Clock;
  readonly #lingerMs: number;
  readonly #signal: AbortSignal | undefined;

  /** `signal` ends all values. */
  constructor(clock: Clock, lingerMs: number, signal?: AbortSignal) {
    this.#clock = clock;
    this.#lingerMs = lingerMs;
    this.#signal = signal;
  }

  /** Whether the key fits among at most `limit`. An unused value ends to make room for it. */
  makeRoom(key: string, limit: number): boolean {
    if (this.#entries.has(key) || this.#entries.size < limit) return true;
    const unused = [...this.#entries.values()].find(({ users }) => users === 0);
    unused?.lifetime.end();
    return unused !== undefined;
  }

  /** The value stays in use until `signal` aborts. `start` gets the signal that ends it. */
  use(key: string, start: (signal: AbortSignal) => T, signal: AbortSignal): T {
    const entry = this.#entries.get(key) ?? this.#start(key, start);
    entry.users++;
    entry.cancelEnd?.();
    new Lifetime(signal).defer(() => {
      if (--entry.users > 0 || entry.lifetime.signal.aborted) return;
      if (this.#lingerMs === 0) entry.lifetime.end();
      else entry.cancelEnd = this.#clock.after(this.#lingerMs, () => entry.lifetime.end());
    });
    return entry.value;
  }

  #start(key: string, start: (signal: AbortSignal) => T): Entry<T> {
    const lifetime = new Lifetime(this.#signal);
    const entry: Entry<T> = { value: start(lifetime.signal), lifetime, users: 0 };
    this.#entries.set(key, entry);
    lifetime.defer(() => {
      entry.cancelEnd?.();
      this.#entries.delete(key);
    });
    return entry;
  }
}
