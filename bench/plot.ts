/** Figures as SVG bar charts. */
import type { Figure } from './benchmark.ts';
import { distinct } from './pivot.ts';
import { median } from './samples.ts';
import { formatMedian } from './table.ts';

const margin = 16;
const rowHeight = 24;
const barHeight = 16;
const barsWidth = 380;
const cellWidth = 96;
const valueWidth = 72;
/** A generous average, since the viewer picks the font. */
const characterWidth = 7.6;
const colours = { ink: '#1f2328', faint: '#59636e', held: '#4c9be8', peer: '#c4cbd3' };

const escaped = (text: string): string => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

const label = (x: number, y: number, text: string, attributes = ''): string =>
  `<text x="${x}" y="${y + 4}"${attributes && ` ${attributes}`}>${escaped(text)}</text>`;

/** A panel for each of the first two measures. Figures with a target are coloured, and their peers are grey. */
export function plot(figures: Figure[]): string {
  const measures = distinct(figures.map(({ measure }) => measure)).slice(0, 2);
  const panels = measures.map((measure) => figures.filter((figure) => figure.measure === measure));
  const left = margin + 8 + Math.ceil(characterWidth * Math.max(...panels.flat().map(({ subject }) => subject.length)));

  const shapes: string[] = [];
  let y = margin + rowHeight / 2;
  for (const rows of panels) {
    shapes.push(...panel(rows, left, y));
    y += (rows.length + 1.5) * rowHeight;
  }
  const legend = 'Bars are medians, and whiskers span all samples. Shorter is better.';
  return svg(measures.join('; '), { width: left + barsWidth + valueWidth + margin, y }, shapes, legend);
}

/** Frames the shapes, and puts the legend at `y`. */
function svg(title: string, { width, y }: { width: number; y: number }, shapes: string[], legend: string): string {
  const height = y + margin;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${colours.ink}">`,
    `<title>${escaped(title)}</title>`,
    '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ...shapes,
    label(margin, y - 4, legend, `font-size="12" fill="${colours.faint}"`),
    '</svg>\n',
  ].join('\n');
}

function panel(figures: Figure[], left: number, top: number): string[] {
  // A difference, such as added latency, can fall below zero.
  const values = [0, ...figures.flatMap(({ samples }) => samples)];
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const x = (value: number): number => left + Math.round(((value - least) / (most - least || 1)) * barsWidth);

  const rows = figures.flatMap((figure, index) => {
    const { subject, samples, target } = figure;
    const y = top + (index + 1) * rowHeight;
    const [low, high] = [x(Math.min(...samples)), x(Math.max(...samples))];
    return [
      label(left - 8, y, subject, 'text-anchor="end"'),
      `<path d="M${x(0)} ${y}H${x(median(samples))}" stroke="${target ? colours.held : colours.peer}" stroke-width="${barHeight}"/>`,
      `<path d="M${low} ${y - 4}v8m0 -4H${high}m0 -4v8" fill="none" stroke="${colours.ink}"/>`,
      label(left + barsWidth + valueWidth, y, formatMedian(figure), 'text-anchor="end"'),
    ];
  });
  return [
    label(margin, top, figures[0]?.measure ?? '', 'font-size="14" font-weight="bold"'),
    ...rows,
    `<path d="M${x(0)} ${top + rowHeight / 2}v${figures.length * rowHeight}" stroke="${colours.faint}"/>`,
  ];
}

/**
 * A panel for each group and measure, where subjects are called `group: name`. The first subject of each group is
 * coloured.
 */
export function plotGrid(figures: Figure[]): string {
  const placed = figures.map((figure) => {
    const [group = '', name = ''] = figure.subject.split(': ');
    return { ...figure, group, name };
  });
  const measures = distinct(placed.map(({ measure }) => measure));
  const left = 2 * margin + 8 + Math.ceil(characterWidth * Math.max(...placed.map(({ name }) => name.length)));
  const x = (column: number): number => left + column * (cellWidth + valueWidth);

  const shapes: string[] = [];
  let y = margin + rowHeight / 2;
  for (const group of distinct(placed.map((figure) => figure.group))) {
    const inGroup = placed.filter((figure) => figure.group === group);
    const names = distinct(inGroup.map(({ name }) => name));
    shapes.push(
      label(margin, y, group, 'font-size="14" font-weight="bold"'),
      ...names.map((name, row) => label(margin, y + (row + 1) * rowHeight, name)),
      ...measures.flatMap((measure, column) =>
        cell(
          inGroup.filter((figure) => figure.measure === measure),
          x(column),
          y,
        ),
      ),
    );
    y += (names.length + 1.5) * rowHeight;
  }
  const legend = 'Bars are medians, and each panel has a scale of its own. Shorter is better.';
  return svg(measures.join('; '), { width: x(measures.length) + margin, y }, shapes, legend);
}

function cell(figures: Figure[], left: number, top: number): string[] {
  const most = Math.max(...figures.map(({ samples }) => median(samples)));
  const bars = figures.flatMap((figure, row) => {
    const y = top + (row + 1) * rowHeight;
    const length = Math.ceil((median(figure.samples) / (most || 1)) * cellWidth);
    return [
      `<path d="M${left} ${y}h${length}" stroke="${row === 0 ? colours.held : colours.peer}" stroke-width="${barHeight}"/>`,
      label(left + length + 4, y, formatMedian(figure)),
    ];
  });
  return [label(left, top, figures[0]?.measure ?? '', `fill="${colours.faint}"`), ...bars];
}
