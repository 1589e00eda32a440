import { LRUCache } from 'lru-cache';

/** `compute`, run once for each object. Neither the object nor the result may be changed afterwards. */
export function onceEach<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

/** `parse`, for texts that callers send again and again. The results are shared, so they must not be changed. */
export function onceEachText<Value extends object>(parse: (text: string) => Value): (text: string) => Value {
  const known = new LRUCache<string, Value>({ max: 256 });
  return (text) => {
    let value = known.get(text);
    if (!value) known.set(text, (value = parse(text)));
    return value;
  };
}
