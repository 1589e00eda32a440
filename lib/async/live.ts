import { Signal } from './signal.ts';

/** A value that changes, and can be waited on. */
export interface Live<T> {
  readonly value: T;
  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: () => void): () => void;
}

export class LiveValue<T> implements Live<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    for (const listener of Array.from(this.#listeners)) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export const constant = <T>(value: T): Live<T> => ({ value, subscribe: () => () => {} });

/** Follows `live` through `map`, which runs when the value is read and its input is a new one. */
export const derive = <T, U>(live: Live<T>, map: (value: T) => U): Live<U> => new Derived(live, map);

const unread = Symbol('unread');

/** A class, since an object literal with a getter takes ten times the memory, and every request makes several. */
class Derived<T, U> implements Live<U> {
  readonly #live: Live<T>;
  readonly #map: (value: T) => U;
  #input: T | typeof unread = unread;
  #output: U | undefined;

  constructor(live: Live<T>, map: (value: T) => U) {
    this.#live = live;
    this.#map = map;
  }

  get value(): U {
    const input = this.#live.value;
    if (input !== this.#input) {
      this.#output = this.#map(input);
      this.#input = input;
    }
    return this.#output as U;
  }

  subscribe(listener: () => void): () => void {
    return this.#live.subscribe(listener);
  }
}

/** Resolves to true once the value passes `test`, or to false when `signal` aborts first. */
export function until<T>(live: Live<T>, test: (value: T) => boolean, signal: AbortSignal): Promise<boolean> {
  if (test(live.value)) return Promise.resolve(true);
  if (signal.aborted) return Promise.resolve(false);
  return new Promise((resolve) => {
    const finish = (passed: boolean): void => {
      unsubscribe();
      signal.removeEventListener('abort', abort);
      resolve(passed);
    };
    const abort = (): void => finish(false);
    const unsubscribe = live.subscribe(() => test(live.value) && finish(true));
    signal.addEventListener('abort', abort);
  });
}

/** Computes anew whenever an input changes, for as long as the inputs live. */
export function combine<T>(inputs: readonly Live<unknown>[], compute: () => T): Live<T> {
  const cell = new LiveValue(compute());
  for (const input of inputs) input.subscribe(() => cell.set(compute()));
  return cell;
}

/**
 * Calls `start` for each key that the set has or gains, with a signal that aborts when the key leaves or `signal` aborts.
 * Returns what `start` returned for each current key.
 */
export function forEachKey<K, V>(
  keys: Live<Iterable<K>>,
  start: (key: K, signal: AbortSignal) => V,
  signal: AbortSignal,
): Live<ReadonlyMap<K, V>> {
  const running = new Map<K, { result: V; own: Signal }>();
  const results = new LiveValue<ReadonlyMap<K, V>>(new Map());
  const follow = (): void => {
    const wanted = new Set(signal.aborted ? [] : keys.value);
    for (const [key, { own }] of running) {
      if (!wanted.has(key) && running.delete(key)) own.abort(new Error('it is no longer followed'));
    }
    for (const key of wanted) {
      if (running.has(key)) continue;
      const own = new Signal();
      running.set(key, { result: start(key, own), own });
    }
    if (!signal.aborted) results.set(new Map(Array.from(running, ([key, { result }]) => [key, result])));
  };
  if (signal.aborted) return results;
  signal.addEventListener('abort', keys.subscribe(follow));
  signal.addEventListener('abort', follow);
  follow();
  return results;
}

/** Like `forEachKey`, where each key starts a live value. The result holds their values, and changes with any of them. */
export function eachOf<K, V>(
  keys: Live<Iterable<K>>,
  start: (key: K, signal: AbortSignal) => Live<V>,
  signal: AbortSignal,
): Live<ReadonlyMap<K, V>> {
  const anyChange = new LiveValue(undefined);
  const startAndSubscribe = (key: K, own: AbortSignal): Live<V> => {
    const live = start(key, own);
    live.subscribe(() => own.aborted || anyChange.set(undefined));
    return live;
  };
  const lives = forEachKey(keys, startAndSubscribe, signal);
  return combine([lives, anyChange], () => new Map(Array.from(lives.value, ([key, live]) => [key, live.value])));
}
