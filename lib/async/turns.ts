/**
 * For work that many requests do at the same moment, such as the watchers of one event. Node runs all sockets that are ready in one turn of its event loop, with all
 * that they set off, so such a burst would keep every other request waiting.
 */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from './clock.ts';

const turnMs = 10;
/** When the first such work of this turn began. */
let startedAt: number | undefined;

/** Whether this turn has time left. If not, wait for `freeTurn`. */
export function hasTime(clock: Clock): boolean {
  if (startedAt !== undefined) return clock.now() - startedAt < turnMs;
  startedAt = clock.now();
  setImmediate(() => (startedAt = undefined));
  return true;
}

export async function freeTurn(clock: Clock): Promise<void> {
  while (!hasTime(clock)) await nextTurn();
}
