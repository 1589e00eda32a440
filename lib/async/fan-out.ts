import pLimit, { type LimitFunction } from 'p-limit';
import { Lifetime } from './clock.ts';

/** kcp answers 429 to a few hundred requests at once, and is fine with this many. */
export const concurrencyPerServer = 16;
const totalConcurrency = 128;

/**
 * Maps `inputs` with bounded concurrency, for each server that `serverOf` names and in total. The first failure rejects
 * the result and aborts the rest.
 */
export function fanOut<T, U>(
  inputs: Iterable<T>,
  work: (input: T, signal: AbortSignal) => Promise<U>,
  signal: AbortSignal,
  serverOf?: (input: T) => string | undefined,
): Promise<U[]> {
  const inAll = pLimit(totalConcurrency);
  const servers = new Map<string | undefined, LimitFunction>();
  return new Lifetime(signal).run((running) => {
    const run = (input: T): Promise<U> => {
      running.throwIfAborted();
      return work(input, running);
    };
    return Promise.all(
      Array.from(inputs, (input) => {
        const server = serverOf?.(input);
        const atServer = servers.get(server) ?? pLimit(concurrencyPerServer);
        servers.set(server, atServer);
        return atServer(() => inAll(run, input));
      }),
    );
  });
}
