import t from 'tap';
import type { Caller } from '../../auth/caller.ts';
import type { Keys } from '../../auth/keys.ts';
import { revokeToken } from '../../auth/revocation.ts';
import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { LiveValue } from '../../lib/async/live.ts';
import { type OpenStream, OpenStreams } from '../../server/open-streams.ts';

function start() {
  const timers = new Set<{ ms: number; fire: () => void }>();
  const clock: Clock = {
    now: () => 0,
    after(ms, callback) {
      const timer = { ms, fire: (): unknown => timers.delete(timer) && callback() };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const keys = new LiveValue({ signingKeys: [{ kid: 'key' }] } as Keys);
  const serving = new Lifetime();
  const streams = new OpenStreams({ limit: 3, keys, clock, stopping: serving.signal });
  function open(name: string, expiresAt = 1000) {
    const token = { signedWith: 'key', name, issuedAfter: undefined };
    const caller: Caller = { user: { name, groups: [] }, rights: { of: 'gateway' }, scope: {}, expiresAt, token };
    const request = new Lifetime();
    return { request, closing: streams.admit({ caller, context: { signal: request.signal } } as OpenStream) };
  }
  return { timers, keys, serving, streams, open };
}

const ended = (...streams: { closing: AbortSignal }[]): boolean[] => streams.map(({ closing }) => closing.aborted);

await t.test('streams end when their own token expires, whichever of them came first', async (t) => {
  const { open, timers } = start();
  const [first, second, renewed] = [open('a'), open('a'), open('a', 2000)];
  first.request.end();
  t.strictSame(
    Array.from(timers, ({ ms }) => ms),
    [1000, 2000],
  );
  [...timers][0]?.fire();
  t.strictSame(ended(second, renewed), [true, false]);

  const late = open('a');
  second.request.end();
  [...timers].find(({ ms }) => ms === 1000)?.fire();
  t.strictSame(ended(late, renewed), [true, false], 'one that was admitted just after the expiry ends too');
});

await t.test(
  "a revocation ends only its token's streams, and stopping ends all, also those that come later",
  async (t) => {
    const { open, keys, serving } = start();
    const [a, b] = [open('a'), open('b')];
    keys.set(revokeToken(keys.value, 'a', 1));
    t.strictSame(ended(a, open('a'), b), [true, true, false]);
    serving.end();
    t.strictSame(ended(b, open('c')), [true, true]);
  },
);

await t.test('a request that is over gives back its place and its timer', async (t) => {
  const { open, timers, streams } = start();
  const all = [open('a'), open('a'), open('a')];
  t.throws(() => open('a'), { code: 429 });
  for (const { request } of all) request.end();
  t.strictSame([ended(...all), streams.list(), timers.size], [[true, true, true], [], 0]);
});
