import { setImmediate as settle } from 'node:timers/promises';
import t, { type Test } from 'tap';
import type { Clock } from '../../../../lib/async/clock.ts';
import { LiveValue } from '../../../../lib/async/live.ts';
import type { Inputs } from '../../../../workspaces/fleet/binder/inputs.ts';
import { type Outcome, reconcileLoop } from '../../../../workspaces/fleet/binder/loop.ts';

/** Runs `reconcile` in a loop on a clock that only `advance` moves, and notes the time of each call. */
function start(t: Test, reconcile: (inputs: Inputs) => Outcome) {
  let now = 0;
  const timers = new Set<{ at: number; callback: () => void }>();
  const clock: Clock = {
    now: () => now,
    after(ms, callback) {
      const timer = { at: now + ms, callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const [times, warnings]: [number[], object[]] = [[], []];
  const log = { debug() {}, info() {}, error() {}, warn: (fields: object) => void warnings.push(fields) };
  const stopping = new AbortController();
  const noted = async (inputs: Inputs) => {
    times.push(now);
    return reconcile(inputs);
  };
  const running = reconcileLoop({}, noted, { recheckMs: 30_000, clock, log, signal: stopping.signal });
  t.teardown(() => {
    stopping.abort();
    return running;
  });

  async function advance(ms: number) {
    for (const end = now + ms; ; now += 100) {
      for (const timer of timers) if (timer.at <= now) timer.callback();
      await settle();
      if (now >= end) return;
    }
  }
  return { times, warnings, advance };
}

await t.test('a settled object is reconciled when what it read changes, and at each recheck', async (t) => {
  const state = new LiveValue({ read: 1, unread: 1 });
  const { times, advance } = start(t, (inputs) => {
    inputs.read(state, ({ read }) => read);
    return 'settled';
  });
  await advance(1000);
  state.set({ read: 1, unread: 2 });
  await advance(1000);
  state.set({ read: 2, unread: 2 });
  await advance(31_000);
  t.same(times, [0, 2000, 32_000]);
});

await t.test('a failing object backs off to 5 s, and is logged once', async (t) => {
  const { times, warnings, advance } = start(t, () => {
    throw new Error('broken');
  });
  await advance(17_000);
  t.same(times, [0, 100, 300, 700, 1500, 3100, 6300, 11_300, 16_300]);
  t.same(warnings, [{ reason: 'broken' }]);
});

await t.test('an object that changes with every reconcile gets a burst, and then five a second', async (t) => {
  const state = new LiveValue(0);
  const { times, advance } = start(t, (inputs) => {
    state.set(inputs.read(state, (value) => value) + 1);
    return 'settled';
  });
  await advance(10_000);
  t.equal(times.length, 30 + 50);
});
