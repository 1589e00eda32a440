import t from 'tap';
import { stateOfLease } from '../../../cli/bind/binder-state.ts';
import type { Clock } from '../../../lib/async/clock.ts';
import type { Lease } from '../../../workspaces/lease.ts';

/** The state of a Lease that was just released, and is taken again at `takenAtMs`, and how long finding it took. */
async function afterRelease(takenAtMs: number): Promise<[string, number]> {
  let now = 0;
  const clock: Clock = {
    now: () => now,
    after(ms, callback) {
      now += ms;
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    },
  };
  async function read(): Promise<Lease> {
    const [resourceVersion, holderIdentity] = now < takenAtMs ? ['1', ''] : ['2', 'next'];
    return {
      metadata: { name: 'binder', resourceVersion },
      spec: { holderIdentity, renewTime: new Date(0).toISOString() },
    };
  }
  return [await stateOfLease(read, clock, new AbortController().signal), now];
}

t.strictSame(await afterRelease(3000), ['running', 3000], 'a handover');
t.strictSame(await afterRelease(Infinity), ['stopped', 5000], 'nobody takes over');
