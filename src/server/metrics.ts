import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { MemberObject } from '../kube/member.ts';
import type { StatusError } from '../kube/status.ts';
import type { Endpoint } from '../kube/url.ts';
import type { Observer } from '../routes/call.ts';
import type { Trail } from './audit.ts';
import type { OpenStream } from './open-streams.ts';
import { RequestTallies } from './request-tallies.ts';

/** What is read at the moment of a scrape. */
export interface Gauges {
  streams: Iterable<OpenStream>;
  virtualWorkspaces: readonly { endpoint: Endpoint; members: readonly MemberObject[]; unheard: number }[];
}

let processMetrics: Registry | undefined;

/** No label holds anything that a caller or a tenant chooses, so the number of series is bounded. */
export class Metrics implements Observer {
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
  readonly #streams = this.#gauge('open_streams', 'Open watches, and logs and tunnels.', ['endpoint', 'type']);
  readonly #members = this.#gauge('members', "Members of the virtual workspaces in use, by their source's readiness.", [
    'endpoint',
    'ready',
  ]);

  answered({ address, operation }: Trail, code: number, ms: number, refusal?: StatusError): void {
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

  async render({ streams, virtualWorkspaces }: Gauges): Promise<{ contentType: string; text: string }> {
    this.#streams.reset();
    for (const { endpoint, request } of streams)
      this.#streams.inc({ endpoint: endpoint.type, type: request.verb === 'watch' ? 'watch' : 'tunnel' });
    this.#members.reset();
    for (const { endpoint, members, unheard } of virtualWorkspaces) {
      for (const { status } of members)
        this.#members.inc({ endpoint: endpoint.type, ready: status.conditions[0].status });
      this.#members.inc({ endpoint: endpoint.type, ready: 'Unknown' }, unheard);
    }
    // These hook into the runtime for good, so they start with the first scrape and are shared.
    if (!processMetrics) {
      processMetrics = new Registry();
      collectDefaultMetrics({ register: processMetrics });
    }
    return {
      contentType: this.#registry.contentType,
      text: await Registry.merge([this.#registry, processMetrics]).metrics(),
    };
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `wildgate_${name}_total`, help, labelNames, registers: [this.#registry] });
  }

  #gauge(name: string, help: string, labelNames: string[]): Gauge {
    return new Gauge({ name: `wildgate_${name}`, help, labelNames, registers: [this.#registry] });
  }
}
