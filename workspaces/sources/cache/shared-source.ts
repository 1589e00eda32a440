import { randomUUID } from 'node:crypto';
import { aborted, Lifetime } from '../../../lib/async/clock.ts';
import { expired } from '../../../lib/kube/errors.ts';
import type { Change } from '../../../lib/kube/item.ts';
import { kindKey } from '../../../lib/kube/kinds.ts';
import { hasCode, isTransient, type StatusError } from '../../../lib/kube/status.ts';
import { memoize } from '../../../lib/memo.ts';
import { QueueFull } from '../../../upstream/budget.ts';
import { whyDown } from '../../../upstream/health.ts';
import type { Server } from '../../../upstream/server.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import { pagesAt, type PlainChunk, type PlainSource, type SharedBatch, type SharedSource } from '../plain-source.ts';
import { type Absence, type CacheUse, isAbsent, type ListQuery, type Page, type Position } from '../source.ts';
import { UpstreamSource, type UpstreamSourceOptions } from '../upstream-source.ts';
import { pageBytes, readPage, readToken, writeToken } from './cached-page.ts';
import { Comparison } from './difference.ts';
import { logLimits } from './history.ts';
import { HistoryReader, readDifference } from './history-reader.ts';
import { Selection } from './selection.ts';
import type { SharedCollection } from './shared-collection.ts';
import { keyOf } from './stored-object.ts';

type OpenSource = (options: UpstreamSourceOptions) => PlainSource;

/** An upstream source that uses the watch cache where it can. `open` makes the sources that really go upstream. */
export function sharedSource(
  options: UpstreamSourceOptions,
  open: OpenSource = (given) => new UpstreamSource(given),
): SharedSource {
  const { query, upstream, keep, keptNamespace } = options;
  const { cache, kind } = query;
  const isCached = cache?.store.takes(kind) && kind.verbs.includes('watch') && !upstream.server.isClosed;
  const selection = isCached ? (keep ? Selection.of(query, keep, keptNamespace) : selectionOf(query)) : undefined;
  return cache && selection ? new CachedSource(options, open, cache, selection) : withCachedTokens(open(options));
}

/** Lets a source go on with a list that began in a watch cache, be it another replica's. */
function withCachedTokens(source: PlainSource): PlainSource {
  return {
    key: source.key,
    watch: (from, signal) => source.watch(from, signal),
    async list(page, signal) {
      const token = readToken(page.continue);
      if (!token) return source.list(page, signal);
      const chunk = await source.list({ ...page, continue: token.upstream }, signal);
      if (isAbsent(chunk)) return chunk;
      const items = chunk.items.filter((item) => keyOf(item) > token.afterKey);
      const next = chunk.continue && writeToken({ ...token, upstream: chunk.continue });
      return { ...chunk, items, size: items.length, remaining: undefined, continue: next };
    },
  };
}

/** A context that leaves and returns has a new server, and shares nothing with the old one. */
const idOf = memoize((_server: Server): string => randomUUID());
const identityOf = memoize(({ server, basePath, store, as }: Upstream) =>
  JSON.stringify([idOf(server), basePath, store, as]),
);
const resourceOf = memoize(({ kind, form }: ListQuery) => JSON.stringify([kindKey(kind), form]));
const selectionOf = memoize((query: ListQuery) => Selection.of(query));

/**
 * Lists and watches from the collection that all clients of one upstream identity share. What that cannot answer goes
 * upstream, as it would without it.
 */
class CachedSource implements SharedSource {
  readonly key: string;
  readonly #options: UpstreamSourceOptions;
  readonly #open: OpenSource;
  readonly #cache: CacheUse;
  readonly #selection: Selection;

  constructor(options: UpstreamSourceOptions, open: OpenSource, cache: CacheUse, selection: Selection) {
    this.key = options.key;
    this.#options = options;
    this.#open = open;
    this.#cache = cache;
    this.#selection = selection;
  }

