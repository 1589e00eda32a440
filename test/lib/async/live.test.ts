import t from 'tap';
import { Lifetime } from '../../../lib/async/clock.ts';
import { eachOf, forEachKey, LiveValue } from '../../../lib/async/live.ts';

await t.test('each key is started once, and aborted when it leaves or the whole ends', async (t) => {
  const keys = new LiveValue(['a', 'b']);
  const lifetime = new Lifetime();
  const events: string[] = [];
  const start = (key: string, signal: AbortSignal) => {
    events.push(`+${key}`);
    signal.addEventListener('abort', () => events.push(`-${key}`));
    return key.toUpperCase();
  };
  const results = forEachKey(keys, start, lifetime.signal);
  keys.set(['b', 'c']);
  t.strictSame(Object.fromEntries(results.value), { b: 'B', c: 'C' });
  lifetime.end();
  keys.set(['d']);
  forEachKey(keys, start, lifetime.signal);
  t.strictSame(events, ['+a', '+b', '-a', '+c', '-b', '-c']);
});

await t.test('eachOf changes with its keys and with the value of each current one', async (t) => {
  const values = { a: new LiveValue(1), b: new LiveValue(2) };
  const keys = new LiveValue<('a' | 'b')[]>(['a']);
  const all = eachOf(keys, (key) => values[key], new Lifetime().signal);
  const seen = [Object.fromEntries(all.value)];
  all.subscribe(() => seen.push(Object.fromEntries(all.value)));
  values.a.set(3);
  keys.set(['b']);
  values.a.set(4);
  values.b.set(5);
  t.strictSame(seen, [{ a: 1 }, { a: 3 }, { b: 2 }, { b: 5 }]);
});
