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

/** The connection of a context with these further lines in its cluster and its user, or why it is broken. */
async function contextWith(cluster: string, user: string, server = 'https://a') {
  const text = `clusters: [{name: a, cluster: {server: "${server}", ${cluster}}}]
users: [{name: a, user: {${user}}}]
contexts: [{name: a, context: {cluster: a, user: a}}]
---
`;
  const { contexts, broken } = await loadKubeconfig(await write('fields', text));
  return broken.get('a') ?? JSON.parse(JSON.stringify({ ...contexts.get('a'), basePath: undefined }));
}

await t.test('fields mean what they do to kubectl', async (t) => {
  const origin = 'https://a';
  const exec = 'exec: {apiVersion: v, command: sh, provideClusterInfo: on}';
  const extension = 'extensions: [{name: client.authentication.k8s.io/exec, extension: {port: 1, tls: yes}}]';
  const plugin = { apiVersion: 'v', command: 'sh', args: [], env: [], provideClusterInfo: true };
  const cases: [cluster: string, user: string, expected: object | string, server?: string][] = [
    [
      'insecure-skip-tls-verify: yes, disable-compression: No',
      '',
      { origin, insecure: true, disableCompression: false },
    ],
    ['', `token: t, ${exec}`, { origin, token: 't' }],
    ['', `username: u, password: p, ${exec}`, { origin, login: 'u:p' }],
    ['', `token: "", ${exec}`, { origin, exec: plugin }],
    [extension, exec, { origin, exec: { ...plugin, config: { port: 1, tls: true } } }],
    ['', 'token: t, tokenFile: absent', { origin, token: 't' }],
    [
      '',
      'as: u, as-uid: "7", as-user-extra: {k: [v]}',
      { origin, as: { name: 'u', groups: [], uid: '7', extra: { k: ['v'] } } },
    ],
    ['', 'token: t', { origin: 'http://a' }, 'http://a'],
    ['', '', { origin: 'http://localhost:8080' }, 'localhost:8080'],
    ['', 'as-groups: [g]', 'The user of context "a" has as-groups, as-uid or as-user-extra, which need "as". Add it.'],
    [
      'proxy-url: "ftp://me:secret@p"',
      '',
      'The proxy-url of context "a" is not an http://, https:// or socks5:// URL.',
    ],
    [
      '',
      'exec: {apiVersion: v, command: no-such-plugin, installHint: Ask us.}',
      'Context "a" cannot log in: its credential plugin no-such-plugin is not installed (Ask us).',
    ],
  ];
  for (const [cluster, user, expected, server] of cases)
    t.strictSame(await contextWith(cluster, user, server), expected, `${cluster} ${user}`);
});

await t.test('aliases may be many, but may not multiply', async (t) => {
  const contexts = Array.from({ length: 500 }, (_, n) => `- {name: c${n}, context: *c}\n`).join('');
  const many = `x: &c {cluster: a}\nclusters: [{name: a, cluster: {server: a}}]\ncontexts:\n${contexts}`;
  t.equal((await loadKubeconfig(await write('many', many))).contexts.size, 500);
  const levels = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} {<<: [*a${n}, *a${n}]}\n`).join('');
  t.match(await rejectionOf(loadKubeconfig(await write('bomb', `a0: &a0 {a: b}\n${levels}`))), /Excessive alias count/);
});
