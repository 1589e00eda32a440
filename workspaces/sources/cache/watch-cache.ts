import { LRUCache } from 'lru-cache';
import type { Settings } from '../../../config/schema.ts';
import { type Clock, Lifetime } from '../../../lib/async/clock.ts';
import { SharedFetch } from '../../../lib/async/shared-fetch.ts';
import { freeTurn } from '../../../lib/async/turns.ts';
import type { Kind } from '../../../lib/kube/kinds.ts';
import { resourceName } from '../../../lib/kube/resource.ts';
import { hasCode, isTransient, messageOf } from '../../../lib/kube/status.ts';
import type { Log } from '../../../lib/log.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { PlainChunk } from '../plain-source.ts';
import type { Absence } from '../source.ts';
import { wasForbidden } from '../upstream-source.ts';
import { type LongWatch, LongWatches, type Watched } from './long-watches.ts';
import { type CollectionOptions, SharedCollection } from './shared-collection.ts';

export type WatchCacheSettings = Pick<Settings, 'watchCacheBytes' | 'watchCacheSeconds' | 'watchCacheExcludes'>;

/** What the metrics read. */
export interface WatchCacheStats {
  bytes: number;
  maxBytes: number;
  collections: number;
  objects: number;
  /** The clients' watches that read a collection, counted once for each source. */
  readers: number;
  /** These only grow. */
  evictions: number;
  relists: number;
  lastKnownLists: number;
}

/** What the console is told of a collection. */
export interface HeldCollection {
  kind: Kind;
  upstream: Upstream;
  /** When it last answered a list while its upstream was down. */
  lastKnownListAt?: number;
}

interface Entry extends HeldCollection {
  key: string;
  collection: SharedCollection;
  /** What it is, for the log. */
  names: { upstream: string; resource: string };
  startedAt: number;
  readers: number;
  /** Set while it has no readers. */
  cancelEnd?: () => void;
}

/** What even an empty collection is taken to cost, with its upstream watch. It limits their number. */
const collectionBytes = 16 * 1024;
/** Up to this many collections, renewing each one's watch at every heartbeat costs next to nothing. */
const fewCollections = 100;
/** When memory is short, this share of it is freed at least, so that the work is seldom repeated. */
const freedShare = 0.1;
/** A resource that is not served is not tried again for this long. */
const unservedMs = 30_000;
/** An outage is noticed sooner than this. A first list that fails later is taken to be too much for its server. */
const slowFailureMs = 10_000;
/** How long after its list a client is expected to watch. */
const listToWatchMs = 10_000;
const maxRemembered = 10_000;

/** The collections that clients share, by upstream, identity and resource, within one limit on their memory. */
export class WatchCache {
  readonly #settings: WatchCacheSettings;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #signal: AbortSignal;
  /** Those that have been without readers for longest come first. */
  readonly #entries = new Map<string, Entry>();
  readonly #entryOf = new WeakMap<SharedCollection, Entry>();
  readonly #retryAt = new LRUCache<string, number>({ max: maxRemembered });
  readonly #recentLists = new LRUCache<string, { version: string; at: number }>({ max: maxRemembered });
  readonly #lackedAt = new LRUCache<string, number>({ max: maxRemembered });
  readonly #fetches = new SharedFetch<PlainChunk | Absence>();
  readonly #longWatches: LongWatches;
  readonly #counts = { evictions: 0, relists: 0, lastKnownLists: 0 };
  #objectBytes = 0;

  constructor(settings: WatchCacheSettings, { clock, log, signal }: { clock: Clock; log: Log; signal: AbortSignal }) {
    this.#settings = settings;
    this.#clock = clock;
    this.#log = log;
    this.#signal = signal;
    this.#longWatches = new LongWatches(signal);
  }

