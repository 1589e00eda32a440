/** The primary's part in a scrape. */
import type { Worker } from 'node:cluster';
import { LRUCache } from 'lru-cache';
import type { Sample } from '../../server/metrics/metrics.ts';
import { type MetricsRequest, type MetricsResponse, sendTo } from './messages.ts';

/** The place of one worker, and of those that replace it. */
interface Slot {
  worker?: Worker;
  /** The counters and histograms of the last sample that was passed on. */
  counters: Sample['metrics'];
  /** The requesters that wait for this worker, by scrape. Only one that hangs lets them pile up. */
  waiting: LRUCache<string, Worker>;
}

/**
 * Passes scrapes between workers, and answers for one that is dead or starting. A worker inherits the counters that were
 * last scraped from the one before it, since Prometheus would take a fall in their sum for a restart of all.
 */
export class MetricsRelay {
  readonly #slots: Slot[];

  constructor(workers: number) {
    this.#slots = Array.from({ length: workers }, () => ({
      counters: [],
      waiting: new LRUCache({ max: 1000 }),
    }));
  }

  inheritedBy(index: number): Sample['metrics'] {
    return this.#slots[index]?.counters ?? [];
  }

  join(index: number, worker: Worker): void {
    const slot = this.#slots[index];
    if (slot) slot.worker = worker;
  }

  leave(index: number): void {
    const slot = this.#slots[index];
    if (!slot) return;
    slot.worker = undefined;
    for (const [scrape, requester] of slot.waiting.entries()) this.#answerFor(index, scrape, requester);
    slot.waiting.clear();
  }

  relay(message: MetricsRequest | MetricsResponse, from: Worker): void {
    if (message.type === 'metrics-response') return this.#passOn(message);
    for (const [index, { worker, waiting }] of this.#slots.entries()) {
      if (worker) {
        waiting.set(message.scrape, from);
        sendTo(worker, message);
      } else this.#answerFor(index, message.scrape, from);
    }
  }

  #passOn(response: MetricsResponse): void {
    const slot = this.#slots[response.index];
    const requester = slot?.waiting.get(response.scrape);
    if (!slot || !requester) return;
    slot.waiting.delete(response.scrape);
    if ('metrics' in response.outcome)
      slot.counters = response.outcome.metrics.filter(({ type }) => type === 'counter' || type === 'histogram');
    sendTo(requester, response);
  }

  #answerFor(index: number, scrape: string, requester: Worker): void {
    const outcome = { metrics: this.inheritedBy(index), virtualWorkspaces: [] };
    sendTo(requester, { type: 'metrics-response', scrape, index, outcome });
  }
}
