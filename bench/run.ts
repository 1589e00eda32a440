import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { aborted, Lifetime, systemClock } from '../lib/async/clock.ts';
import type { Bench, Benchmark, Figure } from './benchmark.ts';
import { cleanUps } from './clean-up.ts';

/** How long a benchmark that was cut short gets to notice, and to hand over what it was still starting. */
const graceMs = 10_000;

/** Runs a benchmark in a folder of its own. However it ends, what it deferred is run and the folder is removed. */
export async function runBenchmark(
  benchmark: Benchmark,
  lent: Omit<Bench, 'dir' | 'defer'>,
  signal: AbortSignal,
): Promise<Figure[]> {
  signal.throwIfAborted();
  const dir = await mkdtemp(join(tmpdir(), 'wildgate-bench-'));
  const running = new Lifetime(signal);
  const { defer, stopAll } = cleanUps(lent);

  // An error in the background, such as a stream's, fails this benchmark and not the whole run.
  const fail = (error: unknown): void => running.end(error);
  process.on('uncaughtException', fail);
  const work = Promise.resolve().then(() => benchmark.run({ ...lent, dir, defer }));
  try {
    await Promise.race([work, aborted(running.signal)]);
    running.signal.throwIfAborted();
    return await work;
  } finally {
    running.end();
    await stopAll();
    await new Lifetime()
      .endAfter(systemClock, graceMs)
      .run((grace) => Promise.race([Promise.allSettled([work]), aborted(grace)]));
    await stopAll();
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
    process.off('uncaughtException', fail);
  }
}
