import { setImmediate as nextTurn } from 'node:timers/promises';

/** More than a page of a list, so that only an answer from a server that ignores `limit` is ever split. */
const sliceLength = 1000;

/** Calls `visit` with each slice of `items`, and lets other work run in between. The first call is made at once. */
export async function forEachSlice<T>(items: readonly T[], visit: (slice: readonly T[]) => void): Promise<void> {
  for (let start = 0; start < items.length; start += sliceLength) {
    if (start > 0) await nextTurn();
    visit(items.slice(start, start + sliceLength));
  }
}
