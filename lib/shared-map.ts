/** Enough that a change to ten thousand entries copies a few dozen. */
const partCount = 128;

type Part<V> = ReadonlyMap<string, V>;

/**
 * An immutable map, split by key hash into parts. A new version shares its unchanged parts with the old one, so that
 * making it and comparing the two cost little, however large they are.
 */
export class SharedMap<V> implements Iterable<[string, V]> {
  static readonly empty = new SharedMap<never>(new Map(), 0);

  readonly size: number;
  /** The non-empty parts, by number. A key has the same part number in every replica. */
  readonly parts: ReadonlyMap<number, Part<V>>;

  private constructor(parts: ReadonlyMap<number, Part<V>>, size: number) {
    this.parts = parts;
    this.size = size;
  }

  get(key: string): V | undefined {
    return this.parts.get(partOf(key))?.get(key);
  }

  *[Symbol.iterator](): Generator<[string, V]> {
    for (const part of this.parts.values()) yield* part;
  }

  /** A version with these changes, where `undefined` removes a key. Returns this same map if nothing changes. */
  with<W>(changes: Iterable<readonly [string, W | undefined]>): SharedMap<V | W> {
    const copies = new Map<number, Map<string, V | W>>();
    for (const [key, value] of changes) {
      const number = partOf(key);
      const part = copies.get(number) ?? this.parts.get(number);
      if (part?.get(key) === value) continue;
      const copy = copies.get(number) ?? new Map(part);
      copies.set(number, copy);
      if (value === undefined) copy.delete(key);
      else copy.set(key, value);
    }
    if (copies.size === 0) return this;

    const parts = new Map<number, Part<V | W>>(this.parts);
    let { size } = this;
    for (const [number, copy] of copies) {
      size += copy.size - (parts.get(number)?.size ?? 0);
      if (copy.size > 0) parts.set(number, copy);
      else parts.delete(number);
    }
    return new SharedMap(parts, size);
  }

  /** The keys that only one of the two has, or whose values are not the same object. */
  differences(other: SharedMap<unknown>): string[] {
    const keys: string[] = [];
    if (other === this) return keys;
    this.parts.forEach((part, number) => {
      const theirs = other.parts.get(number);
      if (theirs !== part) for (const [key, value] of part) if (theirs?.get(key) !== value) keys.push(key);
    });
    other.parts.forEach((theirs, number) => {
      const part = this.parts.get(number);
      if (theirs !== part) for (const key of theirs.keys()) if (!part?.has(key)) keys.push(key);
    });
    return keys;
  }
}

/** Maps one version of a map after another, and calls `map` only for the entries that differ from the last one's. */
export function mapChanges<V, W>(map: (value: V) => W | undefined): (version: SharedMap<V>) => SharedMap<W> {
  let input: SharedMap<V> = SharedMap.empty;
  let output: SharedMap<W> = SharedMap.empty;
  return (version) => {
    output = output.with(
      version.differences(input).map((key) => {
        const value = version.get(key);
        return [key, value === undefined ? undefined : map(value)];
      }),
    );
    input = version;
    return output;
  };
}

function partOf(key: string): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return (hash >>> 0) % partCount;
}
