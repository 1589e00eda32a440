import pLimit, { type LimitFunction } from 'p-limit';
import { aborted, type Clock, Lifetime, sleep, within } from '../../lib/async/clock.ts';
import type { Live } from '../../lib/async/live.ts';
import { backoff } from '../../lib/async/retry.ts';
import { expired } from '../../lib/kube/errors.ts';
import type { Change } from '../../lib/kube/item.ts';
import { hasCode, isTransient, StatusError } from '../../lib/kube/status.ts';
import { type Batch, isAbsent, type Page, pageSize, type Position, type Positions, type Source } from './source.ts';
import type { Trail } from './trail.ts';

/** The client's end of a watch. */
export interface Sink {
  /** Resolves when the client has room for more, or `signal` aborts. */
  ready(signal: AbortSignal): Promise<void>;
  /** Writes at once, without waiting. With `positions`, a bookmark may follow the changes. */
  send(changes: readonly Change[], positions?: Positions): void;
}

export interface WatchOptions {
  clock: Clock;
  /** Ends the watch when its source is gone, for a route that can have no other. */
  single?: boolean;
  /** Is told of all that is sent. */
  trail?: Trail;
  /** Called for each failure of a source that is retried. */
  onDown?(error: StatusError): void;
}

const idleBookmarkMs = 30_000;
/** The replica that wrote a cursor may have heard of a member this much sooner than this one. */
const replicaLagMs = 1000;
/**
 * This many sources may wait for their first answer at once. One that takes longer than `maxSlotMs` gives up its slot.
 */
const slotCount = 16;
const maxSlotMs = 1000;
/** How long a source may stay down in the middle of its join. No bookmark can be sent meanwhile. */
const joinRetryMs = 20_000;

/**
 * Sends all that happens in `sources` after `from`, until `signal` aborts; then a last bookmark.
 * Rejects with 410 as soon as that can no longer be done exactly.
 *
 * Each source has a follower, which waits for room in the sink *before* it takes a batch and then sends it at once.
 * So a slow client slows its sources, and no event waits in a queue while its grant is withdrawn.
 */
export async function mergeWatches(
  sources: Live<readonly Source[]>,
  from: Positions,
  sink: Sink,
  options: WatchOptions,
  signal: AbortSignal,
): Promise<void> {
  const hasAll = (current: readonly Source[]): boolean => {
    const keys = new Set(current.map(({ key }) => key));
    return [...from.keys()].every((key) => keys.has(key));
  };
  await within(options.clock, replicaLagMs, sources, hasAll, signal);
  // Checked again right before the run: if a source left in between, the client would keep its objects for ever.
  if (!hasAll(sources.value)) {
    if (signal.aborted) return;
    throw expired('member', 'a workspace has left, or its server has changed');
  }
  return new MergedWatch(sources, from, sink, options, signal).run();
}

/** What a watch knows of one source that it follows. */
interface Follower {
  readonly source: Source;
  isListed: boolean;
  /** The client has a part of a join or of a change of grant. No cursor can say that. */
  isUnsettled: boolean;
  /** Set while a join has sent some of its pages. */
  join: { next: Page; downSince?: number } | undefined;
}

class MergedWatch {
  readonly #sources: Live<readonly Source[]>;
  readonly #sink: Sink;
  readonly #options: WatchOptions;
  readonly #lifetime: Lifetime;
  readonly #positions: Map<string, Position>;
  readonly #followers = new Map<string, Follower>();
  #unsettledCount = 0;
  /** Limits concurrent requests. Undefined until there are more sources than slots. */
  #slots: LimitFunction | undefined;
  #cancelIdle: (() => void) | undefined;
  #lastSent: number;
  #failure: { error: unknown } | undefined;

  constructor(
    sources: Live<readonly Source[]>,
    from: Positions,
    sink: Sink,
    options: WatchOptions,
    signal: AbortSignal,
  ) {
    this.#sources = sources;
    this.#sink = sink;
    this.#options = options;
    this.#lifetime = new Lifetime(signal);
    this.#positions = new Map(from);
    this.#lastSent = options.clock.now();
  }

  async run(): Promise<void> {
    const unsubscribe = this.#sources.subscribe(() => this.#followNewSources());
    try {
      this.#followNewSources();
      this.#bookmarkWhenIdle();
      await aborted(this.#lifetime.signal);
    } finally {
      unsubscribe();
      this.#cancelIdle?.();
    }
    if (this.#failure) throw this.#failure.error;
    this.#send([]);
  }

  #followNewSources(): void {
    const sources = this.#sources.value;
    if (sources.length > slotCount) this.#slots ??= pLimit(slotCount);
    for (const follower of this.#followers.values()) follower.isListed = false;
    for (const source of sources) {
      const known = this.#followers.get(source.key);
      if (known) known.isListed = true;
      else {
        const follower = { source, isListed: true, isUnsettled: false, join: undefined };
        this.#followers.set(source.key, follower);
        this.#spawn(this.#follow(follower));
      }
    }
  }

  #spawn(task: Promise<void>): void {
    task.catch((error: unknown) => {
      if (!this.#lifetime.signal.aborted) this.#failure = { error };
      this.#lifetime.end();
    });
  }

  /**
   * Lists and watches one source, with retries. One that is no longer listed is followed until it has sent the deletion
   * of its objects.
   */
  async #follow(follower: Follower): Promise<void> {
    const { source } = follower;
    const { key } = source;
    const { signal } = this.#lifetime;
    let emptyAttempts = 0;
    while (!signal.aborted && (follower.isListed || this.#holdsObjects(follower))) {
      const known = this.#sources.value;
      const position = this.#positions.get(key);
      const progressed = await this.#deliver(
        follower,
        position ? source.watch(position, signal) : this.#join(follower),
      );
      emptyAttempts = progressed ? 0 : emptyAttempts + 1;
      if (position || !progressed) await this.#pause(emptyAttempts, known);
    }
    this.#followers.delete(key);
  }

  /**
   * Sends one list's or watch's batches. Returns whether it made progress: it sent something, or outlasted the longest
   * backoff.
   */
  async #deliver(follower: Follower, batches: AsyncIterable<Batch>): Promise<boolean> {
    const { signal } = this.#lifetime;
    let slot = await this.#acquireSlot();
    const started = this.#options.clock.now();
    let progressed = false;
    try {
      signal.throwIfAborted();
      for await (const batch of batches) {
        if (signal.aborted) break;
        progressed ||= batch.changes.length > 0 || !this.#positions.has(follower.source.key);
        this.#apply(follower, batch);
        slot?.end();
        slot = undefined;
        if (batch.position === 'unsettled') slot = await this.#acquireSlot();
        else await this.#sink.ready(signal);
      }
    } catch (error) {
      if (!signal.aborted) this.#throwUnlessRetryable(follower, error);
    } finally {
      slot?.end();
    }
    return progressed || this.#options.clock.now() - started > backoff(Number.POSITIVE_INFINITY);
  }

