import { setImmediate as nextTurn } from 'node:timers/promises';

const itemsPerTurn = 200;

/** Visits each item, and lets other work run every few hundred. Throws the signal's reason once it has aborted. */
export async function forEachPaced<T>(
  items: readonly T[],
  visit: (item: T, index: number) => void,
  signal: AbortSignal,
): Promise<void> {
  for (const [index, item] of items.entries()) {
    if (index > 0 && index % itemsPerTurn === 0) {
      await nextTurn();
      signal.throwIfAborted();
    }
    visit(item, index);
  }
}
