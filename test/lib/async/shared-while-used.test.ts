import t from 'tap';
import { Lifetime } from '../../../lib/async/clock.ts';
import { SharedWhileUsed } from '../../../lib/async/shared-while-used.ts';
import { VirtualClock } from '../../workspaces/sources/model/virtual-clock.ts';

function start() {
  const clock = new VirtualClock();
  const shared = new SharedWhileUsed<string>(clock, 1000, undefined, (value) => value !== 'refused');
  const ended: string[] = [];
  function use(key: string): Lifetime {
    const user = new Lifetime();
    const open = (signal: AbortSignal) => {
      signal.addEventListener('abort', () => ended.push(key));
      return key;
    };
    shared.use(key, open, user.signal);
    return user;
  }
  return { clock, shared, ended, use };
}

t.test('a value ends once, when it has had no user for the whole time', async (t) => {
  const { clock, shared, ended, use } = start();
  use('a').end();
  await clock.advance(900);
  use('a').end();
  await clock.advance(900);
  const user = use('a');
  await clock.advance(5000);
  user.end();
  await clock.advance(999);
  t.strictSame([shared.values(), ended], [['a'], []]);
  await clock.advance(1);
  t.strictSame([shared.values(), ended, clock.pendingTimers], [[], ['a'], 0]);
});

t.test('a value that may not linger ends with its last user', async (t) => {
  const { shared, use } = start();
  const [first, second] = [use('refused'), use('refused')];
  first.end();
  t.strictSame(shared.values(), ['refused']);
  second.end();
  t.strictSame(shared.values(), []);
});

t.test('only an unused value makes room for another', async (t) => {
  const { clock, shared, ended, use } = start();
  use('a');
  const user = use('b');
  t.strictSame([shared.makeRoom('b', 2), shared.makeRoom('c', 2)], [true, false]);
  user.end();
  t.strictSame([shared.makeRoom('c', 2), ended, clock.pendingTimers], [true, ['b'], 0]);
});
