/** Figures as Markdown. */
import type { Benchmark, Figure } from './benchmark.ts';
import { median } from './samples.ts';

/** Three significant digits, but a whole number keeps all of its own. */
export const formatNumber = (value: number): string =>
  value.toLocaleString('en', Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export const formatMedian = ({ samples, unit }: Figure): string => `${formatNumber(median(samples))} ${unit}`.trim();

const formatSpread = ({ samples }: Figure): string =>
  samples.length > 1 ? `${formatNumber(Math.min(...samples))} to ${formatNumber(Math.max(...samples))}` : '';

/** Its columns line up, so that it reads in a terminal too. */
export function table(head: string[], body: string[][]): string {
  const rows = [head, ...body].map((cells) => cells.map((cell) => cell.replaceAll('|', '\\|')));
  const widths = head.map((_, column) => Math.max(3, ...rows.map((cells) => cells[column]?.length ?? 0)));
  return rows
    .toSpliced(
      1,
      0,
      widths.map((width) => '-'.repeat(width)),
    )
    .map((cells) => `| ${widths.map((width, column) => (cells[column] ?? '').padEnd(width)).join(' | ')} |`)
    .join('\n');
}

export function rowForEach(figures: Figure[]): string {
  const hasTargets = figures.some(({ target }) => target);
  const hasNodes = figures.some(({ node }) => node);
  const head = ['Measure', 'Subject', ...(hasNodes ? ['Node'] : []), 'Median', 'Spread', 'Samples'];
  if (hasTargets) head.push('Target', 'Result');
  const body = figures.map((figure) => {
    const { measure, subject, node, samples, target } = figure;
    const verdict = target ? [target.text, target.isMet ? 'met' : '**missed**'] : [];
    const names = node ? [measure, subject, node] : [measure, subject];
    return [...names, formatMedian(figure), formatSpread(figure), String(samples.length), ...verdict];
  });
  return table(head, body);
}

export function section(benchmark: Omit<Benchmark, 'run'>, figures: Figure[]): string {
  const { name, title, upstream, tabulate = rowForEach } = benchmark;
  return `**${title}** (\`npm run bench -- ${name}\`). Upstream: ${upstream}.\n\n${tabulate(figures)}`;
}
