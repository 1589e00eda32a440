import assert from 'node:assert/strict';
import type { Change } from '../../../../lib/kube/item.ts';
import { keyOf, type Revision } from '../../../support/scripted-store.ts';
import { cursors, type Seen } from './replica.ts';
import type { Shard } from './shard.ts';

const describe = (revisions: Iterable<Revision>) =>
  Array.from(revisions, (revision) => `${keyOf(revision)}@${revision.version}`).sort();

/** A client's cache that throws at the first thing it is told which does not follow from what it has. */
export class Cache {
  readonly #shards: readonly Shard[];
  readonly #objects = new Map<string, Revision>();
  /** The last version from each shard that is read without grants, whose every write must arrive. */
  readonly #reached = new Map<Shard, number>();
  readonly #lastModified = new Map<string | undefined, number>();

  readonly #takesDifferences: boolean;

  /** `takesDifferences`: events that an upstream no longer has may be replaced by their net effect. */
  constructor(shards: readonly Shard[], takesDifferences: boolean) {
    this.#takesDifferences = takesDifferences;
    this.#shards = shards;
  }

  replace(items: readonly Seen[], cursor: string): void {
    for (const known of [this.#objects, this.#reached, this.#lastModified]) known.clear();
    for (const { revision } of items) this.#objects.set(keyOf(revision), revision);
    assert.equal(this.#objects.size, items.length, 'a list repeats an object');
    this.checkAt(cursor);
  }

  apply(type: Change['type'], { shard, revision }: Seen): void {
    const { version, previous, workspace, labels } = revision;
    const key = keyOf(revision);
    const held = this.#objects.get(key);
    const what = `${type} ${key}@${version} after ${held?.version ?? 'nothing'}`;

    const hasExpired = (since: number) => this.#takesDifferences && since < shard.store.oldestWatchable;

    if (type === 'ADDED') assert(!held, `an event is repeated: ${what}`);
    else if (held) {
      const isTakenBack = type === 'DELETED' && held === revision && shard.hasGrants;
      const isNetEffect =
        hasExpired(held.version) && held.uid === revision.uid && (type === 'DELETED' || version > held.version);
      assert(held === previous || isTakenBack || isNetEffect, `an event is lost or repeated: ${what}`);
    } else {
      // A difference may stand for the change of colour and any number of later changes.
      let outside = previous;
      while (outside && outside.labels?.colour === labels?.colour) outside = outside.previous;
      const hasNewColour = outside !== undefined && (outside === previous || hasExpired(outside.version));
      const entersSelector = type === 'MODIFIED' && shard.hasGrants && hasNewColour;
      assert(entersSelector, `an event is lost or repeated: ${what}`);
    }

    const reached = this.#reached.get(shard);
    if (reached !== undefined && hasExpired(reached)) this.#reached.delete(shard);
    else if (reached !== undefined) {
      assert.equal(version, reached + 1, `an event is lost or repeated: ${what}`);
      this.#reached.set(shard, version);
    }
    if (type === 'MODIFIED') {
      assert(version > (this.#lastModified.get(workspace) ?? 0), `an event is out of order: ${what}`);
      this.#lastModified.set(workspace, version);
    }

    if (type === 'DELETED') this.#objects.delete(key);
    else this.#objects.set(key, revision);
  }

  /** A cursor must say just what the client holds, or another replica would go on from the wrong place. */
  checkAt(cursor: string): void {
    const positions = cursors.read(cursor)!;
    const expected = this.#shards.flatMap((shard) => {
      const position = positions.get(shard.key);
      if (position && !shard.hasGrants && !this.#reached.has(shard)) this.#reached.set(shard, Number(position[0]));
      return position ? shard.expected(position) : [];
    });
    this.#check(expected, 'the cache differs from its cursor');
  }

  checkCaughtUp(): void {
    this.#check(
      this.#shards.flatMap((shard) => shard.expected()),
      'the cache differs from the upstreams',
    );
  }

  #check(expected: Revision[], fault: string): void {
    if (expected.length === this.#objects.size && expected.every((one) => this.#objects.get(keyOf(one)) === one))
      return;
    assert.fail(`${fault}: it has [${describe(this.#objects.values()).join()}], not [${describe(expected).join()}]`);
  }
}
