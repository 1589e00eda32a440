import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ControllerShard } from '../auth/caller.ts';
import type { Workspace } from './membership.ts';

/** Cached, because each event of a sharded controller needs the answer, and hashing costs more than the rest of the event. */
const hashed = new LRUCache<string, number>({ max: 30_000 });

/** The index of the controller shard that serves a workspace. With rendezvous hashing, adding a shard moves only its own workspaces. */
export function controllerShardOf(
  { id, path = id }: Pick<Workspace, 'id' | 'path'>,
  { count, pins = {} }: Omit<ControllerShard, 'index'>,
): number {
  const pinned = [id, path]
    .map((name) => (Object.hasOwn(pins, name) ? pins[name] : undefined))
    .find((pin) => pin !== undefined);
  if (pinned !== undefined && pinned < count) return pinned;
  const key = `${count}/${id}`;
  let shard = hashed.get(key);
  if (shard === undefined) {
    const weights = Array.from({ length: count }, (_, index) =>
      createHash('sha256').update(`${index}/${id}`).digest().readUIntBE(0, 6),
    );
    shard = weights.indexOf(Math.max(...weights));
    hashed.set(key, shard);
  }
  return shard;
}
