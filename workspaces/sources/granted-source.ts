import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { fanOut } from '../../lib/async/fan-out.ts';
import type { Live } from '../../lib/async/live.ts';
import { JsonNode } from '../../lib/codec/json.ts';
import { expired } from '../../lib/kube/errors.ts';
import { type Change, clusterAnnotation, type Item, metaText } from '../../lib/kube/item.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import { isWithinLimits } from '../grants/grant.ts';
import type { GrantFilter } from './grant-filter.ts';
import { itemsAt, type SharedSource } from './plain-source.ts';
import { type Absence, type Batch, type Chunk, isAbsent, type Page, type Position, type Source } from './source.ts';

/** What a backend supplies to have its grants enforced on an upstream source. */
export interface Grants {
  /** The current filter. Undefined while the grants are not known. */
  filter: Live<GrantFilter | undefined>;
  /** The 503 to fail with while `filter` is undefined. */
  notSyncedError(): StatusError;
  /** The numbers that identify a filter. They follow the resource version in a position. */
  fingerprint(filter: GrantFilter): string[];
  /** The filter that a position's fingerprint identifies, or undefined if it can no longer be reconstructed. */
  filterAt(position: Position, signal: AbortSignal): Promise<GrantFilter | undefined>;
  /**
   * An upstream source of at least the objects that the filter shows, or of those with one name. Without `narrowing`,
   * of all objects.
   */
  upstream(narrowing?: { filter: GrantFilter } | { name: string }): SharedSource;
  /** An upstream source of just one member's objects, if the backend can read those alone. */
  upstreamOfMember?(workspace: WorkspaceId): SharedSource | undefined;
  /** Whether the filter hides none of the upstream's objects, so that their number may be told. */
  showsAll?(filter: GrantFilter): boolean;
  clock: Clock;
}

/**
 * An upstream watch runs at least this long before a wider grant restarts it, so that a run of joins cannot starve it.
 */
const minWatchMs = 200;
/** Up to this many joins are read member by member, which costs the same however many other members there are. */
const maxSeparateJoins = 16;

/**
 * An upstream source, filtered by the grants. The invariant: the client holds the upstream's objects at one version,
 * under one filter, and a position names both. When the filter changes, this lists at that version and sends the
 * difference.
 */
export class GrantedSource implements Source {
  readonly key: string;
  readonly #grants: Grants;
  /** The filter of the last position that was given out. */
  #last: { fingerprint: string; filter: GrantFilter } | undefined;

  constructor(key: string, grants: Grants) {
    this.key = key;
    this.#grants = grants;
  }

