import type { ZodType } from 'zod';
import type { KubeObject } from '../lib/kube/kcp-shapes.ts';

/** Room for some 30,000 whole APIBindings. A tenant that stores more makes its own server count as down, and harms no other. */
const maxStoreBytes = 64 * 2 ** 20;

/** One change to a store: an addition has no `before`, and a deletion no `after`. */
export interface Revision<T> {
  before?: T;
  after?: T;
}

/** An informer's objects. */
export class Store<T extends KubeObject> {
  readonly #byUid = new Map<string | undefined, { object: T; size: number }>();
  readonly #shape: ZodType | undefined;
  #revisions: Revision<T>[] = [];
  #size = 0;

  /** An object that does not have the shape counts as missing. */
  constructor(shape: ZodType | undefined) {
    this.#shape = shape;
  }

  /** Whether it has no objects, and no revisions that are yet to be taken. */
  get isEmpty(): boolean {
    return this.#byUid.size === 0 && this.#revisions.length === 0;
  }

  all(): T[] {
    return Array.from(this.#byUid.values(), ({ object }) => object);
  }

  /** The revisions since the last call. */
  takeRevisions(): Revision<T>[] {
    const revisions = this.#revisions;
    this.#revisions = [];
    return revisions;
  }

  put(object: T): void {
    if (this.#shape?.safeParse(object).success === false) return this.remove(object);
    delete (object.metadata as { managedFields?: unknown }).managedFields;
    const size = JSON.stringify(object).length;
    const known = this.#byUid.get(object.metadata.uid);
    this.#size += size - (known?.size ?? 0);
    if (this.#size > maxStoreBytes) throw new RangeError('its objects are larger than 64 MiB in all');
    this.#byUid.set(object.metadata.uid, { object, size });
    this.#revisions.push({ before: known?.object, after: object });
  }

  remove({ metadata }: T): void {
    const known = this.#byUid.get(metadata.uid);
    this.#size -= known?.size ?? 0;
    this.#byUid.delete(metadata.uid);
    this.#revisions.push({ before: known?.object });
  }
}
