import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { inspect } from 'node:util';
import t, { type Test } from 'tap';
import { parse } from 'yaml';
import { loadSettings } from '../../config/load.ts';
import { type Config, createGateway, SettingsError } from '../../index.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
import { assertText, type Expected, rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';
import { CONFIG_MAPS, startScripted } from '../support/scripted.ts';

const SECRET = 'secret-credential';

/** Starts a gateway on an object, from a working directory that holds `files` and that is left again at once. */
async function start(t: Test, user: object, files: Record<string, string> = {}) {
  const upstream = await startScripted(t, ['home']);
  const kubeconfig = parse(await readFile(upstream.kubeconfig, 'utf8'));
  kubeconfig.users[0].user = user;
  const dir = await scratchFolder(t);
  for (const [name, content] of Object.entries(files)) await writeFile(join(dir, name), content);
  const before = process.cwd();
  process.chdir(dir);
  const config = { kubeconfig, manageFleet: false, logLevel: 'debug' } as const;
  const gateway = await startGateway(t, upstream, config).finally(() => process.chdir(before));

  const client = await gateway.client('/');
  let authorization: string | undefined;
  upstream.script = ({ request, serve }) => {
    authorization = request.headers.authorization;
    serve();
  };
  /** What the gateway sends upstream for a new request. */
  const shown = () => client.get(CONFIG_MAPS).then(() => authorization);
  return { gateway, kubeconfig, dir, shown };
}

await t.test('the credentials of an object reach the upstream, and neither the disk nor the log', async (t) => {
  const { gateway, dir, shown } = await start(t, { token: SECRET });
  t.equal(await shown(), `Bearer ${SECRET}`);
  t.same(await readdir(dir), []);
  for (const file of await readdir(gateway.stateDir))
    t.notMatch(await readFile(join(gateway.stateDir, file), 'utf8'), SECRET, file);
  t.notMatch(JSON.stringify(gateway.logs), SECRET);
});

await t.test(
  'a relative tokenFile is followed, whatever becomes of the object and the working directory',
  async (t) => {
    const { gateway, kubeconfig, dir, shown } = await start(
      t,
      { token: SECRET, tokenFile: 'token' },
      { token: 'first' },
    );
    t.equal(await shown(), 'Bearer first');
    kubeconfig.users[0].user.tokenFile = 'other';
    await writeFile(join(dir, 'token'), `${SECRET}-2`);
    await eventually(async () => (await shown()) === `Bearer ${SECRET}-2`);

    await rm(join(dir, 'token'));
    await eventually(() => JSON.stringify(gateway.logs).includes('kept the previous kubeconfig'));
    t.equal(await shown(), `Bearer ${SECRET}-2`);
    t.match(JSON.stringify(gateway.logs), 'reloaded the kubeconfig');
    t.notMatch(JSON.stringify(gateway.logs), SECRET);
  },
);

await t.test('a bad object is refused with the cause, and without its credentials', async (t) => {
  const stateDir = await scratchFolder(t);
  const good = {
    clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }],
    users: [{ name: 'u', user: { token: SECRET } }],
    contexts: [{ name: 'home', context: { cluster: 'c', user: 'u' } }],
  };
  const withUser = (user: object) => ({ ...good, users: [{ name: 'u', user }] });
  const notAnObject =
    "The setting kubeconfig is not valid: expected a kubeconfig's path, or its content parsed into an object.";
  const invalid = (field: string, why: string) =>
    `The kubeconfig object is not a valid kubeconfig: ${field}: Invalid input: ${why}.`;
  const unreadable = (key: string) =>
    `Cannot read the credentials of context "home", the file that ${key} names: ENOENT. Check the path and its permissions.`;
  const cases: [kubeconfig: unknown, message: Expected][] = [
    [{}, 'The kubeconfig object has no contexts. Add one for each cluster.'],
    [[good], notAnObject],
    [JSON.stringify(good), notAnObject],
    [Buffer.from(JSON.stringify(good)), notAnObject],
    [Promise.resolve(good), notAnObject],
    [
      { ...good, clusters: [{ name: 'c', cluster: {} }] },
      invalid('clusters[0].cluster.server', 'expected string, received undefined'),
    ],
    [{ ...good, clusters: [{ ...good.clusters[0], name: 1 }] }, invalid('clusters[0].name', 'expected string')],
    [
      { ...good, clusters: [] },
      'Context "home" in the kubeconfig object names cluster "c", which is not defined. Add it, or remove the context.',
    ],
    [
      { ...good, 'current-context': 'other' },
      'the kubeconfig object has no context "other". Pass --context with one of: home.',
    ],
    [withUser({ token: [SECRET] }), invalid('users[0].user.token', 'expected string')],
    [
      withUser({ token: `${SECRET}\n${SECRET}` }),
      'The certificates or token of context "home" cannot be used: the token has characters that no header can hold.',
    ],
    [withUser({ tokenFile: SECRET }), unreadable('tokenFile')],
    [withUser({ 'client-certificate-data': 'AA==', 'client-key': SECRET }), unreadable('client-key')],
    [withUser({ 'client-certificate-data': btoa(SECRET), 'client-key-data': btoa(SECRET) }), /cannot be used/],
    [
      withUser({ 'auth-provider': { config: { token: SECRET } } }),
      'The user of context "home" logs in with auth-provider, which is not supported. Use a token, a certificate or an exec plugin.',
    ],
  ];
  for (const [kubeconfig, message] of cases) {
    const error: unknown = await createGateway({ kubeconfig, stateDir, listen: '127.0.0.1:0' } as Config).then(
      (gateway) => gateway.close(),
      (error: unknown) => error,
    );
    t.ok(error instanceof SettingsError, String(message));
    assertText(t, (error as Error).message, message);
    t.notMatch(inspect(error), SECRET);
  }
});

await t.test('the config file takes only a path', async (t) => {
  const file = join(await scratchFolder(t), 'wildgate.yaml');
  await writeFile(file, 'kubeconfig: { clusters: [], contexts: [] }');
  t.equal(
    await rejectionOf(loadSettings({ flags: {}, file, env: {} })),
    `${file}:1: kubeconfig is not valid: expected string, received object.`,
  );
});
