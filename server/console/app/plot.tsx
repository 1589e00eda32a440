import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import UPlot from 'uplot';
import type { Traffic } from '../data/shapes.ts';
import { clockTime, counted, number } from './format.ts';
import { Section } from './parts.tsx';

interface Series {
  name: string;
  /** The name of a custom property in the style sheet, and of the class that shows it. */
  colour: string;
  counts: number[];
}

const height = 170;

const sum = (counts: readonly number[]): number => counts.reduce((a, b) => a + b, 0);

/** A caller has the same colour in both plots. */
const seriesOf = ({ callers }: Traffic, measure: 'requests' | 'events'): Series[] =>
  callers.map((caller, index) => ({ name: caller.name, colour: `series-${index}`, counts: caller[measure] }));

export function RequestPlot({ traffic }: { traffic: Traffic }): VNode {
  const series = seriesOf(traffic, 'requests');
  const total = sum(series.flatMap(({ counts }) => counts));
  return (
    <Section
      title="Requests"
      note={`${counted(total, 'request')} in the last 2 minutes, ${number(sum(traffic.refused))} refused or failed.`}
    >
      <Plot
        unit="requests / s"
        firstSecond={traffic.firstSecond}
        series={[...series, { name: 'Refused or failed', colour: 'series-refused', counts: traffic.refused }]}
      />
    </Section>
  );
}

export function EventPlot({ traffic }: { traffic: Traffic }): VNode {
  const series = seriesOf(traffic, 'events');
  const total = sum(series.flatMap(({ counts }) => counts));
  return (
    <Section title="Watch events" note={`${counted(total, 'event')} sent in the last 2 minutes.`}>
      <Plot unit="events / s" firstSecond={traffic.firstSecond} series={series} />
    </Section>
  );
}

function Plot({ unit, firstSecond, series: all }: { unit: string; firstSecond: number; series: Series[] }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | undefined>(undefined);
  const [pointedAt, setPointedAt] = useState<number | undefined>(undefined);
  const isDark = useDarkScheme();
  const series = all.filter(({ counts }) => counts.some(Boolean));
  const seconds = Array.from({ length: all[0]?.counts.length ?? 120 }, (_, index) => firstSecond + index);
  // Without a series there would be no scale, and so no axis.
  const data: UPlot.AlignedData = [seconds, seconds.map(() => 0), ...series.map(({ counts }) => counts)];

  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return undefined;
    const options = optionsFor(unit, series, setPointedAt);
    const created = new UPlot({ ...options, width: element.clientWidth, height }, data, element);
    const resizing = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height }));
    resizing.observe(element);
    plot.current = created;
    return () => {
      resizing.disconnect();
      created.destroy();
    };
  }, [series.map(({ colour }) => colour).join(), isDark]);
  useLayoutEffect(() => plot.current?.setData(data), [all]);

  const peak = Math.max(0, ...series.flatMap(({ counts }) => counts));
  return (
    <>
      <div
        class="plot"
        ref={frame}
        role="img"
        aria-label={`A plot of ${unit} by caller over time. The peak is ${peak}.`}
      />
      <ul class="legend">
        {series.map(({ name, colour, counts }) => (
          <li key={name}>
            <span class={`swatch ${colour}`} /> {name}{' '}
            <b>{pointedAt === undefined ? number(sum(counts)) : `${number(counts[pointedAt] ?? 0)}/s`}</b>
          </li>
        ))}
      </ul>
    </>
  );
}

function optionsFor(
  unit: string,
  series: readonly Series[],
  onPoint: (index: number | undefined) => void,
): Omit<UPlot.Options, 'width' | 'height'> {
  const style = getComputedStyle(document.documentElement);
  const colourOf = (name: string): string => style.getPropertyValue(`--${name}`).trim();
  const font = `12px ${style.fontFamily}`;
  const lines = { stroke: colourOf('line'), width: 1 };
  const axis = { stroke: colourOf('quiet'), font, labelFont: font, grid: lines, ticks: { ...lines, size: 4 } };
  return {
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    padding: [8, 28, 0, 0],
    scales: { y: { range: (_plot, _min, max) => [0, Math.max(4, Math.ceil(max * 1.1))] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        values: (_plot, ticks) => ticks.map((second) => clockTime(second * 1000).slice(-8)),
      },
      { ...axis, size: 44, label: unit, labelSize: 16, incrs: wholeSteps },
    ],
    series: [
      {},
      { points: { show: false } },
      ...series.map(({ colour }) => ({
        stroke: colourOf(colour),
        fill: `${colourOf(colour)}22`,
        width: 1.5,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}

const wholeSteps = [1, 10, 100, 1000, 10_000, 100_000].flatMap((power) => [power, 2 * power, 5 * power]);

/** A canvas does not follow the style sheet, so it is drawn anew when the scheme changes. */
function useDarkScheme(): boolean {
  const [query] = useState(() => matchMedia('(prefers-color-scheme: dark)'));
  const [isDark, setDark] = useState(query.matches);
  useEffect(() => {
    const follow = (): void => setDark(query.matches);
    query.addEventListener('change', follow);
    return () => query.removeEventListener('change', follow);
  }, []);
  return isDark;
}
