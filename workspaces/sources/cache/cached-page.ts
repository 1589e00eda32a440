/** Pages of a list from the watch cache, and the continue tokens by which any replica can go on with one. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Item } from '../../../lib/kube/item.ts';
import type { History } from './history.ts';
import type { Selection } from './selection.ts';

/** Where a list that began in the watch cache goes on. */
export interface CachedToken {
  /** The key of the last object that was given. */
  afterKey: string;
  /** A replica that lacks the state lists it upstream from the start, and leaves out what was given. This is how far. */
  upstream?: string;
}

export const writeToken = ({ afterKey, upstream = '' }: CachedToken): string =>
  `cached:${Buffer.from(afterKey).toString('base64url')}:${upstream}`;

/** Undefined for an upstream's own token. */
export function readToken(token = ''): CachedToken | undefined {
  const [, key, upstream] = /^cached:([\w-]+):(.*)$/s.exec(token) ?? [];
  return key ? { afterKey: Buffer.from(key, 'base64url').toString(), upstream: upstream || undefined } : undefined;
}

/** Other work gets a turn after this much has been looked through. A page that has any object ends there. */
const bytesPerTurn = 4 * 2 ** 20;

/** Undefined if the state at `version` is not known, or is forgotten meanwhile. */
export async function readPage(
  history: History,
  selection: Selection,
  { version, limit, afterKey }: { version: bigint; limit: number; afterKey: string },
): Promise<{ items: Item[]; continue?: string } | undefined> {
  const items: Item[] = [];
  // The token names only a selected object. The client can read it, and may have no right to know of the others.
  let [lastSeen, lastSelected] = [afterKey, afterKey];
  do {
    await nextTurn();
    if (!history.knowsStateAt(version)) return undefined;
    let [bytes, hasMore] = [0, false];
    for (const stored of history.objectsAt(version, lastSeen)) {
      hasMore = items.length === limit || bytes > bytesPerTurn;
      if (hasMore) break;
      bytes += stored.size;
      lastSeen = stored.key;
      const item = selection.select(stored);
      if (!item) continue;
      items.push(item);
      lastSelected = stored.key;
    }
    if (!hasMore) return { items };
  } while (items.length === 0);
  return { items, continue: writeToken({ afterKey: lastSelected }) };
}
