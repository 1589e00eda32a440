import { LRUCache } from 'lru-cache';
import { type Caller, callerKey } from '../../auth/caller.ts';

export interface Second {
  requests: number;
  errors: number;
}

export const activitySeconds = 120;

/** Requests in each of the last seconds, in all and by caller. */
export class Activity {
  readonly #all = new Map<number, Second>();
  readonly #byCaller = new LRUCache<string, Map<number, Second>>({ max: 1000 });

  /** 404 and 409 are routine for controllers, so they do not count as errors. */
  count(caller: Caller | undefined, code: number, now: number): void {
    const isError = code >= 400 && code !== 404 && code !== 409 && code !== 499;
    add(this.#all, isError, now);
    if (!caller) return;
    const key = callerKey(caller);
    const own = this.#byCaller.get(key) ?? new Map<number, Second>();
    this.#byCaller.set(key, own);
    add(own, isError, now);
  }

  /** One caller's or everybody's, oldest first, up to the last whole second. */
  history(caller: Caller | undefined, now: number): Second[] {
    const seconds = caller ? this.#byCaller.get(callerKey(caller)) : this.#all;
    const first = Math.floor(now / 1000) - activitySeconds;
    return Array.from(
      { length: activitySeconds },
      (_, index) => seconds?.get(first + index) ?? { requests: 0, errors: 0 },
    );
  }
}

function add(seconds: Map<number, Second>, isError: boolean, now: number): void {
  const key = Math.floor(now / 1000);
  let second = seconds.get(key);
  if (!second) {
    for (const old of seconds.keys()) if (old < key - activitySeconds) seconds.delete(old);
    second = { requests: 0, errors: 0 };
    seconds.set(key, second);
  }
  second.requests++;
  if (isError) second.errors++;
}
