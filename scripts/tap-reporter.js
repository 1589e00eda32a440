// The reporter that .taprc names. It prints a line for each file, with its skips, or its whole output if it failed.
// The last line is "N passed, N failed" in assertions, which .ci/run reads.
import { Transform } from 'node:stream';
import runner from 'tap';
import { removeModuleHooks } from './tap-module-hooks.js';

export default class Reporter extends Transform {
  #totals = { pass: 0, fail: 0, skip: 0 };
  /** For each running file: when it started, and what it has written to standard output and standard error. */
  #running = new Map();

  constructor() {
    super();
    runner.on('spawn', (file) => {
      // Done here because a reporter is the only module that tap loads into its runner without being rebuilt.
      if (process.env.TAP_DISABLE_COVERAGE === '1') removeModuleHooks(file);
      this.#collectOutput(file);
    });
    runner.on('subtestEnd', (file) => this.#report(file));
  }

  /** The runner's TAP stream is dropped: it has the files in order of name, and lacks their standard error. */
  _transform(_chunk, _encoding, done) {
    done();
  }

  _flush(done) {
    const { pass, fail, skip } = this.#totals;
    if (fail > 0) process.exitCode = 1;
    done(null, `${pass} passed, ${fail} failed${skip > 0 ? `, ${skip} skipped` : ''}\n`);
  }

  #collectOutput(file) {
    const chunks = [];
    this.#running.set(file, { started: performance.now(), chunks });
    file.on('preprocess', (options) => (options.stdio = ['ignore', 'pipe', 'pipe', 'ipc']));
    file.on('process', ({ stdout, stderr }) => {
      for (const stream of [stdout, stderr]) stream.on('data', (chunk) => chunks.push(chunk));
    });
  }

  /** A file that crashes, hangs or asserts nothing has at least one failure. tap alone would skip the last kind. */
  #report(file) {
    if (!this.#running.has(file)) return;
    const { started, chunks } = this.#running.get(file);
    this.#running.delete(file);
    const { signal } = file.options;
    const output = Buffer.concat(chunks).toString() + (signal ? `It was ended by ${signal}.\n` : '');

    const { pass, fail, skip } = file.counts;
    const isOk = file.passing() && fail === 0 && pass + skip > 0;
    this.#totals.pass += pass;
    this.#totals.fail += isOk ? 0 : Math.max(fail, 1);
    this.#totals.skip += skip;

    const source = file.name.replace(/^dist\/test\//, '').replace(/js$/, 'ts');
    const seconds = ((performance.now() - started) / 1000).toFixed(1);
    const notes = isOk ? (output.match(/^.* # SKIP .*\n/gm) ?? []).join('') : output;
    this.push(`${isOk ? 'PASS' : 'FAIL'} ${source} (${pass} passed, ${seconds} s)\n${notes}`);
  }
}
