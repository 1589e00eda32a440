/** The metrics that other parts count for themselves, and that are only read at a scrape. */
import { Counter, Gauge, Registry } from 'prom-client';
import type { Budget } from '../../upstream/budget.ts';
import type { FailureReason } from '../../upstream/health.ts';
import type { WatchCacheStats } from '../../workspaces/sources/cache/watch-cache.ts';

export interface Stats {
  failures: ReadonlyMap<FailureReason, number>;
  budget: Budget['stats'];
  /** Missing while recording or replaying. */
  watchCache: WatchCacheStats | undefined;
}

export function registryOf({ failures, budget, watchCache }: Stats): Registry {
  const registers = [new Registry()] as [Registry];
  const gauge = (name: string, help: string, value = 0): void =>
    new Gauge({ name: `wildgate_${name}`, help, registers }).set(value);
  const counter = (name: string, help: string, value = 0): void =>
    new Counter({ name: `wildgate_${name}_total`, help, registers }).inc(value);

  const failed = new Counter({
    name: 'wildgate_upstream_failures_total',
    help: 'Times that an upstream went from healthy to failing.',
    labelNames: ['reason'],
    registers,
  });
  for (const [reason, count] of failures) failed.inc({ reason }, count);

  gauge('budget_bytes', 'Memory taken for answers that are read from upstreams and not yet sent.', budget.bytes);
  gauge('budget_max_bytes', 'The setting budgetBytes.', budget.maxBytes);
  gauge('budget_waiting_reads', 'Reads that wait for room in the budget.', budget.waiting);
  counter('budget_refusals', 'Reads that the budget refused with 429.', budget.refusals);

  gauge('watch_cache_bytes', 'Memory taken by the watch cache.', watchCache?.bytes);
  gauge('watch_cache_max_bytes', 'The setting watchCacheBytes.', watchCache?.maxBytes);
  gauge('watch_cache_collections', 'Collections in the watch cache.', watchCache?.collections);
  gauge('watch_cache_objects', 'Objects in the watch cache.', watchCache?.objects);
  gauge(
    'watch_cache_readers',
    "Clients' watches that read the watch cache, once for each source.",
    watchCache?.readers,
  );
  counter('watch_cache_evictions', 'Collections dropped from the watch cache for room.', watchCache?.evictions);
  counter('watch_cache_relists', 'Times that the watch cache listed a collection again.', watchCache?.relists);
  counter(
    'watch_cache_last_known_lists',
    'Lists of a source that was down, answered with its last-known objects.',
    watchCache?.lastKnownLists,
  );
  return registers[0];
}
