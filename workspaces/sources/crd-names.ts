/**
 * Spares the members that lack a watched kind from being asked for it every few seconds. Where there are many, a watch
 * of the kind's CRD tells when it appears, and they are asked only now and then, for a kind that no CRD defines.
 */
import { Lifetime, sleep } from '../../lib/async/clock.ts';
import { exponentialMs } from '../../lib/async/retry.ts';
import { pathOf, resourceName } from '../../lib/kube/resource.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { metadataAccept } from '../../upstream/informer.ts';
import { Watch } from '../../upstream/list-watch.ts';
import { type Upstream, upstreamKey } from '../../upstream/upstream.ts';

interface Entry {
  hasCrd: boolean;
  isWatched: boolean;
  /** Ends the entry, unless it is asked about again. */
  cancelEnd?: () => void;
  lifetime: Lifetime;
}

const crds = { group: 'apiextensions.k8s.io', version: 'v1', resource: 'customresourcedefinitions' };
/** Up to this many members may lack a kind and still be asked at every try. Each further one adds `msPerMember`. */
const fewMembers = 4;
const msPerMember = 6000;
/** The longest pause, and how long a watch of a CRD lasts. */
const longestMs = 600_000;
/** Longer than the pause between a merged watch's tries. */
const unusedMs = 30_000;

export class CrdNames {
  /** By kind, and then by upstream. */
  readonly #lacking = new Map<string, Map<string, Entry>>();
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Whether to ask again for a kind that the upstream lacked at `askedAt`. */
  isDue(upstream: Upstream, kind: Kind, askedAt: number): boolean {
    const name = resourceName(kind);
    const members = this.#lacking.get(name) ?? new Map<string, Entry>();
    this.#lacking.set(name, members);
    const key = upstreamKey(upstream);
    const entry = members.get(key) ?? this.#add(name, members, key);
    entry.cancelEnd?.();
    entry.cancelEnd = upstream.clock.after(unusedMs, () => entry.lifetime.end());
    if (members.size <= fewMembers) return true;
    if (!entry.isWatched) void watchCrd({ ...upstream, as: undefined }, name, entry);
    return entry.hasCrd || upstream.clock.now() - askedAt >= Math.min(members.size * msPerMember, longestMs);
  }

  #add(name: string, members: Map<string, Entry>, key: string): Entry {
    const entry: Entry = { hasCrd: false, isWatched: false, lifetime: new Lifetime(this.#signal) };
    members.set(key, entry);
    entry.lifetime.defer(() => {
      entry.cancelEnd?.();
      members.delete(key);
      if (members.size === 0) this.#lacking.delete(name);
    });
    return entry;
  }
}

async function watchCrd(upstream: Upstream, name: string, entry: Entry): Promise<void> {
  const { signal } = entry.lifetime;
  const request = {
    path: (parameters: Record<string, string>) =>
      pathOf(crds, new URLSearchParams({ ...parameters, fieldSelector: `metadata.name=${name}` })),
    headers: { accept: metadataAccept('one') },
    timeoutSeconds: longestMs / 1000,
    deadlineMs: longestMs * 1.25,
  };
  entry.isWatched = true;
  for (let failures = 0; !signal.aborted && !upstream.server.isClosed; failures++) {
    // From version 0, a watch begins with what exists.
    const watch = new Watch(upstream, '0', signal);
    let pauseMs = exponentialMs(failures, 1000, 30_000);
    try {
      for await (const batch of await watch.open(request)) {
        watch.read(batch, (type) => type === 'BOOKMARK' || (entry.hasCrd = type !== 'DELETED'));
        watch.throwIfFailed();
      }
    } catch (error) {
      if (hasCode(error, 403, 404)) pauseMs = longestMs;
    }
    watch.close();
    await sleep(upstream.clock, pauseMs, signal);
  }
  entry.lifetime.end();
}
