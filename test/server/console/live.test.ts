import t, { type Test } from 'tap';
import { consoleDoctor } from '../../../cli/console-doctor.ts';
import { exportLabel, relayOnlyCondition } from '../../../lib/kube/published.ts';
import { accountToken } from '../../auth/accounts.ts';
import { CONFIG_MAPS, configMap, within } from '../../routes/stage.ts';
import { startOperator } from '../../routes/webhooks/operator.ts';
import { VALIDATING, widget, WIDGETS } from '../../routes/webhooks/stage.ts';
import { eventually } from '../../support/eventually.ts';
import { bind, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { allow } from '../../support/rbac.ts';
import { type Backend, backends, startWorld } from '../../support/world.ts';
import {
  goTo,
  linkFrom,
  rowsOf,
  shows,
  startBrowser,
  textOf,
  textsOf,
  violationsOf,
  withoutBrowser,
} from './browser.ts';
import { checkFaults, LONG_VERB, MARKUP } from './faults.ts';

const CONTENT = 'hunter2';
const TIME = String.raw`\d\d:\d\d:\d\d`;
const pattern = (...parts: string[]) => new RegExp(`^${parts.join(' ')}$`);

type Stage = Awaited<ReturnType<typeof setUp>>;

/** Alpha rejects the claim, and beta accepts it with one real verb. The controller `painter` watches and is refused. */
async function setUp(t: Test, backend: Backend) {
  const [world, browser, operator] = await Promise.all([startWorld(t, backend), startBrowser(t), startOperator(t)]);
  const [alpha, beta] = [world.tenants[0]!, world.tenants[1]!];
  const labels = { [alpha.path]: { labels: { role: 'canary' } } };
  const gateway = await startGateway(
    t,
    world,
    { workspaces: labels, shardPins: { [alpha.path]: 0, [beta.path]: 1 } },
    { doctor: consoleDoctor },
  );
  const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
  const { endpoint } = exported;
  await Promise.all([
    createExport(world, { name: 'unused', kinds: [{ ...widgets, kind: 'Gadget' }] }),
    bind(alpha, exported, { claims: [{ resource: 'configmaps', state: 'Rejected' }] }),
    bind(beta, exported, { claims: [{ resource: 'configmaps', verbs: ['get', LONG_VERB, MARKUP] }] }),
    world.home.client.create(VALIDATING, {
      metadata: { name: 'hooks', labels: { [exportLabel]: exported.name } },
      webhooks: [
        {
          name: 'strict.wildgate.dev',
          clientConfig: { url: operator.url('/strict'), caBundle: operator.caBundle },
          rules: [{ operations: ['CREATE'], apiGroups: [widgets.group], apiVersions: ['v1'], resources: ['widgets'] }],
          objectSelector: { matchLabels: { hook: 'strict' } },
          sideEffects: 'None',
          admissionReviewVersions: ['v1'],
          matchConditions: [relayOnlyCondition],
        },
      ],
    }),
  ]);
  operator.handle(t, '/strict', () => ({ allowed: false, status: { code: 403, message: `not ${CONTENT}` } }));
  for (const tenant of [alpha, beta])
    await eventually(() => tenant.client.create(WIDGETS, widget('fern', { CONTENT })));
  await eventually(async () => {
    await alpha.client.request('POST', `${WIDGETS}?dryRun=All`, { body: widget('probe', {}, 'strict') });
    return operator.seen.length > 0;
  });

  const painter = await gateway.client(`${endpoint}/clusters/*`, { name: 'painter' });
  const watch = await painter.watch(collectionOf(widgets));
  await watch.next();
  await watch.next();
  const page = await browser.open(t, await linkFrom(gateway.issue, '/'));
  return { world, browser, gateway, endpoint, alpha, beta, painter, page };
}

async function explainsRefusals(t: Test, { page, painter, alpha, beta }: Stage): Promise<void> {
  for (const name of ['one', 'two']) await painter.request('GET', `${CONFIG_MAPS}/${name}`, within(alpha));
  await painter.request('GET', `${WIDGETS}/routine`, within(beta));
  const denied = await painter.request('POST', WIDGETS, {
    ...within(alpha),
    body: widget('bad', { CONTENT }, 'strict'),
  });
  t.match(denied.body.message, CONTENT, "the client gets the webhook's message");

  await goTo(page, 'Refusals');
  const entries = () => textsOf(page.getByRole('article'));
  const claim = pattern(
    `403 get configmaps in ${alpha.path} 2 times, last at ${TIME} \\(\\d+ s ago\\)`,
    `Workspace ${alpha.id} does not grant get on configmaps "two" in namespace "default" here\\.`,
    "Fix: Check the export's claims and the binding that accepts them, .*",
    `Caller wildgate:token:painter Through Export widgets Object default/two First at ${TIME} Request id [\\da-f-]{36}`,
  );
  const write = pattern(
    `403 create widgets.${widgets.group} in ${alpha.path} .*`,
    'admission webhook "\\S+" denied the request\\. Fix: .*',
  );
  const review = pattern(
    `denied Webhook review: create widgets.${widgets.group} in ${alpha.id} .*`,
    'The webhook strict.wildgate.dev denied the request\\. Fix: .* Object default/bad .*',
  );
  await shows(t, entries, [write, review, claim], 'grouped, with webhook reviews and without a routine 404');
  t.notMatch(await page.content(), CONTENT, 'and with nothing of an object');
  t.strictSame(await violationsOf(page), []);

  await page.getByLabel('Resource').selectOption('configmaps');
  await shows(t, entries, [claim], 'a filter narrows them');
  await page.getByLabel('Resource').selectOption('');
  await page.getByLabel('Search').fill('webhook review');
  await shows(t, entries, [review], 'and so does a search');
  await page.reload();
  await shows(t, entries, [review], 'which a reload keeps');
}

async function explainsWatches(t: Test, { page, gateway, endpoint, alpha, beta }: Stage): Promise<void> {
  const shard = await gateway.client(`${endpoint}/flat`, { name: 'shard', shard: { index: 0, count: 2 } });
  const watch = await shard.watch(collectionOf(widgets));
  t.teardown(() => watch.close());
  await watch.next();
  await goTo(page, 'Watches');
  const figures = String.raw`\d+ (s|min) (\d) \d+(\.\d k| )B 0 ms yes`;
  const both = `(${alpha.path}, ${beta.path}|${beta.path}, ${alpha.path})`;
  await shows(t, () => rowsOf(page, 'Watches'), [
    pattern(`wildgate:token:painter widgets.${widgets.group} Export widgets ${both}`, figures.replace('(\\d)', '2')),
    pattern(
      `wildgate:token:shard widgets.${widgets.group} Export widgets ${alpha.path}`,
      figures.replace('(\\d)', '1'),
    ),
  ]);
  await shows(t, () => rowsOf(page, 'Shards'), [
    `0/2 Export widgets 1 ${alpha.path}`,
    `1/2 Export widgets none ${beta.path}`,
  ]);
  const legend = () => textsOf(page.getByRole('region', { name: 'Watch events' }).getByRole('listitem'));
  await shows(t, legend, ['wildgate:token:painter 2', 'wildgate:token:shard 1'], 'events are plotted by caller');
  t.strictSame(await violationsOf(page), []);
}

async function explainsExports(t: Test, { page, world, alpha, beta }: Stage): Promise<void> {
  await goTo(page, 'Exports');
  await shows(t, () => rowsOf(page, 'Exports'), [
    `unused ${world.home.path} No client uses it gadgets.${widgets.group} none`,
    `widgets ${world.home.path} 2 widgets.${widgets.group} configmaps`,
  ]);
  t.strictSame(await violationsOf(page), []);
  await page.getByRole('link', { name: 'unused' }).click();
  await page.getByText('No workspace is bound').waitFor();

  await goTo(page, 'Exports');
  await page.getByRole('link', { name: 'widgets', exact: true }).click();
  const full = `Full widgets.${widgets.group}`;
  await shows(t, () => rowsOf(page, 'Tenants'), [
    pattern(`${alpha.path}.* Ready widgets Bound None configmaps The binding rejects the claim\\.`, full),
    pattern(
      `${beta.path}.* Ready widgets Bound`,
      world.backend === 'kcp'
        ? 'None configmaps kcp refuses get: .*'
        : 'Partial configmaps: get Not granted: create, delete, deletecollection, list, patch, update, watch\\.',
      `Unknown verbs grant nothing: (${LONG_VERB}, ${MARKUP}|${MARKUP}, ${LONG_VERB})`,
      full,
    ),
  ]);
  await page.getByRole('button', { name: 'Ask the doctor' }).click();
  await shows(t, () => textsOf(page.getByRole('article').filter({ hasText: 'claim-not-accepted' })), [
    pattern(
      `claim-not-accepted APIBinding widgets, claim on configmaps in ${alpha.path} .* rejects that\\. .* Fix: .*`,
    ),
  ]);
  t.strictSame(await violationsOf(page), []);
}

async function confines(t: Test, { world, gateway, endpoint, alpha, beta }: Stage): Promise<void> {
  const path = `${endpoint}/clusters/*`;
  async function consoleOf(path: string, options: object) {
    const client = await gateway.client(path, options);
    const ask = (route: string, query: Record<string, string>) =>
      client.at(gateway.url).request('GET', `/console/${route}?${new URLSearchParams(query).toString()}`);
    return { client, ask, data: async (tab: string, query = {}) => (await ask('data', { tab, ...query })).body };
  }

  // It has the name of the controller whose refusals and watch the operator sees.
  const namesake = await consoleOf(path, { name: 'painter', workspaces: [beta.path] });
  await namesake.client.request('POST', CONFIG_MAPS, { body: configMap('own') });
  const tabs = ['overview', 'refusals', 'members', 'watches', 'exports', 'export'];
  const all = await Promise.all(tabs.map((tab) => namesake.data(tab, { path: endpoint, in: '/' })));
  const doctor = await namesake.ask('doctor', { path: endpoint });
  t.strictSame(
    all.map(({ content }) => content.total),
    [undefined, 1, 1, 0, 1, 1],
  );
  t.hasStrict(doctor, { status: 200, body: { isNarrowed: true } });
  const said = JSON.stringify([all, doctor.body]);
  t.strictSame(
    [alpha.id, alpha.path, 'unused', 'strict'].filter((name) => said.includes(name)),
    [],
    'no other tenant, export or review',
  );
  const unused = { path: endpoint.replace(/widgets$/, 'unused') };
  t.equal((await namesake.data('export', unused)).problem, `Forbidden: the token is confined to ${path}.`);
  t.equal((await namesake.ask('doctor', unused)).status, 403);

  const provider = await consoleOf(path, { name: 'provider', workspaces: [alpha.path] });
  const reviews = (await provider.data('refusals')).content.rows;
  t.strictSame(
    reviews.map(({ type, workspace, caller, object }) => [type, workspace, caller, object]),
    [['review', alpha.id, 'an API server', '']],
    "a token for the tenant gets its export's review there, without the user or the object",
  );
  t.equal(
    (await (await consoleOf('/flat', {})).data('refusals')).content.total,
    0,
    'a token for another path does not',
  );

  const rule = {
    apiGroups: ['apis.kcp.io'],
    resources: ['apiexports/content'],
    resourceNames: ['widgets'],
    verbs: ['get'],
  };
  await allow(world.home, 'reader', { kind: 'User', name: 'reader' }, [rule]);
  const reader = await consoleOf(path, { as: 'reader' });
  t.match(
    await reader.data('export', { path: endpoint }),
    { content: undefined, problem: /needs the verb list/ },
    'an export in use needs RBAC too',
  );

  const account = { kind: 'ServiceAccount', namespace: 'default', name: 'auditor' } as const;
  await allow(world.home, 'auditor', account, [{ ...rule, resourceNames: ['unused'], verbs: ['list'] }]);
  const authorization = `Bearer ${await accountToken(world.home, 'auditor')}`;
  const asAuditor = async (query: string) =>
    await reader.client.at(gateway.url).get(`/console/data?${query}`, { headers: { authorization } });
  const { summary, content } = await asAuditor('tab=exports');
  t.strictSame(
    [content.rows.map(({ name }) => name), summary.refusalGroups, summary.watches],
    [['unused'], 0, 0],
    'an upstream identity gets the exports that RBAC opens to it, and only its own traffic',
  );
  t.match((await asAuditor(`tab=export&path=${endpoint}`)).problem, /needs the verb list/);

  const stranger = namesake.client.at(gateway.url);
  const headers = { authorization: '', cookie: `__Secure-wildgate=${stranger.target.token}` };
  t.equal((await stranger.request('GET', '/api', { headers })).status, 401, 'the cookie opens nothing but the console');
}

async function explainsMembers(t: Test, { page, painter, beta }: Stage): Promise<void> {
  await page.goto('about:blank');
  await beta.cluster!.kill();
  await eventually(async () =>
    /last-known/.test(
      String((await painter.request('GET', `${collectionOf(widgets)}?resourceVersion=0`)).headers.warning),
    ),
  );
  await page.goBack();
  await goTo(page, 'Members');
  await shows(t, () => rowsOf(page, 'Members'), [
    pattern(
      `beta Unavailable since ${TIME} \\(\\d+ s ago\\) The server is unavailable: .+`,
      `Last-known objects are served to lists that accept an older state: widgets.${widgets.group}\\.( The latest such list was at ${TIME} .*)?`,
    ),
    'alpha Ready role=canary',
    'home Ready',
  ]);
  t.strictSame(await violationsOf(page), []);
  await goTo(page, 'Overview');
  t.match(await textOf(page.locator('.figures')), /^3 members 1 unhealthy /);
  t.strictSame(await violationsOf(page), []);
}

for (const backend of backends) {
  await t.test(`the console on ${backend}`, { skip: withoutBrowser }, async (t) => {
    const stage = await setUp(t, backend);
    const { browser, gateway, endpoint, alpha, beta, page } = stage;
    await t.test('watches have their members and figures', (t) => explainsWatches(t, stage));
    await t.test('refusals have a reason and a fix', (t) => explainsRefusals(t, stage));
    await t.test("exports have their tenants' grants and the doctor's findings", (t) => explainsExports(t, stage));
    await t.test('a confined token sees nothing of anyone else', (t) => confines(t, stage));
    await t.test('in a browser', (t) =>
      checkFaults(t, { browser, url: gateway.url, issue: gateway.issue, endpoint, tenants: [alpha.path, beta.path] }),
    );
    if (backend === 'fleet')
      await t.test('a member that is down comes first, with its cause', (t) => explainsMembers(t, stage));
    await page.goto(`${gateway.url}/console?token=bad`);
    t.strictSame(await violationsOf(page), [], 'the page for a bad link is accessible too');
    t.strictSame(browser.problems, []);
  });
}
