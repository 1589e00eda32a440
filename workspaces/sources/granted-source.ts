import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { expired } from '../../lib/kube/errors.ts';
import { fanOut } from '../../lib/async/fan-out.ts';
import { type Change, clusterAnnotation, type Item, metaText } from '../../lib/kube/item.ts';
import { JsonNode } from '../../lib/codec/json.ts';
import type { Live } from '../../lib/async/live.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import type { StatusError } from '../../lib/kube/status.ts';
import {
  type Absence,
  type Batch,
  type Chunk,
  isAbsent,
  type Page,
  type Position,
  pageSize,
  type Source,
} from './source.ts';
import type { Feed } from './upstream-source.ts';
import { admits } from '../grants/grant.ts';
import type { Sight } from './grant-filter.ts';

/** What a backend supplies to have its grants enforced on a feed. */
export interface Grants {
  /** What may be seen now. Undefined while that is not known. */
  sight: Live<Sight | undefined>;
  whyUnknown(): StatusError;
  /** What follows the version in a position, for `recall` to know the sight by. */
  stamp(sight: Sight): string[];
  recall(position: Position, signal: AbortSignal): Promise<Sight | undefined>;
  /** A feed with all that the sight shows, and perhaps more. Without a sight: all there is, or all of one name. */
  feed(narrowing?: { sight: Sight } | { name: string }): Feed;
  /** The part of `feed()` that is one member's, if that can be read alone. */
  feedOf?(workspace: WorkspaceId): Feed | undefined;
  clock: Clock;
}

/** Events flow at least this long before a gain interrupts them, so that a run of joins cannot starve a watch. */
const turnMs = 200;
/** Up to this many joins are read member by member, which costs the same however many other members there are. */
const fewJoins = 16;

/**
 * A feed as the grants show it. It holds one invariant: *the client has the upstream at a version, filtered by a sight*,
 * and a position names both. When the sight changes, it lists at that version and sends the difference.
 */
export class GrantedSource implements Source {
  readonly key: string;
  readonly #grants: Grants;
  /** The sight of the last position that was given out. */
  #last: { stamp: string; sight: Sight } | undefined;

  constructor(key: string, grants: Grants) {
    this.key = key;
    this.#grants = grants;
  }

