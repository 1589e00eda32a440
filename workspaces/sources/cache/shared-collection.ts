import { Lifetime, sleep } from '../../../lib/async/clock.ts';
import { LiveValue, until } from '../../../lib/async/live.ts';
import { backoff } from '../../../lib/async/retry.ts';
import { freeTurn, hasTime } from '../../../lib/async/turns.ts';
import { hasCode, isTransient, type StatusError } from '../../../lib/kube/status.ts';
import { asUnavailable, type Upstream } from '../../../upstream/upstream.ts';
import { pagesAt, type PlainBatch, type PlainChunk, type PlainSource } from '../plain-source.ts';
import { isAbsent } from '../source.ts';
import { wasForbidden } from '../upstream-source.ts';
import { Comparison } from './difference.ts';
import { History, logLimits } from './history.ts';
import type { LongWatch, Watched } from './long-watches.ts';
import { StoredObject } from './stored-object.ts';
import { Waiters } from './waiters.ts';

export interface CollectionOptions {
  /** All objects of the resource, with no namespace or selector. */
  source: PlainSource;
  upstream: Upstream;
  /** The version to start at, so that the watch that asked first can be served. By default, the latest. */
  from: string | undefined;
  /** How long each upstream watch is asked to last. */
  heartbeatMs: number;
  /** Lets the next upstream watch last longer than a heartbeat, if it may. */
  openLongWatch?(this: void, isReached: Watched['isReached'], signal: AbortSignal): LongWatch | undefined;
  /** Called with each change in the bytes that it holds. It may end the collection. */
  onResize(this: void, bytes: number): void;
  onRelist(this: void): void;
}

/** Other objects' events wake a reader after this long or this many bytes, so that the log can still serve its position. */
const maxUnwoken = { ms: 10_000, bytes: logLimits.bytes / 8 };

/**
 * One upstream watch, and the history that it feeds, for any number of readers. It rides out outages and expiries. Any
 * other failure ends it, and then its readers go upstream themselves.
 */
export class SharedCollection {
  readonly lifetime: Lifetime;
  /** Missing until the first list is complete. */
  history: History | undefined;
  /** What the upstream's lists say beside their items. */
  listInfo: Pick<PlainChunk, 'listKind' | 'warnings'> = {};
  /** The 503 of the last try, if the upstream has not accepted a watch since. */
  failure: StatusError | undefined;
  /** Counts the upstream watches that have closed or failed. */
  closedWatches = 0;
  bytes = 0;
  /** The readers that have read all there is. */
  readonly waiters = new Waiters();
  readonly #options: CollectionOptions;
  readonly #isLoading = new LiveValue(true);
  /** The history's next step when its readers were last told of a change. */
  #publishedStep = 0;
  /** Since when, and through events of what size, some readers may have slept. */
  #unwoken = { since: 0, bytes: 0 };
  /** The size of the objects of a list that is under way. */
  #listedBytes = 0;
  /** The newest version that a reader has come with. A quiet resource's own stays behind, since it has no events. */
  #readersVersion = 0n;
  /** The history has every event up to this version, which may be later than its own. */
  #completeUpTo = 0n;
  /** The last watch brought nothing, not even a bookmark. So only its end can show that the next is alive. */
  #wasSilent = false;

