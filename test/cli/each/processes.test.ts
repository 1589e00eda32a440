import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { maxLineLength } from '../../../cli/each/output.ts';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { CONFIG_MAPS, numbered, startScriptedFleet } from '../../support/scripted.ts';
import { IDLE, isAlive, startEach } from './running.ts';

await t.test('a copy as a process', async (t) => {
  const { upstream } = await startScriptedFleet(t, ['alpha']);
  const { dir } = upstream;
  const wildgate = wildgateIn(t, dir);

  await t.test('each line carries the workspace, is bounded, and is only text', async (t) => {
    const long = `head -c ${maxLineLength + 2} /dev/zero | tr '\\0' x`;
    const script = `printf 'a\\tb\\r\\n\\n\\r[beta] \\033[2Jé\\n'; ${long}; echo; printf last; echo done >&2; sleep 1000`;
    const each = await startEach(t, dir, '/', script);
    await eventually(() => each.output.stderr.includes('\n[alpha] done\n'));
    const { stdout } = await each.stop();
    const lines = ['a\tb', '', String.raw`\u000d[beta] \u001b[2Jé`, 'x'.repeat(maxLineLength), 'xx', 'last'];
    t.equal(stdout, lines.map((line) => `[alpha] ${line}\n`).join(''));
  });

  await t.test('what a wrapper started gets SIGTERM and the time to act on it', async (t) => {
    const operator = `trap 'sleep 0.2; echo cleaned up; exit' TERM; ${IDLE}`;
    const each = await startEach(t, dir, '/', 'sh -c "$1" & wait', operator);
    await each.untilStarted('alpha');
    t.match(await each.stop(), { code: 0, stdout: /^\[alpha\] cleaned up$/m });
  });

  await t.test('one that ignores SIGTERM is killed', async (t) => {
    const each = await startEach(t, dir, '/ --grace 0.2s', `trap '' TERM; ${IDLE}`);
    const { pids } = await each.untilStarted('alpha');
    t.equal((await each.stop()).code, 0);
    t.strictSame(each.reports().slice(2), [
      'alpha was killed: it had not ended 0.2 s after SIGTERM.',
      'alpha stopped.',
    ]);
    await eventually(() => !pids.some(isAlive));
  });

  await t.test('when its name or its key is revoked, it is restarted with a token that works', async (t) => {
    const each = await startEach(t, dir, '/flat');
    await each.untilStarted('alpha');
    for (const [index, command] of ['revoke-token each', 'rotate-key --revoke'].entries()) {
      await wildgate.output(`${command} --state-dir state`);
      const client = Client.fromKubeconfig((await each.untilStarted('alpha', index + 2)).kubeconfig);
      t.teardown(() => client.close());
      t.equal((await client.request('GET', CONFIG_MAPS)).status, 200);
    }
  });

  await t.test('a chosen workspace that is no member is reported', async (t) => {
    const each = await startEach(t, dir, '/ --workspace alpha --workspace alhpa');
    await each.untilStarted('alpha');
    t.ok(await each.untilReported('Waiting for alhpa: there is no such member yet.'));
  });

  await t.test('bad input is refused before anything runs', async (t) => {
    await writeFile(join(dir, 'notes'), '');
    const refusals = {
      '/ -- no-such-operator': 'wildgate: Cannot run "no-such-operator": no such program is on the PATH.',
      '/ -- ./notes': 'wildgate: Cannot run "./notes": it is not an executable file.',
      '/ --max 0 -- true': "error: option '--max <n>' argument '0' is invalid. Expected a whole number from 1.",
      '/ --home-namespace Op -- true': `wildgate: --home-namespace "Op" is not a namespace's name.`,
      '/': "error: missing required argument 'command'",
    };
    for (const [line, message] of Object.entries(refusals))
      t.hasStrict(await wildgate.run(`each --state-dir state ${line}`), { code: 1, stderr: `${message}\n` }, line);
  });
});

await t.test('with --when, 1,000 idle members cost no process, and one watch', async (t) => {
  const { upstream, gateway } = await startScriptedFleet(t, numbered('w', 1000), { heartbeatSeconds: 3600 });
  const each = await startEach(t, upstream.dir, '/ --when configmaps');
  // Listing and watching so many takes this process some 10 s of CPU.
  await eventually(() => upstream.watches.size === 1000, { timeoutMs: 300_000 });
  upstream.store('w777').put({ name: 'wanted' });
  await each.untilStarted('w777');
  t.strictSame(each.reports(), [
    'Running a copy for each member of / that has configmaps.',
    'w777 started as process N.',
  ]);
  const paths = gateway.logs.filter(({ verb }) => verb === 'watch').map(({ path }) => path);
  t.strictSame(new Set(paths), new Set(['/apis/wildgate.dev/v1alpha1/members', CONFIG_MAPS]));
});
