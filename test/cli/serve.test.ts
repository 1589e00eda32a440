import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeJwt } from 'jose';
import t from 'tap';
import { parse } from 'yaml';
import { reservePort } from '../../cli/playground/ports.ts';
import { Client } from '../support/client.ts';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { EXPIRED_TOKEN } from '../support/messages.ts';
import { allow } from '../support/rbac.ts';
import { startWorld } from '../support/world.ts';

const NAMESPACES = '/api/v1/namespaces';
const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

const world = await startWorld(t, 'fleet', { tenants: 1 });
const [alpha] = world.tenants;
const wildgate = wildgateIn(t, world.dir);
const stateDir = join(world.dir, '.local/state/wildgate');
const { port } = await reservePort();
const serve = () => wildgate.serve(`--listen 127.0.0.1:${port}`, { KUBECONFIG: world.kubeconfig });
let gateway = await serve();
const tokens: string[] = [];

function clientOf(url: string, ca: string, token: string): Client {
  tokens.push(token);
  const client = new Client({ url, ca, token });
  t.teardown(() => client.close());
  return client;
}

async function issue(line: string): Promise<Client> {
  const { clusters, users } = parse(await wildgate.output(`kubeconfig ${line}`));
  const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
  return clientOf(server, Buffer.from(ca, 'base64').toString(), users[0].user.token);
}

const statusOf = async (client: Client, path = NAMESPACES) => (await client.request('GET', path)).status;

async function workspacesOf(client: Client): Promise<string[]> {
  const { items } = await client.get(`${NAMESPACES}?fieldSelector=metadata.name=default`);
  return items.map(({ metadata }) => metadata.annotations!['kcp.io/cluster']!).sort();
}

const wildcard = await issue('/clusters/*');

await t.test('with no flags, a kubeconfig reaches every workspace for a day, and a stranger gets 401', async (t) => {
  t.same(await workspacesOf(wildcard), ['alpha', 'home']);
  const { iat, exp } = decodeJwt(wildcard.target.token!);
  t.ok(Math.abs(exp! - iat! - 86_400) <= 2);
  t.equal(await statusOf(clientOf(gateway.url, wildcard.target.ca!, 'not-a-real-token')), 401);
});

await t.test('--ttl ends the token', async (t) => {
  const client = await issue('/clusters/alpha --ttl 1s');
  await eventually(async () => (await statusOf(client)) === 401);
  t.equal((await client.request('GET', NAMESPACES)).body.message, EXPIRED_TOKEN);
});

await t.test('--server, --workspace and --read-only choose the URL, the members and the verbs', async (t) => {
  const client = await issue(`/clusters/* --server https://localhost:${port}/ --workspace alpha --read-only`);
  t.equal(client.target.url, `https://localhost:${port}/clusters/*`);
  t.same(await workspacesOf(client), ['alpha']);
  t.equal((await client.request('POST', CONFIG_MAPS, { body: { metadata: { name: 'refused' } } })).status, 403);
});

await t.test('--shard divides the members, and a share with none gets an empty list', async (t) => {
  const shares = await Promise.all([0, 1, 2].map(async (index) => workspacesOf(await issue(`/ --shard ${index}/3`))));
  t.same(shares.flat().sort(), ['alpha', 'home']);
});

await t.test("--as and --as-group act under the upstream's RBAC", async (t) => {
  const rule = { apiGroups: [''], resources: ['configmaps'], verbs: ['list'] };
  await allow(alpha!, 'readers', { kind: 'Group', name: 'readers' }, [rule]);
  const client = await issue('/clusters/alpha --as ada --as-group readers --as-group others');
  await eventually(() => client.get(CONFIG_MAPS));
  t.match(await client.request('GET', NAMESPACES), { status: 403, body: { message: /"ada"/ } });
});

