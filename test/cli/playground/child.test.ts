import { spawn, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { runChild, startChild } from '../../../cli/playground/child.ts';
import { eventually } from '../../support/eventually.ts';
import { scratchFolder } from '../../support/scratch.ts';

const CHILD_MODULE = import.meta.url.replace('/test/cli/playground/child.test.', '/cli/playground/child.');
// Ignores polite signals, starts a child of its own, and logs both process ids.
const STUBBORN = ['-c', 'trap "" TERM INT HUP; sleep 120 & echo $$ $!; wait'];

function loggedPids(log: string): Promise<RegExpMatchArray> {
  return eventually(() => readFileSync(log, 'utf8').match(/\d+/g));
}

/** A zombie counts as ended: in a container, nothing may ever collect it. */
function isRunning(pid: string): boolean {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout);
}

await t.test('killing a child ends what it started too', async (t) => {
  const log = join(await scratchFolder(t), 'log');
  const child = startChild('sh', STUBBORN, { title: 'stubborn', log });
  const pids = await loggedPids(log);
  t.same(pids.map(isRunning), [true, true]);

  await child.kill();
  t.equal(await child.exited, 'SIGKILL');
  await t.resolves(eventually(() => !pids.some(isRunning)));
});

await t.test('a child does not outlive a parent that gets SIGKILL', async (t) => {
  const log = join(await scratchFolder(t), 'log');
  const program = `
    const { startChild } = await import(${JSON.stringify(CHILD_MODULE)});
    startChild('sh', ${JSON.stringify(STUBBORN)}, ${JSON.stringify({ title: 'stubborn', log })});`;
  const parent = spawn(process.execPath, ['--input-type=module', '--eval', program], { stdio: 'ignore' });
  t.teardown(() => void parent.kill('SIGKILL'));
  const pids = await loggedPids(log);
  t.same(pids.map(isRunning), [true, true]);

  parent.kill('SIGKILL');
  await t.resolves(eventually(() => !pids.some(isRunning)));
});

await t.test('a program that fails is reported in one line, with the end of its output', async (t) => {
  const options = { title: 'counter', log: join(await scratchFolder(t), 'log') };
  await t.rejects(runChild('sh', ['-c', 'printf "%s\\n" 1 2 3 4 5; echo broken >&2; exit 3'], options), {
    message: 'counter exited with code 3: "3 | 4 | 5 | broken"',
  });
});

await t.test('an aborted program is killed', async (t) => {
  const log = join(await scratchFolder(t), 'log');
  const controller = new AbortController();
  const running = runChild('sh', STUBBORN, { title: 'stubborn', log, signal: controller.signal });
  const pids = await loggedPids(log);
  controller.abort();
  await t.rejects(running, { name: 'AbortError' });
  await t.resolves(eventually(() => !pids.some(isRunning)));
});
