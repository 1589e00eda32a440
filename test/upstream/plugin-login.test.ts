import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import type { ExecPlugin } from '../../upstream/connection.ts';
import { loginOf, PluginLogin } from '../../upstream/plugin-login.ts';
import { rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';

const shell = (script: string, more: Partial<ExecPlugin> = {}): ExecPlugin => ({
  apiVersion: 'client.authentication.k8s.io/v1',
  command: 'sh',
  env: [],
  ...more,
  args: ['-c', script, ...(more.args ?? [])],
});
const cluster = (n: number) => ({ origin: `https://${n}.invalid`, basePath: '' });

await t.test('contexts share a run, unless the plugin is told which cluster it is for', async (t) => {
  const file = join(await scratchFolder(t), 'runs');
  const script = `echo "$KUBERNETES_EXEC_INFO" >> ${file}; echo '{"status":{"token":"t"}}'`;
  const runs = async (plugin: ExecPlugin, count: number) => {
    await Promise.all(Array.from({ length: count }, (_, n) => loginOf({ ...plugin }, cluster(n)).credentials()));
    return (await readFile(file, 'utf8'))
      .trim()
      .split('\n')
      .sort()
      .map((line) => JSON.parse(line).spec);
  };
  t.strictSame(await runs(shell(script), 20), [{ interactive: false }]);
  const told = (n: number) => ({ cluster: { server: cluster(n).origin, config: { a: 1 } }, interactive: false });
  t.strictSame(await runs(shell(script, { provideClusterInfo: true, config: { a: 1 } }), 2), [
    told(0),
    told(1),
    { interactive: false },
  ]);
});

await t.test('a failure quotes standard error, without secrets', async (t) => {
  const script = `printf '\\033[31mSSO session expired\\033[0m\\n%s %s Bearer abc ${'a1'.repeat(20)}\\n' "$MY_SECRET" "$1" >&2; echo out; exit 3`;
  const plugin = shell(script, {
    args: ['--client-secret', 'hunter2'],
    env: [{ name: 'MY_SECRET', value: 'swordfish' }],
  });
  t.equal(
    await rejectionOf(loginOf(plugin, cluster(0)).credentials()),
    'its credential plugin sh failed (3): SSO session expired [hidden] [hidden] Bearer [hidden] [hidden]',
  );
});

/** The times at which the plugin runs, if its credentials are asked for every 100 ms. */
async function runTimes(run: (now: number) => { expiresAt: number }, seconds: number, isRejected = false) {
  const times: number[] = [];
  let now = 0;
  const login = new PluginLogin(async () => (times.push(now / 1000), run(now)), { now: () => now });
  for (; now <= seconds * 1000; now += 100) {
    const credentials = await login.credentials().catch(() => undefined);
    if (credentials && isRejected) login.rejected(credentials);
  }
  return times;
}

await t.test('failures, rejections and brief tokens cause few runs', async (t) => {
  const fail = () => {
    throw new Error('no');
  };
  t.strictSame(await runTimes(fail, 92), [0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 61.5, 91.5]);
  t.strictSame(await runTimes(() => ({ expiresAt: Infinity }), 10, true), [0, 0.1, 0.6, 1.6, 3.6, 7.6]);
  t.strictSame(await runTimes((now) => ({ expiresAt: now + 8000 }), 10), [0, 4, 8]);
  t.strictSame(await runTimes((now) => ({ expiresAt: now + 60_000 }), 100), [0, 50, 100]);
});
