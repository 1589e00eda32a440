import { setImmediate as nextTurn } from 'node:timers/promises';

/** More than a page of a list, so that only an answer from a server that ignores `limit` is ever split. */
const sliceLength = 501;

/**
 * Calls `visit` with each slice of `items`, and lets other work run in between. The first call is made at once, and
 * each item is taken in the turn in which it is visited.
 */
export async function forEachSlice<T>(items: Iterable<T>, visit: (slice: readonly T[]) => void): Promise<void> {
  let slice: T[] = [];
  for (const item of items) {
    if (slice.push(item) < sliceLength) continue;
    visit(slice);
    slice = [];
    await nextTurn();
  }
  if (slice.length > 0) visit(slice);
}
