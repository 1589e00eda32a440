import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import t, { type Test } from 'tap';
import { findBinaries } from '../../../cli/playground/binaries.ts';
import { releasedArchive } from '../../../cli/playground/envtest.ts';
import { rejectionOf } from '../../support/messages.ts';
import { scratchFolder } from '../../support/scratch.ts';

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];

function writePrograms(folder: string, script: string, names = PROGRAMS): string {
  mkdirSync(folder, { recursive: true });
  for (const name of names) writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return folder;
}

function output(program: string): string {
  return execFileSync(program, { encoding: 'utf8' }).trim();
}

/** A machine with nothing on PATH and an empty cache, and a release server on loopback that redirects as GitHub does. */
async function bareMachine(t: Test) {
  const dir = await scratchFolder(t);
  writePrograms(join(dir, 'controller-tools', 'envtest'), 'echo from the archive');
  const bytes = execFileSync('tar', ['-czf', '-', '-C', dir, 'controller-tools']);
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    if (url === '/release') response.writeHead(302, { location: '/asset' }).end();
    else if (url === '/asset') response.end(bytes);
    else if (url !== '/silent') response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());

  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const archive = { url: `${origin}/release`, sha512: createHash('sha512').update(bytes).digest('hex') };
  const env = { PATH: join(dir, 'bin'), XDG_CACHE_HOME: join(dir, 'cache') };
  return { dir, env, archive, origin, server, requests, cache: join(dir, 'cache', 'wildgate', 'kubernetes-1.34') };
}

await t.test('KUBEBUILDER_ASSETS comes before PATH, and PATH before the cache', async (t) => {
  const { dir, env, archive, cache, requests } = await bareMachine(t);
  const find = async (more = {}) => output((await findBinaries({ env: { ...env, ...more }, archive })).kubeApiserver);
  writePrograms(cache, 'echo cached');
  t.equal(await find(), 'cached');
  writePrograms(env.PATH, 'echo on the path');
  t.equal(await find(), 'on the path');
  t.equal(await find({ KUBEBUILDER_ASSETS: writePrograms(join(dir, 'assets'), 'echo an asset') }), 'an asset');
  t.same(requests, []);
});

await t.test('the kubectl beside the API server is preferred, but any will do', async (t) => {
  const { env, archive, cache } = await bareMachine(t);
  writePrograms(env.PATH, 'echo stray', ['kubectl']);
  writePrograms(cache, 'echo matching');
  t.equal(output((await findBinaries({ env, archive })).kubectl), 'matching');
  rmSync(join(cache, 'kubectl'));
  t.equal(output((await findBinaries({ env, archive })).kubectl), 'stray');
});

await t.test('without micromamba the archive is fetched, once', async (t) => {
  const { env, archive, cache, requests } = await bareMachine(t);
  const lines: string[] = [];
  const options = { env, archive, progress: (line: string) => void lines.push(line) };
  const binaries = await findBinaries(options);
  t.equal(output(binaries.etcd), 'from the archive');
  t.equal(dirname(binaries.etcd), cache);
  t.same(await findBinaries(options), binaries);
  t.same(requests, ['/release', '/asset']);
  t.equal(lines.length, 1);
});

await t.test('installs that run at once all succeed, and leave only the programs', async (t) => {
  const { env, archive, cache } = await bareMachine(t);
  const results = await Promise.all([1, 2, 3, 4].map(() => findBinaries({ env, archive })));
  for (const { kubectl } of results) t.equal(output(kubectl), 'from the archive');
  t.same(readdirSync(cache).sort(), PROGRAMS);
});

await t.test('micromamba is asked for pinned versions from conda-forge alone', async (t) => {
  const { dir, env, archive, requests } = await bareMachine(t);
  const packaged = writePrograms(join(dir, 'packaged'), 'echo from conda');
  const script = `PATH=/usr/bin:/bin; echo "$@" >'${dir}/arguments'; mkdir "$4"; cp -R '${packaged}' "$4/bin"`;
  writePrograms(env.PATH, script, ['micromamba']);

  t.equal(output((await findBinaries({ env, archive })).etcd), 'from conda');
  t.match(
    readFileSync(join(dir, 'arguments'), 'utf8'),
    '--override-channels --channel conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16',
  );
  t.same(requests, []);
});

await t.test('when micromamba fails the archive is tried', async (t) => {
  const { env, archive } = await bareMachine(t);
  writePrograms(env.PATH, 'exit 1', ['micromamba']);
  t.equal(output((await findBinaries({ env, archive })).etcd), 'from the archive');
});

const ADVICE =
  'Set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver and kubectl; or put them on PATH; or install micromamba, ' +
  'so that kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 can come from conda-forge; ' +
  "or allow downloads from the Kubernetes project's releases on GitHub.";

await t.test('an archive with the wrong checksum is not installed', async (t) => {
  const { env, archive, cache } = await bareMachine(t);
  t.equal(
    await rejectionOf(findBinaries({ env, archive: { ...archive, sha512: '00' } })),
    'Local clusters need etcd, kube-apiserver, kubectl, and no way to get that worked. ' +
      `Fetching from the envtest release archive failed: ${archive.url} does not have the expected SHA-512 checksum. ${ADVICE}`,
  );
  t.same(readdirSync(cache), []);
});

await t.test('when nothing works, one paragraph says what failed and names the ways', async (t) => {
  const { env, archive, origin } = await bareMachine(t);
  writePrograms(env.PATH, 'echo no channel; echo giving up; exit 1', ['micromamba', 'kubectl']);
  const failure = await findBinaries({ env, archive: { ...archive, url: `${origin}/gone` } }).catch(String);
  t.equal(
    failure,
    'Error: Local clusters need etcd, kube-apiserver, and no way to get that worked. ' +
      'Fetching from conda-forge failed: micromamba exited with code 1: "no channel | giving up". ' +
      `Fetching from the envtest release archive failed: ${origin}/gone could not be fetched (HTTP 404). ${ADVICE}`,
  );
  t.notMatch(failure, '\n');
});

await t.test('an aborted download stops and leaves nothing', async (t) => {
  const { env, archive, origin, server, cache } = await bareMachine(t);
  const controller = new AbortController();
  server.once('request', () => controller.abort());
  const finding = findBinaries({ env, archive: { ...archive, url: `${origin}/silent` }, signal: controller.signal });
  await t.rejects(finding, { name: 'AbortError' });
  t.same(readdirSync(cache), []);
});

await t.test("the release's archive is named in Go's words for the machine", async (t) => {
  const release = 'https://github.com/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1';
  t.equal(releasedArchive('linux', 'x64').url, `${release}/envtest-v1.34.1-linux-amd64.tar.gz`);
  t.equal(releasedArchive('darwin', 'arm64').url, `${release}/envtest-v1.34.1-darwin-arm64.tar.gz`);
  t.match(releasedArchive('darwin', 'arm64').sha512, /^[0-9a-f]{128}$/);
  t.throws(() => releasedArchive('sunos', 'x64'), { message: 'none is known for sunos-amd64' });
});
