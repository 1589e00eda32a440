import { AggregatorRegistry, Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { StatusError } from '../../lib/kube/status.ts';
import type { MetricsPage } from '../../routes/metrics.ts';
import type { RequestContext } from '../../routes/request-context.ts';
import type { ReviewMetrics, WatchMetrics } from '../../routes/services.ts';
import { failureReasons } from '../../upstream/health.ts';
import { entryReasons, type MemberReadiness } from '../../workspaces/members-api/member-kind.ts';
import { endpointKey } from '../../workspaces/virtual/address.ts';
import type { Endpoint } from '../../workspaces/virtual/definitions.ts';
import type { OpenStream } from '../open-streams.ts';
import { registryOf, type Stats } from './stats.ts';

export interface MemberCounts {
  endpoint: Endpoint;
  ready: Partial<Record<MemberReadiness['status'], number>>;
  reasons: Partial<Record<MemberReadiness['reason'], number>>;
}

/** What is read at the moment of a scrape. */
export interface Gauges {
  streams: Iterable<OpenStream>;
  stats?: Stats;
  virtualWorkspaces: readonly MemberCounts[];
}

/** One worker's share of a scrape, as JSON. */
export interface Sample {
  metrics: { type: unknown }[];
  virtualWorkspaces: readonly MemberCounts[];
}

export type Sampler = (signal: AbortSignal) => Promise<Sample>;

/** The workers that share a port, this one included. */
export interface WorkerGroup {
  /** Sets the function that takes this worker's sample. */
  setSampler(sampler: Sampler): void;
  /** A sample from each, always in the same order. Rejects rather than leave one out. */
  collect(signal: AbortSignal): Promise<Sample[]>;
}

const mostUncounted = 128;

let processMetrics: Registry | undefined;

/** No label holds anything that a caller or a tenant chooses, so the number of series is bounded. */
export class Metrics implements WatchMetrics, ReviewMetrics {
  readonly workerGroup: WorkerGroup | undefined;
  readonly #registry = new Registry();
  /** Answers are counted many at a time, which takes less CPU, and before each scrape. */
  readonly #uncounted: { endpoint: string; view: string; verb: string; code: number; ms: number }[] = [];
  readonly #requests = this.#counter('requests', 'Requests, by how they were answered.', [
    'endpoint',
    'view',
    'verb',
    'code',
  ]);
  readonly #durations = new Histogram({
    name: 'wildgate_request_duration_seconds',
    help: 'The time until an answer began.',
    labelNames: ['endpoint', 'view', 'verb'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
    registers: [this.#registry],
  });
  readonly #denials = this.#counter('denials', 'Requests refused for want of credentials or of rights.', ['reason']);
  readonly #expired = this.#counter('expired', 'Lists and watches that ended with 410.', ['cause']);
  readonly #ruleHits = this.#counter('traffic_rule_hits', 'Requests that a traffic rule refused, delayed or failed.', [
    'type',
    'rule',
  ]);
  readonly #sourceFailures = this.#counter(
    'source_failures',
    'Failed tries of an upstream that an open watch rode out.',
    [],
  );
  readonly #reviews = this.#counter('webhook_reviews', 'Reviews sent to the webhook relay.', ['type', 'outcome']);
  readonly #reviewDurations = new Histogram({
    name: 'wildgate_webhook_review_duration_seconds',
    help: "The time until a review was answered, the webhook's own included.",
    labelNames: ['type'],
    buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10, 30],
    registers: [this.#registry],
  });
  readonly #streams = new Gauge({
    name: 'wildgate_open_streams',
    help: 'Open watches, and logs and tunnels.',
    labelNames: ['endpoint', 'type'],
    registers: [this.#registry],
  });

  constructor(workerGroup?: WorkerGroup) {
    this.workerGroup = workerGroup;
  }

  answered({ address, operation }: Partial<RequestContext>, code: number, ms: number, refusal?: StatusError): void {
    const verb = operation?.type === 'resource' ? operation.request.verb : (operation?.type ?? 'none');
    const [endpoint, view] = [address?.endpoint.type ?? 'none', address?.view?.type ?? 'none'];
    if (this.#uncounted.push({ endpoint, view, verb, code, ms }) >= mostUncounted) this.#countAnswers();
    if (code === 401 || code === 403) this.#denials.inc({ reason: code === 401 ? 'unauthenticated' : 'forbidden' });
    if (refusal?.code === 410) this.expired(refusal);
  }

  #countAnswers(): void {
    for (const { endpoint, view, verb, code, ms } of this.#uncounted.splice(0)) {
      this.#requests.inc({ endpoint, view, verb, code });
      this.#durations.observe({ endpoint, view, verb }, ms / 1000);
    }
  }

  expired({ cause }: StatusError): void {
    this.#expired.inc({ cause: typeof cause === 'string' ? cause : 'upstream' });
  }

  sourceFailed(): void {
    this.#sourceFailures.inc();
  }

  reviewed(type: string, outcome: string, ms: number): void {
    this.#reviews.inc({ type, outcome });
    this.#reviewDurations.observe({ type }, ms / 1000);
  }

  ruleHit(type: string, rule: string): void {
    this.#ruleHits.inc({ type, rule });
  }

  render(gauges: Gauges): Promise<MetricsPage> {
    return pageOf(this.#additive(gauges), gauges.virtualWorkspaces);
  }

  async sample(gauges: Gauges): Promise<Sample> {
    return { metrics: await this.#additive(gauges).getMetricsAsJSON(), virtualWorkspaces: gauges.virtualWorkspaces };
  }

  /** The metrics that can be summed over workers. That is all but the members, which every worker counts. */
  #additive({ streams, stats }: Gauges): Registry {
    this.#countAnswers();
    this.#streams.reset();
    for (const { endpoint, request } of streams)
      this.#streams.inc({ endpoint: endpoint.type, type: request.verb === 'watch' ? 'watch' : 'tunnel' });
    // The process metrics cannot be unregistered, so they start with the first scrape and are shared.
    if (!processMetrics) {
      processMetrics = new Registry();
      collectDefaultMetrics({ register: processMetrics });
    }
    return Registry.merge([this.#registry, ...(stats ? [registryOf(stats)] : []), processMetrics]);
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `wildgate_${name}_total`, help, labelNames, registers: [this.#registry] });
  }
}

/** Adds the counters that a worker has inherited to its own. */
export async function withInherited(sample: Sample, inherited: Sample['metrics']): Promise<Sample> {
  if (inherited.length === 0) return sample;
  return { ...sample, metrics: await AggregatorRegistry.aggregate([inherited, sample.metrics]).getMetricsAsJSON() };
}

/** A virtual workspace that several workers follow counts once. */
export function renderSum(samples: readonly Sample[]): Promise<MetricsPage> {
  const followed = samples.flatMap(({ virtualWorkspaces }) => virtualWorkspaces);
  const distinct = new Map(followed.map((counts) => [endpointKey(counts.endpoint), counts]));
  return pageOf(AggregatorRegistry.aggregate(samples.map(({ metrics }) => metrics)), distinct.values());
}

async function pageOf(registry: Registry, virtualWorkspaces: Iterable<MemberCounts>): Promise<MetricsPage> {
  const members = new Gauge({
    name: 'wildgate_members',
    help: "Members of the virtual workspaces in use, by their source's readiness.",
    labelNames: ['endpoint', 'ready'],
    registers: [registry],
  });
  const unreadyMembers = new Gauge({
    name: 'wildgate_unready_members',
    help: 'Members of the virtual workspaces in use that are not ready, by the reason.',
    labelNames: ['endpoint', 'reason'],
    registers: [registry],
  });
  for (const { endpoint, ready, reasons } of virtualWorkspaces) {
    for (const reason of [...failureReasons, ...entryReasons])
      unreadyMembers.inc({ endpoint: endpoint.type, reason }, reasons[reason] ?? 0);
    for (const [status, count] of Object.entries(ready)) members.inc({ endpoint: endpoint.type, ready: status }, count);
  }
  return { contentType: registry.contentType, text: await registry.metrics() };
}
