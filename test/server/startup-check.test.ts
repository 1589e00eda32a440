import t, { type Test } from 'tap';
import { assertOneAnswers } from '../../server/startup-check.ts';
import { type Interceptor, Server } from '../../upstream/server.ts';
import { numbered } from '../support/scripted.ts';
import { VirtualClock } from '../workspaces/sources/model/virtual-clock.ts';

/** Checks a fleet whose servers answer only when the test calls their entry in `asked`. */
function check(t: Test, size: number) {
  const asked: ((code: number) => void)[] = [];
  const interceptor: Interceptor = ({ signal }) =>
    new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      asked.push((code) => resolve({ code, headers: {}, body: Buffer.from('{}') }));
    });
  const clock = new VirtualClock();
  const upstreams = numbered('c', size).map((name) => {
    const server = new Server({ origin: `https://${name}.invalid`, basePath: '' }, { timeoutMs: 30_000, interceptor });
    return { name, server, basePath: '', healthPath: '', clock };
  });
  const stop = new AbortController();
  t.teardown(() => stop.abort());
  return { asked, clock, checked: assertOneAnswers(upstreams, stop.signal) };
}

await t.test('if the first upstream answers at once, no other is asked', async (t) => {
  const { asked, checked } = check(t, 1000);
  asked[0]!(200);
  await checked;
  t.equal(asked.length, 1);
});

await t.test('if it is silent, the others are asked some at a time, until one answers', async (t) => {
  const { asked, clock, checked } = check(t, 1000);
  await clock.advance(1000);
  t.equal(asked.length, 129);
  asked[100]!(200);
  await checked;
  t.equal(asked.length, 129);
});

await t.test('if none answers, the error is about the first', async (t) => {
  const { asked, clock, checked } = check(t, 3);
  await clock.advance(1000);
  for (const answer of asked.toReversed()) answer(500);
  await t.rejects(checked, { message: /^No upstream answers\. At https:\/\/c0\.invalid: / });
});

await t.test('a large fleet that is all silent is given up after 30 s', async (t) => {
  const { clock, checked } = check(t, 1000);
  const refused = t.rejects(checked, { message: /^No upstream answers\..*no answer within 10 s/ });
  await clock.advance(30_000);
  await refused;
  t.equal(clock.pendingTimers, 0);
});
