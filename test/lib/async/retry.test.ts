import t from 'tap';
import { exponentialMs, failureLog } from '../../../lib/async/retry.ts';

await t.test('a pause doubles up to its limit', async (t) => {
  t.strictSame(
    [0, 1, 2, 3, 5000].map((failures) => exponentialMs(failures, 100, 500)),
    [100, 200, 400, 500, 500],
  );
});

await t.test('a failure is logged again only after another one or a recovery', async (t) => {
  const reasons: string[] = [];
  const failures = failureLog((reason) => reasons.push(reason));
  for (const message of ['a', 'a', 'b', 'a']) failures.failed(new Error(message));
  failures.recovered();
  failures.failed(new Error('a'));
  t.strictSame(reasons, ['a', 'b', 'a', 'a']);
});
