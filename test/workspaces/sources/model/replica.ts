import assert from 'node:assert/strict';
import type { Clock } from '../../../../lib/async/clock.ts';
import { derive, type Live } from '../../../../lib/async/live.ts';
import { expired } from '../../../../lib/kube/errors.ts';
import { type Change, type Item, metaText } from '../../../../lib/kube/item.ts';
import { createCursors } from '../../../../workspaces/sources/cursor.ts';
import { Snapshot, type SnapshotOptions } from '../../../../workspaces/sources/merged-list.ts';
import { mergeWatches, type Sink } from '../../../../workspaces/sources/merged-watch.ts';
import type { Source } from '../../../../workspaces/sources/source.ts';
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

export interface Deployment {
  shards: readonly Shard[];
  members: Live<readonly Shard[]>;
  clock: Clock;
  merge: typeof mergeWatches;
}

export const cursors = createCursors('the one thing that replicas share', 'configmaps');

/** A gateway that has just started: the real lists, watches and cursors, without HTTP. */
export class Replica {
  readonly #deployment: Deployment;
  readonly #sources: Live<readonly Source[]>;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
    const sources = new Map(deployment.shards.map((shard) => [shard, shard.source()]));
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

  async watch(version: string, wire: Wire, signal: AbortSignal): Promise<void> {
    const { merge, clock } = this.#deployment;
    const from = cursors.read(version);
    if (!from) throw expired('version', 'it is no cursor');
    const sink: Sink = {
      ready: wire.ready,
      send: (changes, positions) => {
        for (const { type, item } of changes)
          wire.write({ type, ...(type === 'DELETED' ? this.#identify(item) : this.#served(item)) });
        if (positions) wire.write({ type: 'BOOKMARK', cursor: cursors.write(positions) });
      },
    };
    await merge(this.#sources, from, sink, { clock }, signal);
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
