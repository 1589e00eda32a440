/** Figures as a table with a row for each subject and a column for each measure. */
import type { Figure } from './benchmark.ts';
import { formatMedian, rowForEach, table } from './table.ts';

export const distinct = <T>(values: T[]): T[] => [...new Set(values)];

/** The cells hold medians. `corner` says what the subjects are. */
export function pivot(corner: string, figures: Figure[]): string {
  const measures = distinct(figures.map(({ measure }) => measure));
  const nodes = distinct(figures.map(({ node }) => node));
  const body = distinct(figures.map(({ subject }) => subject)).flatMap((subject) =>
    nodes.flatMap((node) => {
      const row = figures.filter((figure) => figure.subject === subject && figure.node === node);
      if (row.length === 0) return [];
      const cells = measures.map((measure) => row.find((figure) => figure.measure === measure));
      return [[subject, ...(node ? [node] : []), ...cells.map((cell) => (cell ? formatMedian(cell) : ''))]];
    }),
  );
  return table([corner, ...(nodes.some(Boolean) ? ['Node'] : []), ...measures], body);
}

/** Pivots the figures, but for the comparisons between subjects, which follow with their spreads and targets. */
export function pivotAndCompare(corner: string, comparisons: string[], figures: Figure[]): string {
  const isComparison = ({ measure }: Figure): boolean => comparisons.includes(measure);
  const measured = figures.filter((figure) => !isComparison(figure));
  return `${pivot(corner, measured)}\n\n${rowForEach(figures.filter(isComparison))}`;
}
