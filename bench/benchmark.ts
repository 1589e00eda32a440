import type { Binaries } from '../cli/playground/binaries.ts';

/** One quantity of one subject, as it was sampled. */
export interface Figure {
  /** What was measured, such as `CPU per GET`. Figures of one measure are compared, and plotted together. */
  measure: string;
  /** Of what, and at which size. */
  subject: string;
  unit: string;
  samples: number[];
  /** The version of Node that ran the gateway, if the run had several. */
  node?: string;
  target?: { text: string; isMet: boolean };
}

/** What a benchmark is lent. */
export interface Bench {
  /** An empty folder of its own. */
  dir: string;
  binaries: Binaries;
  /** The Node that runs the gateway. */
  node: string;
  /** Small sizes and short times, which show that the benchmark works and measure nothing. */
  trial: boolean;
  /** The `wildgate` programs of other builds, for `compare`. */
  against: readonly string[];
  /** Runs `stop` when the benchmark ends, the last one given first. */
  defer(stop: () => unknown): void;
  progress(line: string): void;
}

/** What the README shows of one Node's figures: a Markdown table, and a plot in SVG. */
export interface Summary {
  table: string;
  plot: string;
}

export interface Benchmark {
  /** Picks it on the command line. */
  name: string;
  title: string;
  /** What stands behind the gateway: real servers or a scripted one. */
  upstream: string;
  /** Throws if an answer is wrong or missing: a figure counts only work that was done. */
  run(bench: Bench): Promise<Figure[]>;
  /** Lays the figures out as Markdown, if a row for each would be too long. */
  tabulate?(this: void, figures: Figure[]): string;
  summarize?(this: void, figures: Figure[]): Summary;
  /** Measures the same work on this build and on others, if the benchmark can. */
  compare?(this: void, bench: Bench): Promise<Figure[]>;
}