  /** Waits until a further request may go upstream, and the client has room for its answer. */
  #acquireSlot(): Promise<Lifetime | undefined> {
    const { signal } = this.#lifetime;
    const slots = this.#slots;
    if (!slots) return this.#sink.ready(signal).then(() => undefined);
    return new Promise((begin) => {
      void slots(async () => {
        await this.#sink.ready(signal);
        const slot = new Lifetime(signal).endAfter(this.#options.clock, maxSlotMs);
        begin(slot);
        await aborted(slot.signal);
      });
    });
  }

  /** All that a source has, as `ADDED` events, from where its last try broke off. Nothing if it lacks the resource. */
  async *#join(follower: Follower): AsyncGenerator<Batch> {
    let page: Page = follower.join?.next ?? { limit: pageSize };
    do {
      const chunk = await follower.source.list(page, this.#lifetime.signal);
      if (isAbsent(chunk)) {
        if (page.continue) throw expired('member', 'a workspace left while its objects were sent');
        return;
      }
      const changes = Array.from(chunk.items, (item): Change => ({ type: 'ADDED', item }));
      const at = page.at ?? chunk.position;
      page = { limit: pageSize, at, continue: chunk.continue };
      follower.join = page.continue ? { next: page } : undefined;
      yield { changes, position: page.continue ? 'unsettled' : at };
    } while (page.continue);
  }

  #holdsObjects({ source, isUnsettled }: Follower): boolean {
    return isUnsettled || this.#positions.has(source.key);
  }

  #apply(follower: Follower, batch: Batch): void {
    const { changes, position } = batch;
    const { key } = follower.source;
    const wasUnsettled = follower.isUnsettled;
    const othersAreSettled = this.#unsettledCount === Number(wasUnsettled);
    this.#options.trail?.add(key, batch, othersAreSettled && position !== 'unsettled');
    follower.isUnsettled = position === 'unsettled';
    this.#unsettledCount += Number(follower.isUnsettled) - Number(wasUnsettled);
    if (position === 'gone') this.#positions.delete(key);
    else if (position !== 'unsettled') this.#positions.set(key, position);
    if (changes.length > 0 || wasUnsettled) this.#send(changes);
    if (position === 'gone' && this.#options.single) this.#lifetime.end();
  }

  /** Returns if the source can be tried again with no event lost. Otherwise it throws, which ends the watch. */
  #throwUnlessRetryable(follower: Follower, error: unknown): void {
    if (!(error instanceof StatusError)) throw error;
    const holdsObjects = this.#holdsObjects(follower);
    if (hasCode(error, 410) && holdsObjects) throw error;
    if (follower.isUnsettled && !this.#mayResumeJoin(follower))
      throw expired('upstream', 'a workspace failed while its objects were sent');
    if (holdsObjects && !follower.isListed) throw expired('member', 'a workspace has left');
    // The 410 makes the client list again, and a list can answer with the real error.
    if (holdsObjects && !isTransient(error)) throw expired('upstream', error.message);
    this.#options.onDown?.(error);
  }

  #mayResumeJoin({ join }: Follower): boolean {
    if (!join) return false;
    const now = this.#options.clock.now();
    join.downSince ??= now;
    return now - join.downSince < joinRetryMs;
  }

  /**
   * Backs off before a source is tried again, and for longer where there are many. A change of the sources ends the
   * wait.
   */
  async #pause(emptyAttempts: number, known: readonly Source[]): Promise<void> {
    const ms = backoff(emptyAttempts) * Math.min(Math.ceil(known.length / 20), 5);
    const { clock } = this.#options;
    await sleep(clock, backoff(0), this.#lifetime.signal);
    await within(
      clock,
      ms,
      this.#sources,
      (current) => emptyAttempts === 0 || current !== known,
      this.#lifetime.signal,
    );
  }

  #bookmarkWhenIdle(): void {
    const { clock } = this.#options;
    this.#cancelIdle = clock.after(this.#lastSent + idleBookmarkMs - clock.now(), () => this.#spawn(this.#bookmark()));
  }

  async #bookmark(): Promise<void> {
    const { signal } = this.#lifetime;
    await this.#sink.ready(signal);
    if (signal.aborted) return;
    if (this.#options.clock.now() >= this.#lastSent + idleBookmarkMs) this.#send([]);
    this.#bookmarkWhenIdle();
  }

  #send(changes: readonly Change[]): void {
    this.#lastSent = this.#options.clock.now();
    this.#sink.send(changes, this.#unsettledCount === 0 ? this.#positions : undefined);
  }
}
