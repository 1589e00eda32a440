import { createHash } from 'node:crypto';
import type { WorkspaceId } from '../kube/resource.ts';

/** Which of `count` shares has a workspace. Rendezvous hashing: one more share takes from all, and moves nothing else. */
export function shareOf(id: WorkspaceId, count: number): number {
  const weights = Array.from({ length: count }, (_, index) =>
    createHash('sha256').update(`${index}/${id}`).digest().readUIntBE(0, 6),
  );
  return weights.indexOf(Math.max(...weights));
}
