import { writeFile } from 'node:fs/promises';
import { Argument, Command } from 'commander';
import { findBinaries } from '../cli/playground/binaries.ts';
import { messageOf } from '../lib/kube/status.ts';
import type { Bench, Benchmark, Figure, Summary } from './benchmark.ts';
import { describeMachine, versionOf } from './machine.ts';
import { plot } from './plot.ts';
import { checkBlocks, writeBlocks } from './report.ts';
import { benchmarks } from './rows/index.ts';
import { runBenchmark } from './run.ts';
import { section } from './table.ts';

interface Flags {
  trial?: boolean;
  write?: boolean;
  against?: string[];
  node?: string[];
}

const page = new URL(import.meta.resolve('#package/docs/performance.md'));
const chart = new URL('performance.svg', page);
const charted = 'get';
const readme = new URL('../README.md', page);

const interruption = new AbortController();
const { signal } = interruption;
// Not only the first: under npm one Ctrl-C arrives twice, and the second must not cut the clean-up short.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());

/** Runs a benchmark for each Node in turn. With several, each figure names its own. */
async function runOnEach(
  nodes: string[],
  benchmark: Benchmark,
  lent: Omit<Bench, 'dir' | 'defer' | 'node'>,
): Promise<Figure[][]> {
  const runs: Figure[][] = [];
  for (const node of nodes) {
    const figures = await runBenchmark(benchmark, { ...lent, node }, signal);
    const [major] = versionOf(node, '--version').split('.');
    runs.push(nodes.length > 1 ? figures.map((figure) => ({ ...figure, node: major })) : figures);
  }
  return runs;
}

async function writeSummary(name: string, summary: Summary): Promise<void> {
  await writeBlocks(readme, { [name]: summary.table });
  await writeFile(new URL(`${name}.svg`, page), summary.plot);
}

/** Gives the names of those that failed. */
async function measure(chosen: Benchmark[], flags: Flags): Promise<string[]> {
  const { trial = false, write = false, against = [], node: nodes = [process.execPath] } = flags;
  if (write) await checkBlocks(page, ['machine', ...chosen.map(({ name }) => name)]);
  const binaries = await findBinaries({ progress: console.error, signal });
  const machine = describeMachine(binaries, nodes);
  console.log(trial ? `${machine}\n\nThis is a trial: its figures measure nothing.` : machine);

  const failed: string[] = [];
  for (const benchmark of chosen) {
    const { name, title } = benchmark;
    const progress = (line: string): void => console.error(`${name}: ${line}`);
    try {
      progress(title);
      const runs = await runOnEach(nodes, benchmark, { binaries, trial, against, progress });
      const text = section(benchmark, runs.flat());
      console.log(`\n${text}`);
      if (write) await writeBlocks(page, { machine, [name]: text });
      if (write && name === charted) await writeFile(chart, plot(runs[0] ?? []));
      if (write && benchmark.summarize) await writeSummary(name, benchmark.summarize(runs[0] ?? []));
    } catch (error) {
      signal.throwIfAborted();
      console.log(`\n**${title}** failed: ${messageOf(error)}`);
      failed.push(name);
    }
  }
  return failed;
}

function comparisonsOf(chosen: Benchmark[]): Benchmark[] {
  const comparisons = chosen.flatMap((benchmark) =>
    benchmark.compare ? [{ ...benchmark, run: benchmark.compare }] : [],
  );
  if (comparisons.length === 0) throw new Error('Only get, list and watch can be compared with another build.');
  return comparisons;
}

const program = new Command('npm run bench --')
  .description('Measure the gateway. A missed target is reported, and is no failure.')
  .addArgument(
    new Argument('[names...]', 'The benchmarks to run; all by default.').choices(benchmarks.map(({ name }) => name)),
  )
  .option('--trial', 'Use small sizes, which show that the benchmarks work and measure nothing.')
  .option('--write', 'Put the figures into docs/performance.md.')
  .option('--node <program...>', 'Run the gateway on these Nodes, one after the other, and not on this one.')
  .option('--against <program...>', 'Compare get, list and watch with other builds, given as their `wildgate` scripts.')
  .action(async (names: string[], flags: Flags) => {
    if (flags.trial && flags.write) throw new Error('A trial measures nothing. Leave out --trial or --write.');
    const chosen = benchmarks.filter(({ name }) => names.length === 0 || names.includes(name));
    if (flags.against && flags.write) throw new Error('The docs hold no comparisons. Leave out --against or --write.');
    const failed = await measure(flags.against ? comparisonsOf(chosen) : chosen, flags);
    if (failed.length > 0) throw new Error(`Failed: ${failed.join(', ')}.`);
  });

try {
  await program.parseAsync();
} catch (error) {
  console.error(`bench: ${signal.aborted ? 'Interrupted.' : messageOf(error)}`);
  // A benchmark that was cut short may have left timers behind.
  process.exit(signal.aborted ? 130 : 1);
}