  async list(page: Page, signal: AbortSignal): Promise<Chunk | Absence> {
    const filter = page.at ? await this.#filterAt(page.at, signal) : this.#currentFilter();
    if (filter.limits.size === 0) return { absent: true };
    const chunk = await this.#grants.upstream({ filter }).list(page, signal);
    if (isAbsent(chunk)) return chunk;
    const items = chunk.items.filter((item) => shows(filter, item));
    const position = page.at ?? this.#position(chunk.position[0], filter);
    const remaining = this.#grants.showsAll?.(filter) ? chunk.remaining : undefined;
    return { ...chunk, position, size: items.length, remaining, items: this.#stillShown(items, filter) };
  }

  async *watch(from: Position, signal: AbortSignal): AsyncGenerator<Batch> {
    let applied = await this.#filterAt(from, signal);
    let [version] = from;
    for (;;) {
      if (!applied.equals(this.#currentFilter())) {
        const target = this.#currentFilter();
        const difference = await this.#difference(applied, target, version, signal);
        // A workspace whose grant changed again during that list keeps its old limits until the next round.
        const unsettled = new Set(target.differences(this.#currentFilter()));
        const settled = (workspace: WorkspaceId): boolean => !unsettled.has(workspace);
        const { limits } = applied;
        applied = target.with(Array.from(unsettled, (workspace) => [workspace, limits.get(workspace)]));
        const changes = difference.filter(({ item }) => settled(item.workspace));
        yield { changes, position: applied.limits.size > 0 ? this.#position(version, applied) : 'gone' };
      }
      if (applied.limits.size === 0) return;

      const lifetime = new WatchLifetime(applied, this.#grants, signal);
      let isSettled = true;
      try {
        lifetime.signal.throwIfAborted();
        for await (const batch of this.#grants.upstream({ filter: applied }).watch([version], lifetime.signal)) {
          const isAllShown = showsAll(applied, batch.changes);
          const changes = isAllShown ? batch.changes : await this.#shown(batch.changes, applied, lifetime.signal);
          lifetime.signal.throwIfAborted();
          isSettled = batch.position !== 'unsettled';
          if (batch.position !== 'unsettled') [version] = batch.position;
          const position = isSettled ? this.#position(version, applied) : 'unsettled';
          yield { changes, position, isHistory: batch.isHistory };
          lifetime.onBatch();
        }
        return;
      } catch (error) {
        if (signal.aborted || !lifetime.signal.aborted) throw error;
        if (!isSettled) throw expired('grant', 'a grant changed while a difference was sent');
      } finally {
        lifetime.end();
      }
    }
  }

  #currentFilter(): GrantFilter {
    const filter = this.#grants.filter.value;
    if (!filter) throw this.#grants.notSyncedError();
    return filter;
  }

  #position(version: string, filter: GrantFilter): Position {
    const fingerprint = this.#grants.fingerprint(filter);
    this.#last = { fingerprint: fingerprint.join(), filter };
    return [version, ...fingerprint];
  }

  async #filterAt(position: Position, signal: AbortSignal): Promise<GrantFilter> {
    if (this.#last?.fingerprint === position.slice(1).join()) return this.#last.filter;
    this.#currentFilter();
    const filter = await this.#grants.filterAt(position, signal);
    if (!filter) throw expired('grant', 'a grant has changed');
    this.#last = { fingerprint: position.slice(1).join(), filter };
    return filter;
  }

  /** Yields a page's items, or throws 410 if the grants have stopped showing one of them since the page was read. */
  *#stillShown(items: readonly Item[], filter: GrantFilter): Generator<Item> {
    let checked = filter;
    for (const item of items) {
      const now = this.#currentFilter();
      if (now !== checked && !now.equals(checked) && !items.every((each) => shows(now, each)))
        throw expired('grant', 'a grant has shrunk');
      checked = now;
      yield item;
    }
  }

  /** The events that take a client from `applied` to `target`, with the upstream at `version`. */
  async #difference(
    applied: GrantFilter,
    target: GrantFilter,
    version: string,
    signal: AbortSignal,
  ): Promise<Change[]> {
    const differenceIn = async (source: SharedSource, reading: AbortSignal): Promise<Change[]> => {
      const changes: Change[] = [];
      for await (const item of itemsAt(source, version, reading)) {
        const [was, is] = [shows(applied, item), shows(target, item)];
        if (was !== is) changes.push(is ? { type: 'ADDED', item } : tombstone(item));
      }
      return changes;
    };
    const sources = this.#upstreamsOfJoins(applied, target);
    // A member's own endpoint refuses for a moment after it has joined, and once it has left. The source of all members
    // never does, so it is the fallback.
    const ofJoins = sources && (await fanOut(sources, differenceIn, signal).catch(() => undefined));
    return ofJoins?.flat() ?? differenceIn(this.#grants.upstream(), signal);
  }

  /** A source for each new member, if the filters differ only by a few joins and each of those can be read alone. */
  #upstreamsOfJoins(applied: GrantFilter, target: GrantFilter): SharedSource[] | undefined {
    const changed = applied.differences(target);
    if (changed.length > maxSeparateJoins || changed.some((workspace) => applied.limits.get(workspace)))
      return undefined;
    const sources = changed.map((workspace) => this.#grants.upstreamOfMember?.(workspace));
    return sources.every((source) => source !== undefined) ? sources : undefined;
  }

  /** The changes that the filter shows. An object that a change takes out of a selector is sent as deleted. */
  async #shown(changes: readonly Change[], filter: GrantFilter, signal: AbortSignal): Promise<Change[]> {
    const shown: Change[] = [];
    for (const change of changes) {
      if (shows(filter, change.item)) shown.push(change);
      else if (change.type === 'MODIFIED' && (await this.#wasShown(change, filter, signal)))
        shown.push(tombstone(change.item));
    }
    return shown;
  }

  /** Whether the object matched a selector just before this change. If not, a `DELETED` event would leak its name. */
  async #wasShown(change: Change, filter: GrantFilter, signal: AbortSignal): Promise<boolean> {
    const { workspace, object } = change.item;
    if (!filter.limits.get(workspace)?.some(({ selector }) => selector)) return false;
    if (change.before) return shows(filter, change.before);
    const before = String(BigInt(metaText(object, 'resourceVersion') ?? 1) - 1n);
    for await (const item of itemsAt(this.#grants.upstream({ name: metaText(object, 'name') ?? '' }), before, signal)) {
      if (item.workspace === workspace && metaText(item.object, 'uid') === metaText(object, 'uid'))
        return shows(filter, item);
    }
    return false;
  }
}

/**
 * The lifetime of an upstream watch under `applied`. It ends at once when a grant in `applied` changes. A new workspace
 * ends it no sooner than `minWatchMs` after the first `onBatch`.
 */
class WatchLifetime extends Lifetime {
  readonly #applied: GrantFilter;
  readonly #grants: Grants;
  #cancelTimer: (() => void) | undefined;
  #hasRunEnough = false;

  constructor(applied: GrantFilter, grants: Grants, signal: AbortSignal) {
    super(signal);
    this.#applied = applied;
    this.#grants = grants;
    const unsubscribe = grants.filter.subscribe(() => this.#endIfOutdated());
    this.defer(() => {
      unsubscribe();
      this.#cancelTimer?.();
    });
    this.#endIfOutdated();
  }

  onBatch(): void {
    if (this.#cancelTimer || this.#hasRunEnough || this.signal.aborted) return;
    this.#cancelTimer = this.#grants.clock.after(minWatchMs, () => {
      this.#cancelTimer = undefined;
      this.#hasRunEnough = true;
      this.#endIfOutdated();
    });
  }

  #endIfOutdated(): void {
    const now = this.#grants.filter.value;
    if (!now || !(this.#hasRunEnough ? now.equals(this.#applied) : this.#applied.isPartOf(now))) this.end();
  }
}

const showsAll = (filter: GrantFilter, changes: readonly Change[]): boolean =>
  changes.every(({ item }) => shows(filter, item));

const shows = (filter: GrantFilter, { workspace, object }: Item): boolean =>
  isWithinLimits(filter.limits.get(workspace), object);

/** A `DELETED` event for an object that the client may no longer see. It holds only what a cache needs to drop it. */
function tombstone({ workspace, object, row }: Item): Change {
  const [name, namespace, uid, resourceVersion] = ['name', 'namespace', 'uid', 'resourceVersion'].map((key) =>
    metaText(object, key),
  );
  const metadata = { name, namespace, uid, resourceVersion, annotations: { [clusterAnnotation]: workspace } };
  const bare = JsonNode.of({
    apiVersion: object.get('apiVersion')?.text(),
    kind: object.get('kind')?.text(),
    metadata,
  });
  const cells = row?.columns.map(({ format }) => (format === 'name' ? name : null)) ?? [];
  return { type: 'DELETED', item: { workspace, object: bare, row: row && { ...row, cells } } };
}
