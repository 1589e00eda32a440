/** Chooses how many objects to ask for, by the size that the collection's objects had the last time. */
import { LRUCache } from 'lru-cache';
import type { Budget } from './budget.ts';

/** A page of several objects that grows past this is dropped, and asked for again with fewer. */
const maxPageBytes = 4 * 2 ** 20;
/** Pages shrink no further, however many are wanted at once. */
const minPageBytes = 64 * 1024;
/** The limit while nothing is known. A server builds a whole page, even one that the gateway drops. */
const firstLimit = 64;
/** Added to each reservation. It also stands for the memory of the request itself. */
const marginBytes = 32 * 1024;

interface Sizes {
  /** The bytes for each unit of `limit`. For a server that ignores the limit, that is more than an object has. */
  objectBytes: number;
  /** The likely size of an answer with a high limit. */
  wholeBytes: number;
}

const unknownSizes: Sizes = { objectBytes: 2048, wholeBytes: 128 * 1024 };
const knownSizes = new LRUCache<string, Sizes>({ maxSize: 2 ** 21, sizeCalculation: (_sizes, key) => key.length });

/** What to ask for, and the memory for the answer. */
export interface PagePlan {
  limit: number;
  reservedBytes: number;
  maxBytes: number;
}

const pageCap = ({ maxAnswerBytes }: Budget): number => Math.min(maxPageBytes, maxAnswerBytes);

/** `siblings` is the number of pages that the reader wants at once, which share what the budget has to spare. */
export function planPage(budget: Budget, collection: string, most: number, siblings = 1): PagePlan {
  const { objectBytes, wholeBytes } = knownSizes.get(collection) ?? unknownSizes;
  const share = siblings > 1 ? Math.max(budget.spareBytes / siblings, minPageBytes) : Number.POSITIVE_INFINITY;
  const fitting = Math.floor(Math.min(share, pageCap(budget) / 2) / objectBytes);
  const limit = Math.max(Math.min(most, fitting, knownSizes.has(collection) ? most : firstLimit), 1);
  const maxBytes = limit === 1 ? budget.maxAnswerBytes : pageCap(budget);
  const reservedBytes = Math.min(Math.ceil(1.25 * Math.min(limit * objectBytes, wholeBytes)) + marginBytes, maxBytes);
  return { limit, reservedBytes, maxBytes };
}

/** The next try, after an answer was dropped when it had reached `bytes`. Nothing if no smaller one can be asked for. */
export function replanPage(budget: Budget, collection: string, failed: PagePlan, bytes: number): PagePlan | undefined {
  const { limit, maxBytes } = failed;
  if (bytes <= maxBytes) return { ...failed, reservedBytes: Math.min(Math.max(pageCap(budget), 4 * bytes), maxBytes) };
  if (limit === 1) return undefined;
  // All that is known is a lower bound, so this guesses high.
  knownSizes.set(collection, { objectBytes: (8 * maxBytes) / limit, wholeBytes: Number.POSITIVE_INFINITY });
  return planPage(budget, collection, limit - 1);
}

/** `isWhole`: the page was both the first and the last. */
export function notePage(
  collection: string,
  { limit }: PagePlan,
  { bytes, count, isWhole }: { bytes: number; count: number; isWhole: boolean },
): void {
  knownSizes.set(collection, {
    objectBytes: count > 0 ? bytes / Math.min(count, limit) : unknownSizes.objectBytes,
    wholeBytes: isWhole ? bytes : Number.POSITIVE_INFINITY,
  });
}
