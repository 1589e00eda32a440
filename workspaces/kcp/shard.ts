import { clusterAnnotation, pathAnnotation } from '../../lib/kube/item.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { inCrdOrder, inKcpOrder } from '../../lib/kube/kind-order.ts';
import type { WorkspaceId } from '../../lib/kube/resource.ts';
import { SharedMap } from '../../lib/shared-map.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Revision } from '../../upstream/store.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { Grant } from '../grants/grant.ts';
import type { Member } from '../membership.ts';

/** For each workspace, the objects that make it a member (APIBindings or its LogicalCluster), sorted by name. */
export type ByWorkspace<T> = SharedMap<readonly T[]>;

/** What one workspace's objects grant. Nothing, if they do not make it a member. */
export type GrantOf<T> = (objects: readonly T[]) => Grant | undefined;

export interface ShardOptions {
  /** Every member has the wildcard's discovery, as on an export's endpoint, so it is read only once. */
  sharesDiscovery: boolean;
}

/** One shard's virtual endpoint, and its members. A change costs the same however many members there are. */
export class Shard {
  /** Its `/clusters/*`. */
  readonly wildcard: Upstream;
  readonly #address: string;
  readonly #discoveryCache: DiscoveryCache | undefined;
  /** A workspace that is deleted and made again can be a member twice for a moment. */
  readonly #idsByPath = new Map<string, readonly WorkspaceId[]>();
  #last: { objects: ByWorkspace<unknown>; grantOf?: unknown; members: SharedMap<Member> } = {
    objects: SharedMap.empty,
    members: SharedMap.empty,
  };

  constructor(wildcard: Upstream, { sharesDiscovery }: ShardOptions) {
    this.wildcard = wildcard;
    this.#address = new URL(wildcard.server.connection.origin).host;
    // An export's endpoint lists all its groups in a random order.
    this.#discoveryCache = sharesDiscovery ? new DiscoveryCache(wildcard, inCrdOrder) : undefined;
  }

  /** Brings the members up to date with the latest objects. One that has not changed keeps its identity. */
  update<T extends KubeObject>(latest: ByWorkspace<T> | undefined, grantOf: GrantOf<T>): SharedMap<Member> {
    const objects = latest ?? SharedMap.empty;
    const last = this.#last;
    const changed = new Set(objects.differences(last.objects));
    if (grantOf !== last.grantOf) for (const [id] of objects) changed.add(id);
    const members = last.members.with(
      Array.from(changed, (id) => {
        const member = this.memberOf(id, objects.get(id), grantOf);
        this.#notePath(id, last.members.get(id), member);
        return [id, member];
      }),
    );
    this.#last = { objects, grantOf, members };
    return members;
  }

  /** The member that results from these objects, which may be an earlier version of them. */
  memberOf<T extends KubeObject>(
    id: WorkspaceId,
    objects: readonly T[] | undefined,
    grantOf: GrantOf<T>,
  ): Member | undefined {
    const grant = objects && grantOf(objects);
    if (!grant) return undefined;
    const known = this.#last.members.get(id);
    const path = objects.map(({ metadata }) => metadata.annotations?.[pathAnnotation]).findLast(Boolean) ?? known?.path;
    const { server, basePath, healthPath, clock, health } = this.wildcard;
    const upstream = known?.upstream ?? {
      name: `workspace ${path ?? id}`,
      server,
      basePath: basePath.slice(0, -1) + id,
      healthPath,
      clock,
      health,
    };
    const discoveryCache = known?.discoveryCache ?? this.#discoveryCache ?? new DiscoveryCache(upstream, inKcpOrder);
    return { id, path, shard: this.#address, upstream, discoveryCache, grant, requests: objects };
  }

  idsAt(path: string): readonly WorkspaceId[] {
    return this.#idsByPath.get(path) ?? [];
  }

  #notePath(id: WorkspaceId, before: Member | undefined, after: Member | undefined): void {
    if (before?.path === after?.path) return;
    if (before?.path !== undefined) {
      const others = this.idsAt(before.path).filter((other) => other !== id);
      if (others.length > 0) this.#idsByPath.set(before.path, others);
      else this.#idsByPath.delete(before.path);
    }
    if (after?.path !== undefined) this.#idsByPath.set(after.path, this.idsAt(after.path).concat(id));
  }
}

export function byWorkspace<T extends KubeObject>(
  revisions: readonly Revision<T>[],
  previous: ByWorkspace<T> = SharedMap.empty,
): ByWorkspace<T> {
  const changed = new Map<WorkspaceId, readonly T[]>();
  const edit = ({ metadata }: T, change: (objects: readonly T[]) => readonly T[]): void => {
    const id = metadata.annotations?.[clusterAnnotation] ?? '';
    changed.set(id, change(changed.get(id) ?? previous.get(id) ?? []));
  };
  for (const { before, after } of revisions) {
    if (before) edit(before, (objects) => objects.filter((object) => object !== before));
    if (after)
      edit(after, (objects) => objects.concat(after).sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)));
  }
  return previous.with(Array.from(changed, ([id, objects]) => [id, objects.length > 0 ? objects : undefined]));
}

/** The metadata that is worth keeping: name, UID and workspace. */
export function identityOf({ metadata: { name, uid, annotations = {} } }: KubeObject): KubeObject['metadata'] {
  const { [clusterAnnotation]: id = '', [pathAnnotation]: path } = annotations;
  return {
    name,
    uid,
    annotations: path === undefined ? { [clusterAnnotation]: id } : { [clusterAnnotation]: id, [pathAnnotation]: path },
  };
}
