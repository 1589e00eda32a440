/** Follows a subtree's members, as the gateway's own credentials see them. */
import { constant, derive, type Live, LiveValue } from '../../../lib/async/live.ts';
import { forbidden, notServed } from '../../../lib/kube/errors.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { isWorkspaceName } from '../../../lib/kube/url.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import { Lifetime } from '../../../lib/async/clock.ts';
import { hasSyncedOrFailed, inform } from '../../../upstream/informer.ts';
import {
  emptyMembership,
  type LeftOut,
  type Members,
  type Membership,
  type UnsyncedServer,
  type Workspace,
} from '../../membership.ts';
import type { KcpBackend } from '../backend.ts';
import { childOf, type DirectoryState, idOf, type WorkspaceObject, workspaces } from './directory.ts';
import { openDirectory } from './open-directory.ts';
import { isComingOrGoing, type Link, type SubtreeMember, Tree } from './tree.ts';

export interface Subtree extends Membership {
  /** The same as `members`, in a form whose versions can be compared. */
  byId: SharedMap<SubtreeMember>;
}

const forbiddenRetryMs = 60_000;

export function followSubtree(kcp: KcpBackend, home: Workspace, signal: AbortSignal): Live<Subtree> {
  const subtree = new LiveValue<Subtree>({ ...emptyMembership, byId: SharedMap.empty, loading: true });
  const homeLink = followHomeLink(kcp, home, signal);
  const tree = new Tree(kcp, home);
  const unsyncedWhile = unsyncedPartOf(home);

  function describe({ whyUnread }: DirectoryState): Subtree {
    const byId = tree.members;
    const known = { ...emptyMembership, byId, members: indexed(byId, (path) => tree.idAt(path)) };
    if (!byId.get(home.id)) {
      const why = whyUnread(home.id);
      if (why === 'forbidden') return { ...known, refusal: forbidden(mayNotRead) };
      if (!why) return { ...known, refusal: notServed(`workspace ${home.path ?? home.id}`) };
      return { ...known, loading: true };
    }
    const leftOut: LeftOut[] = [];
    let [isPending, hasFailed] = [false, false];
    for (const [id, link] of tree.missing) {
      const why = link.isDisowned ? undefined : whyUnread(id);
      isPending ||= why === 'pending';
      if (isComingOrGoing(link)) continue;
      hasFailed ||= why === 'failed';
      const problem = link.isDisowned ? disowned : why === 'forbidden' ? `${mayNotRead}.` : undefined;
      if (problem) leftOut.push({ id, path: link.path, context: link.path, problem, hasUnknownLabels: true });
    }
    const warning =
      leftOut.length > 0 ? 'A part of the subtree is left out, because the gateway cannot follow it.' : undefined;
    return {
      ...known,
      leftOut,
      warning,
      unsynced: isPending || hasFailed ? unsyncedWhile({ pending: isPending }) : [],
    };
  }

  void openDirectory(kcp, home, signal).then((directory) => {
    if (!directory) return;
    const update = (): void => {
      if (!homeLink.value) return;
      tree.update(directory.value.contents, homeLink.value.link);
      const now = describe(directory.value);
      if (!isSame(now, subtree.value)) subtree.set(now);
    };
    new Lifetime(signal).defer(directory.subscribe(update)).defer(homeLink.subscribe(update));
    update();
  });
  return subtree;
}

const disowned = 'its LogicalCluster does not name this Workspace as its owner.';
const mayNotRead =
  "the gateway's credentials may not list and watch the workspace's LogicalCluster, APIBindings and Workspaces";

/** A shared directory also changes for workspaces elsewhere, and those changes must wake no watch here. */
function isSame(a: Subtree, b: Subtree): boolean {
  const summary = ({ loading, refusal, unsynced, leftOut }: Subtree): string =>
    JSON.stringify([loading, refusal?.code, unsynced.map(({ pending }) => pending), leftOut]);
  return a.byId === b.byId && summary(a) === summary(b);
}

export function indexed(byId: SharedMap<SubtreeMember>, idAt: (path: string) => WorkspaceId | undefined): Members {
  return {
    get: (id) => byId.get(id),
    has: (id) => byId.get(id) !== undefined,
    values: () => Array.from(byId, ([, member]) => member),
    withPath: (path) => byId.get(idAt(path) ?? ''),
  };
}

/** Stands for all that is unread. It names no workspace, since a caller may not be allowed to know of it. */
export function unsyncedPartOf(home: Workspace): (state: { pending: boolean }) => UnsyncedServer[] {
  const upstream = { ...home.upstream, name: 'A part of the subtree' };
  return ({ pending }) => [{ upstream, pending }];
}

/** Home's own Workspace, which lies outside the subtree. The value is undefined until kcp has been asked for it. */
function followHomeLink(kcp: KcpBackend, home: Workspace, signal: AbortSignal): Live<{ link?: Link } | undefined> {
  const [, parent, name] = /^(.+):([^:]+)$/.exec(home.path ?? '') ?? [];
  if (!parent || !isWorkspaceName(parent)) return constant({});
  const upstream = { ...kcp.upstreamOf(parent), health: undefined };
  return derive(inform<WorkspaceObject>(upstream, workspaces, { name, forbiddenRetryMs, signal }), (informed) => {
    const own = informed.objects?.find((workspace) => idOf(workspace) === home.id);
    return hasSyncedOrFailed(informed) ? { link: own && { parent, child: childOf(own) } } : undefined;
  });
}
