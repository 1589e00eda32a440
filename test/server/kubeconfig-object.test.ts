import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { inspect } from 'node:util';
import t, { type Test } from 'tap';
import { parse } from 'yaml';
import { loadSettings } from '../../config/load.ts';
import { type Config, createGateway, SettingsError } from '../../index.ts';
import { eventually } from '../support/eventually.ts';
import { startGateway } from '../support/gateway.ts';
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
  const cases: [kubeconfig: unknown, message: string][] = [
    [{}, 'The kubeconfig object has no contexts'],
    [[good], 'parsed into an object'],
    [JSON.stringify(good), 'parsed into an object'],
    [Buffer.from(JSON.stringify(good)), 'parsed into an object'],
    [Promise.resolve(good), 'parsed into an object'],
    [{ ...good, clusters: [{ name: 'c', cluster: {} }] }, 'clusters[0].cluster.server'],
    [{ ...good, clusters: [{ ...good.clusters[0], name: 1 }] }, 'clusters[0].name: Invalid input: expected string'],
    [{ ...good, clusters: [] }, 'in the kubeconfig object names cluster "c", which is not defined'],
    [{ ...good, 'current-context': 'other' }, 'the kubeconfig object has no context "other"'],
    [withUser({ token: [SECRET] }), 'users[0].user.token'],
    [withUser({ token: `${SECRET}\n${SECRET}` }), 'characters that no header can hold'],
    [withUser({ tokenFile: SECRET }), 'context "home", the file that tokenFile names: ENOENT'],
    [withUser({ 'client-key': SECRET }), 'the file that client-key names: ENOENT'],
    [withUser({ 'client-certificate-data': btoa(SECRET), 'client-key-data': btoa(SECRET) }), 'cannot be used'],
    [withUser({ username: 'u', password: SECRET }), 'not supported'],
  ];
  for (const [kubeconfig, message] of cases) {
    const error: unknown = await createGateway({ kubeconfig, stateDir, listen: '127.0.0.1:0' } as Config).then(
      (gateway) => gateway.close(),
      (error: unknown) => error,
    );
    t.ok(error instanceof SettingsError, message);
    t.match(String(error), message);
    t.notMatch(inspect(error), SECRET);
  }
});

await t.test('the config file takes only a path', async (t) => {
  const file = join(await scratchFolder(t), 'wildgate.yaml');
  await writeFile(file, 'kubeconfig: { clusters: [], contexts: [] }');
  await t.rejects(loadSettings({ flags: {}, file, env: {} }), /kubeconfig is not valid: expected string/);
});
