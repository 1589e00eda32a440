import type { Lifetime } from '../../../lib/async/clock.ts';
import type { Live } from '../../../lib/async/live.ts';
import type { Collection } from './collection.ts';

/** Thrown in place of an answer while a collection's first list is under way. */
export class NotSynced extends Error {}

/**
 * Tracks what one reconcile has read. The first change to any of it ends `untilChange`, which starts the next
 * reconcile.
 */
export class Inputs {
  readonly #untilChange: Lifetime;

  constructor(untilChange: Lifetime) {
    this.#untilChange = untilChange;
  }

  /** Reads a part of a live value. Parts are compared by identity. */
  read<T, Part>(live: Live<T>, select: (value: T) => Part): Part {
    const part = select(live.value);
    this.#untilChange.endWhen(live, (value) => select(value) !== part);
    return part;
  }

  /** The object of this name, or `undefined` when it is certainly absent. Throws when that cannot be told. */
  find<T>(collection: Collection<T>, name: string): T | undefined {
    const object = this.read(collection, ({ byName }) => byName?.get(name));
    if (object) return object;
    const failure = this.read(collection, ({ failure }) => failure);
    if (failure !== undefined) throw new Error(failure);
    if (this.read(collection, ({ byName }) => !byName)) throw new NotSynced('the first list is under way');
    return undefined;
  }
}
