import type { Fault, TrafficRules } from '../../config/traffic.ts';
import type { Clock } from '../../lib/async/clock.ts';
import { breakerOpen, throttled } from '../../lib/kube/errors.ts';
import type { Log } from '../../lib/log.ts';
import { breakers, buckets, type Limiter } from './limiters.ts';
import { countKey, matches, type Subject } from './match.ts';

export interface TrafficOptions {
  clock: Clock;
  log: Log;
  /** Called for each request that a rule has refused, delayed or failed. */
  onHit?: (type: 'limit' | 'breaker' | 'fault', rule: string) => void;
}

/** The traffic rules in force, and their counts. */
export class Traffic {
  readonly #options: TrafficOptions;
  #limiters: readonly Limiter[] = [];
  #faults: readonly Fault[] = [];

  constructor(rules: TrafficRules, options: TrafficOptions) {
    this.#options = options;
    this.apply(rules);
  }

  get isEmpty(): boolean {
    return this.#limiters.length === 0 && this.#faults.length === 0;
  }

  /** A rule that is unchanged keeps its counts, and so an open breaker stays open. */
  apply(rules: TrafficRules): void {
    const known = new Map(this.#limiters.map((limiter) => [JSON.stringify(limiter.rule), limiter]));
    const tripped = (rule: string) => (count: string) =>
      this.#options.log.warn({ rule, count }, 'a breaker has tripped');
    this.#limiters = [
      ...rules.breakers.map((rule) => known.get(JSON.stringify(rule)) ?? breakers(rule, tripped(rule.name))),
      ...rules.limits.map((rule) => known.get(JSON.stringify(rule)) ?? buckets(rule)),
    ];
    this.#faults = rules.faults;
  }

  /** Counts the request or throws a 429. Returns the fault that it is to get, if any. */
  admit(subject: Subject): Fault | undefined {
    const { clock, onHit } = this.#options;
    const now = clock.now();
    const counts = this.#limiters
      .filter(({ rule }) => matches(rule.match, subject))
      .map((limiter) => ({ limiter, key: countKey(limiter.rule.per, subject) }));
    for (const { limiter, key } of counts) {
      const waitMs = limiter.waitMs(key, now);
      if (waitMs <= 0) continue;
      const { rule } = limiter;
      onHit?.('requests' in rule ? 'breaker' : 'limit', rule.name);
      throw 'requests' in rule ? breakerOpen(rule.name, waitMs) : throttled(rule.name, waitMs);
    }
    for (const { limiter, key } of counts) limiter.count(key, now);

    const fault = this.#faults.find(({ match, percent }) => matches(match, subject) && Math.random() * 100 < percent);
    if (fault) onHit?.('fault', fault.name);
    return fault;
  }
}
