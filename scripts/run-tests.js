// Runs compiled tap files, each in a process of its own, and ends with "N passed, N failed".
// tap's own runner puts module hooks into every Node process that a test starts, which costs each of them seconds.
//   run-tests.js            every test but the suites that have a script of their own
//   run-tests.js PATH...    the tests at these paths under test/, such as `chaos` or `workspaces/sources/model`
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import pLimit from 'p-limit';

const ROOT = fileURLToPath(new URL('../dist/test/', import.meta.url));
const OWN_SUITES = ['chaos/', 'clients/', 'package/'];
const TIMEOUT_SECONDS = 600;
// Tests on real servers spend much of their time waiting.
const JOBS = Number(process.env.TEST_JOBS) || Math.min(availableParallelism() + 1, 8);
// Node can deadlock on its way out while a background thread compiles: nodejs/node#54918.
const NODE_FLAGS = ['--enable-source-maps', '--no-concurrent-recompilation'];
// A dozen servers share the cores. These trade their memory, threads and durability for CPU time.
const THRIFTY_SERVERS = { GOGC: '400', GOMAXPROCS: '1', ETCD_UNSAFE_NO_FSYNC: 'true' };

function filesAt(paths) {
  const isWanted = (file) =>
    paths.length > 0
      ? paths.some((path) => file.startsWith(path))
      : !OWN_SUITES.some((suite) => file.startsWith(suite));
  return readdirSync(ROOT, { recursive: true })
    .filter((file) => file.endsWith('.test.js') && isWanted(file))
    .sort((a, b) => a.localeCompare(b));
}

/** Gives the file's counts. One that crashes, hangs or asserts nothing has at least one failure. */
async function run(file) {
  const started = performance.now();
  const child = spawn(process.execPath, [...NODE_FLAGS, ROOT + file], {
    env: { ...THRIFTY_SERVERS, ...process.env, TAP_TIMEOUT: String(TIMEOUT_SECONDS) },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: (TIMEOUT_SECONDS + 10) * 1000,
    killSignal: 'SIGKILL',
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const [status, signal] = await once(child, 'close');
  if (signal) output += `It was ended by ${signal}.\n`;

  const summary = output.match(/^# \{ total: .*/gm)?.at(-1) ?? '';
  const [pass, fail, skip] = ['pass', 'fail', 'skip'].map((key) =>
    Number(summary.split(`${key}: `)[1]?.match(/\d+/) ?? 0),
  );
  const isOk = status === 0 && fail === 0 && pass + skip > 0;
  const notes = isOk ? (output.match(/^.* # SKIP .*$/gm) ?? []).map((line) => `${line}\n`).join('') : output;
  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  process.stdout.write(
    `${isOk ? 'PASS' : 'FAIL'} ${file.replace(/js$/, 'ts')} (${pass} passed, ${seconds} s)\n${notes}`,
  );
  return { pass, fail: isOk ? 0 : Math.max(fail, 1), skip };
}

const files = filesAt(process.argv.slice(2).map((path) => path.replace(/^test\/|\.ts$/g, '')));
const results = await pLimit(JOBS).map(files, run);
const [pass, fail, skip] = ['pass', 'fail', 'skip'].map((key) => results.reduce((sum, result) => sum + result[key], 0));
if (files.length === 0) console.error('No test is at that path.');
console.log(`${pass} passed, ${fail} failed${skip > 0 ? `, ${skip} skipped` : ''}`);
process.exitCode = fail > 0 || files.length === 0 ? 1 : 0;
