import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:http2';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t, { type Test } from 'tap';
import { clientConfig } from '../../server/client-config.ts';
import { State } from '../../server/state.ts';
import { type Answer, Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { createExport } from '../support/exports.ts';
import { assertText, badBody, type Expected, overLimit } from '../support/messages.ts';
import { startWorld } from '../support/world.ts';
import { configMap, MAPS, statusOf, untilStatus } from '../workspaces/tenants.ts';

const MIB = 1024 * 1024;
const IN_HOME = `/clusters/home${MAPS}`;

const world = await startWorld(t, 'fleet', { tenants: 1 });
const stateDir = join(world.dir, 'state');
const main = fileURLToPath(new URL(`../../cli/main${extname(import.meta.url)}`, import.meta.url));
const flags = ['--kubeconfig', world.kubeconfig, '--listen', '127.0.0.1:0', '--state-dir', stateDir, '--manage-fleet'];
const limits = ['--max-watches-per-caller', '20', '--max-sources', '1', '--max-virtual-workspaces', '1'];
const gateway = spawn(process.execPath, ['--max-old-space-size=256', main, 'serve', ...flags, ...limits], {
  stdio: ['ignore', 'ignore', 'inherit'],
  env: {},
});
const exited = once(gateway, 'exit');
t.teardown(() => gateway.kill() && exited);

async function clientFor(path: string): Promise<Client> {
  const file = join(world.dir, 'client.kubeconfig');
  await writeFile(file, await eventually(() => clientConfig(new State({ stateDir }), path)));
  const client = Client.fromKubeconfig(file);
  t.teardown(() => client.close());
  return client;
}
const client = await clientFor('/');
await client.create(IN_HOME, configMap('alive'));

async function refuses(t: Test, ask: () => Promise<Omit<Answer, 'headers'>>, status: number, message: Expected) {
  const started = performance.now();
  const answer = await ask();
  t.comment(`${Math.round(performance.now() - started)} ms`);
  t.hasStrict(answer, { status, body: { kind: 'Status', code: status } });
  assertText(t, answer.body.message, message);
  t.equal(await statusOf(client, `${IN_HOME}/alive`), 200, 'the gateway keeps serving');
}

const TOO_LARGE = overLimit("The body's size in bytes", 3 * MIB, 'maxBodyBytes');
const TOO_DEEP = overLimit("The body's nesting", 200, 'maxDepth');
const TOO_LONG = overLimit('The size of the URL and headers', 65_536, 'maxHeaderBytes');
const tooMany = (what: string, setting: string) =>
  `There are already ${what}. The gateway's ${setting} setting allows more.`;

const many = (count: number, make: (index: number) => string) => Array.from({ length: count }, (_, at) => make(at));
const laughs = ['l0: &l0 [ha]', ...many(12, (at) => `l${at + 1}: &l${at + 1} [${many(9, () => `*l${at}`).join()}]`)];
const emptyFields = Buffer.concat([Buffer.from('k8s\0'), Buffer.alloc(3 * MIB - 4, '\x2a\0')]);

const bodies: [what: string, type: string, body: string | Buffer, status: number, message: Expected][] = [
  ['a body past the limit', 'json', Buffer.alloc(3 * MIB + 1, ' '), 413, TOO_LARGE],
  ['deep JSON', 'json', '{"a":'.repeat(500_000), 413, TOO_DEEP],
  ['deep JSON that calls itself YAML', 'yaml', '['.repeat(MIB) + ']'.repeat(MIB), 413, TOO_DEEP],
  ['deep YAML in brackets', 'yaml', `a: ${'['.repeat(100_000)}`, 400, /YAML/],
  ['deep YAML in blocks', 'yaml', `a:\n ${'- '.repeat(100_000)}b`, 400, /YAML/],
  ['YAML whose aliases multiply', 'yaml', laughs.join('\n'), 400, /alias/],
  [
    'YAML whose aliases repeat a large value',
    'yaml',
    `a: &a ${'x'.repeat(MIB)}\nb: [${many(90, () => '*a').join()}]`,
    413,
    overLimit("The body's size as JSON", 3 * MIB, 'maxBodyBytes'),
  ],
  [
    'YAML of too many tokens',
    'yaml',
    many(250_000, (at) => `k${at}: v`).join('\n'),
    400,
    badBody('YAML may have up to 250000 tokens and 1000 aliases. Send it as JSON'),
  ],
  [
    'the slowest YAML that is still parsed',
    'yaml',
    `${many(35_000, (at) => `k${at}: v`).join('\n')}\nlast: .nan`,
    400,
    badBody('it is not YAML (JSON has no NaN)'),
  ],
  [
    'protobuf of very many fields',
    'vnd.kubernetes.protobuf',
    emptyFields,
    400,
    badBody('it is not protobuf (a message has over 250000 fields)'),
  ],
];
for (const [what, type, body, status, message] of bodies) {
  const headers = { 'content-type': `application/${type}` };
  await t.test(`${what} is refused`, (t) =>
    refuses(t, () => client.request('POST', IN_HOME, { body, headers }), status, message),
  );
}

await t.test('a body within the limits that holds a million values does not exhaust the heap', async (t) => {
  const body = `[${many(MIB - 1, () => '{}').join()}]`;
  const headers = { 'content-type': 'application/json-patch+json' };
  await refuses(
    t,
    () => client.request('PATCH', `${IN_HOME}/alive`, { body, headers }),
    413,
    overLimit('The number of values in the body', 196_608, 'maxBodyBytes'),
  );
  const most = `[${many(190_000, () => '0').join()}]`;
  await refuses(
    t,
    () => client.request('PATCH', `${IN_HOME}/alive`, { body: most, headers }),
    400,
    /error decoding patch/,
  );
});

await t.test('over HTTP/2, an endless body and long headers are refused', async (t) => {
  const session = connect(client.target.url, { ca: client.target.ca, maxSendHeaderBlockLength: MIB });
  t.teardown(() => session.destroy());
  async function ask(more: Record<string, string>, bytes: number) {
    const authorization = `Bearer ${client.target.token}`;
    const stream = session.request({ ':method': 'POST', ':path': IN_HOME, authorization, ...more });
    stream.on('error', () => {}).write(Buffer.alloc(bytes, ' '));
    const [[headers], [body]] = await Promise.all([once(stream, 'response'), once(stream, 'data')]);
    stream.destroy();
    return { status: headers[':status'], body: JSON.parse(body) };
  }
  await refuses(t, () => ask({}, 4 * MIB), 413, TOO_LARGE);
  await refuses(t, () => ask({ a: 'x'.repeat(40_000), b: 'x'.repeat(40_000) }, 1), 431, TOO_LONG);
});

await t.test('long headers and a long URL are refused', async (t) => {
  const long = 'x'.repeat(70_000);
  await refuses(t, () => client.request('GET', IN_HOME, { headers: { long } }), 431, TOO_LONG);
  await refuses(t, () => client.request('GET', `${IN_HOME}?labelSelector=${long}`), 431, TOO_LONG);
});

await t.test('one watch too many is refused, for that caller alone and until one closes', async (t) => {
  const watches = await Promise.all(many(20, () => IN_HOME).map((path) => client.watch(path)));
  await refuses(
    t,
    () => client.request('GET', `${IN_HOME}?watch=true`),
    429,
    tooMany('20 open watches of this caller', 'maxWatchesPerCaller'),
  );
  (await (await clientFor('/')).watch(IN_HOME)).close();
  for (const watch of watches) watch.close();
  (await eventually(() => client.watch(IN_HOME))).close();
});

await t.test('one source too many is refused', (t) =>
  refuses(t, () => client.request('GET', MAPS), 413, overLimit('The number of sources to merge', 1, 'maxSources')),
);

await t.test('one virtual workspace too many is refused, until another is idle', async (t) => {
  const serve = async (name: string) =>
    clientFor((await createExport(world, { name, kinds: [], claims: [{ resource: 'configmaps' }] })).endpoint);
  const [busy, other] = [await serve('busy'), await serve('other')];
  const watch = await eventually(() => busy.watch(MAPS));
  await refuses(
    t,
    () => other.request('GET', MAPS),
    429,
    tooMany('1 virtual workspaces in use', 'maxVirtualWorkspaces'),
  );

  const stranger = (await clientFor('/')).at(other.target.url);
  t.equal(await statusOf(stranger, MAPS), 403, 'a refused caller does not get as far as taking a place');
  watch.close();
  t.ok(await untilStatus(other, MAPS, 200));
});
