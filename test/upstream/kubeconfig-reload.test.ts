import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import t, { type Test } from 'tap';
import { parse, stringify } from 'yaml';
import { writeKubeconfig } from '../../cli/playground/kubeconfig.ts';
import { issueClient } from '../../server/certificates.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { listIncomplete } from '../support/messages.ts';
import { CONFIG_MAPS, startScripted } from '../support/scripted.ts';
import { about, after, isBookmark, namesIn, story } from '../support/scripted-clients.ts';

t.setTimeout(600_000);
// Each spends its time waiting for the next poll.
t.jobs = 12;

type Upstream = Awaited<ReturnType<typeof startScripted>>;

const useContexts = ({ kubeconfig, endpoint }: Upstream, ...names: string[]) =>
  writeKubeconfig(kubeconfig, names.map(endpoint));

async function useCredentials({ kubeconfig }: Upstream, user: object): Promise<void> {
  const document = parse(await readFile(kubeconfig, 'utf8'));
  for (const entry of document.users) entry.user = user;
  await writeFile(kubeconfig, stringify(document));
}

/** Three clusters that each hold an object of their name. The kubeconfig starts with `home` and `alpha`. */
async function start(t: Test, prepare?: (upstream: Upstream) => Promise<void>) {
  const upstream = await startScripted(t, ['home', 'alpha', 'beta']);
  for (const name of ['home', 'alpha', 'beta']) upstream.store(name).put({ name });
  await useContexts(upstream, 'home', 'alpha');
  await prepare?.(upstream);
  const gateway = await startGateway(t, upstream, { manageFleet: false });
  const client = await gateway.client('/');

  const credentials: string[] = [];
  upstream.script = ({ request, serve }) => {
    const { subject } = (request.socket as TLSSocket).getPeerCertificate();
    credentials.push(request.headers.authorization ?? `certificate ${String(subject?.CN)}`);
    serve();
  };
  const list = () => client.get(CONFIG_MAPS);
  return {
    upstream,
    gateway,
    client,
    list,
    watch: async () => client.watch(after(CONFIG_MAPS, await list())),
    /** What the gateway shows upstream for a new request. */
    shown: () => list().then(() => credentials.at(-1)),
  };
}

void t.test('a context that is added joins open watches, and one that is removed ends them with 410', async (t) => {
  const { upstream, client, list, watch } = await start(t);
  const first = await watch();
  await useContexts(upstream, 'home', 'alpha', 'beta');
  const bookmark = await first.next(about('beta')).then(() => first.next(isBookmark));

  await useContexts(upstream, 'home', 'alpha');
  await first.ended;
  t.same(story(first), ['ADDED beta', 'ERROR 410']);
  t.same(namesIn(await list()), ['alpha', 'home']);
  const late = await client.watch(after(CONFIG_MAPS, bookmark.object));
  await late.ended;
  t.same(story(late), ['ERROR 410'], 'as it does for a client that was away');

  const second = await watch();
  await useContexts(upstream, 'home', 'alpha', 'beta');
  await second.next(about('beta'));
  upstream.store('beta').put({ name: 'again' });
  await second.next(about('again'));
  t.same(story(second), ['ADDED beta', 'ADDED again'], 'it can be added again');
});

void t.test('a workspace that moves to a server with a lower counter is listed anew', async (t) => {
  const { upstream, client, list, watch } = await start(t);
  for (let count = 0; count < 50; count++) upstream.store('alpha').put({ name: 'alpha' });
  const [before, open] = [await list(), await watch()];
  await writeKubeconfig(upstream.kubeconfig, [
    upstream.endpoint('home'),
    { ...upstream.endpoint('beta'), name: 'alpha' },
  ]);
  await open.ended;
  const resumed = await client.watch(after(CONFIG_MAPS, before));
  await resumed.ended;
  t.same([story(open).at(-1), ...story(resumed)], ['ERROR 410', 'ERROR 410']);
  t.same(namesIn(await list()), ['beta', 'home']);
});

