/** Gathers every worker's metrics, by way of the primary. */
import { randomUUID } from 'node:crypto';
import { Lifetime, systemClock, within } from '../../lib/async/clock.ts';
import { LiveValue } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { messageOf } from '../../lib/kube/status.ts';
import { type Sample, type Sampler, type WorkerGroup, withInherited } from '../../server/metrics/metrics.ts';
import type { MetricsRequest, MetricsResponse, Start, ToWorker } from './messages.ts';

/**
 * How long to wait for metrics: longer than a first probe of the members, and shorter than Prometheus' default timeout.
 */
const timeoutMs = 8000;

export function workerGroupOf(
  { index, inherited, settings }: Start,
  send: (message: MetricsRequest | MetricsResponse) => void,
): WorkerGroup {
  const pendingScrapes = new Map<string, LiveValue<MetricsResponse[]>>();

  async function respond({ scrape }: MetricsRequest, sampler: Sampler): Promise<void> {
    const sampling = new Lifetime().endAfter(systemClock, timeoutMs).run(sampler);
    const outcome = await sampling
      .then((sample) => withInherited(sample, inherited))
      .catch((error: unknown) => ({ failure: messageOf(error).replace(/\.$/, '') }));
    send({ type: 'metrics-response', scrape, index, outcome });
  }

  return {
    setSampler(sampler) {
      process.on('message', (message: ToWorker) => {
        if (message.type === 'metrics-request') void respond(message, sampler);
        if (message.type !== 'metrics-response') return;
        const responses = pendingScrapes.get(message.scrape);
        responses?.set([...responses.value, message]);
      });
    },

    async collect(signal) {
      const scrape = randomUUID();
      const responses = new LiveValue<MetricsResponse[]>([]);
      pendingScrapes.set(scrape, responses);
      send({ type: 'metrics-request', scrape });
      const isComplete = await within(
        systemClock,
        timeoutMs,
        responses,
        (all) => all.length === settings.workers,
        signal,
      );
      pendingScrapes.delete(scrape);
      if (!isComplete) throw unavailable('A worker', 'it is busy or stopping');
      // Sorted, because a floating-point sum depends on its order, and Prometheus reads any drop in a counter as a
      // restart.
      return responses.value.sort((a, b) => a.index - b.index).map(sampleOf);
    },
  };
}

function sampleOf({ outcome }: MetricsResponse): Sample {
  if ('failure' in outcome) throw unavailable("A worker's share of the metrics", outcome.failure);
  return outcome;
}
