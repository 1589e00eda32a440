/** What differs between two states of a collection, when the events between them can no longer be had. */
import type { Item } from '../../../lib/kube/item.ts';
import type { Revision } from './history.ts';
import { keyOf, StoredObject } from './stored-object.ts';

/** An object that is not the same in both states. */
interface Mismatch {
  stored?: StoredObject;
  listed?: StoredObject;
}

/** Compares stored objects with a list, page by page. It keeps only the listed objects that differ. */
export class Comparison {
  /** The size of those. */
  bytes = 0;
  readonly #unlisted: Map<string, StoredObject>;
  readonly #mismatches = new Map<string, Mismatch>();

  constructor(stored: ReadonlyMap<string, StoredObject>) {
    this.#unlisted = new Map(stored);
  }

  add(page: readonly Item[]): void {
    for (const item of page) {
      const key = keyOf(item);
      const stored = this.#unlisted.get(key);
      this.#unlisted.delete(key);
      if (stored?.isListedAs(item)) continue;
      const listed = new StoredObject(item);
      this.#mismatches.set(key, { stored, listed });
      this.bytes += listed.size;
    }
  }

  /**
   * The way from the `older` state to the other. Deletions come first and the rest by version, so that a client that
   * resumes upstream from the version of any of them misses none.
   */
  revisions(older: keyof Mismatch): Revision[] {
    const unlisted = Array.from(this.#unlisted.values(), (stored): Mismatch => ({ stored }));
    const [deleted, written]: [Revision[], Revision[]] = [[], []];
    for (const { stored, listed } of [...this.#mismatches.values(), ...unlisted]) {
      const [before, after] = older === 'stored' ? [stored, listed] : [listed, stored];
      const isSameObject = before && after && before.uid === after.uid;
      if (before && !isSameObject) deleted.push({ before, object: before });
      if (after) written.push({ before: isSameObject ? before : undefined, after, object: after });
    }
    return [...deleted, ...written.sort((a, b) => Number(a.object.version - b.object.version))];
  }
}
