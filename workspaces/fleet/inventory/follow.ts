import { isDeepStrictEqual } from 'node:util';
import { Lifetime } from '../../../lib/async/clock.ts';
import { forEachKey, type Live } from '../../../lib/async/live.ts';
import type { Log } from '../../../lib/log.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { Inventory, InventoryState } from './inventory.ts';

const maxEntries = 1000;

/** Calls `apply` with each new state, until `signal` aborts. During a failure the state keeps the last entries. */
export function followInventory(
  inventory: Inventory,
  apply: (state: InventoryState) => void,
  { home, log, signal }: { home: Live<readonly [Upstream]>; log: Log; signal: AbortSignal },
): void {
  const fields = { inventory: inventory.name };
  let last: InventoryState = { entries: undefined, failure: undefined };
  const take = ({ entries, failure }: InventoryState): void => {
    const state = { entries: entries?.slice(0, maxEntries) ?? last.entries, failure };
    if (isDeepStrictEqual(state, last)) return;
    if (failure) {
      const effect = state.entries ? 'so it keeps the members that it had' : 'so lists of all members get 503';
      log.error({ ...fields, reason: failure }, `cannot read an inventory, ${effect}`);
    } else if (last.failure) log.info(fields, 'an inventory can be read again');
    if (entries && entries.length > maxEntries)
      log.error(
        { ...fields, entries: entries.length },
        `only the first ${maxEntries} entries of an inventory are enrolled`,
      );
    last = state;
    apply(state);
  };
  const follow = (upstream: Upstream, following: AbortSignal): void => {
    const live = inventory.follow(upstream, following);
    new Lifetime(following).defer(live.subscribe(() => take(live.value)));
  };
  forEachKey(home, follow, signal);
}
