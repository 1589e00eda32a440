import assert from 'node:assert/strict';
import type { Clock } from '../../../../lib/async/clock.ts';
import { derive, type Live } from '../../../../lib/async/live.ts';
import { expired } from '../../../../lib/kube/errors.ts';
import { type Change, type Item, metaText } from '../../../../lib/kube/item.ts';
import type { WatchCache } from '../../../../workspaces/sources/cache/watch-cache.ts';
import { createCursors } from '../../../../workspaces/sources/cursor.ts';
import { Snapshot, type SnapshotOptions } from '../../../../workspaces/sources/merged-list.ts';
import { mergeWatches, type Sink } from '../../../../workspaces/sources/merged-watch.ts';
import type { CacheUse, ListQuery, Source } from '../../../../workspaces/sources/source.ts';
import type { Trails } from '../../../../workspaces/sources/trails.ts';
import type { Revision } from '../../../support/scripted-store.ts';
import type { Shard } from './shard.ts';

/** An object as a client got it: the write that it stands for, and where. */
export interface Seen {
  shard: Shard;
  revision: Revision;
}

export type Message = (Seen & { type: Change['type'] }) | { type: 'BOOKMARK'; cursor: string };

/** The network between the gateway and its client. */
export interface Wire {
  ready: Sink['ready'];
  write(message: Message): void;
}

export interface Memory {
  store: WatchCache;
  trails: Trails;
}

export interface Deployment {
  shards: readonly Shard[];
  members: Live<readonly Shard[]>;
  clock: Clock;
  merge: typeof mergeWatches;
  /** What each replica remembers between requests. Without any, each request meets a new one. */
  memories: readonly Memory[];
}

export const cursors = createCursors('the one thing that replicas share', 'configmaps');

/** A gateway as one request meets it: the real lists, watches and cursors, without HTTP. */
export class Replica {
  readonly #deployment: Deployment;
  readonly #sources: Live<readonly Source[]>;

  readonly #memory: Memory | undefined;

  constructor(
    deployment: Deployment,
    memory: Memory | undefined,
    verb: ListQuery['verb'],
    use: Partial<CacheUse> = {},
  ) {
    this.#deployment = deployment;
    this.#memory = memory;
    const cache = memory && { store: memory.store, ...use };
    const sources = new Map(deployment.shards.map((shard) => [shard, shard.source({ verb, cache })]));
    this.#sources = derive(deployment.members, (shards) => shards.map((shard) => sources.get(shard)!));
  }

  async list(token: string | undefined, options: SnapshotOptions, signal: AbortSignal) {
    const snapshot = token
      ? new Snapshot(this.#sources.value, cursors.readPage(token)!, options.limit)
      : await this.#take(options, signal);
    const items: Seen[] = [];
    for await (const page of snapshot.pages(signal)) items.push(...Array.from(page, (item) => this.#served(item)));
    return {
      items,
      cursor: cursors.write(snapshot.positions),
      next: snapshot.next && cursors.writePage(snapshot.next),
    };
  }

  async watch(subject: string, version: string, wire: Wire, signal: AbortSignal): Promise<void> {
    const { merge, clock } = this.#deployment;
    const trail = this.#memory?.trails.open(subject, signal);
    const standing = version.length < 40 ? this.#memory?.trails.resume(subject, version) : undefined;
    const from = standing?.positions ?? cursors.read(version);
    if (!from) throw expired('version', 'it is no cursor');
    trail?.start(standing ?? { positions: from, furthest: new Map() }, standing && version);
    const sink: Sink = {
      ready: wire.ready,
      send: (changes, positions) => {
        for (const { type, item } of changes)
          wire.write({ type, ...(type === 'DELETED' ? this.#identify(item) : this.#served(item)) });
        if (positions) wire.write({ type: 'BOOKMARK', cursor: cursors.write(positions) });
      },
    };
    await merge(this.#sources, from, sink, { clock, trail }, signal);
  }

  async #take(options: SnapshotOptions, signal: AbortSignal): Promise<Snapshot> {
    const due = this.#deployment.members.value.filter((shard) => !shard.hasGrants);
    const snapshot = await Snapshot.take(this.#sources.value, options, signal);
    const missing = due.filter(({ key }) => !snapshot.positions.has(key));
    assert.equal(missing.length > 0 && !options.skipUnavailable, false, 'a list is partial');
    assert(missing.length <= snapshot.warnings.size, 'a list is silently partial');
    return snapshot;
  }

  #served(item: Item): Seen {
    const seen = this.#identify(item);
    assert(!seen.shard.hasGrants || seen.shard.shows(seen.revision), 'an object is served after its grant has ended');
    return seen;
  }

  #identify({ workspace, object }: Item): Seen {
    const shard = this.#deployment.shards.find(({ workspaces }) => workspaces.includes(workspace))!;
    return { shard, revision: shard.store.revision(Number(metaText(object, 'resourceVersion')))! };
  }
}
