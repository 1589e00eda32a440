import { AggregatorRegistry, Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Readiness } from '../upstream/health.ts';
import type { StatusError } from '../lib/kube/status.ts';
import { type Endpoint, formatEndpoint } from '../lib/kube/url.ts';
import type { Observer } from '../routes/request-context.ts';
import type { RequestTrail } from './stages/audit.ts';
import type { OpenStream } from './open-streams.ts';
import { RequestTallies } from './request-tallies.ts';

export interface MemberCounts {
  endpoint: Endpoint;
  ready: Partial<Record<Readiness['status'], number>>;
}

/** What is read at the moment of a scrape. */
export interface Gauges {
  streams: Iterable<OpenStream>;
  virtualWorkspaces: readonly MemberCounts[];
}

/** One worker's share of a scrape, as JSON. */
export interface Sample {
  metrics: object[];
  virtualWorkspaces: readonly MemberCounts[];
}

export type Sampler = (signal: AbortSignal) => Promise<Sample>;

/** The workers that share a port, this one included. */
export interface WorkerGroup {
  /** Says how this worker takes its sample. */
  offer(sampler: Sampler): void;
  /** A sample from each, always in the same order. Rejects rather than leave one out. */
  gather(signal: AbortSignal): Promise<Sample[]>;
}

interface Page {
  contentType: string;
  text: string;
}

let processMetrics: Registry | undefined;

/** No label holds anything that a caller or a tenant chooses, so the number of series is bounded. */
export class Metrics implements Observer {
  readonly workerGroup: WorkerGroup | undefined;
  readonly #registry = new Registry();
  readonly #requests = new RequestTallies(this.#registry);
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
  readonly #streams = new Gauge({
    name: 'wildgate_open_streams',
    help: 'Open watches, and logs and tunnels.',
    labelNames: ['endpoint', 'type'],
    registers: [this.#registry],
  });

  constructor(workerGroup?: WorkerGroup) {
    this.workerGroup = workerGroup;
  }

  answered({ address, operation }: RequestTrail, code: number, ms: number, refusal?: StatusError): void {
    const verb = operation?.type === 'resource' ? operation.request.verb : (operation?.type ?? 'none');
    this.#requests.add(address?.endpoint.type ?? 'none', address?.view?.type ?? 'none', verb, code, ms / 1000);
    if (code === 401 || code === 403) this.#denials.inc({ reason: code === 401 ? 'unauthenticated' : 'forbidden' });
    if (refusal?.code === 410) this.expired(refusal);
  }

  expired({ cause }: StatusError): void {
    this.#expired.inc({ cause: typeof cause === 'string' ? cause : 'upstream' });
  }

  sourceFailed(): void {
    this.#sourceFailures.inc();
  }

  ruleHit(type: string, rule: string): void {
    this.#ruleHits.inc({ type, rule });
  }

  render({ streams, virtualWorkspaces }: Gauges): Promise<Page> {
    return pageOf(this.#additive(streams), virtualWorkspaces);
  }

  async sample({ streams, virtualWorkspaces }: Gauges): Promise<Sample> {
    return { metrics: await this.#additive(streams).getMetricsAsJSON(), virtualWorkspaces };
  }

  /** All but the members, which several workers have in common. */
  #additive(streams: Iterable<OpenStream>): Registry {
    this.#streams.reset();
    for (const { endpoint, request } of streams)
      this.#streams.inc({ endpoint: endpoint.type, type: request.verb === 'watch' ? 'watch' : 'tunnel' });
    // These hook into the runtime for good, so they start with the first scrape and are shared.
    if (!processMetrics) {
      processMetrics = new Registry();
      collectDefaultMetrics({ register: processMetrics });
    }
    return Registry.merge([this.#registry, processMetrics]);
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `wildgate_${name}_total`, help, labelNames, registers: [this.#registry] });
  }
}

/** A virtual workspace that several workers follow counts once. */
export function renderSum(samples: readonly Sample[]): Promise<Page> {
  const followed = samples.flatMap(({ virtualWorkspaces }) => virtualWorkspaces);
  const distinct = new Map(followed.map((counts) => [formatEndpoint(counts.endpoint), counts]));
  return pageOf(AggregatorRegistry.aggregate(samples.map(({ metrics }) => metrics)), distinct.values());
}

async function pageOf(registry: Registry, virtualWorkspaces: Iterable<MemberCounts>): Promise<Page> {
  const members = new Gauge({
    name: 'wildgate_members',
    help: "Members of the virtual workspaces in use, by their source's readiness.",
    labelNames: ['endpoint', 'ready'],
    registers: [registry],
  });
  for (const { endpoint, ready } of virtualWorkspaces) {
    for (const [status, count] of Object.entries(ready)) members.inc({ endpoint: endpoint.type, ready: status }, count);
  }
  return { contentType: registry.contentType, text: await registry.metrics() };
}
