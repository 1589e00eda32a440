/** Collects the metrics of this gateway, or of all its workers. */
import type { Caller } from '../../auth/caller.ts';
import { Lifetime } from '../../lib/async/clock.ts';
import type { MetricsPage } from '../../routes/metrics.ts';
import { overviewsFor } from '../overview.ts';
import type { Services } from '../services.ts';
import { type Gauges, type MemberCounts, renderSum } from './metrics.ts';

export async function scrape(services: Services, signal: AbortSignal): Promise<MetricsPage> {
  const { metrics, stopping } = services;
  const { workerGroup } = metrics;
  if (!workerGroup) return metrics.render(await gaugesOf(services, signal));
  return renderSum(await new Lifetime(signal).endWith(stopping).run((waiting) => workerGroup.collect(waiting)));
}

/** Sees every virtual workspace and member. */
const scraper: Caller = {
  user: { name: 'wildgate:metrics', groups: [] },
  rights: { of: 'gateway' },
  scope: { path: '/' },
};

export async function gaugesOf(services: Services, signal: AbortSignal): Promise<Gauges> {
  const virtualWorkspaces = (await overviewsFor(services, scraper, signal)).map(({ virtualWorkspace, members }) => {
    const ready: MemberCounts['ready'] = { Unknown: virtualWorkspace.unsynced().length };
    const reasons: MemberCounts['reasons'] = {};
    for (const member of members) {
      const [{ status, reason }] = member.status.conditions;
      ready[status] = (ready[status] ?? 0) + 1;
      reasons[reason] = (reasons[reason] ?? 0) + 1;
    }
    return { endpoint: virtualWorkspace.endpoint, ready, reasons };
  });
  const { openStreams, health, budget, watchCache } = services;
  const stats = { failures: health.failures, budget: budget.stats, watchCache: watchCache?.stats };
  return { streams: openStreams.list(), stats, virtualWorkspaces };
}
