/** What every reader of untrusted input must do: give a value or a clear refusal, and soon. */
import { StatusError } from '../../../lib/kube/status.ts';

export const seeded = { seed: 1, numRuns: 1000 };
export const limits = { maxBodyBytes: 3 << 20, maxDepth: 100 };

/** The value, or the code of a refusal that blames the client. Anything else is thrown on. */
export function attempt<T>(action: () => T): T | number {
  try {
    return action();
  } catch (error) {
    if (error instanceof StatusError && error.code < 500) return error.code;
    throw error;
  }
}

/** Far more than a linear reader takes on a slow machine. A quadratic one takes minutes on these inputs. */
export const linearSeconds = 15;

/** Seconds of this process's own processor time, which a busy machine does not stretch. */
export function secondsFor(action: () => unknown): number {
  const start = process.cpuUsage();
  attempt(action);
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1e6;
}

/** As many of `unit` as fit the largest body. */
export const fill = (unit: string): string => unit.repeat(Math.floor((limits.maxBodyBytes - 100) / unit.length));
