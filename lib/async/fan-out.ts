import { Lifetime } from './clock.ts';

/** kcp answers 429 to a few hundred requests at once, and is fine with this many. */
export const concurrencyPerServer = 16;
/** One fan-out may always run the first number of inputs at once, and up to the second while the process is not busy. */
const concurrency = { min: 4, max: 128 };
/** The process is busy while all its fan-outs together run this many. Each takes memory even while it waits. */
const busyAt = 256;
let runningInProcess = 0;

/** One server's inputs, with their places in the result. */
interface Queue<T> {
  inputs: [index: number, input: T][];
  started: number;
  running: number;
}

/**
 * Maps `inputs` with bounded concurrency, for each server that `serverOf` names and in total. The first failure rejects
 * the result and aborts the rest. It does not use p-limit, which takes a promise for each input that waits and knows
 * nothing of other fan-outs: 200 lists of 100 members at once would fill the heap.
 */
export function fanOut<T, U>(
  inputs: Iterable<T>,
  work: (input: T, signal: AbortSignal) => Promise<U>,
  signal: AbortSignal,
  serverOf?: (input: T) => string | undefined,
): Promise<U[]> {
  const queues = new Map<string | undefined, Queue<T>>();
  for (const [index, input] of [...inputs].entries()) {
    const server = serverOf?.(input);
    const queue = queues.get(server) ?? { inputs: [], started: 0, running: 0 };
    queue.inputs.push([index, input]);
    queues.set(server, queue);
  }
  const lifetime = new Lifetime(signal);
  const results: U[] = [];
  let running = 0;
  const hasRoom = (): boolean => running < (runningInProcess < busyAt ? concurrency.max : concurrency.min);

  return new Promise((resolve, reject) => {
    async function run(queue: Queue<T>, [index, input]: [number, T]): Promise<void> {
      running++;
      queue.running++;
      runningInProcess++;
      try {
        lifetime.signal.throwIfAborted();
        results[index] = await work(input, lifetime.signal);
      } catch (error) {
        queues.clear();
        reject(error);
        lifetime.end();
      }
      running--;
      queue.running--;
      runningInProcess--;
    }

    function startMore(): void {
      for (const [server, queue] of queues) {
        while (queues.has(server) && queue.running < concurrencyPerServer) {
          if (!hasRoom()) return;
          const next = queue.inputs[queue.started++] as [number, T];
          if (queue.started === queue.inputs.length) queues.delete(server);
          void run(queue, next).then(startMore);
        }
      }
      if (running > 0) return;
      resolve(results);
      lifetime.end();
    }
    startMore();
  });
}
