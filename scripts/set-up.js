// Takes a fresh clone to where `npm start` can run, skipping what is already done. It needs nothing installed.
//   --tests  what `npm test` needs: the tests built too, tap's plugins and the server binaries
import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

function progress(line) {
  console.error(line);
}

/** Tools write to standard error, so that standard output holds only that of the command that we prepare for. */
function run(title, command, ...args) {
  progress(`${title}...`);
  const { status, error } = spawnSync(command, args, { stdio: ['ignore', process.stderr, process.stderr] });
  if (status === 0) return;
  throw new Error(`"${[command, ...args].join(' ')}" failed. ${error?.message ?? 'Its output is above.'}`);
}

function modified(file) {
  return statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function install() {
  // npm writes this file last, so an interrupted install counts as none.
  if (modified('node_modules/.package-lock.json') >= modified('package-lock.json')) return;
  // No dependency needs an install script, and our own `prepare` would build what is built next.
  run('Installing dependencies', 'npm', 'ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund');
}

function buildTests() {
  // tsc removes nothing, so a deleted test would go on running.
  rmSync('dist', { recursive: true, force: true });
  run('Building the gateway and its tests', 'node_modules/.bin/tsc', '-p', 'tsconfig.test.json');
  // So that the tests run the examples in the form that is shipped.
  run('Bundling the examples', process.execPath, 'scripts/bundle-examples.js');
}

/** tap comes built with a plugin that crashes on TypeScript 7, and loads it once more even when told not to. */
function buildTap() {
  const built = readFileSync('node_modules/@tapjs/test/test-built/dist/esm/index.js', 'utf8');
  if (built.includes('@tapjs/typescript')) run("Building tap's plugins", 'node_modules/.bin/tap', 'build');
}

async function fetchBinaries() {
  const { findBinaries } = await import('../dist/cli/playground/binaries.js');
  await findBinaries({ progress });
}

async function setUp() {
  const { values } = parseArgs({ options: { tests: { type: 'boolean' } } });
  process.chdir(fileURLToPath(new URL('..', import.meta.url)));
  install();
  // A clone has the examples' client installed, so `npm start` need not wait for a bundle.
  if (values.tests) buildTests();
  else run('Building the gateway', 'node_modules/.bin/tsc');
  run('Bundling the console', process.execPath, 'scripts/bundle-console.js');
  if (!values.tests) return;
  buildTap();
  await fetchBinaries();
}

try {
  await setUp();
} catch (error) {
  console.error(`Set-up stopped: ${error.message}`);
  process.exitCode = 1;
}
