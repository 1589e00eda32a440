import t, { type Test } from 'tap';
import { type Clock, systemClock } from '../../lib/async/clock.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { readyOf, transitionsIn } from '../support/health.ts';
import { type Asked, CONFIG_MAPS, numbered, startScripted } from '../support/scripted.ts';
import { about, after, namesIn } from '../support/scripted-clients.ts';

/** A fault lasts 5 s at the least. This clock skips ahead, so that no test waits for that. */
function skippingClock(): Clock & { skip(ms: number): void } {
  let skipped = 0;
  return { ...systemClock, now: () => Date.now() + skipped, skip: (ms) => void (skipped += ms) };
}

async function start(t: Test) {
  const upstream = await startScripted(t, ['alpha', 'beta']);
  const clock = skippingClock();
  const gateway = await startGateway(t, upstream, { manageFleet: false }, { clock });
  const client = await gateway.client('/');
  const scriptBeta = (script: (asked: Asked) => unknown) => {
    upstream.script = (asked) => (asked.cluster === 'beta' ? script(asked) : asked.serve());
  };
  async function untilBack(t: Test, reason: string): Promise<void> {
    await eventually(async () => (await readyOf(client, 'beta')).status === 'True');
    t.same(transitionsIn(gateway.logs), [
      ['an upstream is failing', 'workspace beta', reason],
      ['an upstream is back', 'workspace beta', undefined],
    ]);
  }
  return { upstream, clock, client, scriptBeta, untilBack };
}

await t.test('a member whose lists are garbage is not Ready, until one is sound', async (t) => {
  const { clock, client, scriptBeta, untilBack } = await start(t);
  scriptBeta(({ response }) => response.end('<html>secret</html>'));
  for (let times = 0; times < 3; times++) t.equal((await client.request('GET', CONFIG_MAPS)).status, 503);
  t.hasStrict(await readyOf(client, 'beta'), {
    status: 'False',
    reason: 'InvalidAnswer',
    message: 'An answer could not be read: the answer is not sound JSON of the expected shape.',
  });
  t.equal((await readyOf(client, 'alpha')).status, 'True');

  scriptBeta(({ serve }) => serve());
  clock.skip(5000);
  await client.get(CONFIG_MAPS);
  await untilBack(t, 'InvalidAnswer');
});

const huge = JSON.stringify({ type: 'ADDED', object: { metadata: { name: 'huge' }, data: 'x'.repeat(20e6) } });
for (const [what, line, reason] of [
  ['garbage', 'garbage', 'InvalidAnswer'],
  ['an event of 20 MB', huge, 'AnswerTooLarge'],
] as const) {
  await t.test(`a member whose watches send ${what} is not Ready, and the other's events flow`, async (t) => {
    const { upstream, clock, client, scriptBeta, untilBack } = await start(t);
    let tries = 0;
    scriptBeta(({ isWatch, response, serve }) => (isWatch && ++tries ? response.write(`${line}\n`) : serve()));
    const watch = await client.watch(after(CONFIG_MAPS, await client.get(CONFIG_MAPS)));
    await eventually(() => tries >= 2);
    t.hasStrict(await readyOf(client, 'beta'), { status: 'False', reason });
    upstream.store('alpha').put({ name: 'a' });
    await watch.next(about('a'));

    scriptBeta(({ serve }) => serve());
    await eventually(() => [...upstream.watches].some(({ req }) => req.url?.startsWith('/beta')));
    clock.skip(5000);
    upstream.store('beta').put({ name: 'b' });
    await watch.next(about('b'));
    await untilBack(t, reason);
  });
}

const resources = (count: number) =>
  numbered('k', count).map((name) => ({ name, kind: name.toUpperCase(), verbs: ['list'] }));
const group = (name: string) => ({ name, versions: [{ version: 'v1', groupVersion: `${name}/v1` }] });
const floods: [what: string, documents: Record<string, object>, why: RegExp][] = [
  ['5,001 kinds', { '/api/v1': { resources: resources(5001) } }, /more than 5000 kinds/],
  ['400,000 kinds', { '/api/v1': { resources: resources(400_000) } }, /4194304|4 MiB/],
  ['2,001 groups', { '/apis': { groups: numbered('g', 2001).map(group) } }, /more than 2000 group versions/],
];
for (const [what, documents, why] of floods) {
  await t.test(`a member whose discovery has ${what} is left out of it, and the other is served`, async (t) => {
    const { upstream, client } = await start(t);
    upstream.store('alpha').put({ name: 'a' });
    upstream.intercept = (cluster, path, response) =>
      cluster === 'beta' && path in documents && Boolean(response.end(JSON.stringify(documents[path])));
    await client.get('/apis');
    const { body, headers } = await client.request<{ resources: { name: string }[] }>('GET', '/api/v1');
    t.same(
      body.resources.map(({ name }) => name),
      ['configmaps'],
    );
    t.match(String((await client.request('GET', '/apis')).headers.warning ?? headers.warning), /workspace beta/);
    t.match(await readyOf(client, 'beta'), { status: 'False', reason: 'AnswerTooLarge', message: why });
    t.same(namesIn(await client.get(CONFIG_MAPS)), ['a']);
  });
}
