import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { parse, stringify } from 'yaml';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import type { Config } from '../../../config/schema.ts';
import type { Kubeconfig } from '../../../upstream/kubeconfig.ts';
import { enrolledContexts } from '../../../workspaces/fleet/inventory/kubeconfig.ts';
import { eventually } from '../../support/eventually.ts';
import { startGateway } from '../../support/gateway.ts';
import { listIncomplete, notAMember, rejectionOf, warning } from '../../support/messages.ts';
import { CONFIG_MAPS, startScripted } from '../../support/scripted.ts';
import { about, after, namesIn, story } from '../../support/scripted-clients.ts';
import { membersOf } from './members.ts';

t.setTimeout(600_000);
// Each spends its time waiting for the next poll.
t.jobs = 8;

/** Three clusters that each hold an object of their name. */
async function start(t: Test) {
  const upstream = await startScripted(t, ['home', 'alpha', 'beta']);
  for (const name of ['home', 'alpha', 'beta']) upstream.store(name).put({ name });
  async function edit(change: (document: ReturnType<typeof parse>) => unknown): Promise<void> {
    const document = parse(await readFile(upstream.kubeconfig, 'utf8'));
    change(document);
    await writeFile(upstream.kubeconfig, stringify(document));
  }
  async function serve(config?: Partial<Config>) {
    const gateway = await startGateway(t, upstream, { manageFleet: false, ...config });
    return { gateway, client: await gateway.client('/') };
  }
  return { upstream, edit, serve };
}

void t.test('three working contexts are served beside five broken ones', async (t) => {
  const { upstream, edit, serve } = await start(t);
  await edit(({ users, contexts }) => {
    users.push(
      { name: 'file', user: { tokenFile: 'token' } },
      { name: 'provider', user: { 'auth-provider': { name: 'gcp' } } },
    );
    const broken = {
      Alpha: ['beta', 'beta'],
      c: ['gone', 'beta'],
      u: ['beta', 'gone'],
      f: ['beta', 'file'],
      p: ['beta', 'provider'],
    };
    for (const [name, [cluster, user]] of Object.entries(broken))
      contexts.unshift({ name, context: { cluster, user } });
  });
  const { gateway, client } = await serve();
  const undefinedIn = (name: string, what: string) =>
    `Context "${name}" in ${upstream.kubeconfig} names ${what} "gone", which is not defined. Add it, or remove the context.`;
  const token = join(upstream.dir, 'token');
  const problems = {
    p: 'The user of context "p" logs in with auth-provider, which is not supported. Use a token, a certificate or an exec plugin.',
    f: `Cannot read the credentials of context "f", ${token}: ENOENT: no such file or directory, open '${token}'. Check the path and its permissions.`,
    u: undefinedIn('u', 'user'),
    c: undefinedIn('c', 'cluster'),
    'alpha-b1a96dd6':
      '"alpha" and "Alpha" both become the workspace id "alpha". Give one another id under "workspaces" in the config file.',
  };
  const { headers, body } = await client.request('GET', CONFIG_MAPS);
  t.strictSame(namesIn(body), ['alpha', 'beta', 'home']);
  t.strictSame(
    headers.warning,
    Object.entries(problems).map(([id, why]) => warning(`workspace ${id} is left out: ${why}`)),
  );
  t.strictSame(await membersOf(client, 'message'), { alpha: undefined, beta: undefined, home: undefined, ...problems });
  t.strictSame(gateway.logs.find(({ msg }) => msg === 'enrolled these clusters')?.workspaces, [
    'home',
    'alpha',
    'beta',
  ]);

  const flat = await gateway.client('/flat');
  for (const named of [
    client.request('GET', `/clusters/c${CONFIG_MAPS}`),
    flat.request('GET', '/api/v1/namespaces/c--default/configmaps/a'),
  ])
    t.hasStrict((await named).body, { code: 503, message: `workspace c is unavailable: ${problems.c}` });
  const confined = await gateway.client('/', { workspaces: ['alpha', 'beta'] });
  t.equal((await confined.request('GET', CONFIG_MAPS)).headers.warning, undefined, 'other tokens are not told');
  t.equal((await confined.request('GET', `/clusters/c${CONFIG_MAPS}`)).body.message, notAMember('c'));

  const watch = await client.watch(after(CONFIG_MAPS, body));
  await writeFile(token, 'mended');
  await watch.next(about('beta'));
  t.equal((await membersOf(client)).f, 'Ready');
});

void t.test('a context that breaks after it was served is down, and its watches go on once it is mended', async (t) => {
  const { upstream, edit, serve } = await start(t);
  const { client } = await serve();
  const watch = await client.watch(after(CONFIG_MAPS, await client.get(CONFIG_MAPS)));
  await edit(({ contexts }) => (contexts[1].context.cluster = 'gone'));
  await eventually(async () => (await membersOf(client)).alpha === 'Misconfigured');
  const why = `Context "alpha" in ${upstream.kubeconfig} names cluster "gone", which is not defined. Add it, or remove the context`;
  t.equal((await client.request('GET', CONFIG_MAPS)).body.message, listIncomplete('alpha', why));
  upstream.store('alpha').put({ name: 'meanwhile' });
  await edit(({ contexts }) => (contexts[1].context.cluster = 'alpha'));
  await watch.next(about('meanwhile'));
  t.strictSame(story(watch), ['ADDED meanwhile']);
});

