import { setTimeout as delay } from 'node:timers/promises';

/** Generous, because it is only ever waited out by a test that fails. */
export const PATIENCE_MS = 60_000;

const POLL_MS = 100;

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Calls `attempt` until it returns something truthy without throwing, and gives that. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = PATIENCE_MS }: { timeoutMs?: number } = {},
): Promise<Truthy<T>> {
  const deadline = performance.now() + timeoutMs;
  let last: string;
  do {
    try {
      const result = await attempt();
      if (result) return result as Truthy<T>;
      last = `returned ${String(result)}`;
    } catch (error) {
      last = `threw ${String(error)}`;
    }
    await delay(POLL_MS);
  } while (performance.now() < deadline);
  throw new Error(`Gave up after ${timeoutMs} ms. The last attempt ${last}. It was: ${attempt.toString()}`);
}
