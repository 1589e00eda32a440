/** The figures of the three ways, and their tables. */
import type { Figure, Summary } from '../../benchmark.ts';
import { pivot, pivotAndCompare } from '../../pivot.ts';
import { plotGrid } from '../../plot.ts';
import { byRound, median, quantile } from '../../samples.ts';
import type { CpuSeconds, Sample } from './sample.ts';
import { ported, type Way } from './ways.ts';

interface Column {
  measure: string;
  unit: string;
  of(this: void, sample: Sample): number;
}

const total = ({ controllers, gateway, servers }: CpuSeconds): number => controllers + gateway + servers;

const memory: Column = { measure: 'Memory', unit: 'MB', of: ({ megabytes }) => megabytes };
const cpu: Column = { measure: 'Total CPU', unit: 's', of: ({ cpuAtEnd }) => total(cpuAtEnd) };
const sync: Column = { measure: 'First sync', unit: 's', of: ({ syncSeconds }) => syncSeconds };
const p50: Column = { measure: 'Delay, p50', unit: 'ms', of: ({ delaysMs }) => median(delaysMs) };
const p99: Column = { measure: 'Delay, p99', unit: 'ms', of: ({ delaysMs }) => quantile(delaysMs, 0.99) };
const connections: Column = { measure: 'Connections', unit: '', of: (sample) => sample.connections };
const laterCpu: Column = {
  measure: 'CPU after first sync',
  unit: 's',
  of: ({ cpuAtSync, cpuAtEnd }) => total(cpuAtEnd) - total(cpuAtSync),
};
const columns: Column[] = [
  memory,
  { measure: "Servers' memory", unit: 'MB', of: ({ serverMegabytes }) => serverMegabytes },
  cpu,
  { measure: "Controllers' CPU", unit: 's', of: ({ cpuAtEnd }) => cpuAtEnd.controllers },
  { measure: "Gateway's CPU", unit: 's', of: ({ cpuAtEnd }) => cpuAtEnd.gateway },
  { measure: "Servers' CPU", unit: 's', of: ({ cpuAtEnd }) => cpuAtEnd.servers },
  laterCpu,
  connections,
  sync,
  p50,
  p99,
];

const ratio = (ours: number, theirs: number): number => ours / theirs;
const difference = (ours: number, theirs: number): number => ours - theirs;
const comparisons = [
  { measure: `Total CPU against ${ported.name}`, unit: '×', column: cpu, by: ratio, most: 1.25 },
  { measure: 'The same, after first sync', unit: '×', column: laterCpu, by: ratio },
  { measure: `p50 over ${ported.name}'s`, unit: 'ms', column: p50, by: difference, most: 5 },
];
const corner = 'Tenants: way';

export const describe = (size: string, way: Way, samples: Sample[]): Figure[] =>
  columns.map(({ measure, unit, of }) => ({
    measure,
    subject: `${size}: ${way.name}`,
    unit,
    samples: samples.map(of),
  }));

export function compare(size: string, ours: Sample[], theirs: Sample[]): Figure[] {
  return comparisons.map(({ measure, unit, column: { of }, by, most }) => {
    const samples = byRound(ours, theirs).map(([our, their]) => by(of(our), of(their)));
    const target = most ? { text: `at most ${most} ${unit}`, isMet: median(samples) <= most } : undefined;
    return { measure, subject: size, unit, samples, target };
  });
}

export const tabulate = (figures: Figure[]): string =>
  pivotAndCompare(
    corner,
    comparisons.map(({ measure }) => measure),
    figures,
  );

export function summarize(figures: Figure[]): Summary {
  const only = (...chosen: Column[]): Figure[] =>
    figures.filter((figure) => chosen.some(({ measure }) => measure === figure.measure));
  return {
    table: pivot(corner, only(memory, cpu, connections, sync, p50, p99)),
    plot: plotGrid(only(memory, cpu, sync, p50)),
  };
}
