import { isDeepStrictEqual } from 'node:util';
import { inKcpOrder } from '../../../lib/kube/kind-order.ts';
import type { WorkspaceId } from '../../../lib/kube/resource.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import { DiscoveryCache } from '../../../upstream/discovery-cache.ts';
import { everything } from '../../grants/grant.ts';
import type { Member, Workspace } from '../../membership.ts';
import type { KcpBackend } from '../backend.ts';
import type { Child, ClusterState, Contents, ShardApis } from './directory.ts';
import { labelsFrom, type SubtreeLabels } from './labels.ts';

/** Where a workspace's Workspace object is, and what it says. */
export interface Link {
  /** By id or, above home, by path. */
  parent: string;
  child: Child;
}

export interface SubtreeMember extends Member {
  path: string;
  labels: SubtreeLabels;
  /** Home has 0. */
  depth: number;
  /** Its LogicalCluster's. */
  uid?: string;
  /** Missing for a home whose Workspace the gateway cannot read. */
  link?: Link;
  /** Missing where the member must be asked itself. */
  apis?: ShardApis;
}

/** A workspace that is being made or removed may well not answer, and that is no outage. */
export const isComingOrGoing = ({ child }: Link): boolean => child.isDeleted || child.phase === 'Initializing';

/**
 * A tenant can make kcp put any id into its Workspace, so the logical cluster must name that Workspace too. Its own
 * administrator can rewrite the owner, but does not leave the subtree by that.
 */
function isOwnedBy({ parent, child }: Link, { uid, owner }: ClusterState, known: SubtreeMember | undefined): boolean {
  const wasOwned = known !== undefined && known.uid === uid && known.link?.child.uid === child.uid;
  return wasOwned || (owner?.cluster === parent && owner.uid === child.uid);
}

/** kcp names the new shard only some time after a move has ended. Until then, the old name would be a wrong one. */
function storeOf({ shardName, isMoving }: ClusterState, last: string | undefined): string {
  const leaving = `leaving shard ${shardName}`;
  return isMoving || last === leaving ? leaving : `shard ${shardName}`;
}

/**
 * The workspaces that can be reached from home through Workspace objects. A change costs the same however many there are,
 * and a member that has not changed keeps its identity.
 */
export class Tree {
  members: SharedMap<SubtreeMember> = SharedMap.empty;
  /** The members' children that are missing from the directory, or whose LogicalCluster names another owner. */
  readonly missing = new Map<WorkspaceId, Link & { path: string; isDisowned: boolean }>();
  readonly #kcp: KcpBackend;
  readonly #home: Workspace;
  readonly #links = new Map<WorkspaceId, Link>();
  readonly #idsByPath = new Map<string, WorkspaceId>();
  /** Each member, and the children that `#links` has for it. */
  readonly #nodes = new Map<WorkspaceId, { member: SubtreeMember; children: SharedMap<Child> }>();
  #contents: SharedMap<Contents> = SharedMap.empty;
  #changes: [WorkspaceId, SubtreeMember | undefined][] = [];

  constructor(kcp: KcpBackend, home: Workspace) {
    this.#kcp = kcp;
    this.#home = home;
  }

  idAt(path: string): WorkspaceId | undefined {
    return this.#idsByPath.get(path);
  }

  update(contents: SharedMap<Contents>, homeLink: Link | undefined): void {
    const changed = contents.differences(this.#contents).filter((id) => this.#links.has(id));
    this.#contents = contents;
    if (homeLink) this.#links.set(this.#home.id, homeLink);
    else this.#links.delete(this.#home.id);
    for (const id of [this.#home.id, ...changed]) this.#visit(id);
    this.members = this.members.with(this.#changes);
    this.#changes = [];
  }

  #visit(id: WorkspaceId): void {
    this.#preferOwner(id);
    const before = this.#nodes.get(id);
    const member = this.#memberOf(id, before?.member);
    const children = (member && this.#contents.get(id)?.children) ?? SharedMap.empty;
    if (member) this.#nodes.set(id, { member, children });
    else this.#nodes.delete(id);
    if (member !== before?.member) {
      this.#changes.push([id, member]);
      if (before && this.#idsByPath.get(before.member.path) === id) this.#idsByPath.delete(before.member.path);
      if (member) this.#idsByPath.set(member.path, id);
    }

    const affected = new Set(children.differences(before?.children ?? SharedMap.empty));
    if (!isDeepStrictEqual(member?.labels.trustedWritten, before?.member.labels.trustedWritten))
      for (const [child] of children) affected.add(child);
    for (const childId of affected) {
      if (childId === this.#home.id) continue;
      const child = children.get(childId);
      const isOwnLink = (this.#links.get(childId)?.parent ?? id) === id;
      if (isOwnLink && child) this.#links.set(childId, { parent: id, child });
      else if (isOwnLink) this.#links.delete(childId);
      this.#visit(childId);
    }
  }

  /** Where two Workspaces name one logical cluster, the one that the cluster names in turn is its link. */
  #preferOwner(id: WorkspaceId): void {
    const { cluster: parent = '', uid } = this.#contents.get(id)?.cluster.owner ?? {};
    const child = id === this.#home.id || this.#nodes.has(id) ? undefined : this.#nodes.get(parent)?.children.get(id);
    if (child && child.uid === uid) this.#links.set(id, { parent, child });
  }

  #memberOf(id: WorkspaceId, known: SubtreeMember | undefined): SubtreeMember | undefined {
    const link = this.#links.get(id);
    const parent = link && id !== this.#home.id ? this.#nodes.get(link.parent)?.member : undefined;
    this.missing.delete(id);
    if (!parent && id !== this.#home.id) return undefined;
    const path = parent && link ? `${parent.path}:${link.child.name}` : (this.#home.path ?? id);
    const contents = this.#contents.get(id);
    if (parent && link && !(contents && isOwnedBy(link, contents.cluster, known))) {
      this.missing.set(id, { ...link, path, isDisowned: contents !== undefined });
      return undefined;
    }
    if (!contents) return undefined;

    const { cluster } = contents;
    const { type, phase } = link?.child ?? cluster;
    const depth = parent ? parent.depth + 1 : 0;
    const labels = labelsFrom({
      written: link?.child.labels ?? {},
      type,
      phase,
      configured: this.#kcp.labelsOf({ id, path }).all,
      inherited: depth > this.#kcp.settings.subtreeLabelLevels ? parent?.labels.trustedWritten : undefined,
    });
    // Without home's Workspace, the absence of a label there proves nothing.
    if (!link) labels.isPartial = true;
    const facts = { uid: cluster.uid, shard: cluster.shardName, type, phase, labels, link };
    const apis = cluster.isMoving || cluster.isInactive ? undefined : contents.apis;
    const store = storeOf(cluster, known?.upstream.store);
    const upstream =
      known?.upstream.store === store
        ? known.upstream
        : { ...this.#kcp.upstreamOf(id), name: `workspace ${path}`, store };
    const discoveryCache =
      contents.apis?.discoveryCache ?? known?.discoveryCache ?? new DiscoveryCache(upstream, inKcpOrder);
    const isSame =
      known?.discoveryCache === discoveryCache &&
      known.upstream === upstream &&
      known.apis === apis &&
      Object.entries(facts).every(([key, value]) => isDeepStrictEqual(known[key as keyof typeof facts], value));
    return isSame ? known : { id, path, depth, upstream, discoveryCache, grant: everything, apis, ...facts };
  }
}