const damage: Record<string, [(upstream: Upstream) => Promise<void>, RegExp]> = {
  'is gone': [({ kubeconfig }) => rm(kubeconfig), /Cannot read/],
  'is empty': [({ kubeconfig }) => writeFile(kubeconfig, ''), /no contexts/],
  'is not YAML': [({ kubeconfig }) => writeFile(kubeconfig, '{[ '), /not valid YAML/],
  'has a broken home': [
    (upstream) => useCredentials(upstream, { tokenFile: 'absent' }),
    /credentials of context "home"/,
  ],
  'lacks home': [(upstream) => useContexts(upstream, 'alpha'), /home context/],
};
for (const [fault, [cause, reason]] of Object.entries(damage)) {
  void t.test(`a kubeconfig that ${fault} keeps the old set until it is mended`, async (t) => {
    const { upstream, gateway, list, watch } = await start(t);
    const open = await watch();
    await cause(upstream);
    await eventually(() => gateway.logs.some((entry) => reason.test(String(entry.reason))));
    t.same(namesIn(await list()), ['alpha', 'home']);
    await useContexts(upstream, 'home', 'alpha', 'beta');
    await open.next(about('beta'));
    t.same(story(open), ['ADDED beta']);
  });
}

const rotations: Record<string, (upstream: Upstream, secret: string) => Promise<void>> = {
  token: (upstream, token) => useCredentials(upstream, { token }),
  async 'token file'(upstream, token) {
    await writeFile(join(upstream.dir, 'token'), `${token}\n`);
    if (token === 'old') await useCredentials(upstream, { tokenFile: 'token' });
  },
  async 'certificate file'(upstream, user) {
    const { cert, key } = await issueClient(upstream.authority, user, []);
    await writeFile(join(upstream.dir, 'client.pem'), `${cert}\n${key}`);
    if (user === 'old')
      await useCredentials(upstream, { 'client-certificate': 'client.pem', 'client-key': 'client.pem' });
  },
};
for (const [credential, rotate] of Object.entries(rotations)) {
  void t.test(`a rotated ${credential} is used, and open watches go on`, async (t) => {
    const { upstream, watch, shown } = await start(t, (upstream) => rotate(upstream, 'old'));
    const open = await watch();
    t.equal(await shown(), credential === 'certificate file' ? 'certificate old' : 'Bearer old');
    await rotate(upstream, 'new');
    await eventually(async () => (await shown())?.endsWith(' new'));
    upstream.store('alpha').put({ name: 'later' });
    await open.next(about('later'));
    t.same(story(open), ['ADDED later']);
  });
}

void t.test('an exec plugin', async (t) => {
  let output = '';
  const print = (status: object) => writeFile(output, JSON.stringify({ kind: 'ExecCredential', status }));
  const { upstream, client, shown } = await start(t, async (upstream) => {
    output = join(upstream.dir, 'credential.json');
    await print({ token: 'brief', expirationTimestamp: new Date(0).toISOString() });
    const args = ['-c', 'test -n "$KUBERNETES_EXEC_INFO" && cat "$OUTPUT" 2>/dev/null || ! echo not logged in >&2'];
    const env = [{ name: 'OUTPUT', value: output }];
    await useCredentials(upstream, {
      exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'sh', args, env },
    });
  });
  const refusal = async () => (await client.request('GET', CONFIG_MAPS)).body;
  t.equal(await shown(), 'Bearer brief', 'gives the token');

  await rm(output);
  // Every workspace has this plugin, and the message names the one that fails first.
  const refusesWith = async (why: string, title: string) => {
    await eventually(async () => String((await refusal()).message).includes(why));
    const { code, message } = await refusal();
    const workspace = /^workspace (home|alpha) /.exec(String(message))?.[1] ?? 'home';
    t.strictSame({ code, message }, { code: 503, message: listIncomplete(workspace, why) }, title);
  };
  await refusesWith('its credential plugin sh failed (1): not logged in', 'is named when it fails');
  await writeFile(output, 'a secret');
  await refusesWith(
    'its credential plugin sh printed no ExecCredential with a token or a certificate',
    'is never quoted',
  );

  await print({ token: 'lasting' });
  t.equal(await eventually(shown), 'Bearer lasting', 'runs again once the token has expired');
  const { cert, key } = await issueClient(upstream.authority, 'plugin', []);
  await print({ clientCertificateData: cert, clientKeyData: key });
  t.equal(await shown(), 'Bearer lasting', 'and not before');

  const { script } = upstream;
  upstream.script = (asked) => (asked.request.headers.authorization ? asked.refuse(401) : script(asked));
  t.equal(await eventually(shown), 'certificate plugin', 'unless the server rejects it; and may give a certificate');
});
