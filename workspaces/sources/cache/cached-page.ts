/** Pages of a list from the watch cache, and the continue tokens by which any replica can go on with one. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Item } from '../../../lib/kube/item.ts';
import type { History } from './history.ts';
import type { Selection } from './selection.ts';

/** Where a list that began in the watch cache goes on. */
export interface CachedToken {
  /** The key of the last object that was looked at. */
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

/** How large a page may be, if its reader wants this many at once. It may pass that by one object. */
export const pageBytes = (siblings = 1): number => Math.ceil(Math.min(2 ** 20, (8 * 2 ** 20) / siblings));

export interface CachedPageRequest {
  version: bigint;
  afterKey: string;
  limit: number;
  maxBytes: number;
}

/** Undefined if the state at `version` is not known, or is forgotten meanwhile. */
export async function readPage(
  history: History,
  selection: Selection,
  { version, afterKey, limit, maxBytes }: CachedPageRequest,
): Promise<{ items: Item[]; bytes: number; continue?: string } | undefined> {
  const items: Item[] = [];
  let [lastKey, bytes] = [afterKey, 0];
  do {
    await nextTurn();
    if (!history.knowsStateAt(version)) return undefined;
    let [seenBytes, hasMore] = [0, false];
    for (const stored of history.objectsAt(version, lastKey, selection.namespace)) {
      hasMore = items.length === limit || bytes >= maxBytes || seenBytes > bytesPerTurn;
      if (hasMore) break;
      seenBytes += stored.size;
      lastKey = stored.key;
      if (!selection.selects(stored)) continue;
      items.push(stored);
      bytes += stored.size;
    }
    if (!hasMore) return { items, bytes };
  } while (items.length === 0);
  return { items, bytes, continue: writeToken({ afterKey: lastKey }) };
}
