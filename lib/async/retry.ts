/** What loops that retry or poll have in common: how long to pause, and logging a lasting failure only once. */
import { messageOf } from '../kube/status.ts';
import { type Clock, sleep } from './clock.ts';

/** A pause that starts at `firstMs` and doubles with each failure, up to `longestMs`. */
export const exponentialMs = (failures: number, firstMs: number, longestMs: number): number =>
  Math.min(firstMs * 2 ** failures, longestMs);

/** The pause before an upstream is asked again: from 50 ms to 2 s, less up to a quarter so that retries spread out. */
export const backoff = (failures: number): number => exponentialMs(failures, 50, 2000) * (0.75 + Math.random() / 4);

const filePollMs = 1000;

/**
 * Runs `check` a second after each run has ended, until `signal` aborts.
 * Files are polled because mounted Secrets and ConfigMaps change by a swap of symbolic links, which file watchers miss.
 */
export async function pollFiles(
  check: () => Promise<void>,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<void> {
  for (await sleep(clock, filePollMs, signal); !signal.aborted; await sleep(clock, filePollMs, signal)) await check();
}

export interface FailureLog {
  /** Logs the error, unless the last failure had the same message. */
  failed(error: unknown): void;
  /** Forgets the last failure, so that it is logged again if it returns. */
  recovered(): void;
}

export function failureLog(log: (reason: string) => void): FailureLog {
  let last: string | undefined;
  return {
    failed(error) {
      const reason = messageOf(error);
      if (reason !== last) log(reason);
      last = reason;
    },
    recovered() {
      last = undefined;
    },
  };
}