  constructor(options: CollectionOptions, signal: AbortSignal) {
    this.#options = options;
    this.lifetime = new Lifetime(signal).defer(() => this.#publish());
    this.#run().catch((error: unknown) => this.lifetime.end(error));
  }

  get hasEnded(): boolean {
    return this.lifetime.signal.aborted;
  }

  /** Resolves when it has a history, or has ended without one. */
  async untilLoaded(signal: AbortSignal): Promise<void> {
    if (!this.history) await until(this.#isLoading, (isLoading) => !isLoading, signal);
    signal.throwIfAborted();
  }

  /** Notes a version that the upstream is known to have reached. */
  noteVersion(version: bigint): void {
    if (version > this.#readersVersion) this.#readersVersion = version;
  }

  /** Reports its size, if that has changed. */
  measure(): void {
    if (this.hasEnded) this.history = undefined;
    const before = this.bytes;
    this.bytes = this.hasEnded ? 0 : (this.history?.bytes ?? 0) + this.#listedBytes;
    if (this.bytes !== before) this.#options.onResize(this.bytes - before);
  }

  async #run(): Promise<void> {
    const { upstream, from } = this.#options;
    const { signal } = this.lifetime;
    const history = await this.#load(from).catch((error: unknown) =>
      from && hasCode(error, 410) ? this.#load(undefined) : Promise.reject(error),
    );
    this.history = history;
    await freeTurn(upstream.clock);
    this.#publish();
    let [hasExpired, isJustListed] = [false, true];
    for (let failures = 0; !signal.aborted; await sleep(upstream.clock, backoff(failures++), signal)) {
      const [startedAt, version] = [upstream.clock.now(), history.version];
      try {
        if (hasExpired) await this.#relist(history);
        hasExpired = false;
        await this.#watch(history, isJustListed);
      } catch (error) {
        // What its identity may no longer read must not stay, not even as last known.
        if (wasForbidden(error)) throw error;
        // From a list, a 410 means that the resource is no longer served.
        if (hasCode(error, 410) && !hasExpired) hasExpired = true;
        else if (isTransient(error) && !upstream.server.isClosed) this.#closed(error);
        else throw error;
      }
      isJustListed = false;
      const hasProgressed = history.version > version && !hasExpired;
      if (hasProgressed || upstream.clock.now() - startedAt > backoff(Number.POSITIVE_INFINITY)) failures = 0;
    }
  }

  async #load(at: string | undefined): Promise<History> {
    const objects = new Map<string, StoredObject>();
    let bytes = 0;
    const version = await this.#list(at, (items, listedAt) => {
      for (const object of items.map((item) => new StoredObject(item))) {
        if (object.version > listedAt) throw new Error('it does not list at the version that was asked for');
        objects.set(object.key, object);
        bytes += object.size;
      }
      return bytes;
    });
    return new History(objects, version);
  }

  async #relist(history: History): Promise<void> {
    const comparison = new Comparison(history.objects);
    const version = await this.#list(undefined, (items) => {
      comparison.add(items);
      return comparison.bytes;
    });
    const revisions = comparison.revisions('stored');
    const hasGoneBack = revisions.some(({ before, after }) => before && after && after.version < before.version);
    if (version < history.version || hasGoneBack) throw new Error('it has gone back in time');
    const hasMissed = revisions.some(({ after }) => after && after.version <= this.#completeUpTo);
    const unknownAfter = this.#completeUpTo > history.version && !hasMissed ? this.#completeUpTo : history.version;
    history.addDifference({ revisions, version, unknownAfter }, this.#options.upstream.clock.now());
    this.#options.onRelist();
    this.#publish();
  }

  /** Hands each page to `keep`, which returns the size of all that it has kept. Returns the list's version. */
  async #list(at: string | undefined, keep: (items: PlainChunk['items'], version: bigint) => number): Promise<bigint> {
    let version = 0n;
    try {
      for await (const { items, position, listKind, warnings } of pagesAt(
        this.#options.source,
        at,
        this.lifetime.signal,
      )) {
        version = BigInt(position[0]);
        if (version === 0n) throw new Error('its lists have no resource version');
        this.listInfo = { listKind, warnings };
        this.#listedBytes = keep(items, version);
        this.measure();
        this.lifetime.signal.throwIfAborted();
      }
      return version;
    } finally {
      this.#listedBytes = 0;
    }
  }

  async #watch(history: History, isJustListed: boolean): Promise<void> {
    const { source, upstream, heartbeatMs, openLongWatch } = this.#options;
    const [startedAt, knownAtStart] = [upstream.clock.now(), this.#readersVersion];
    const isReached = (asking: AbortSignal): Promise<boolean> => this.#isReached(history.version, asking);
    const long = this.#wasSilent ? undefined : openLongWatch?.(isReached, this.lifetime.signal);
    const { signal } = long ?? this.lifetime;
    // The first batch says only that the watch was accepted.
    let batches = 0;
    try {
      for await (const batch of source.watch([String(history.version)], signal, {
        isJustListed,
        seconds: long?.seconds,
      })) {
        batches++;
        long?.noteBatch();
        if (!hasTime(upstream.clock)) await freeTurn(upstream.clock);
        this.failure = undefined;
        this.#addEvents(history, batch);
      }
      // A watch that has run its time has delivered all that had happened before it began.
      if (upstream.clock.now() - startedAt >= heartbeatMs / 2) this.#completeUpTo = knownAtStart;
    } catch (error) {
      if (!signal.aborted || this.hasEnded) throw error;
      const isDueForRenewal = signal.reason === Lifetime.ended;
      if (!isDueForRenewal) throw asUnavailable(upstream, signal.reason);
    } finally {
      long?.end();
      this.#wasSilent = batches <= 1;
    }
    await freeTurn(upstream.clock);
    this.#closed(undefined);
  }

  async #isReached(version: bigint, signal: AbortSignal): Promise<boolean> {
    const head = await this.#options.source.list({ limit: 1 }, signal);
    return !isAbsent(head) && BigInt(head.position[0]) >= version;
  }

  #addEvents(history: History, { changes, position }: PlainBatch): void {
    let last = history.version;
    const events = changes.map(({ type, item }) => {
      const object = new StoredObject(item, true);
      if (object.version < last) throw new Error('its events are not in the order of their versions');
      last = object.version;
      return { object, isDeleted: type === 'DELETED' };
    });
    const version = BigInt(position[0]);
    history.addEvents(events, version > last ? version : last, this.#options.upstream.clock.now());
    this.#publish(events.map(({ object }) => object));
  }

  #closed(failure: StatusError | undefined): void {
    this.failure = failure;
    this.closedWatches++;
    this.#publish();
  }

  /** Wakes the readers of the objects that have changed or, without those, all. */
  #publish(changed: readonly StoredObject[] = []): void {
    const [now, firstStep] = [this.#options.upstream.clock.now(), this.#publishedStep];
    this.#publishedStep = this.history?.nextStep ?? 0;
    this.measure();
    if (this.#isLoading.value) this.#isLoading.set(false);
    for (const { size } of changed) this.#unwoken.bytes += size;
    const maySleep = now - this.#unwoken.since < maxUnwoken.ms && this.#unwoken.bytes < maxUnwoken.bytes;
    if (changed.length > 0 && maySleep) return this.waiters.wakeFor(changed, firstStep);
    this.#unwoken = { since: now, bytes: 0 };
    this.waiters.wakeAll(firstStep);
  }
}
