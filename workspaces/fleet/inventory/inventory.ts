import type { Live } from '../../../lib/async/live.ts';
import type { MemberLabels } from '../../../lib/kube/member-labels.ts';
import { messageOf } from '../../../lib/kube/status.ts';
import type { Connection } from '../../../upstream/connection.ts';
import type { Upstream } from '../../../upstream/upstream.ts';

/** How to reach a cluster, or why that is not known. */
export type Access = { connection: Connection; problem?: undefined } | { problem: string; connection?: undefined };

/** One cluster, as a kubeconfig or an inventory has it. */
export type Entry = Access & {
  /** Unique in the fleet, and its key under `workspaces` in the config: a context, or `argocd/<namespace>/<Secret>`. */
  key: string;
  /** What its workspace id is made of. */
  name: string;
  labels?: MemberLabels;
  /** While it is broken it counts as down, even if it has never been served. */
  isRequired?: boolean;
  /** It stands for home, and adds only its labels. */
  isHome?: boolean;
};

export interface InventoryState {
  /** Missing until the first read, and during a failure. */
  entries?: readonly Entry[];
  /** Why it cannot be read now. */
  failure?: string;
}

/** Where a fleet finds clusters beyond its kubeconfig. */
export interface Inventory {
  /** Such as `argocd in <namespace>`. */
  name: string;
  /** Reads it, until `signal` aborts. Of two entries that clash, the earlier wins. */
  follow(home: Upstream, signal: AbortSignal): Live<InventoryState>;
}

/** A problem may quote a name, which can be as long as its object. */
const maxProblemLength = 1000;

/** What `connect` returns, or what it throws as the entry's problem. */
export function accessBy(connect: () => Connection): Access {
  try {
    return { connection: connect() };
  } catch (error) {
    return { problem: messageOf(error).slice(0, maxProblemLength) };
  }
}
