import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import t from 'tap';
import { loadKubeconfig } from '../../upstream/kubeconfig.ts';
import { rejectionOf } from '../support/messages.ts';
import { scratchFolder } from '../support/scratch.ts';

const dir = await scratchFolder(t);

async function write(name: string, content: string | Buffer): Promise<string> {
  await mkdir(dirname(join(dir, name)), { recursive: true });
  await writeFile(join(dir, name), content);
  return join(dir, name);
}

const kubeconfig = (name: string, user = 'token: 0123') => `# one cluster
current-context: ${name}
clusters:
- name: ${name}
  cluster:
    server: https://cluster.example:6443
users:
- name: ${name}
  user:
    ${user}
contexts:
- name: ${name}
  context:
    cluster: ${name}
    user: ${name}
`;

await t.test('a file means the same however it was saved', async (t) => {
  const text = kubeconfig('prod');
  const forms = {
    'a byte order mark': `\uFEFF${text}`,
    CRLF: text.replaceAll('\n', '\r\n'),
    CR: text.replaceAll('\n', '\r'),
    'UTF-16': Buffer.from(`\uFEFF${text}`, 'utf16le'),
  };
  for (const [name, form] of Object.entries(forms)) {
    const { contexts } = await loadKubeconfig(await write('saved', form));
    t.hasStrict(contexts.get('prod'), { origin: 'https://cluster.example:6443', token: '0123' }, name);
  }
});

await t.test('odd context names keep their spelling', async (t) => {
  for (const name of ['1.10', '007', '1e3', 'true', 'no', 'Café EU', 'me@arn:aws:eks:eu:1:cluster/prod', '__proto__']) {
    const { currentContext, contexts } = await loadKubeconfig(await write('odd', kubeconfig(name)));
    t.strictSame([currentContext, ...contexts.keys()], [name, name]);
  }
});

await t.test('of several files the first wins, and paths count from the one that names them', async (t) => {
  await write('b/token', 'from-file\r\n');
  const files = [
    await write('a/config', kubeconfig('a')),
    await write('b/config', kubeconfig('b', 'tokenFile: token')),
    await write('c/config', kubeconfig('a', 'token: late')),
  ];
  const { currentContext, contexts } = await loadKubeconfig(files.join(':'));
  t.same([currentContext, contexts.get('a')?.token, contexts.get('b')?.token], ['a', '0123', 'from-file']);
});

await t.test('one of several files may be missing, but not all, and not one that was in use', async (t) => {
  const paths = `${join(dir, 'later')}::${await write('first', kubeconfig('a'))}`;
  const without = await loadKubeconfig(paths);
  t.same([...without.contexts.keys()], ['a']);
  await write('later', kubeconfig('b'));
  const both = await loadKubeconfig(paths, without);
  t.same([...both.contexts.keys()], ['b', 'a']);
  await rm(join(dir, 'later'));
  const missing = (name: string) =>
    `Cannot read the kubeconfig ${dir}/${name}: ENOENT: no such file or directory, open '${dir}/${name}'. Check the path and its permissions.`;
  t.equal(await rejectionOf(loadKubeconfig(paths, both)), missing('later'));
  t.equal(await rejectionOf(loadKubeconfig(`${dir}/x:${dir}/y`)), missing('x'));
});
