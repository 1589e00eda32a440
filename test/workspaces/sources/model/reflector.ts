import assert from 'node:assert/strict';
import { Lifetime, sleep } from '../../../../lib/async/clock.ts';
import { LiveValue, until } from '../../../../lib/async/live.ts';
import { hasCode } from '../../../../lib/kube/status.ts';
import { Cache } from './cache.ts';
import type { Dice } from './dice.ts';
import { cursors, type Deployment, type Message, Replica, type Seen } from './replica.ts';

const wireCapacity = 4;

export interface Habits {
  /**
   * A client with a name always watches on the first replica, which cannot tell it from others of that name. One without
   * watches on any, and is new to it each time.
   */
  name?: string;
  takesBookmarks: boolean;
}

/**
 * client-go's reflector: it lists in pages, watches from the last version that it saw, be that an object's or a
 * bookmark's, and lists again on 410. Each of its requests may reach another replica.
 */
export class Reflector {
  readonly cache: Cache;
  readonly counts = { lists: 0, watches: 0, events: 0, expiries: 0, resumesFromEvents: 0 };
  readonly #deployment: Deployment;
  readonly #dice: Dice;
  readonly #unread = new LiveValue<readonly Message[]>([]);
  #isReading = true;
  #version = '';
  #watching: { connection: Lifetime; broken: boolean } | undefined;

  readonly #habits: Habits;

  constructor(deployment: Deployment, dice: Dice, habits: Habits) {
    this.#habits = habits;
    this.#deployment = deployment;
    this.#dice = dice;
    this.cache = new Cache(deployment.shards, deployment.memories.length > 0);
  }

  get canResume(): boolean {
    return cursors.read(this.#version) !== undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#list(signal);
        while (!signal.aborted) await this.#watch(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (!hasCode(error, 410, 503)) throw error;
        if (error.code === 410) this.counts.expiries++;
      }
      await sleep(this.#deployment.clock, 200, signal);
    }
  }

  stall(): void {
    this.#isReading = false;
  }

  /** Reads a few messages; without a count, all that come from now on. */
  read(count?: number): void {
    this.#isReading ||= count === undefined;
    const unread = [...this.#unread.value];
    for (const message of unread.splice(0, count ?? unread.length)) this.#take(message);
    this.#unread.set(unread);
  }

  /** What is on the wire is lost. */
  breakConnection(): void {
    if (!this.#watching) return;
    this.#watching.broken = true;
    this.#unread.set([]);
    this.#watching.connection.end();
  }

  /** As when its replica shuts down: all that is on the wire still arrives. */
  endConnection(): void {
    this.#watching?.connection.end();
  }

  async #list(signal: AbortSignal): Promise<void> {
    const options = { limit: this.#dice.pick([1, 3, 10, undefined]), skipUnavailable: this.#dice.below(3) === 0 };
    const { memories } = this.#deployment;
    const notOlderThan = this.#dice.pick([undefined, new Map(), cursors.read(this.#version)]);
    const use = { notOlderThan, acceptsLastKnown: this.#dice.below(2) === 0 };
    const items: Seen[] = [];
    let page: Awaited<ReturnType<Replica['list']>> | undefined;
    do {
      const before = page;
      page = await new Replica(this.#deployment, this.#dice.pick(memories), 'list', use).list(
        before?.next,
        options,
        signal,
      );
      assert.equal(page.cursor, before?.cursor ?? page.cursor, 'the pages of a list differ in their cursor');
      assert(page.items.length <= (options.limit ?? Number.POSITIVE_INFINITY), 'a page is over its limit');
      items.push(...page.items);
    } while (page.next);
    this.counts.lists++;
    this.cache.replace(items, page.cursor);
    this.#version = page.cursor;
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const watching = { connection: new Lifetime(signal), broken: false };
    this.#watching = watching;
    this.counts.watches++;
    const { name, takesBookmarks } = this.#habits;
    const { memories } = this.#deployment;
    const replica = new Replica(this.#deployment, name ? memories[0] : this.#dice.pick(memories), 'watch');
    const subject = name ?? String(this.counts.watches);
    const isFromEvent = !this.canResume;
    const wire = {
      ready: async (waiting: AbortSignal) => {
        await until(this.#unread, (all) => all.length < wireCapacity, waiting);
      },
      write: (message: Message) => {
        if (watching.broken || (message.type === 'BOOKMARK' && !takesBookmarks)) return;
        if (this.#isReading) this.#take(message);
        else this.#unread.set([...this.#unread.value, message]);
      },
    };
    try {
      await watching.connection.run((open) => replica.watch(subject, this.#version, wire, open));
      if (isFromEvent) this.counts.resumesFromEvents++;
    } finally {
      await until(this.#unread, (all) => all.length === 0, signal);
    }
  }

  #take(message: Message): void {
    if (message.type === 'BOOKMARK') {
      this.cache.checkAt(message.cursor);
      this.#version = message.cursor;
    } else {
      this.counts.events++;
      this.cache.apply(message.type, message);
      this.#version = String(message.revision.version);
    }
  }
}
