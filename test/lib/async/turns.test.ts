import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { systemClock } from '../../../lib/async/clock.ts';
import { freeTurn, hasTime } from '../../../lib/async/turns.ts';

await t.test('a burst is spread over turns, in order, at a cost that follows its size', async (t) => {
  let [now, looks, turn] = [0, 0, 0];
  const clock = { ...systemClock, now: () => (looks++, now) };
  hasTime(clock);
  now += 10;
  const done: { index: number; turn: number }[] = [];
  const work = async (_: unknown, index: number) => {
    await freeTurn(clock);
    now += 1;
    done.push({ index, turn });
  };
  const all = Promise.all(Array.from({ length: 1000 }, work));
  for (; done.length < 1000; turn++) await nextTurn();
  await all;

  t.ok(
    done.every(({ index }, at) => index === at),
    'first come, first served',
  );
  const inTurn = (turn: number) => done.filter((one) => one.turn === turn).length;
  t.equal(Math.max(...done.map((one) => inTurn(one.turn))), 10, 'a turn takes 10 ms of work');
  t.ok(looks < 3000, `${looks} looks at the clock`);
});
