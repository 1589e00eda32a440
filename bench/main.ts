import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findBinaries } from '../src/playground/binaries.ts';
import type { Benchmark } from './benchmark.ts';
import { median } from './samples.ts';

// TEMPORARY runner: node bench/main.ts ROW_FILE [--trial]
const [name, flag] = process.argv.slice(2);
const rows = (await import(`./rows/${name}.${import.meta.url.slice(-2)}`)) as Record<string, Benchmark>;
for (const benchmark of Object.values(rows)) {
  const dir = await mkdtemp(join(tmpdir(), 'wildgate-bench-'));
  const stops: (() => unknown)[] = [() => rm(dir, { recursive: true })];
  try {
    const binaries = await findBinaries();
    const bench = {
      dir,
      binaries,
      trial: flag === '--trial',
      defer: (stop: () => unknown) => void stops.unshift(stop),
      progress: console.error,
    };
    for (const { measure, subject, unit, samples, target } of await benchmark.run(bench))
      console.log(
        measure,
        '|',
        subject,
        '|',
        median(samples).toFixed(2),
        unit,
        `(${Math.min(...samples).toFixed(2)}-${Math.max(...samples).toFixed(2)})`,
        target ?? '',
      );
  } finally {
    for (const stop of stops) await stop();
  }
}
