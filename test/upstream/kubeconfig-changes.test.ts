import { rename, symlink, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { isCurrent, loadKubeconfig } from '../../upstream/kubeconfig.ts';
import { scratchFolder } from '../support/scratch.ts';

const named = (context: string) =>
  JSON.stringify({
    clusters: [{ name: 'one', cluster: { server: 'https://127.0.0.1:1' } }],
    contexts: [{ name: context, context: { cluster: 'one' } }],
  });

await t.test('a change to an old file is seen, though its size and modification time stay', async (t) => {
  const dir = await scratchFolder(t);
  const [link, first, second] = [join(dir, 'link'), join(dir, 'first'), join(dir, 'second')];
  const write = (path: string, context: string) => writeFile(path, named(context)).then(() => utimes(path, 1, 1));
  await write(first, 'aaa');
  await write(second, 'bbb');
  await symlink(first, link);
  const [direct, linked] = [await loadKubeconfig(second), await loadKubeconfig(link)];
  const { now } = Date;
  Date.now = () => now() + 60_000;
  t.teardown(() => (Date.now = now));
  const check = async () => [await isCurrent(direct), await isCurrent(linked)];
  t.strictSame([await check(), await check()].flat(), [true, true, true, true]);

  await write(`${first}.new`, 'ccc');
  await rename(`${first}.new`, second);
  await symlink(second, `${link}.new`);
  await rename(`${link}.new`, link);
  t.strictSame(await check(), [false, false]);
});
