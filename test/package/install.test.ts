import { cp, mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import t, { type Test } from 'tap';
import { findBinaries } from '../../cli/playground/binaries.ts';
import { startStubUpstream, wildgateIn } from '../support/command.ts';
import { scratchFolder } from '../support/scratch.ts';
import { CHECKOUT, shell } from './checkout.ts';
import { checkConsole } from './console.ts';
import { checkExamples } from './examples.ts';

/** Half of what an install takes with @kubernetes/client-node among the dependencies. */
const MAX_INSTALLED_KB = 59_000;

const PROGRAM = `
import { type Config, createGateway, type Gateway, type KubeconfigObject, SettingsError } from 'wildgate';

const config: Config = { kubeconfig: 'stub.kubeconfig', listen: '127.0.0.1:0', stateDir: 'state' };
// @ts-expect-error: the types are real.
export const wrong: Config = { ...config, maxSources: 'many' };
const kubeconfig: KubeconfigObject = {
  kind: 'Config',
  clusters: [{ name: 'home', cluster: { server: 'https://127.0.0.1:6443', extensions: [] } }],
  contexts: [{ name: 'home', context: { cluster: 'home', namespace: 'default' } }],
};
export const inline: Config = { kubeconfig };
// @ts-expect-error: a cluster needs its server.
export const serverless: Config = { kubeconfig: { clusters: [{ name: 'home', cluster: {} }], contexts: [] } };
await createGateway(wrong).catch((error: unknown) => {
  if (!(error instanceof SettingsError)) throw error;
});
const gateway: Gateway = await createGateway(config, { logs: { write() {} } });
console.log(await gateway.kubeconfig('/flat', { readOnly: true }));
await gateway.close();
`;

const dir = await scratchFolder(t);
const clone = join(dir, 'clone');
const unneeded = ['.git', '.tap', '.wildgate', 'dist', 'node_modules', 'test'];
await cp(CHECKOUT, clone, { recursive: true, filter: (path) => !unneeded.includes(relative(CHECKOUT, path)) });
await shell('git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test', clone);

/** Installs into a new project, and checks the library and the command there. */
async function install(t: Test, name: string, source: string) {
  const project = join(dir, name);
  await mkdir(project);
  await writeFile(join(project, 'package.json'), '{"type": "module"}');
  await shell(`npm install '${source}'`, project);
  await startStubUpstream(t, project);

  await writeFile(join(project, 'program.ts'), PROGRAM);
  const types = `--types node --typeRoots '${CHECKOUT}node_modules/@types' --skipLibCheck`;
  await shell(`'${CHECKOUT}node_modules/.bin/tsc' --strict --module nodenext ${types} program.ts`, project);
  t.match(await shell('node program.js', project), /server: https:\/\/127\.0\.0\.1:\d+\/flat/);

  const wildgate = wildgateIn(t, project, [join(project, 'node_modules/.bin/wildgate')]);
  t.match(await wildgate.output('--version'), /^\d+\.\d+\.\d+\n$/);
  await checkExamples(t, wildgate, 'example');

  const installedKb = Number.parseInt(await shell('du -sk node_modules', project), 10);
  t.ok(installedKb <= MAX_INSTALLED_KB, `the install takes ${installedKb} KB, of at most ${MAX_INSTALLED_KB}`);
  const notices = await readFile(join(project, 'node_modules/wildgate/dist/examples/THIRD-PARTY-NOTICES.txt'), 'utf8');
  t.match(notices, /^@kubernetes\/client-node \S+ \(Apache-2\.0\)\s+Apache License/m);
  return { project, wildgate };
}

await t.test('the packed package has the command, the library and the schema, and nothing else', async (t) => {
  await symlink(join(CHECKOUT, 'node_modules'), join(clone, 'node_modules'));
  const archive = (await shell('npm pack --silent --pack-destination ..', clone)).trim();
  const { project, wildgate } = await install(t, 'packed', join(dir, archive));

  const imported = (specifier: string) =>
    shell(`node -e "import('${specifier}').then(Object.keys, (error) => error.code).then(console.log)"`, project);
  t.equal(await imported('wildgate'), "[ 'SettingsError', 'createGateway' ]\n");
  t.equal(await imported('wildgate/dist/server/state.js'), 'ERR_PACKAGE_PATH_NOT_EXPORTED\n');
  t.match(await shell(`node -p "require('wildgate/config.schema.json').title"`, project), /wildgate/);
  const contents = (await readdir(join(project, 'node_modules/wildgate'))).filter(
    (name) => !/^(README|node_modules)/.test(name),
  );
  t.same(contents.sort(), ['LICENSE', 'config.schema.json', 'dist', 'examples', 'package.json']);

  const KUBEBUILDER_ASSETS = join((await findBinaries()).kubeApiserver, '..');
  const playground = wildgate.start('playground --clusters 2', { KUBEBUILDER_ASSETS });
  await playground.untilPrinted(/Ready in/, 180_000);
  t.equal((await playground.stop()).code, 0, 'the playground finds its manifests and its controller');
});

await t.test('an install from a git URL builds itself', async (t) => {
  const { project, wildgate } = await install(t, 'from-git', `git+file://${clone}`);
  const gateway = await wildgate.serve('--kubeconfig stub.kubeconfig');
  await checkConsole(t, await wildgate.output('kubeconfig /'), join(project, 'node_modules/wildgate'));
  t.equal((await gateway.stop()).code, 0);
});
