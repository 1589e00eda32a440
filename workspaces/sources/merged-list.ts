import { Lifetime } from '../../lib/async/clock.ts';
import { concurrencyPerServer, fanOut } from '../../lib/async/fan-out.ts';
import { expired, sourceDown } from '../../lib/kube/errors.ts';
import type { Column, Item } from '../../lib/kube/item.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import type { PageStart } from './cursor.ts';
import { type ChunkHead, HeldPage } from './held-page.ts';
import {
  type Absence,
  isAbsent,
  type Page,
  pageSize,
  type Position,
  type Positions,
  RejectedBySource,
  type Source,
} from './source.ts';

export interface SnapshotOptions {
  /** The most items to give; all of them without it. */
  limit?: number;
  skipUnavailable?: boolean;
  /** What to answer when no source has the resource. Without it, that is an empty list. */
  errorIfUnserved?: StatusError;
}

/** The objects held at once by the first pages of all sources together. */
const firstPagesBudget = { whole: 10_000, paged: 2000 };
/** About this many objects are prefetched from sources that come later in the list. */
const prefetchBudget = 2000;

/**
 * A merged list: all sources, each at one fixed position. A source is included whole or not at all, so the list is
 * never silently partial. It holds at most a few pages in memory, however long the list is. Those that it has
 * read ahead go back to the budget when that runs short, and are read again at the same position.
 */
export class Snapshot {
  readonly positions: Positions;
  readonly warnings = new Set<string>();
  listKind: string | undefined;
  columns: readonly Column[] | undefined;
  /** Set once `pages` has stopped at the limit. */
  next: PageStart | undefined;

  /** For each source that has been read, how many of its items have not been given, if that is known. */
  readonly #left = new Map<string, number | undefined>();
  readonly #sources: ReadonlyMap<string, Source>;
  readonly #start: PageStart;
  readonly #limit: number;
  readonly #firstPages = new Map<string, HeldPage>();
  /** For some sources, the page after those in `#firstPages`. */
  readonly #prefetched = new Map<string, { page: HeldPage; read: Promise<ChunkHead> }>();
  /** The lifetime of `#firstPages`. */
  #holding: Lifetime | undefined;

  /**
   * Reads every source's first page, which fixes the positions and finds sources that are down before any byte is sent.
   */
  static async take(sources: readonly Source[], options: SnapshotOptions, signal: AbortSignal): Promise<Snapshot> {
    const holding = new Lifetime(signal);
    try {
      const snapshot = await Snapshot.#take(sources, options, holding.signal);
      snapshot.#holding = holding;
      return snapshot;
    } catch (error) {
      holding.end();
      throw error;
    }
  }

  static async #take(sources: readonly Source[], options: SnapshotOptions, signal: AbortSignal): Promise<Snapshot> {
    const share = Math.ceil(firstPagesBudget[options.limit ? 'paged' : 'whole'] / sources.length);
    const limit = Math.min(share, pageSize, options.limit ?? pageSize);
    const first = { limit, siblings: sources.length, mayRefuse: true };
    const pages = new Map<string, HeldPage>();
    const read = (source: Source): ReturnType<typeof firstPage> => {
      const page = new HeldPage(signal);
      pages.set(source.key, page);
      return firstPage(source, page, first, options);
    };
    const answers = await fanOut(sources, read, signal, ({ origin }) => origin);
    const isAccepted = answers.some(({ result }) => !(result instanceof RejectedBySource) && !isAbsent(result));
    const results = answers.map(({ key, result, skipped }) => {
      if (!(result instanceof RejectedBySource)) return { key, result, skipped };
      if (!isAccepted) throw result;
      return { key, ...skip(result.down, options) };
    });

