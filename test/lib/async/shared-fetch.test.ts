import t from 'tap';
import { SharedFetch } from '../../../lib/async/shared-fetch.ts';

await t.test('callers share a fetch, but never one that began before they asked', async (t) => {
  const fetches = new SharedFetch<number>();
  let count = 0;
  const run = (key: string) => fetches.run(key, async () => ++count);
  t.same(await Promise.all(['a', 'a', 'a', 'b'].map(run)), [1, 3, 3, 2]);
  t.notOk(fetches.isBusy('a'));
});

await t.test('a failure is not handed to those who wait for the next fetch', async (t) => {
  const fetches = new SharedFetch<string>();
  const failing = fetches.run('a', () => Promise.reject(new Error('down')));
  const waiting = fetches.run('a', async () => 'up');
  await t.rejects(failing, /down/);
  t.equal(await waiting, 'up');
});
