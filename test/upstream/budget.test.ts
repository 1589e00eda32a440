import { setImmediate as settle } from 'node:timers/promises';
import fc from 'fast-check';
import t from 'tap';
import { Lifetime } from '../../lib/async/clock.ts';
import { Budget, type Demand, type Reservation, stallMs } from '../../upstream/budget.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

/** Reads start below 600 bytes in all, 400 for a caller and 100 for a member. One answer may take 200. */
function start(maxWaiting = 100) {
  const clock = new VirtualClock();
  const budget = new Budget({ maxBytes: 800, maxWaiting, clock });
  const admitted: string[] = [];
  const { signal } = new Lifetime();
  const reserve = async (caller: string, member: string, bytes = 100, more?: Partial<Demand>, own = signal) => {
    const reservation = await budget.reserve({ caller, member, bytes, ...more }, own);
    admitted.push(`${caller} ${member}`);
    return reservation;
  };
  const fill = async () => {
    const held = await Promise.all(['1', '2', '3'].map((name) => reserve(`c${name}`, `m${name}`, 200)));
    admitted.length = 0;
    return held as [Reservation, Reservation, Reservation];
  };
  return { clock, budget, admitted, reserve, fill };
}

await t.test('callers take turns, and so do the members of each', async (t) => {
  const { reserve, fill, admitted } = start();
  const [first] = await fill();
  const reads = ['a x', 'a x', 'a y', 'b x', 'b x'].map(async (read) => {
    const [caller = '', member = ''] = read.split(' ');
    (await reserve(caller, member, 200)).release();
  });
  first.release();
  await Promise.all(reads);
  t.strictSame(admitted, ['a x', 'b x', 'a y', 'b x', 'a x']);
});

await t.test('a slow member and a greedy caller hold up only their own reads', async (t) => {
  const { reserve, admitted, budget } = start();
  for (const member of ['slow', 'slow', 'x', 'y', 'z', 'late']) void reserve('greedy', member);
  void reserve('other', 'slow');
  void reserve('other', 'late');
  await settle();
  t.strictSame(admitted, ['greedy slow', 'greedy x', 'greedy y', 'greedy z', 'other late']);
  t.strictSame(budget.stats, { bytes: 500, maxBytes: 800, waiting: 3, refusals: 0 });
});

await t.test('a full queue refuses new work of its caller, and neither work under way nor others', async (t) => {
  const { reserve, fill, budget } = start(2);
  await fill();
  for (const caller of ['a', 'a']) void reserve(caller, 'x', 100, { mayRefuse: true });
  await t.rejects(reserve('a', 'x', 100, { mayRefuse: true }), { code: 429, message: /maxQueuedReads/ });
  void reserve('a', 'x');
  void reserve('b', 'x', 100, { mayRefuse: true });
  t.strictSame(budget.stats, { bytes: 600, maxBytes: 800, waiting: 4, refusals: 1 });
});

await t.test('a read that is given up leaves the queue', async (t) => {
  const { reserve, fill, budget } = start();
  await fill();
  const waiting = new Lifetime();
  const read = reserve('a', 'x', 100, {}, waiting.signal);
  waiting.end(new Error('left'));
  await t.rejects(read, new Error('left'));
  t.equal(budget.stats.waiting, 0);
});

await t.test('parked answers make way, oldest first and no more than needed', async (t) => {
  const { reserve, fill } = start();
  const reclaimed: number[] = [];
  for (const [index, held] of (await fill()).entries()) held.park(() => reclaimed.push(index));
  t.strictSame(reclaimed, []);
  await reserve('a', 'x');
  t.strictSame(reclaimed, [0]);
});

await t.test('an answer that its client does not take makes way only when it is late and wanted', async (t) => {
  const { reserve, fill, clock, admitted } = start();
  const reclaimed: number[] = [];
  for (const [index, held] of (await fill()).entries()) held.send(() => reclaimed.push(index));
  void reserve('a', 'x');
  await clock.advance(stallMs - 1);
  t.strictSame([reclaimed, admitted], [[], []]);
  await clock.advance(stallMs);
  t.strictSame([reclaimed, admitted], [[0], ['a x']]);
});

await t.test('whatever its readers do, the budget is never overdrawn, serves all and ends empty', async (t) => {
  const size = fc.integer({ min: 1, max: 200 });
  const name = fc.constantFrom('a', 'b', 'c', 'd', 'e');
  const reader = fc.tuple(name, name, size, size, fc.constantFrom('park' as const, 'send' as const));
  const property = fc.asyncProperty(fc.array(reader, { maxLength: 30, size: 'max' }), async (readers) => {
    const { reserve, budget, clock } = start();
    let [most, finished] = [0, 0];
    // Each keeps its first answer while it waits for a second.
    for (const [caller, member, bytes, grown, use] of readers)
      void reserve(caller, member, bytes).then(async (first) => {
        first.settle(first.tryGrow(grown) ? grown : bytes);
        first[use](() => {});
        most = Math.max(most, budget.stats.bytes);
        (await reserve(caller, member, grown)).release();
        first.release();
        finished++;
      });
    await clock.advance(readers.length * stallMs);
    return most <= 800 && finished === readers.length && budget.stats.bytes === 0 && clock.pendingTimers === 0;
  });
  await t.resolves(fc.assert(property, { seed: 17 }));
});
