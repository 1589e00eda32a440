/** Reads a subtree from the top down, with watches in each of its workspaces. It needs no right outside the subtree. */
import pLimit from 'p-limit';
import { aborted, Lifetime, sleep, within } from '../../../lib/async/clock.ts';
import { concurrencyPerServer } from '../../../lib/async/fan-out.ts';
import { combine, derive, eachOf, type Live, LiveValue } from '../../../lib/async/live.ts';
import { backoff } from '../../../lib/async/retry.ts';
import { SharedWhileUsed } from '../../../lib/async/shared-while-used.ts';
import { apiBindings, logicalClusterName, logicalClusters } from '../../../lib/kube/kcp.ts';
import type { LogicalCluster } from '../../../lib/kube/kcp-shapes.ts';
import { pathOf, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import { getJson } from '../../../upstream/calls.ts';
import { informAs, type InformerState } from '../../../upstream/informer.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { KcpBackend } from '../backend.ts';
import {
  type Binding,
  type Child,
  childrenByParent,
  type Contents,
  type Directory,
  type DirectoryState,
  tenancyIdentityIn,
  trimBinding,
  trimCluster,
  type TrimmedCluster,
  type Unread,
  unreadAmong,
  withIdentity,
  workspaces,
} from './directory.ts';

interface Reading {
  contents?: Contents;
  unread?: Unread;
}

/** A workspace that has not answered after this long lets the next one begin. */
const firstReadMs = 1000;
const forbiddenRetryMs = 5000;
/** So many answers in a row take about 3 s. */
const servedUnderMark = 4;

/**
 * `tenancy` is the identity of kcp's own Workspace kind. Without it, each workspace's binding is believed.
 * Each workspace is also a source of every list, so no more are followed than a list may have.
 */
export function readByWorkspace(
  kcp: KcpBackend,
  home: WorkspaceId,
  tenancy: string | undefined,
  signal: AbortSignal,
): Directory {
  const { maxSources } = kcp.settings;
  const unread = new Map<WorkspaceId, Unread | undefined>();
  const directory = new LiveValue<DirectoryState>({ contents: SharedMap.empty, whyUnread: (id) => unread.get(id) });
  const publish = (id: WorkspaceId, contents: Contents | undefined): void => {
    if (!signal.aborted)
      directory.set({ ...directory.value, contents: directory.value.contents.with([[id, contents]]) });
  };
  const [followed, starting] = [pLimit(maxSources), pLimit(concurrencyPerServer)];

  // A tenant's Workspace may name a logical cluster that has a parent already.
  const running = new SharedWhileUsed<Lifetime>(kcp.servers.clock, 0, signal);

  function follow(id: WorkspaceId, parent: AbortSignal): Lifetime {
    const using = new Lifetime(parent);
    running.use(id, (own) => enqueue(id, new Lifetime(own)), using.signal);
    return using;
  }

  function enqueue(id: WorkspaceId, lifetime: Lifetime): Lifetime {
    const hasRoom = unread.size < maxSources;
    if (unread.size === maxSources) {
      kcp.log.warn(
        { maxSources },
        "a subtree has more workspaces than maxSources. Raise it, or give a shardContext that may read the shards' wildcards",
      );
    }
    unread.set(id, hasRoom ? 'pending' : 'failed');
    void followed(async () => {
      await starting(() => start(id, lifetime.signal));
      await aborted(lifetime.signal);
    });
    return lifetime.defer(() => {
      unread.delete(id);
      publish(id, undefined);
    });
  }

  /** Resolves when the workspace has answered. */
  async function start(id: WorkspaceId, following: AbortSignal): Promise<void> {
    if (following.aborted) return;
    const reading = readWorkspace(kcp, id, tenancy, following);
    const lifetimes = new Map<WorkspaceId, Lifetime>();
    let known: SharedMap<Child> = SharedMap.empty;
    reading.subscribe(() => {
      if (following.aborted) return;
      const { contents } = reading.value;
      const children = contents?.children ?? SharedMap.empty;
      const changed = children.differences(known);
      known = children;
      // New children are marked as pending before anyone hears of them, and those that left are dropped after.
      for (const child of changed) if (!lifetimes.has(child)) lifetimes.set(child, follow(child, following));
      unread.set(id, reading.value.unread);
      publish(id, contents);
      for (const child of changed.filter((each) => !children.get(each))) {
        lifetimes.get(child)?.end();
        lifetimes.delete(child);
      }
    });
    await within(kcp.servers.clock, firstReadMs, reading, (now) => now.unread !== 'pending', following);
  }

  follow(home, signal);
  return directory;
}

/**
 * Once a workspace has been read, it keeps its last contents through any failure, and through a move. The shard that
 * it leaves deletes its copy, and its watches never learn of the new shard, so they are opened again afterwards.
 */
function readWorkspace(
  kcp: KcpBackend,
  id: WorkspaceId,
  tenancy: string | undefined,
  signal: AbortSignal,
): Live<Reading> {
  // A workspace fails these for a moment as it comes and goes, which says nothing about its health.
  const upstream = { ...kcp.upstreamOf(id), health: undefined };
  const reading = new LiveValue<Reading>({ unread: 'pending' });
  function begin(believesMove: boolean): void {
    const lifetime = new Lifetime(signal);
    const watched = watchWorkspace(upstream, id, tenancy, lifetime.signal);
    lifetime.defer(
      watched.subscribe(() => {
        const { contents, unread } = watched.value;
        const last = reading.value.contents;
        if (unread && last) return;
        believesMove ||= contents?.cluster.isMoving === false;
        const isMoving = believesMove && contents?.cluster.isMoving;
        reading.set(isMoving && last ? { contents: { ...last, cluster: contents.cluster } } : watched.value);
        if (!isMoving && (contents || !last)) return;
        lifetime.end();
        void untilSettled(upstream, signal).then((hasMoved) => signal.aborted || begin(hasMoved));
      }),
    );
  }
  begin(true);
  return reading;
}

/**
 * Waits until a shard serves the workspace and is not moving it. Gives false if it goes on being served under the mark
 * of a move: kcp would have closed it, so its administrator has written that.
 */
async function untilSettled(upstream: Upstream, signal: AbortSignal): Promise<boolean> {
  const path = pathOf({ ...logicalClusters, name: logicalClusterName });
  for (let tries = 2, served = 0; !signal.aborted && served < servedUnderMark; tries++) {
    await sleep(upstream.clock, backoff(tries), signal);
    const found = await getJson<LogicalCluster>(upstream, path, signal).then(trimCluster, () => undefined);
    if (found?.state?.isMoving === false) return true;
    served = found?.state ? served + 1 : 0;
  }
  return false;
}

function watchWorkspace(
  upstream: Upstream,
  id: WorkspaceId,
  tenancy: string | undefined,
  signal: AbortSignal,
): Live<Reading> {
  const options = { forbiddenRetryMs, signal };
  const cluster = informAs<TrimmedCluster, TrimmedCluster[]>(upstream, logicalClusters, options, {
    trim: trimCluster,
    collect: (store) => store.all(),
  });
  const bindings = informAs<Binding, Binding[]>(upstream, apiBindings, options, {
    trim: trimBinding,
    collect: (store) => store.all(),
  });
  // Many workspaces do not serve the kind, and an informer would keep asking for it.
  const identities = derive(bindings, ({ objects = [] }) => {
    const bound = tenancyIdentityIn(objects);
    return bound !== undefined && bound === (tenancy ?? bound) ? [bound] : [];
  });
  const children = eachOf(
    identities,
    (identity, whileBound): Live<InformerState<unknown, SharedMap<SharedMap<Child>>>> =>
      informAs(
        upstream,
        withIdentity(workspaces, identity),
        { forbiddenRetryMs, signal: whileBound },
        childrenByParent,
      ),
    signal,
  );

  // `children` changes whenever `bindings` does.
  return combine([cluster, children], (): Reading => {
    const [listed] = children.value.values();
    const unread = unreadAmong([cluster.value, bindings.value, ...children.value.values()]);
    const state = cluster.value.objects?.[0]?.state;
    if (unread) return { unread };
    return { contents: state && { cluster: state, children: listed?.objects?.get(id) ?? SharedMap.empty } };
  });
}
