/** Small measurements, and figures of one sample. */
import { setTimeout as delay } from 'node:timers/promises';
import type { Figure } from './benchmark.ts';
import type { Client } from './client.ts';

/** One sample that must stay under `limit`. */
export const under = (measure: string, subject: string, value: number, limit: number, unit: string): Figure => ({
  measure,
  subject,
  unit,
  samples: [value],
  target: { text: `under ${limit} ${unit}`.trim(), isMet: value < limit },
});

export const atMost = (measure: string, subject: string, value: number, limit: number): Figure => ({
  ...under(measure, subject, value, limit, ''),
  target: { text: `at most ${limit}`, isMet: value <= limit },
});

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** The longest that `path` took, in seconds, when asked every 10 ms during `work`. */
export async function slowestDuring(client: Client, path: string, work: () => Promise<unknown>): Promise<number> {
  await client.get(path);
  let [slowest, isOver] = [0, false];
  const ask = async (): Promise<void> => {
    for (; !isOver; await delay(10)) slowest = Math.max(slowest, await secondsOf(() => client.get(path)));
  };
  await Promise.all([ask(), work().finally(() => (isOver = true))]);
  return slowest;
}
