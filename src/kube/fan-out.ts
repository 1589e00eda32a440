import pLimit from 'p-limit';
import { Lifetime } from './clock.ts';

/** kcp answers 429 to a few hundred requests at once, and is fine with this many. */
const width = 16;

/** Maps `inputs` a few at a time. The first failure is the result, and aborts the rest. */
export function fanOut<T, U>(
  inputs: Iterable<T>,
  work: (input: T, signal: AbortSignal) => Promise<U>,
  signal: AbortSignal,
): Promise<U[]> {
  return new Lifetime(signal).run((running) =>
    pLimit(width).map(inputs, (input) => {
      running.throwIfAborted();
      return work(input, running);
    }),
  );
}
