/** Sizes and faults that real servers cannot show in a test's time. */
import { once } from 'node:events';
import { get } from 'node:https';
import t from 'tap';
import type { Bench } from '../../../bench/benchmark.ts';
import { exportName, kcpHome } from '../../../bench/scripted/script.ts';
import { startScripted as startScriptedKcp } from '../../../bench/scripted/upstream.ts';
import { type Clock, systemClock } from '../../../lib/async/clock.ts';
import type { Tabs, TabName, Update } from '../../../server/console/data/shapes.ts';
import { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { CONFIG_MAPS, startScripted, startScriptedFleet } from '../../support/scripted.ts';
import { linkFrom, rowsOf, shows, startBrowser, textOf, withoutBrowser } from './browser.ts';

const tabOf = async <Name extends TabName>(client: Client, tab: Name): Promise<Tabs[Name]> =>
  (await client.request<Update<Name>>('GET', `/console/data?tab=${tab}`)).body.content!;

await t.test(
  '10,000 members have search and paging, and cost nothing once nobody looks',
  { skip: withoutBrowser },
  async (t) => {
    const dir = await scratchFolder(t);
    const [browser, { kubeconfig }] = await Promise.all([
      startBrowser(t),
      startScriptedKcp({ dir, defer: (stop) => t.teardown(stop) } as Bench, { backend: 'kcp', members: 10_000 }),
    ]);
    const timers = new Set<{ ms: number; stack: string }>();
    const clock: Clock = {
      now: Date.now,
      after(ms, callback) {
        const timer = { ms, stack: new Error().stack! };
        timers.add(timer);
        const cancel = systemClock.after(ms, () => timers.delete(timer) && callback());
        return () => timers.delete(timer) && cancel();
      },
    };
    const gateway = await startGateway(t, { backend: 'kcp', kubeconfig, dir }, { webhookWorkspaces: [] }, { clock });
    const link = await linkFrom(gateway.issue, '/');

    const page = await browser.open(t, `${link}#exports`);
    await shows(t, () => rowsOf(page, 'Exports'), [new RegExp(`^${exportName} ${kcpHome.path} No client uses it `)]);
    await page.getByRole('link', { name: exportName, exact: true }).click();
    const names = async () => (await rowsOf(page, 'Tenants')).map((row) => row.split(' ')[0]!);
    const tenants = (from: number) => Array.from({ length: 50 }, (_, n) => `root:tenants:tenant-${from + n}`);
    // The shards are listed one after another.
    await page.getByText('of 10,000').waitFor();
    await shows(t, names, tenants(0));
    await page.getByRole('button', { name: 'Last' }).click();
    await shows(t, names, tenants(9950));
    t.match(await textOf(page.getByRole('navigation', { name: 'Pages' })), /^9,951–10,000 of 10,000 /);
    await page.getByLabel('Search').pressSequentially('TENANT-7654');
    await shows(t, names, ['root:tenants:tenant-7654']);

    await page.evaluate(
      `Object.defineProperty(document, 'hidden', { value: true }); document.dispatchEvent(new Event('visibilitychange'))`,
    );
    // Each update, each probe and each followed export keeps a timer going.
    // Those that remain poll files every second, or wait to close the browser's connection.
    const busy = () => [...timers].filter(({ ms, stack }) => ms !== 1000 && !stack.includes('http2-session'));
    t.not(busy().length, 0);
    await t.resolves(
      eventually(() => busy().length === 0),
      'a hidden tab asks no more, and the gateway lets go',
    );
    t.strictSame(browser.problems, []);
  },
);

await t.test('a watch whose client does not read lags, and comes first', async (t) => {
  const { upstream, gateway, client } = await startScriptedFleet(t, ['home']);
  const quick = await client.watch(CONFIG_MAPS);
  const { url, ca, token } = (await gateway.client('/', { name: 'slow' })).target;
  const request = get(`${url}${CONFIG_MAPS}?watch=true`, { ca, headers: { authorization: `Bearer ${token}` } });
  t.teardown(() => request.on('error', () => {}).destroy());
  const [response] = await once(request, 'response');
  const rows = async () => (await tabOf(client.at(gateway.url), 'watches')).rows;

  // More than the sockets' buffers hold.
  for (let n = 0; n < 60; n++) upstream.store('home').put({ name: `n${n}`, data: { bulk: 'x'.repeat(200_000) } });
  await quick.next(({ object }) => object.metadata.name === 'n59');
  const [slow, other] = await eventually(async () => {
    const found = await rows();
    return found[0]!.progress!.lagMs >= 1000 && found;
  });
  t.equal(slow?.caller, 'wildgate:token:slow');
  t.hasStrict(other?.progress, { events: 60, lagMs: 0, shared: 'yes' });
  response.resume();
  await eventually(async () => (await rows()).every(({ progress }) => progress?.events === 60 && progress.lagMs === 0));
  t.equal(new Set((await rows()).map(({ progress }) => progress?.bytes)).size, 1, 'and catches up');
});

await t.test('a member has been down since the gateway found it so, and not since the first look', async (t) => {
  let ahead = 0;
  const upstream = await startScripted(t, ['home', 'alpha']);
  const clock = { ...systemClock, now: () => Date.now() + ahead };
  const gateway = await startGateway(t, upstream, { manageFleet: false }, { clock });
  const client = await gateway.client('/');
  upstream.unready.add('alpha');
  upstream.script = ({ refuse }) => refuse(500);
  await client.at(gateway.url).request('GET', `/clusters/alpha${CONFIG_MAPS}`);
  await eventually(() => gateway.logs.some(({ msg }) => msg === 'an upstream is failing'));
  const noticedBy = clock.now();
  ahead = 600_000;
  const [alpha] = (await tabOf(client.at(gateway.url), 'members')).rows;
  t.hasStrict(alpha, { name: 'alpha', health: { state: 'failing', lastKnown: { resources: [] } } });
  t.ok(alpha!.health.since! <= noticedBy);
});

await t.test('a watch that ends with 410 is a refusal, though its status was 200', async (t) => {
  const { gateway, client } = await startScriptedFleet(t, ['home', 'alpha']);
  await (await client.watch(`${CONFIG_MAPS}?resourceVersion=7`)).ended;
  const { rows } = await tabOf(client.at(gateway.url), 'refusals');
  t.strictSame(
    rows.map(({ verb, resource, code, fix }) => [verb, resource, code, fix]),
    [['watch', 'configmaps', '410', 'List again.']],
  );
});

await t.test("the console's own routes", async (t) => {
  const { gateway, client } = await startScriptedFleet(t, ['home']);
  const stranger = new Client({ url: gateway.url, ca: client.target.ca });
  t.teardown(() => stranger.close());
  const paths = ['/favicon.ico', '/console', '/console/data', '/console/doctor'];
  const answers = await Promise.all(paths.map((path) => stranger.request('GET', path)));
  t.strictSame(
    answers.map(({ status, body }) => [status, body.kind]),
    [[204, undefined], ...Array.from({ length: 3 }, () => [401, 'Status'])],
  );
  const operator = client.at(gateway.url);
  t.equal((await tabOf(operator, 'refusals')).total, 0, 'count as no refusal');
  t.equal((await operator.request('GET', '/console/data?tab=constructor')).status, 400);
  t.match((await operator.get('/console/data?tab=export&path=/flat')).problem, /must be an export's/);
  t.equal((await operator.get('/console/data?tab=members&page=-1e99')).content.page, 1);
  t.match(
    (await operator.request('GET', '/console')).headers['content-security-policy'],
    /^default-src 'none'; style-src 'sha256-\S+'; script-src 'sha256-\S+'; connect-src 'self';/,
  );

  const cookie = Array.from({ length: 10 }, (_, n) => `__Secure-wildgate-${n}=x`).join('; ');
  const { headers } = await stranger.request('GET', `/console?token=${client.target.token}`, { headers: { cookie } });
  t.match(headers['set-cookie'], [/^__Secure-wildgate-\w{12}=.*HttpOnly/, /^__Secure-wildgate-0=; Max-Age=0/]);
  t.equal(headers['set-cookie']?.length, 2, 'an eleventh link ends the cookie of the first');
});
