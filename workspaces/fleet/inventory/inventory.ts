import type { Connection } from '../../../upstream/connection.ts';

/** How to reach each cluster, by the name that the inventory gives it. `Clusters` turns the names into workspace ids. */
export type InventoryEntries = ReadonlyMap<string, Connection>;

/** Where a fleet's clusters come from. */
export interface Inventory {
  /** The clusters at the start. */
  readonly initial: InventoryEntries;
  /**
   * Calls `apply` with all the clusters whenever they change, and resolves after `signal` aborts.
   * A state that cannot be read, or that `apply` throws on, is logged and leaves the previous one in force.
   */
  follow(apply: (entries: InventoryEntries) => void, signal: AbortSignal): Promise<void>;
}
