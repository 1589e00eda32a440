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

/** Touching fresh memory can take 2 ms a megabyte. */
export const sliceBytes = 2 * 2 ** 20;

/** Like `Buffer.concat`, but lets other work run in between. The result has its memory to itself. */
export async function concatInSlices(chunks: readonly Buffer[], size: number): Promise<Buffer<ArrayBuffer>> {
  const whole = Buffer.allocUnsafeSlow(size);
  let [written, pauseAt] = [0, sliceBytes];
  for (const chunk of chunks) {
    for (let read = 0; read < chunk.length; read += sliceBytes) {
      written += chunk.copy(whole, written, read, read + sliceBytes);
      if (written < pauseAt) continue;
      pauseAt = written + sliceBytes;
      await nextTurn();
    }
  }
  return whole;
}
