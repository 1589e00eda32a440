/** The two metrics that every request moves, as plain numbers. prom-client would check and hash the labels each time. */
import { Counter, type Metric, type Registry } from 'prom-client';

type Labels = Record<'endpoint' | 'view' | 'verb', string>;

interface Durations {
  labels: Labels;
  /** As in Prometheus, each counts all that took no longer than its bound. */
  buckets: { bound: number; count: number }[];
  sum: number;
  count: number;
}

interface Tally {
  code: number;
  count: number;
  /** Shared by the tallies that differ only in their code. */
  durations: Durations;
}

const bounds = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];
const histogram = {
  name: 'wildgate_request_duration_seconds',
  help: 'The time until an answer began.',
  type: 'histogram',
  aggregator: 'sum',
};

export class RequestTallies {
  readonly #tallies = new Map<string, Tally>();
  readonly #durations = new Map<string, Durations>();

  constructor(registry: Registry) {
    this.#registerCounter(registry);
    this.#registerHistogram(registry);
  }

  add(endpoint: string, view: string, verb: string, code: number, seconds: number): void {
    const key = `${endpoint} ${view} ${verb} ${code}`;
    let tally = this.#tallies.get(key);
    if (!tally)
      this.#tallies.set(key, (tally = { code, count: 0, durations: this.#durationsOf(endpoint, view, verb) }));
    const { durations } = tally;
    tally.count++;
    durations.count++;
    durations.sum += seconds;
    for (const bucket of durations.buckets) if (seconds <= bucket.bound) bucket.count++;
  }

  #registerCounter(registry: Registry): void {
    const counter: Counter = new Counter({
      name: 'wildgate_requests_total',
      help: 'Requests, by how they were answered.',
      labelNames: ['endpoint', 'view', 'verb', 'code'],
      registers: [registry],
      collect: () => {
        counter.reset();
        for (const { durations, code, count } of this.#tallies.values())
          counter.inc({ ...durations.labels, code }, count);
      },
    });
  }

  /** A Histogram takes only single observations, but a registry asks no more of a metric than `get`. */
  #registerHistogram(registry: Registry): void {
    const get = (): object => ({ ...histogram, values: [...this.#durations.values()].flatMap(seriesOf) });
    registry.registerMetric({ ...histogram, get } as unknown as Metric);
  }

  #durationsOf(endpoint: string, view: string, verb: string): Durations {
    const key = `${endpoint} ${view} ${verb}`;
    const durations = this.#durations.get(key) ?? {
      labels: { endpoint, view, verb },
      buckets: bounds.map((bound) => ({ bound, count: 0 })),
      sum: 0,
      count: 0,
    };
    this.#durations.set(key, durations);
    return durations;
  }
}

function seriesOf({ labels, buckets, sum, count }: Durations): object[] {
  const series = (suffix: string, value: number, le?: number | string): object => ({
    metricName: `${histogram.name}_${suffix}`,
    labels: le === undefined ? labels : { le, ...labels },
    value,
  });
  return [
    ...buckets.map((bucket) => series('bucket', bucket.count, bucket.bound)),
    series('bucket', count, '+Inf'),
    series('sum', sum),
    series('count', count),
  ];
}
