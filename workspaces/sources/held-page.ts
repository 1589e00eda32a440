import { Lifetime } from '../../lib/async/clock.ts';
import type { Item } from '../../lib/kube/item.ts';
import type { Reservation } from '../../upstream/budget.ts';
import { type Absence, type Chunk, isAbsent, type Page, type Source } from './source.ts';

export type ChunkHead = Omit<Chunk, 'items'>;

/**
 * One page of a merged list, and its memory in the budget from when it is read until it is released or `signal` aborts.
 * Only this refers to the items, so that they are garbage as soon as it lets go of them.
 */
export class HeldPage {
  readonly #lifetime: Lifetime;
  #head: ChunkHead | undefined;
  #items: Iterable<Item> = [];
  #reservation: Reservation | undefined;
  #isLost = false;

  constructor(signal: AbortSignal) {
    this.#lifetime = new Lifetime(signal).defer(() => this.#lose());
  }

  /** Missing until the page is read, and once its memory is gone. */
  get head(): ChunkHead | undefined {
    return this.#head;
  }

  /** A page that is read `ahead` of its turn gives way when the budget runs short, and must then be read again. */
  async read(source: Source, page: Page, when: 'ahead' | 'now'): Promise<ChunkHead | Absence> {
    const keep = (reservation: Reservation): void => {
      this.#reservation?.release();
      this.#reservation = reservation;
      if (this.#isLost) reservation.release();
      else if (when === 'ahead') reservation.park(() => this.#lose());
      else reservation.send(() => {});
    };
    const result = await source.list({ ...page, keep }, this.#lifetime.signal);
    if (isAbsent(result)) {
      this.release();
      return result;
    }
    const { items, ...head } = result;
    if (this.#isLost) return head;
    this.#head = head;
    this.#items = items;
    return head;
  }

  /** Hands over the items. `onStalled` is called if their memory is reclaimed because `release` is long in coming. */
  send(onStalled: () => void): Iterable<Item> {
    this.#reservation?.send(onStalled);
    return this.#eachItem();
  }

  release(): void {
    this.#lifetime.end();
  }

  /** Throws once the page is released, so that no list can silently lack it. */
  *#eachItem(): Generator<Item> {
    this.#lifetime.signal.throwIfAborted();
    for (const item of this.#items) yield item;
  }

  #lose(): void {
    this.#isLost = true;
    this.#head = undefined;
    this.#items = [];
    this.#reservation?.release();
  }
}