await t.test('--format secret stands in for a service account, and its token selects the view', async (t) => {
  const secret = parse(await wildgate.output('kubeconfig /flat --format secret --home-namespace operator'));
  const stored = await world.home.client.create('/api/v1/namespaces/default/secrets', secret);
  const read = (key: string) => Buffer.from((stored.data as Record<string, string>)[key]!, 'base64').toString();
  t.equal(read('namespace'), 'operator');
  t.strictSame(decodeJwt(read('token')).scope, { path: '/flat', homeNamespaces: ['operator'] });
  t.equal(await statusOf(clientOf(gateway.url, read('ca.crt'), read('token')), `${NAMESPACES}/alpha--default`), 200);
});

await t.test('only their owner can open the state folder and its files', async (t) => {
  const modeOf = async (name: string) => [name, ((await stat(join(stateDir, name))).mode & 0o777).toString(8)];
  const modes = await Promise.all(['.', ...(await readdir(stateDir))].map(modeOf));
  t.same(Object.fromEntries(modes), {
    '.': '700',
    'ca.crt': '600',
    'ca.pem': '600',
    'keys.json': '600',
    'server.json': '600',
    'serving.pem': '600',
  });
});

await t.test('SIGTERM ends watches cleanly, and the log is JSON with no credential', async (t) => {
  await wildcard.at('/clusters/alpha').get(CONFIG_MAPS);
  const watch = await wildcard.watch(NAMESPACES);
  await watch.next();
  const { code, stdout, stderr } = await gateway.stop();
  t.same({ code, stderr, watch: await watch.ended }, { code: 0, stderr: '', watch: 'finished' });

  const lines = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  t.match(
    lines.find(({ path, code }) => path === `/clusters/alpha${CONFIG_MAPS}` && code === 200),
    { reqId: /^[\da-f-]{36}$/, workspace: 'alpha' },
  );
  const { cursorSecret, signingKeys } = JSON.parse(await readFile(join(stateDir, 'keys.json'), 'utf8'));
  const upstreamTokens = [world.home, alpha!].map(({ cluster }) => cluster!.token);
  const secrets = [...tokens, ...upstreamTokens, cursorSecret, signingKeys[0].d];
  t.same(
    secrets.filter((secret) => stdout.includes(secret.slice(-16))),
    [],
  );
});

await t.test('after a restart, earlier kubeconfigs work and the certificate is the same', async (t) => {
  const before = await readFile(join(stateDir, 'serving.pem'), 'utf8');
  gateway = await serve();
  t.same(await workspacesOf(wildcard), ['alpha', 'home']);
  t.equal(await readFile(join(stateDir, 'serving.pem'), 'utf8'), before);
});

await t.test('rotate-key keeps earlier tokens, and with --revoke ends them, with no restart', async (t) => {
  await wildgate.output('rotate-key');
  t.same([await statusOf(await issue('/')), await statusOf(wildcard)], [200, 200]);
  await wildgate.output('rotate-key --revoke');
  t.same([await statusOf(await issue('/')), await statusOf(wildcard)], [200, 401]);
});

await t.test('with one cluster down it starts, warns, and serves the rest under --skip-unavailable', async (t) => {
  await Promise.all([gateway.stop(), alpha!.cluster!.kill()]);
  await writeFile(join(world.dir, 'typo.yaml'), 'workspaces: {alhpa: {id: a}}');
  gateway = await wildgate.serve(`--listen 127.0.0.1:${port} --config typo.yaml`, {
    KUBECONFIG: `absent.kubeconfig:${world.kubeconfig}`,
  });
  await gateway.untilPrinted(/an upstream does not answer/);
  t.match(gateway.output.stdout, /"key":"alhpa","nearest":"alpha".*names no context/);
  t.match(gateway.output.stdout, /absent\.kubeconfig.*is missing/);
  t.equal(await statusOf(await issue('/')), 503);
  t.same(await workspacesOf(await issue('/ --skip-unavailable')), ['home']);
});
