import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { findBinaries } from '../../../cli/playground/binaries.ts';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { scratchFolder } from '../../support/scratch.ts';

t.setTimeout(600_000);
const READY = /Ctrl-C stops everything/;
const CONFIG_MAP = '/api/v1/namespaces/default/configmaps/demo';

const home = await scratchFolder(t);
const wildgate = wildgateIn(t, home);
const dir = join(home, "Ada's files");
const foreign = [join(dir, 'kubeconfig'), join(dir, 'data/notes'), join(dir, 'playground/notes')];
for (const file of foreign) {
  await mkdir(join(file, '..'), { recursive: true });
  await writeFile(file, 'mine');
}

// A user who has nothing on PATH, and the programs only in the cache.
const env = { PATH: join(home, 'nothing'), HOME: home };
const cache = join(home, '.cache/wildgate/kubernetes-1.34');
await mkdir(cache, { recursive: true });
for (const program of Object.values(await findBinaries())) await symlink(program, join(cache, basename(program)));

// If another program has the usual port already, that does as well.
const squatter = createServer().listen(8443, '127.0.0.1');
const squatting = await once(squatter, 'listening').then(
  () => true,
  () => false,
);
t.teardown(() => squatter.close());

const play = (...flags: string[]) => wildgate.start(['playground', '--dir', dir, ...flags], env);
const shell = async (line: string) => (await promisify(execFile)('/bin/sh', ['-c', line], { env })).stdout;
const HEADING = 'NAMESPACE WORKSPACE NAME COLOUR PAINTED';
const rowsOf = (table: string) => table.trim().replace(/ +/g, ' ').split('\n');
const commandsIn = (output: string) => output.split('\n').filter((line) => line.includes('--kubeconfig'));

function processes(): { pid: string; parent: string }[] {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' }).trim().split('\n');
  return rows.flatMap((row) => {
    const [pid, parent, state] = row.trim().split(/\s+/);
    return state!.startsWith('Z') ? [] : { pid: pid!, parent: parent! };
  });
}

function descendantsOf(ancestor: string, all = processes()): string[] {
  return all.filter(({ parent }) => parent === ancestor).flatMap(({ pid }) => [pid, ...descendantsOf(pid, all)]);
}

const untilGone = (pids: string[]) => eventually(() => !processes().some(({ pid }) => pids.includes(pid)));

const first = play();
await first.untilPrinted(READY, 180_000);

await t.test('it shows the webhook refusing a bad Widget, in the names of the tenant', async (t) => {
  t.equal(
    first.output.stdout.split('\n').find((line) => line.includes('denied')),
    '  admission webhook "palette.example.wildgate.dev" denied the request: default/demo cannot be mauve. ' +
      'Choose from red, orange, yellow, green, blue, purple',
  );
});

await t.test('its three commands work as printed, and show equal names served in both tenants', async (t) => {
  if (squatting) t.notMatch(first.output.stdout, ':8443');
  const [list, change, flat, ...more] = commandsIn(first.output.stdout);
  t.same(more, []);
  t.strictSame(rowsOf(await shell(list!)), [HEADING, 'default alpha demo red red', 'default beta demo blue blue']);
  t.equal(await shell(change!), 'widget.example.wildgate.dev/demo patched\n');
  await eventually(async () => /alpha--default .*demo +green +green/.test(await shell(flat!)));
  t.match(await shell(flat!), /beta--default .*demo +blue +blue[^]*alpha--default +configmap\/demo.*\nbeta--default /);
});

await t.test("its controller repairs a Widget's ConfigMap, and removes it with the Widget", async (t) => {
  const [alpha, beta] = ['alpha', 'beta'].map((name) =>
    Client.fromKubeconfig(join(dir, 'playground/kubeconfig'), name),
  );
  t.teardown(() => Promise.all([alpha!.close(), beta!.close()]));
  const widget = `${collectionOf(widgets, 'default')}/demo`;
  await beta!.delete(CONFIG_MAP);
  t.hasStrict(await eventually(() => beta!.get(CONFIG_MAP)), {
    data: { colour: 'blue' },
    metadata: { ownerReferences: [{ uid: (await beta!.get(widget)).metadata.uid }] },
  });
  await beta!.delete(widget);
  await eventually(async () => (await beta!.request('GET', CONFIG_MAP)).status === 404);
  t.same((await alpha!.get(CONFIG_MAP)).data, { colour: 'green' });
});

await t.test('a second run in the same folder is refused, and leaves the first alone', async (t) => {
  const { code, stderr } = await play().ended;
  t.equal(code, 1);
  t.equal(
    stderr,
    `wildgate: A playground is already running in ${dir}, as process ${first.pid}. Stop it, or pass another --dir.\n`,
  );
  t.match(await shell(commandsIn(first.output.stdout)[0]!), /alpha +demo/);
});

await t.test('SIGKILL leaves no process', async (t) => {
  const started = descendantsOf(String(first.pid));
  t.ok(started.length >= 7, 'three etcds, three API servers and the controller run');
  await first.stop('SIGKILL');
  t.ok(await untilGone(started));
});

await t.test('after a killed run it starts afresh, keeps foreign files, and stops cleanly at Ctrl-C', async (t) => {
  const second = play('--clusters', '2');
  await second.untilPrinted(READY, 180_000);
  t.strictSame(rowsOf(await shell(commandsIn(second.output.stdout)[0]!)), [HEADING, 'default alpha demo red red']);
  const started = descendantsOf(String(second.pid));
  t.equal((await second.stop('SIGINT')).code, 0);
  t.ok(await untilGone(started));
  for (const file of foreign) t.equal(await readFile(file, 'utf8'), 'mine');
});

await t.test('Ctrl-C while it starts is no failure', async (t) => {
  const run = play();
  const started = await eventually(() => {
    const pids = descendantsOf(String(run.pid));
    return pids.length >= 6 && pids;
  });
  t.hasStrict(await run.stop('SIGINT'), { code: 0, stderr: 'Starting clusters home, alpha, beta...\n' });
  t.ok(await untilGone(started));
});

await t.test('a server that cannot start is reported in one paragraph, with its log', async (t) => {
  const broken = await scratchFolder(t);
  await writeFile(join(broken, 'kube-apiserver'), '#!/bin/sh\necho out of order; exit 3', { mode: 0o755 });
  const { code, stderr } = await wildgate.run(['playground', '--dir', dir], { ...env, KUBEBUILDER_ASSETS: broken });
  t.equal(code, 1);
  t.match(stderr, /\nwildgate: The kube-apiserver of cluster \w+ exited with code 3.*out of order.*\.log\.\n$/);
});

await t.test('--kcp runs the same demo on kcp', { skip: !process.env.KCP_BIN && 'needs KCP_BIN' }, async (t) => {
  const run = wildgate.start(['playground', '--dir', dir, '--kcp'], { ...env, KCP_BIN: process.env.KCP_BIN });
  await run.untilPrinted(READY, 400_000);
  t.match(await shell(commandsIn(run.output.stdout)[0]!), /root:alpha +demo +red +red/);
  t.equal((await run.stop()).code, 0);
});
