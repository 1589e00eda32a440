import type { Keys } from '../auth/keys.ts';
import type { Clock } from '../lib/async/clock.ts';
import { type Live, LiveValue } from '../lib/async/live.ts';
import { failureLog, pollFiles } from '../lib/async/retry.ts';
import { SharedFetch } from '../lib/async/shared-fetch.ts';
import type { Log } from '../lib/log.ts';
import type { State } from './state.ts';

/** The keys as they stand in their file, so that a rotation needs no restart. A damaged file leaves the old ones in use. */
export async function followKeys(
  state: State,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<{ keys: Live<Keys>; refreshKeys: () => Promise<void> }> {
  const keys = new LiveValue(await state.keys());
  const reads = new SharedFetch<void>();
  const failures = failureLog((reason) => log.error({ reason }, 'kept the previous keys'));
  const read = async (): Promise<void> => {
    try {
      const next = await state.keys();
      failures.recovered();
      if (JSON.stringify(next) !== JSON.stringify(keys.value)) keys.set(next);
    } catch (error) {
      failures.failed(error);
    }
  };
  const refreshKeys = (): Promise<void> => reads.run('keys', read);
  void pollFiles(refreshKeys, { clock, signal });
  return { keys, refreshKeys };
}
