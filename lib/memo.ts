import { LRUCache } from 'lru-cache';

/** `compute`, run once for each object. Neither the object nor the result may be changed afterwards. */
export function memoize<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    let value = known.get(key);
    if (value === undefined) known.set(key, (value = compute(key)));
    return value;
  };
}

/** `parse`, for texts that callers send again and again. The results are shared, so they must not be changed. */
export function memoizeByText<Value extends object>(parse: (text: string) => Value): (text: string) => Value {
  const known = new Map<string, Value>();
  return (text) => {
    let value = known.get(text);
    if (value) return value;
    // Clients choose the texts, so the cache is bounded. Normal clients use only a handful.
    if (known.size === 256) known.clear();
    known.set(text, (value = parse(text)));
    return value;
  };
}

/** Gives one string for equal texts, among the `max` that were used last, so that their holders share its memory. */
export function stringPool(max: number): (text: string) => string {
  const known = new LRUCache<string, string>({ max, memoMethod: (text) => text });
  return (text) => known.memo(text);
}