    const positions = new Map<string, Position>();
    const snapshot = new Snapshot(sources, { positions, index: 0 }, options.limit);
    for (const { key, result } of results) {
      snapshot.#collectMetadata(result);
      if (isAbsent(result)) continue;
      positions.set(key, result.position);
      snapshot.#left.set(key, result.remaining === undefined ? undefined : result.size + result.remaining);
      snapshot.#firstPages.set(key, pages.get(key) as HeldPage);
    }
    if (positions.size === 0 && !results.some(({ skipped }) => skipped)) {
      const denial = results.map(({ result }) => (result as Absence).refusal).find((refusal) => refusal?.code === 403);
      const refusal = denial ?? options.errorIfUnserved;
      if (refusal) throw refusal;
    }
    return snapshot;
  }

  /** Goes on from `start`. Sources that have joined since are left for the watch. */
  constructor(sources: readonly Source[], start: PageStart, limit = Number.POSITIVE_INFINITY) {
    this.#sources = new Map(sources.map((source) => [source.key, source]));
    if (this.#sources.size < sources.length) throw new Error('two sources have the same key');
    this.positions = start.positions;
    this.#start = start;
    this.#limit = limit;
  }

  /**
   * Each page must be sent as soon as it is yielded, and counts against the budget until the next is asked for.
   * `onStalled` should cut off the client: it has been too slow to take a page, and others need the memory.
   */
  async *pages(signal: AbortSignal, onStalled = (): void => {}): AsyncGenerator<Iterable<Item>> {
    const reading = new Lifetime(signal);
    try {
      yield* this.#pages(onStalled, reading.signal);
    } finally {
      reading.end();
      this.close();
    }
  }

  /** How many items come after `next`, if every source that is still to come has said so. */
  get remainingItemCount(): number | undefined {
    if (!this.next) return undefined;
    let count = 0;
    for (const key of [...this.positions.keys()].slice(this.next.index)) count += this.#left.get(key) ?? Number.NaN;
    return count || undefined;
  }

  /** Gives back the first pages' memory, for a caller that does not read `pages`. The end of its signal does that too. */
  close(): void {
    this.#holding?.end();
  }

  async *#pages(onStalled: () => void, signal: AbortSignal): AsyncGenerator<Iterable<Item>> {
    const order = [...this.positions];
    let [remaining, sent] = [this.#limit, 0];
    let token = this.#start.continue;
    for (const [index, [key, at]] of order.entries()) {
      const finished = index - this.#start.index;
      if (finished < 0) continue;
      // Prefetch as many sources as will fit the page, if they are as large as those before them. Read one at a time,
      // their latencies would add up.
      const fitting = Math.floor((Math.min(remaining, prefetchBudget) * finished) / (sent + 1));
      if (fitting >= 2)
        this.#prefetch(
          order.slice(index, index + Math.min(fitting, concurrencyPerServer)),
          Math.min(remaining, pageSize),
          signal,
        );
      do {
        let page = takeFrom(this.#firstPages, key) ?? (remaining > 0 ? await this.#takePrefetched(key) : undefined);
        let chunk = page?.head;
        if (!page || !chunk || chunk.size > remaining) {
          if (remaining <= 0) {
            this.next = { positions: this.positions, index, continue: token };
            return;
          }
          page?.release();
          // The prefetched page follows a first page that is being discarded.
          takeFrom(this.#prefetched, key)?.page.release();
          page = new HeldPage(signal);
          chunk = await this.#read(key, page, { limit: Math.min(remaining, pageSize), at, continue: token }, 'now');
        }
        yield page.send(onStalled);
        page.release();
        remaining -= chunk.size;
        sent += chunk.size;
        this.#left.set(key, chunk.remaining);
        token = chunk.continue;
        // End the page early: filling its last few slots through a filter could take a request for each dropped object.
        if (token && chunk.size === 0 && remaining < Math.min(this.#limit, pageSize) / 2) remaining = 0;
      } while (token);
    }
  }

  #prefetch(sources: [string, Position][], limit: number, signal: AbortSignal): void {
    for (const [key, at] of sources) {
      const first = this.#firstPages.get(key);
      if (this.#prefetched.has(key) || (first && !first.head?.continue)) continue;
      const page = new HeldPage(signal);
      const read = this.#read(
        key,
        page,
        { limit, at, continue: first?.head?.continue, siblings: sources.length },
        'ahead',
      );
      // A failure is thrown when the list reaches this source.
      read.catch(() => {});
      this.#prefetched.set(key, { page, read });
    }
  }

  async #takePrefetched(key: string): Promise<HeldPage | undefined> {
    const prefetched = takeFrom(this.#prefetched, key);
    await prefetched?.read;
    return prefetched?.page;
  }

  async #read(key: string, held: HeldPage, page: Page, when: 'ahead' | 'now'): Promise<ChunkHead> {
    const source = this.#sources.get(key);
    const result =
      source &&
      (await held
        .read(source, page, when)
        .catch((error: unknown) => Promise.reject(hasCode(error, 503) ? sourceDown(error) : error)));
    if (!result || isAbsent(result)) throw expired('member', 'a workspace left while the list was read');
    this.#collectMetadata(result);
    return result;
  }

  #collectMetadata(result: ChunkHead | Absence): void {
    for (const warning of result.warnings ?? []) this.warnings.add(warning);
    if (isAbsent(result)) return;
    this.listKind ??= result.listKind;
    this.columns ??= result.columns;
  }
}

function takeFrom<T>(map: Map<string, T>, key: string): T | undefined {
  const value = map.get(key);
  map.delete(key);
  return value;
}

async function firstPage(
  source: Source,
  held: HeldPage,
  page: Page,
  options: SnapshotOptions,
): Promise<{ key: string; result: ChunkHead | Absence | RejectedBySource; skipped?: true }> {
  const { key } = source;
  try {
    return { key, result: await held.read(source, page, 'ahead') };
  } catch (error) {
    if (error instanceof RejectedBySource) return { key, result: error };
    if (!hasCode(error, 503)) throw error;
    return { key, ...skip(error, options) };
  }
}

function skip(down: StatusError, { skipUnavailable }: SnapshotOptions): { result: Absence; skipped: true } {
  if (!skipUnavailable) throw sourceDown(down);
  return { result: { absent: true, warnings: [`${down.message} It is left out.`] }, skipped: true };
}