  get #collectionKey(): string {
    const { upstream, workspace = '', query } = this.#options;
    return `${identityOf(upstream)} ${workspace} ${resourceOf(query)}`;
  }

  async list(page: Page, signal: AbortSignal): Promise<PlainChunk | Absence> {
    const { upstream } = this.#options;
    const { store, notOlderThan, acceptsLastKnown } = this.#cache;
    const oldest = notOlderThan?.size === 0 ? '0' : notOlderThan?.get(this.key)?.[0];
    const hasAsked = !page.at && oldest === '0' && (await this.#preload(signal));
    const cached = page.at || oldest ? await this.#listCached(page, BigInt(oldest ?? 0), signal) : undefined;
    // A quiet watch would not notice for a minute that its server has stopped.
    if (cached && !page.at && !hasAsked) upstream.health?.ofServer(upstream).suspect();
    if (cached) return cached;
    try {
      const result = await this.#listUpstream(page, signal);
      if (!page.at && !isAbsent(result)) store.noteList(this.#collectionKey, result.position[0]);
      return result;
    } catch (error) {
      const lastKnown = acceptsLastKnown && isTransient(error) && (await this.#listCached(page, 0n, signal, error));
      if (lastKnown) return lastKnown;
      throw error;
    }
  }

  async *watch([from]: Position, signal: AbortSignal): AsyncGenerator<SharedBatch> {
    const { sharing } = this.#cache;
    const collection = this.#hold(from);
    let reader: HistoryReader | undefined;
    try {
      const loaded = await this.#loaded(collection, from, signal);
      if (loaded) yield { changes: [], position: [from] };
      for (let version: bigint | undefined = BigInt(from); version !== undefined; ) {
        reader = loaded && new HistoryReader(loaded, this.#selection, version);
        if (reader) sharing?.readers.add(reader);
        for (let next = reader?.read(); reader && next !== 'unknown'; next = reader.read()) {
          if (next === 'closed') return;
          if (!next) await reader.wait(signal);
          else if ('changes' in next) {
            yield next;
            (next.changes as Change[]).length = 0;
          } else yield* next;
          signal.throwIfAborted();
        }
        if (reader) sharing?.readers.delete(reader);
        version = yield* this.#catchUp(loaded, reader?.version ?? version, signal);
      }
    } finally {
      if (reader) sharing?.readers.delete(reader);
      if (collection) this.#cache.store.release(collection);
    }
  }

  /**
   * A list that accepts any state is an informer's, whose watch will load the collection anyway. Loading it first lets
   * one upstream list serve both, and all informers that start together. Returns whether it waited for that list.
   * One that selects only a part must not wait for the whole, or fail with it.
   */
  async #preload(signal: AbortSignal): Promise<boolean> {
    const { upstream, query } = this.#options;
    const isWhole = query.namespace === undefined && query.labelSelector === '' && query.fields.length === 0;
    const collection = isWhole && !whyDown(upstream) ? this.#hold(undefined) : undefined;
    if (!collection) return false;
    const isLoading = !collection.history;
    await collection.untilLoaded(signal).finally(() => this.#cache.store.release(collection));
    return isLoading;
  }

  /** The collection, which the caller must release. */
  #hold(from: string | undefined): SharedCollection | undefined {
    const { upstream, query } = this.#options;
    if (from === '0') return undefined;
    const heartbeatMs = query.heartbeatSeconds * 1000;
    return this.#cache.store.hold(this.#collectionKey, query.kind, () => ({
      source: this.#wholeSource(),
      upstream,
      from,
      heartbeatMs,
    }));
  }

  /** The collection, once it is loaded. Undefined if there is none, or this caller may not read it. */
  async #loaded(
    collection: SharedCollection | undefined,
    from: string,
    signal: AbortSignal,
  ): Promise<SharedCollection | undefined> {
    const { upstream } = this.#options;
    if (!collection) return undefined;
    await collection.untilLoaded(signal);
    if (!collection.history) return undefined;
    if (upstream.as || BigInt(from) > collection.history.version) {
      const head = await this.#head(signal);
      if (isAbsent(head)) return undefined;
      if (BigInt(head.position[0]) < BigInt(from)) throw expired('upstream', `${upstream.name} has gone back in time`);
      collection.noteVersion(BigInt(from));
    }
    return collection;
  }

  /**
   * Follows the upstream from a version that the collection knows nothing of, until it reaches one that it does.
   * Returns that version, or nothing if the watch has to be opened again.
   */
  async *#catchUp(
    collection: SharedCollection | undefined,
    from: bigint,
    signal: AbortSignal,
  ): AsyncGenerator<SharedBatch, bigint | undefined> {
    const source = this.#open(this.#options);
    const { sharing } = this.#cache;
    let version = from;
    if (sharing) sharing.ownWatches++;
    try {
      for await (const batch of source.watch([String(from)], signal)) {
        version = BigInt(batch.position[0]);
        yield batch;
        if (collection?.history?.stepAfter(version) !== undefined) return version;
      }
      return undefined;
    } catch (error) {
      if (!hasCode(error, 410)) throw error;
      // A server can often list a version that it can no longer watch from, as after a restart. So a collection can
      // start there, or the one that there is can be compared with it.
      const history = collection?.history;
      if (!history && (await this.#mayStartAt(String(version), signal))) return undefined;
      if (!history || history.version <= version) throw error;
      const [comparison, latest] = [new Comparison(history.objects), history.version];
      for await (const { items } of pagesAt(source, String(version), signal)) {
        comparison.add(items);
        if (comparison.bytes > logLimits.bytes) throw error;
      }
      yield* readDifference(comparison.revisions('listed'), this.#selection, latest);
      return latest;
    } finally {
      if (sharing) sharing.ownWatches--;
    }
  }

  async #mayStartAt(version: string, signal: AbortSignal): Promise<boolean> {
    const collection = this.#hold(version);
    try {
      return (await this.#loaded(collection, version, signal)) !== undefined;
    } finally {
      if (collection) this.#cache.store.release(collection);
    }
  }

  /** A page from the collection, if that has the state that `page` names, or else one that is not older than `oldest`. */
  async #listCached(
    page: Page,
    oldest: bigint,
    signal: AbortSignal,
    failure?: StatusError,
  ): Promise<PlainChunk | undefined> {
    const { upstream } = this.#options;
    const collection = this.#cache.store.find(this.#collectionKey);
    const history = collection?.history;
    const token = readToken(page.continue);
    if (!history || (page.continue && (!token || token.upstream))) return undefined;
    if (page.at ? !history.knowsStateAt(BigInt(page.at[0])) : history.version < oldest) return undefined;

    let down = failure ?? collection.failure ?? whyDown(upstream);
    // The caller's own rights are the upstream's to check, each time. One that is down keeps those that it last gave.
    if (upstream.as && !failure) {
      try {
        if (isAbsent(await this.#head(signal))) return undefined;
      } catch (error) {
        if (!isTransient(error)) throw error;
        down = error;
      }
    }
    const version = page.at ? BigInt(page.at[0]) : history.version;
    const { limit, mayRefuse } = page;
    const maxBytes = pageBytes(page.siblings);
    // Apart from the member's own share, which a slow answer of its server may be holding.
    const demand = { bytes: maxBytes, caller: this.#options.query.caller, member: this.#collectionKey, mayRefuse };
    const reservation = await upstream.server.budget?.reserve(demand, signal);
    const found = await readPage(history, this.#selection, {
      version,
      afterKey: token?.afterKey ?? '',
      limit,
      maxBytes,
    });
    reservation?.settle(found?.bytes ?? 0);
    if (reservation && found?.bytes && page.keep) page.keep(reservation);
    else reservation?.release();
    if (!found) return undefined;
    const { listKind, warnings = [] } = collection.listInfo;
    const notes = down && !page.at ? [`${down.message} Its last-known objects are shown.`] : [];
    if (notes.length > 0) this.#cache.store.countLastKnownList(collection);
    const position = page.at ?? [String(version)];
    const { items } = found;
    return {
      items,
      continue: found.continue,
      position,
      size: items.length,
      listKind,
      warnings: [...warnings, ...notes],
    };
  }

  /** Watches that open together all begin with the same lists, so those are shared. */
  async #listUpstream(page: Page, signal: AbortSignal): Promise<PlainChunk | Absence> {
    const { query, keep } = this.#options;
    if (query.verb === 'list') return withCachedTokens(this.#open(this.#options)).list(page, signal);
    const result = await this.#fetchShared(query, page, signal);
    if (isAbsent(result) || !keep) return result;
    const items = result.items.filter(keep);
    return { ...result, items, size: items.length, remaining: undefined };
  }

  /** One object at the latest version. Of the selectors only a name stays, since the caller's RBAC may need it. */
  #head(signal: AbortSignal): Promise<PlainChunk | Absence> {
    const { query } = this.#options;
    const fields = query.fields.filter(({ field, equal }) => field === 'metadata.name' && equal);
    return this.#fetchShared({ ...query, labelSelector: '', fields }, { limit: 1 }, signal);
  }

  async #fetchShared(query: ListQuery, page: Page, signal: AbortSignal): Promise<PlainChunk | Absence> {
    const { namespace, labelSelector, fields } = query;
    const key = JSON.stringify([namespace, labelSelector, fields, page.limit, page.at?.[0], page.continue]);
    const list = (listing: AbortSignal): Promise<PlainChunk | Absence> =>
      withCachedTokens(this.#open({ ...this.#options, query, keep: undefined })).list(page, listing);
    let isOwn = false;
    const fetched = this.#cache.store
      .fetch(this.#collectionKey + key, (fetching) => {
        isOwn = true;
        return list(fetching);
      })
      // Another caller's full queue is no reason to refuse this one.
      .catch((error: unknown) => (error instanceof QueueFull && !isOwn ? list(signal) : Promise.reject(error)));
    await new Lifetime(signal).run((waiting) => Promise.race([fetched, aborted(waiting)]));
    signal.throwIfAborted();
    return fetched;
  }

  #wholeSource(): PlainSource {
    const whole = { namespace: undefined, labelSelector: '', fields: [], headers: {}, caller: undefined };
    return this.#open({ ...this.#options, query: { ...this.#options.query, ...whole }, keep: undefined });
  }
}
