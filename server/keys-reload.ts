import type { Keys } from '../auth/keys.ts';
import { type Clock, ticks } from '../lib/async/clock.ts';
import { LiveValue, type Live } from '../lib/async/live.ts';
import type { Log } from '../lib/log.ts';
import { messageOf } from '../lib/kube/status.ts';
import { SharedFetch } from '../lib/async/shared-fetch.ts';
import type { State } from './state.ts';

const intervalMs = 1000;

/** The keys as they stand in their file, so that a rotation needs no restart. A damaged file leaves the old ones in use. */
export async function followKeys(
  state: State,
  { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal },
): Promise<{ keys: Live<Keys>; refreshKeys: () => Promise<void> }> {
  const keys = new LiveValue(await state.keys());
  const reads = new SharedFetch<void>();
  let complaint: string | undefined;
  const read = async (): Promise<void> => {
    try {
      const next = await state.keys();
      complaint = undefined;
      if (JSON.stringify(next) !== JSON.stringify(keys.value)) keys.set(next);
    } catch (error) {
      if (complaint !== messageOf(error)) log.error({ reason: messageOf(error) }, 'kept the previous keys');
      complaint = messageOf(error);
    }
  };
  const refreshKeys = (): Promise<void> => reads.run('keys', read);
  void (async () => {
    for await (const _ of ticks(clock, intervalMs, signal)) await refreshKeys();
  })();
  return { keys, refreshKeys };
}
