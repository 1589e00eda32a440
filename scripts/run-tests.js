// Starts tap's runner with what .taprc cannot say: paths as prefixes, and defaults that the environment may override.
//   run-tests.js            every test but the suites that have a script of their own
//   run-tests.js PATH...    the tests at these paths under test/, such as `chaos` or `workspaces/sources/model`
// Options go to tap, and take their values after an equals sign: `--bail`, `--coverage-report=html`.
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';

const TESTS = 'dist/test/';
// Tests on real servers spend much of their time waiting.
const JOBS = Number(process.env.TEST_JOBS) || Math.min(availableParallelism() + 1, 8);
// A dozen servers share the cores. These trade their memory, threads and durability for CPU time.
const THRIFTY_SERVERS = { GOGC: '400', GOMAXPROCS: '1', ETCD_UNSAFE_NO_FSYNC: 'true' };

function filesAt(paths) {
  const prefixes = paths.map((path) => path.replace(/^test\/|\.ts$/g, ''));
  return readdirSync(TESTS, { recursive: true })
    .filter((file) => file.endsWith('.test.js') && prefixes.some((prefix) => file.startsWith(prefix)))
    .map((file) => TESTS + file);
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const args = process.argv.slice(2);
const options = args.filter((arg) => arg.startsWith('-'));
const paths = args.filter((arg) => !arg.startsWith('-'));
const files = filesAt(paths);

if (paths.length > 0 && files.length === 0) {
  console.error('No test is at that path.');
  console.log('0 passed, 0 failed');
  process.exitCode = 1;
} else {
  for (const [name, value] of Object.entries(THRIFTY_SERVERS)) process.env[name] ??= value;
  // tap runs in this process, so that it gets our signals and sets our exit code.
  process.argv.splice(2, Infinity, 'run', `--jobs=${JOBS}`, ...options, ...files);
  await import('../node_modules/.bin/tap');
}
