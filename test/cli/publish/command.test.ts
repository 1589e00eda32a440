import { execFile } from 'node:child_process';
import { mkdir, readFile, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import t from 'tap';
import { readFiles } from '../../../cli/publish/files.ts';
import { printObjects } from '../../../cli/publish/print.ts';
import { wildgateIn } from '../../support/command.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { crd, documentsOf, operator, webhook } from './fixtures.ts';

const dir = await scratchFolder(t);
const wildgate = wildgateIn(t, dir);
const manifest = printObjects([crd('Plant'), ...operator()]);
const publish = 'publish --name garden --server https://gateway.example --workspace';
await writeFile(join(dir, 'in.yaml'), manifest);

t.test('standard input and a folder saved on Windows give the same output', async (t) => {
  await mkdir(join(dir, 'release/crds'), { recursive: true });
  await writeFile(join(dir, 'release/crds/plant.json'), `\ufeff${JSON.stringify(crd('Plant'), null, '\t')}`);
  await writeFile(
    join(dir, 'release/rest.yml'),
    `\ufeff${printObjects(operator()).replaceAll('\n', '\r\n')}`,
    'utf16le',
  );
  await writeFile(join(dir, 'release/README.md'), 'Not: [a manifest');
  const main = fileURLToPath(new URL('../../../cli/main.js', import.meta.url));
  const piped = promisify(execFile)(process.execPath, [main, ...`${publish} home -f -`.split(' ')], {
    env: { HOME: dir },
  });
  piped.child.stdin?.end(manifest);
  const { stdout, stderr } = await piped;
  t.strictSame(await wildgate.run(`${publish} home -f release`), { code: 0, stdout, stderr });
  t.match(stderr, /\nVerdict: looks safe on \/flat\..*\n$/);
});

t.test('a kcp path sends the workloads to a file', async (t) => {
  const output = await wildgate.output(
    `${publish} root:providers -f in.yaml --allow-bind group:teams --gateway-account user:gate`,
  );
  const subjects = documentsOf(output).flatMap(({ object }) =>
    /:(bind|gateway)$/.test(object.metadata.name) ? (object.subjects ?? []) : [],
  );
  const apiGroup = 'rbac.authorization.k8s.io';
  t.strictSame(subjects, [
    { kind: 'Group', apiGroup, name: 'teams' },
    { kind: 'User', apiGroup, name: 'gate' },
  ]);
  const workloads = documentsOf(await readFile(join(dir, 'garden-workloads.yaml'), 'utf8'));
  t.strictSame(
    workloads.map(({ object }) => object.kind),
    ['Namespace', 'ClusterRole', 'ClusterRoleBinding', 'ServiceAccount', 'Deployment'],
  );
});

t.test("the mode each takes a tenant's id in the webhooks' URL", async (t) => {
  await writeFile(join(dir, 'hook.yaml'), printObjects([webhook()]));
  const flags = '-f in.yaml -f hook.yaml --mode each --webhook-url https://{workspace}.hooks.example/{workspace}';
  t.match(
    await wildgate.output(`${publish} home ${flags}`),
    'https://__workspace__.hooks.example/__workspace__/validate',
  );
});

t.test('a refusal names the cause, and prints no manifest', async (t) => {
  const cases: [string, RegExp][] = [
    ['--workloads ./in.yaml', /would overwrite the input/],
    ['--webhook-url http://hooks.example', /Expected an https:\/\/ URL/],
    ['--server https://gateway.example/base', /has a path/],
    ['--mode each --when plants --when trees', /publish takes only one resource/],
  ];
  for (const [flags, stderr] of cases)
    t.match(await wildgate.run(`${publish} home -f in.yaml ${flags}`), { code: 1, stdout: /^$/, stderr });
  t.equal(await readFile(join(dir, 'in.yaml'), 'utf8'), manifest);
});

t.test('files that cannot be read as manifests are named', async (t) => {
  await t.rejects(readFiles([join(dir, 'absent')]), /Cannot read .*absent: ENOENT/);
  await writeFile(join(dir, 'latin.yaml'), 'a: é', 'latin1');
  await t.rejects(readFiles([join(dir, 'latin.yaml')]), /latin.yaml is not text in UTF-8/);
  await truncate(join(dir, 'latin.yaml'), 33 * 2 ** 20);
  await t.rejects(readFiles([join(dir, 'latin.yaml')]), /past its limit of 32 MiB/);
  await mkdir(join(dir, 'base'));
  await writeFile(join(dir, 'base/kustomization.yaml'), '');
  await t.rejects(readFiles([join(dir, 'base')]), /Render it first: kustomize build/);
});
