import { LRUCache } from 'lru-cache';
import type { Caller } from '../../../auth/caller.ts';
import type { Traffic } from '../data/shapes.ts';
import { ownerKey } from './owner.ts';

const measures = ['requests', 'refused', 'events'] as const;
export type Measure = (typeof measures)[number];

const plottedSeconds = 120;
/** One more, for the second that is still being counted. */
const slots = plottedSeconds + 1;
const maxCallers = 1000;
const maxPlottedCallers = 5;

/** Counts for each of the last seconds, in a ring that only a new count moves on. */
class Counts {
  readonly #counts = new Uint32Array(slots * measures.length);
  #latest = 0;

  add(measure: Measure, count: number, second: number): void {
    // The clock may have been set back.
    if (second < this.#latest - 1) this.#latest = 0;
    for (let stale = Math.max(this.#latest + 1, second - plottedSeconds); stale <= second; stale++)
      for (const each of measures) this.#counts[indexOf(each, stale)] = 0;
    this.#latest = Math.max(this.#latest, second);
    const index = indexOf(measure, second);
    this.#counts[index] = (this.#counts[index] ?? 0) + count;
  }

  read(measure: Measure, firstSecond: number): number[] {
    return Array.from({ length: plottedSeconds }, (_, offset) =>
      firstSecond + offset > this.#latest ? 0 : (this.#counts[indexOf(measure, firstSecond + offset)] ?? 0),
    );
  }
}

const indexOf = (measure: Measure, second: number): number => measures.indexOf(measure) * slots + (second % slots);

type Plotted = Traffic['callers'][number];

const sum = (counts: readonly number[]): number => counts.reduce((a, b) => a + b, 0);
const totalOf = ({ requests, events }: Plotted): number => sum(requests) + sum(events);

/** `a` with `b` added to it, or with `sign` -1 taken from it. */
const merged = (a: Plotted, b: Plotted, sign = 1): Plotted => ({
  name: a.name,
  requests: a.requests.map((count, index) => count + sign * (b.requests[index] ?? 0)),
  events: a.events.map((count, index) => count + sign * (b.events[index] ?? 0)),
});

/** Requests, refusals and watch events in each of the last seconds, in all and by caller. */
export class Rates {
  readonly #all = new Counts();
  readonly #byCaller = new LRUCache<string, { name: string; counts: Counts }>({ max: maxCallers });

  add(caller: Caller | undefined, measure: Measure, count: number, now: number): void {
    const second = Math.floor(now / 1000);
    this.#all.add(measure, count, second);
    if (!caller) return;
    const key = ownerKey(caller);
    let own = this.#byCaller.get(key);
    if (!own) this.#byCaller.set(key, (own = { name: caller.user.name, counts: new Counts() }));
    own.counts.add(measure, count, second);
  }

  /** One caller's, or else those of the busiest and of all others together. It ends with the last whole second. */
  read(only: Caller | undefined, now: number): Traffic {
    const firstSecond = Math.floor(now / 1000) - plottedSeconds;
    const plot = (name: string, counts: Counts): Plotted => ({
      name,
      requests: counts.read('requests', firstSecond),
      events: counts.read('events', firstSecond),
    });
    if (only) {
      const counts = this.#byCaller.peek(ownerKey(only))?.counts ?? new Counts();
      return { firstSecond, callers: [plot(only.user.name, counts)], refused: counts.read('refused', firstSecond) };
    }

    const byName = new Map<string, Plotted>();
    for (const { name, counts } of this.#byCaller.values()) {
      const [own, namesake] = [plot(name, counts), byName.get(name)];
      byName.set(name, namesake ? merged(own, namesake) : own);
    }
    const busiest = Array.from(byName.values(), (plotted) => ({ plotted, total: totalOf(plotted) }))
      .filter(({ total }) => total > 0)
      .sort((a, b) => b.total - a.total)
      .slice(0, maxPlottedCallers)
      .map(({ plotted }) => plotted)
      .sort((a, b) => a.name.localeCompare(b.name));
    const others = busiest.reduce((rest, each) => merged(rest, each, -1), plot('Others', this.#all));
    const callers = totalOf(others) > 0 ? [...busiest, others] : busiest;
    return { firstSecond, callers, refused: this.#all.read('refused', firstSecond) };
  }
}