  get stats(): WatchCacheStats {
    const entries = [...this.#entries.values()];
    return {
      bytes: this.#bytes,
      maxBytes: this.#settings.watchCacheBytes,
      collections: entries.length,
      objects: entries.reduce((sum, { collection }) => sum + (collection.history?.objects.size ?? 0), 0),
      readers: entries.reduce((sum, { readers }) => sum + readers, 0),
      ...this.#counts,
    };
  }

  /** Whether the settings let this resource in. */
  takes(kind: Kind): boolean {
    const { watchCacheBytes, watchCacheExcludes } = this.#settings;
    return watchCacheBytes > 0 && !watchCacheExcludes.includes(resourceName(kind));
  }

  /** The loaded collections that cover a workspace: its own and, on kcp, those of its shard's wildcard. */
  heldOf({ server, basePath }: Upstream): HeldCollection[] {
    const wildcard = basePath.replace(/[^/]*$/, '*');
    return [...this.#entries.values()].filter(
      ({ upstream, collection }) =>
        collection.history && upstream.server === server && [basePath, wildcard].includes(upstream.basePath),
    );
  }

  find(key: string): SharedCollection | undefined {
    return this.#entries.get(key)?.collection;
  }

  /**
   * The collection, which is started if need be and lasts at least until `release`, memory allowing. Undefined if
   * it has failed or been evicted lately.
   */
  hold(
    key: string,
    kind: Kind,
    options: () => Omit<CollectionOptions, 'onResize' | 'onRelist'>,
  ): SharedCollection | undefined {
    const mayStart = !this.#signal.aborted && (this.#retryAt.get(key) ?? 0) <= this.#clock.now();
    const entry = this.#entries.get(key) ?? (mayStart ? this.#start(key, kind, options()) : undefined);
    if (!entry) return undefined;
    entry.readers++;
    entry.cancelEnd?.();
    return entry.collection;
  }

  release(collection: SharedCollection): void {
    const entry = this.#entryOf.get(collection);
    if (!entry || --entry.readers > 0 || collection.hasEnded) return;
    this.#entries.delete(entry.key);
    this.#entries.set(entry.key, entry);
    entry.cancelEnd = this.#clock.after(this.#lingerMs, () => collection.lifetime.end());
  }

  /**
   * Notes the version of a list that went upstream. Of clients that list at about the same time, the first to watch may
   * not be the first that listed, and a collection that a watch starts must begin early enough for all.
   */
  noteList(key: string, version: string): void {
    if (this.#recentVersion(key) === undefined) this.#recentLists.set(key, { version, at: this.#clock.now() });
  }

  /** Notes whether a watched source lacks its resource. That lingers as its objects would. */
  noteLacking(key: string, isLacking: boolean): void {
    if (isLacking) this.#lackedAt.set(key, this.#clock.now());
    else this.#lackedAt.delete(key);
  }

  wasLacking(key: string): boolean {
    return this.#clock.now() - (this.#lackedAt.get(key) ?? Number.NEGATIVE_INFINITY) < this.#lingerMs;
  }

  countLastKnownList(collection: SharedCollection): void {
    const entry = this.#entryOf.get(collection);
    if (entry) entry.lastKnownListAt = this.#clock.now();
    this.#counts.lastKnownLists++;
  }

  /** Lets concurrent callers share a request for one page, though never one that began before they asked. */
  fetch(key: string, read: (signal: AbortSignal) => Promise<PlainChunk | Absence>): Promise<PlainChunk | Absence> {
    return this.#fetches.run(key, () => new Lifetime(this.#signal).run(read).finally(() => freeTurn(this.#clock)));
  }

  get #bytes(): number {
    return this.#objectBytes + this.#entries.size * collectionBytes;
  }

  get #lingerMs(): number {
    return this.#settings.watchCacheSeconds * 1000;
  }

  #recentVersion(key: string): string | undefined {
    const list = this.#recentLists.get(key);
    return list && this.#clock.now() - list.at < listToWatchMs ? list.version : undefined;
  }

  #start(key: string, kind: Kind, options: Omit<CollectionOptions, 'onResize' | 'onRelist'>): Entry {
    const listed = this.#recentVersion(key);
    const from = listed && options.from && BigInt(listed) < BigInt(options.from) ? listed : options.from;
    const onResize = (bytes: number): void => {
      this.#objectBytes += bytes;
      if (bytes > 0) this.#makeRoom();
    };
    const onRelist = (): void => {
      this.#counts.relists++;
    };
    const openLongWatch = (isReached: Watched['isReached'], signal: AbortSignal): LongWatch | undefined =>
      this.#entries.size > fewCollections
        ? this.#longWatches.open(options.upstream, { resource: kind, isReached }, options.heartbeatMs, signal)
        : undefined;
    const collection = new SharedCollection({ ...options, from, openLongWatch, onResize, onRelist }, this.#signal);
    const entry: Entry = {
      key,
      kind,
      upstream: options.upstream,
      collection,
      names: { upstream: options.upstream.name, resource: resourceName(kind) },
      startedAt: this.#clock.now(),
      readers: 0,
    };
    this.#entries.set(key, entry);
    this.#entryOf.set(collection, entry);
    collection.lifetime.defer(() => this.#forget(entry));
    // Later, once it has its reader.
    queueMicrotask(() => this.#makeRoom());
    return entry;
  }

  #forget({ key, collection, names, startedAt, cancelEnd }: Entry): void {
    cancelEnd?.();
    this.#entries.delete(key);
    const why: unknown = collection.lifetime.signal.reason;
    if (why === Lifetime.ended) return;
    this.#log.debug({ ...names, reason: messageOf(why) }, 'a resource cannot be kept in the watch cache');
    const now = this.#clock.now();
    if (isTransient(why) && !wasForbidden(why) && now - startedAt < slowFailureMs) return;
    this.#retryAt.set(key, now + (hasCode(why, 410) && !wasForbidden(why) ? unservedMs : this.#lingerMs));
  }

  /** Frees first what nobody reads, then the older half of the logs, and then the largest collections. */
  #makeRoom(): void {
    const { watchCacheBytes } = this.#settings;
    if (this.#bytes <= watchCacheBytes) return;
    const hasRoom = (): boolean => this.#bytes <= watchCacheBytes * (1 - freedShare);
    for (const entry of this.#entries.values()) if (entry.readers === 0 && !hasRoom()) this.#evict(entry);
    for (const { collection } of hasRoom() ? [] : this.#entries.values()) {
      collection.history?.shrinkLog(0.5);
      collection.measure();
    }
    if (hasRoom()) return;
    for (const entry of [...this.#entries.values()].sort((a, b) => b.collection.bytes - a.collection.bytes))
      if (this.#bytes > watchCacheBytes) this.#evict(entry);
  }

  #evict({ key, collection, names, readers }: Entry): void {
    this.#counts.evictions++;
    if (readers > 0) {
      this.#retryAt.set(key, this.#clock.now() + this.#lingerMs);
      this.#log.warn(names, 'the watch cache is full, so each watch of this goes upstream. watchCacheBytes raises it');
    }
    collection.lifetime.end();
  }
}
