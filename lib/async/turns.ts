/**
 * For work that many requests do at the same moment, such as the watchers of one event. Node runs all sockets that are
 * ready in one turn of its event loop, with all that they set off, so such a burst would keep every other request waiting.
 */
import { nextTick } from 'node:process';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from './clock.ts';

const turnMs = 10;
/** When the first such work of this turn began. */
let startedAt: number | undefined;
/** In order of arrival. A queue, because waking all of them in each turn would cost the square of their number. */
let waiting: (() => void)[] = [];
let isReleasing = false;

/** Whether this turn has time left. If not, wait for `freeTurn`. */
export function hasTime(clock: Clock): boolean {
  if (startedAt !== undefined) return clock.now() - startedAt < turnMs;
  startedAt = clock.now();
  setImmediate(() => (startedAt = undefined));
  return true;
}

export function freeTurn(clock: Clock): Promise<void> {
  if (hasTime(clock)) return Promise.resolve();
  if (!isReleasing) void releaseAll(clock);
  return new Promise((release) => waiting.push(release));
}

async function releaseAll(clock: Clock): Promise<void> {
  isReleasing = true;
  await nextTurn();
  while (waiting.length > 0) {
    const batch = waiting;
    waiting = [];
    for (const release of batch) {
      while (!hasTime(clock)) await nextTurn();
      release();
      // A tick comes after all promises that are due, so the released work has been done and counts against this turn.
      await new Promise(nextTick);
    }
  }
  isReleasing = false;
}
