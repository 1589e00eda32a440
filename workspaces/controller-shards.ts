import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ControllerShard } from '../lib/kube/identity.ts';
import type { Workspace } from './membership.ts';

/** A sharded controller's every event asks, and hashing costs more than the rest of the event. */
const hashed = new LRUCache<string, number>({ max: 30_000 });

/** Which share has a workspace. Rendezvous hashing: one more share takes from all, and moves nothing else. */
export function controllerShardOf(
  { id, path = id }: Pick<Workspace, 'id' | 'path'>,
  { count, pins = {} }: Omit<ControllerShard, 'index'>,
): number {
  const pinned = [id, path]
    .map((name) => (Object.hasOwn(pins, name) ? pins[name] : undefined))
    .find((pin) => pin !== undefined);
  if (pinned !== undefined && pinned < count) return pinned;
  const key = `${count}/${id}`;
  let share = hashed.get(key);
  if (share === undefined) {
    const weights = Array.from({ length: count }, (_, index) =>
      createHash('sha256').update(`${index}/${id}`).digest().readUIntBE(0, 6),
    );
    share = weights.indexOf(Math.max(...weights));
    hashed.set(key, share);
  }
  return share;
}
