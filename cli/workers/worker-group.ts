/** Gathers every worker's metrics, by way of the primary. */
import { Lifetime, systemClock, within } from '../../lib/async/clock.ts';
import { LiveValue } from '../../lib/async/live.ts';
import { unavailable } from '../../lib/kube/errors.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { Sample, Sampler, WorkerGroup } from '../../server/metrics/metrics.ts';
import type { Answer, Ask, Start, ToWorker } from './messages.ts';

/** Longer than a first probe of the members, and shorter than Prometheus' default timeout. */
const patienceMs = 8000;

export function workerGroupOf({ index, settings }: Start, send: (message: Ask | Answer) => void): WorkerGroup {
  const open = new Map<number, LiveValue<Answer[]>>();
  let scrapes = 0;

  async function answer(ask: Ask, sampler: Sampler): Promise<void> {
    const sampling = new Lifetime().endAfter(systemClock, patienceMs).run(sampler);
    const outcome = await sampling.catch((error: unknown) => ({ failure: messageOf(error).replace(/\.$/, '') }));
    send({ type: 'answer', ask, index, outcome });
  }

  return {
    offer(sampler) {
      process.on('message', (message: ToWorker) => {
        if (message.type === 'ask') void answer(message, sampler);
        if (message.type !== 'answer') return;
        const answers = open.get(message.ask.scrape);
        answers?.set([...answers.value, message]);
      });
    },

    async gather(signal) {
      const scrape = scrapes++;
      const answers = new LiveValue<Answer[]>([]);
      open.set(scrape, answers);
      send({ type: 'ask', asker: index, scrape });
      const isComplete = await within(
        systemClock,
        patienceMs,
        answers,
        (all) => all.length === settings.workers,
        signal,
      );
      open.delete(scrape);
      if (!isComplete) throw unavailable('A worker', 'it is starting, busy or stopping');
      // A sum of fractions depends on their order, and the least fall in a counter reads as a restart.
      return answers.value.sort((a, b) => a.index - b.index).map(sampleOf);
    },
  };
}

function sampleOf({ outcome }: Answer): Sample {
  if ('failure' in outcome) throw unavailable("A worker's share of the metrics", outcome.failure);
  return outcome;
}