  async list(page: Page, signal: AbortSignal): Promise<Chunk | Absence> {
    const sight = page.at ? await this.#recall(page.at, signal) : this.#now();
    if (sight.limits.size === 0) return { absent: true };
    const chunk = await this.#grants.feed({ sight }).list(page, signal);
    if (isAbsent(chunk)) return chunk;
    const items = chunk.items.filter((item) => shows(sight, item));
    const position = page.at ?? this.#position(chunk.position[0], sight);
    return { ...chunk, position, size: items.length, items: this.#stillShown(items, sight) };
  }

  async *watch(from: Position, signal: AbortSignal): AsyncGenerator<Batch> {
    let held = await this.#recall(from, signal);
    let [version] = from;
    for (;;) {
      if (!held.equals(this.#now())) {
        const target = this.#now();
        const difference = await this.#difference(held, target, version, signal);
        // A workspace that changed again meanwhile stays as it was, for the next round.
        const unsettled = new Set(target.differences(this.#now()));
        const settled = (workspace: WorkspaceId): boolean => !unsettled.has(workspace);
        const { limits } = held;
        held = target.with(Array.from(unsettled, (workspace) => [workspace, limits.get(workspace)]));
        const changes = difference.filter(({ item }) => settled(item.workspace));
        yield { changes, position: held.limits.size > 0 ? this.#position(version, held) : 'gone' };
      }
      if (held.limits.size === 0) return;

      const turn = this.#turn(held, signal);
      try {
        turn.signal.throwIfAborted();
        for await (const batch of this.#grants.feed({ sight: held }).watch([version], turn.signal)) {
          const sight = held;
          const isAllShown = batch.changes.every(({ item }) => shows(sight, item));
          const changes = isAllShown ? batch.changes : await this.#shown(batch.changes, held, turn.signal);
          turn.signal.throwIfAborted();
          [version] = batch.position;
          yield { changes, position: this.#position(version, held) };
          turn.flowing();
        }
        return;
      } catch (error) {
        if (signal.aborted || !turn.signal.aborted) throw error;
      } finally {
        turn.end();
      }
    }
  }

  #now(): Sight {
    const sight = this.#grants.sight.value;
    if (!sight) throw this.#grants.whyUnknown();
    return sight;
  }

  #position(version: string, sight: Sight): Position {
    const stamp = this.#grants.stamp(sight);
    this.#last = { stamp: stamp.join(), sight };
    return [version, ...stamp];
  }

  async #recall(position: Position, signal: AbortSignal): Promise<Sight> {
    if (this.#last?.stamp === position.slice(1).join()) return this.#last.sight;
    this.#now();
    const sight = await this.#grants.recall(position, signal);
    if (!sight) throw expired('grant', 'a grant has changed');
    this.#last = { stamp: position.slice(1).join(), sight };
    return sight;
  }

  *#stillShown(items: readonly Item[], sight: Sight): Generator<Item> {
    const now = this.#now();
    if (!now.equals(sight) && !items.every((item) => shows(now, item))) throw expired('grant', 'a grant has shrunk');
    yield* items;
  }

  /** How long events may flow under `held`: until something is lost, or, after a while, gained. */
  #turn(held: Sight, signal: AbortSignal): Lifetime & { flowing(): void } {
    const { sight, clock } = this.#grants;
    const turn = new Lifetime(signal).endWhen(sight, (now) => !now || !held.isPartOf(now));
    let started = false;
    return Object.assign(turn, {
      flowing(): void {
        if (!started) turn.defer(clock.after(turnMs, () => turn.endWhen(sight, (now) => !now?.equals(held))));
        started = true;
      },
    });
  }

  async #difference(held: Sight, target: Sight, version: string, signal: AbortSignal): Promise<Change[]> {
    const differenceIn = async (feed: Feed, reading: AbortSignal): Promise<Change[]> => {
      const changes: Change[] = [];
      for await (const item of itemsAt(feed, version, reading)) {
        const [was, is] = [shows(held, item), shows(target, item)];
        if (was !== is) changes.push(is ? { type: 'ADDED', item } : tombstone(item));
      }
      return changes;
    };
    const feeds = this.#feedsOfJoins(held, target);
    // A member's own endpoint refuses for a moment after it has joined, and once it has left. The whole feed never does.
    const ofJoins = feeds && (await fanOut(feeds, differenceIn, signal).catch(() => undefined));
    return ofJoins?.flat() ?? differenceIn(this.#grants.feed(), signal);
  }

  /** Nothing, unless the whole difference is a few joins, and each of those members can be read alone. */
  #feedsOfJoins(held: Sight, target: Sight): Feed[] | undefined {
    const changed = held.differences(target);
    if (changed.length > fewJoins || changed.some((workspace) => held.limits.get(workspace))) return undefined;
    const feeds = changed.map((workspace) => this.#grants.feedOf?.(workspace));
    return feeds.every((feed) => feed !== undefined) ? feeds : undefined;
  }

  async #shown(changes: readonly Change[], sight: Sight, signal: AbortSignal): Promise<Change[]> {
    const shown: Change[] = [];
    for (const change of changes) {
      if (shows(sight, change.item)) shown.push(change);
      else if (change.type === 'MODIFIED' && (await this.#wasShown(change.item, sight, signal)))
        shown.push(tombstone(change.item));
    }
    return shown;
  }

  /** Whether the object matched a selector just before this change. Even its name must not show otherwise. */
  async #wasShown({ workspace, object }: Item, sight: Sight, signal: AbortSignal): Promise<boolean> {
    if (!sight.limits.get(workspace)?.some(({ selector }) => selector)) return false;
    const before = String(BigInt(metaText(object, 'resourceVersion') ?? 1) - 1n);
    for await (const item of itemsAt(this.#grants.feed({ name: metaText(object, 'name') ?? '' }), before, signal)) {
      if (item.workspace === workspace && metaText(item.object, 'uid') === metaText(object, 'uid'))
        return shows(sight, item);
    }
    return false;
  }
}

const shows = (sight: Sight, { workspace, object }: Item): boolean => admits(sight.limits.get(workspace), object);

/** All of a feed at one version. */
export async function* itemsAt(feed: Feed, version: string, signal: AbortSignal): AsyncGenerator<Item> {
  let token: string | undefined;
  do {
    const chunk = await feed.list({ limit: pageSize, at: [version], continue: token }, signal);
    if (isAbsent(chunk)) throw expired('grant', 'a grant has changed');
    yield* chunk.items;
    token = chunk.continue;
  } while (token);
}

/** Takes an object out of the client's cache, and tells nothing more of it than the cache needs. */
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
