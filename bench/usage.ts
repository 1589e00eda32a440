/** What a program costs, as Linux's procfs tells it. A program is all of its process group, workers included. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

import type { Child } from '../cli/playground/child.ts';
import { sum } from './samples.ts';

/** procfs counts in hundredths of a second on every architecture, so a sample needs about a second of CPU. */
const microsPerTick = 10_000;

export type Program = Pick<Child, 'pid' | 'title'>;

function processesOf(...programs: Program[]): { pid: string; ticks: number }[] {
  const all = readdirSync('/proc').flatMap((pid) => {
    const stat = /^\d+$/.test(pid) ? readIfThere(`/proc/${pid}/stat`) : '';
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const isWatchdog = stat.includes(' (sh) ');
    return isWatchdog ? [] : [{ pid, group: fields[2], ticks: Number(fields[11]) + Number(fields[12]) }];
  });
  return programs.flatMap((program) => {
    const found = all.filter(({ pid, group }) => [pid, group].includes(String(program.pid)));
    if (found.length === 0) throw new Error(`${program.title} is not running.`);
    return found;
  });
}

/** A program that something else has started, by its command's name. */
export function findProgram(title: string): Program | undefined {
  const pid = readdirSync('/proc').find((entry) => readIfThere(`/proc/${entry}/comm`).trim() === title);
  return pid === undefined ? undefined : { pid: Number(pid), title };
}

function readIfThere(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}

/** User and system time of all threads since the start, the garbage collector's included. */
export const cpuMicros = (...programs: Program[]): number =>
  sum(processesOf(...programs).map(({ ticks }) => ticks)) * microsPerTick;

/** The CPU time that `program` takes for each of the units of work that `work` says it has done. */
export async function cpuMicrosEach(program: Program, work: () => Promise<number>): Promise<number> {
  const before = cpuMicros(program);
  const units = await work();
  return (cpuMicros(program) - before) / units;
}

function megabytes(programs: Program[], file: string, field: string): number {
  const pattern = new RegExp(`^${field}:\\s*(\\d+) kB`, 'm');
  const sizes = processesOf(...programs).map(
    ({ pid }) => pattern.exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'))?.[1],
  );
  return (sum(sizes.map(Number)) * 1024) / 1e6;
}

export const residentMegabytes = (program: Program): number => megabytes([program], 'status', 'VmRSS');

/** Resident memory with each shared page divided among its users, so that copies of one program can be added up. */
export const proportionalMegabytes = (...programs: Program[]): number => megabytes(programs, 'smaps_rollup', 'Pss');

/** The most that was resident at any moment of `work`, by the kernel's high-water mark. */
export async function peakMegabytes(program: Program, work: () => Promise<unknown>): Promise<number> {
  for (const { pid } of processesOf(program)) writeFileSync(`/proc/${pid}/clear_refs`, '5');
  await work();
  return megabytes([program], 'status', 'VmHWM');
}