void t.test('a broken or absent context that is named exactly is down, and a broken home stops start-up', async (t) => {
  const { edit, serve } = await start(t);
  await edit(({ contexts }) => (contexts[1].context.user = 'gone'));
  const { client } = await serve({ contexts: ['alpha', 'typo'] });
  t.strictSame(await membersOf(client), { alpha: 'Misconfigured', home: 'Ready', typo: 'Misconfigured' });
  t.equal((await client.request('GET', CONFIG_MAPS)).status, 503);
  t.strictSame(namesIn(await client.get(`${CONFIG_MAPS}?skipUnavailable=true`)), ['home']);
  t.match(await rejectionOf(serve({ context: 'alpha' })), /^Context "alpha" .* names user "gone"/);
});

void t.test('contexts takes names, globs and exclusions', async (t) => {
  const arn = 'arn:aws:eks:eu:1:cluster/prod';
  const names = ['home', 'prod-a', 'prod-old', 'dev (old)', arn];
  const kubeconfig = { names, contexts: new Map(), broken: new Map() } as unknown as Kubeconfig;
  const cases: [patterns: string[] | undefined, enrolled: string[]][] = [
    [undefined, names],
    [[], ['home']],
    [
      ['prod-*', '!*-old'],
      ['home', 'prod-a'],
    ],
    [
      ['!prod-*', '!home'],
      ['home', 'dev (old)', arn],
    ],
    [
      ['*prod', 'dev (old)'],
      ['home', 'dev (old)', arn],
    ],
    [
      ['arn:*', 'prod-?'],
      ['home', 'prod-a', arn],
    ],
  ];
  for (const [patterns, enrolled] of cases)
    t.strictSame(
      enrolledContexts(kubeconfig, 'home', patterns).map(({ key }) => key),
      enrolled,
      String(patterns),
    );
});

void t.test('a folder of kubeconfigs is an inventory', async (t) => {
  const { upstream, serve } = await start(t);
  const path = join(upstream.dir, 'clusters');
  const add = (file: string, cluster: string, url?: string) =>
    writeKubeconfig(join(path, file), [{ ...upstream.endpoint(cluster), name: 'admin', ...(url && { url }) }]);
  const { gateway, client } = await serve({ contexts: [], inventory: [{ type: 'folder', path, prefix: 'f-' }] });
  t.equal((await client.request('GET', CONFIG_MAPS)).status, 503, 'until it is first read, no list is complete');
  t.strictSame(namesIn(await client.get(`/clusters/home${CONFIG_MAPS}`)), ['home']);

  await mkdir(path);
  await add('alpha.kubeconfig', 'alpha');
  await Promise.all(['bad.yaml', 'ca.crt', '.hidden'].map((file) => writeFile(join(path, file), '{[')));
  const watch = await client.watch(after(CONFIG_MAPS, await eventually(() => client.get(CONFIG_MAPS))));
  await Promise.all([add('beta.yaml', 'beta'), add('dead', 'beta', 'https://127.0.0.1:1')]);
  await watch.next(about('beta'));
  t.strictSame(await membersOf(client), {
    'f-alpha': 'Ready',
    'f-bad': 'LeftOut',
    'f-beta': 'Ready',
    'f-dead': 'LeftOut',
    home: 'Ready',
  });

  await rename(path, `${path}-away`);
  await eventually(() =>
    gateway.logs.some(({ msg }) => msg === 'cannot read an inventory, so it keeps the members that it had'),
  );
  t.strictSame(namesIn(await client.get(CONFIG_MAPS)), ['alpha', 'beta', 'home']);
  await rm(join(`${path}-away`, 'beta.yaml'));
  await rename(`${path}-away`, path);
  await watch.ended;
  t.strictSame(namesIn(await client.get(CONFIG_MAPS)), ['alpha', 'home']);
});

void t.test("a selector confines a token by the config's labels", async (t) => {
  const { serve } = await start(t);
  const { gateway } = await serve({
    workspaces: { alpha: { labels: { env: 'prod' } }, beta: { labels: { env: 'dev' } } },
  });
  const cases = {
    'env=prod': ['alpha'],
    'env!=prod': ['beta', 'home'],
    'env in (prod, dev)': ['alpha', 'beta'],
    'env=none': [],
  };
  for (const [selector, names] of Object.entries(cases)) {
    const client = await gateway.client('/', { selector });
    t.strictSame(
      [namesIn(await client.get(CONFIG_MAPS)), Object.keys(await membersOf(client))],
      [names, names],
      selector,
    );
  }
  const client = await gateway.client('/', { selector: 'env=prod' });
  t.equal((await client.request('GET', `/clusters/beta${CONFIG_MAPS}`)).body.message, notAMember('beta'));
  t.equal((await client.request('GET', '/metrics')).status, 403);
  for (const selector of ['', 'env=prod,', 'a b', 'env:prod'])
    t.match(await rejectionOf(gateway.issue('/', { selector })), /^--selector .* is not valid: expected terms/);
});
