import { type Clock, Lifetime } from './clock.ts';

interface Entry<T> {
  value: T;
  lifetime: Lifetime;
  users: number;
  lastUsedAt: number;
  /** Set while a timer runs. A new user leaves it running, since a value may be used for every request. */
  cancelTimer?: () => void;
}

/** Long-lived values by key. Each is started by its first user, and ends `lingerMs` after its last has gone. */
export class SharedWhileUsed<T> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #clock: Clock;
  readonly #lingerMs: number;
  readonly #signal: AbortSignal | undefined;
  readonly #mayLinger: (value: T) => boolean;

  /** `signal` ends all values. One that fails `mayLinger` ends as soon as its last user has gone. */
  constructor(clock: Clock, lingerMs: number, signal?: AbortSignal, mayLinger: (value: T) => boolean = () => true) {
    this.#clock = clock;
    this.#lingerMs = lingerMs;
    this.#signal = signal;
    this.#mayLinger = mayLinger;
  }

  /** Those that have not ended. This is no use of them. */
  values(): T[] {
    return Array.from(this.#entries.values(), ({ value }) => value);
  }

  /** Whether the key fits among at most `limit`. An unused value ends to make room for it. */
  makeRoom(key: string, limit: number): boolean {
    if (this.#entries.size < limit || this.#entries.has(key)) return true;
    const unused = [...this.#entries.values()].find(({ users }) => users === 0);
    unused?.lifetime.end();
    return unused !== undefined;
  }

  /** The value stays in use until `signal` aborts. `start` gets the signal that ends it. */
  use(key: string, start: (signal: AbortSignal) => T, signal: AbortSignal): T {
    const entry = this.#entries.get(key) ?? this.#start(key, start);
    entry.users++;
    if (signal.aborted) this.#release(entry);
    else signal.addEventListener('abort', () => this.#release(entry));
    return entry.value;
  }

  #start(key: string, start: (signal: AbortSignal) => T): Entry<T> {
    const lifetime = new Lifetime(this.#signal);
    const entry: Entry<T> = { value: start(lifetime.signal), lifetime, users: 0, lastUsedAt: 0 };
    this.#entries.set(key, entry);
    lifetime.defer(() => {
      entry.cancelTimer?.();
      this.#entries.delete(key);
    });
    return entry;
  }

  #release(entry: Entry<T>): void {
    if (--entry.users > 0 || entry.lifetime.signal.aborted) return;
    entry.lastUsedAt = this.#clock.now();
    if (this.#lingerMs === 0 || !this.#mayLinger(entry.value)) entry.lifetime.end();
    else if (!entry.cancelTimer) this.#endIfIdleAfter(entry, this.#lingerMs);
  }

  #endIfIdleAfter(entry: Entry<T>, ms: number): void {
    entry.cancelTimer = this.#clock.after(ms, () => {
      entry.cancelTimer = undefined;
      if (entry.users > 0) return;
      const leftMs = entry.lastUsedAt + this.#lingerMs - this.#clock.now();
      if (leftMs > 0) this.#endIfIdleAfter(entry, leftMs);
      else entry.lifetime.end();
    });
  }
}
