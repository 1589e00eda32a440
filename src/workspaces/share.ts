import { createHash } from 'node:crypto';
import type { Share } from '../kube/identity.ts';
import type { Place } from './roster.ts';

/** Which share has a workspace. Rendezvous hashing: one more share takes from all, and moves nothing else. */
export function shareOf(
  { id, path = id }: Pick<Place, 'id' | 'path'>,
  { count, pins = {} }: Omit<Share, 'index'>,
): number {
  const pinned = [id, path]
    .map((name) => (Object.hasOwn(pins, name) ? pins[name] : undefined))
    .find((pin) => pin !== undefined);
  if (pinned !== undefined && pinned < count) return pinned;
  const weights = Array.from({ length: count }, (_, index) =>
    createHash('sha256').update(`${index}/${id}`).digest().readUIntBE(0, 6),
  );
  return weights.indexOf(Math.max(...weights));
}
