/** Reads all of a kcp's workspaces from its shards' wildcards, with four watches for each shard. */
import { derive, eachOf, type Live, LiveValue, combine, constant } from '../../../lib/async/live.ts';
import { apiBindings, crds, logicalClusters } from '../../../lib/kube/kcp.ts';
import type { KubeObject } from '../../../lib/kube/kcp-shapes.ts';
import { inKcpOrder } from '../../../lib/kube/kind-order.ts';
import { type GroupVersionResource, resourceName, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { SharedMap } from '../../../lib/shared-map.ts';
import { DiscoveryCache } from '../../../upstream/discovery-cache.ts';
import { inform, informAs, type InformerState } from '../../../upstream/informer.ts';
import type { Upstream } from '../../../upstream/upstream.ts';
import type { KcpBackend } from '../backend.ts';
import { type ByWorkspace, byWorkspace, identityOf, Shard } from '../shard.ts';
import {
  type Binding,
  boundResourcesOf,
  childrenByParent,
  type Contents,
  type Directory,
  type DirectoryState,
  type ShardApis,
  trimBinding,
  trimCluster,
  type TrimmedCluster,
  type Unread,
  unreadAmong,
  withIdentity,
  workspaces,
} from './directory.ts';

export const shards = { group: 'core.kcp.io', version: 'v1alpha1', resource: 'shards' } as const;

export interface ShardObject extends KubeObject {
  spec: { baseURL: string };
}

interface ShardReading {
  contents: SharedMap<Contents>;
  unread?: Unread;
}

/** The `/clusters/*` of the shard at this URL, if credentials may go there. */
export function wildcardAt({ servers }: KcpBackend, baseUrl: string): Upstream | undefined {
  const url = URL.parse(baseUrl);
  const server = url && servers.shard(url.origin);
  if (!url || !server) return undefined;
  const healthPath = url.pathname.replace(/\/$/, '');
  const { clock, health } = servers;
  return { name: `shard ${url.host}`, server, basePath: `${healthPath}/clusters/*`, healthPath, clock, health };
}

/** `tenancy` is the identity of kcp's own Workspace kind. */
export function readByShard(kcp: KcpBackend, tenancy: string, signal: AbortSignal): Directory {
  const listed = inform<ShardObject>(kcp.upstreamOf('root'), shards, { log: kcp.log, signal });
  const urls = derive(listed, ({ objects = [] }) => objects.map(({ spec }) => spec.baseURL));
  const readings = eachOf(urls, (url, following) => readShard(kcp, url, tenancy, following), signal);

  let contents: SharedMap<Contents> = SharedMap.empty;
  let seen: ReadonlyMap<string, ShardReading> = new Map();
  return combine([readings], (): DirectoryState => {
    const now = [...readings.value.values()];
    const of = (all: typeof seen, url: string): SharedMap<Contents> => all.get(url)?.contents ?? SharedMap.empty;
    const changed = [...new Set([...seen.keys(), ...readings.value.keys()])].flatMap((url) =>
      of(readings.value, url).differences(of(seen, url)),
    );
    seen = readings.value;
    const copiesOf = (id: WorkspaceId): Contents[] => now.flatMap((shard) => shard.contents.get(id) ?? []);
    contents = contents.with(changed.map((id) => [id, chooseCopy(copiesOf(id), contents.get(id))]));
    const unread = [unreadAmong([listed.value]), ...now.map((shard) => shard.unread)].filter(Boolean);
    const why = unread.includes('pending') ? 'pending' : unread[0] && 'failed';
    return { contents, whyUnread: () => why };
  });
}

/**
 * While a workspace moves, one shard, both or neither may show it, each with a part of its children. A tenant can also
 * have a second logical cluster made under a known id, so the oldest counts.
 */
function chooseCopy(all: readonly Contents[], last: Contents | undefined): Contents | undefined {
  const [oldest] = all.toSorted((a, b) => (a.cluster.createdAt ?? '').localeCompare(b.cluster.createdAt ?? ''));
  if (!oldest) return last?.cluster.isMoving ? last : undefined;
  const copies = all.filter(({ cluster }) => cluster.uid === oldest.cluster.uid);
  const settled = copies.find(({ cluster }) => !cluster.isMoving);
  return settled ?? { ...oldest, children: oldest.children.with(copies.flatMap(({ children }) => [...children])) };
}

function readShard(kcp: KcpBackend, url: string, tenancy: string, signal: AbortSignal): Live<ShardReading> {
  const { log } = kcp;
  const wildcard = wildcardAt(kcp, url);
  if (!wildcard) {
    log.error({ url }, "refused a shard: it needs HTTPS, and the kubeconfig must have kcp's CA or a context for it");
    return constant({ contents: SharedMap.empty, unread: 'failed' });
  }
  const follow = <T extends KubeObject>(
    resource: GroupVersionResource,
    trim: (object: T) => T,
    metadataOnly = false,
  ): Live<InformerState<T, ByWorkspace<T>>> =>
    informAs<T, ByWorkspace<T>>(
      wildcard,
      resource,
      { log, metadataOnly, signal },
      { trim, collect: (_store, revisions, previous) => byWorkspace(revisions, previous) },
    );
  const clusters = follow<TrimmedCluster>(logicalClusters, trimCluster);
  const bindings = follow<Binding>(apiBindings, trimBinding);
  const definitions = follow<KubeObject>(crds, (crd) => ({ metadata: identityOf(crd) }), true);
  const children = informAs(wildcard, withIdentity(workspaces, tenancy), { log, signal }, childrenByParent);
  const informers: Live<InformerState<unknown, SharedMap<unknown>>>[] = [clusters, bindings, definitions, children];

  const apis = new ApiClasses(new Shard(wildcard, { sharesDiscovery: false }));
  function contentsOf(id: WorkspaceId): Contents | undefined {
    const cluster = clusters.value.objects?.get(id)?.[0]?.state;
    if (!cluster) {
      apis.remove(id);
      return undefined;
    }
    const own = (definitions.value.objects?.get(id) ?? []).map(({ metadata }) => metadata.name);
    const isApart = own.length > 0 || cluster.isMoving || cluster.isInactive;
    return {
      cluster,
      children: children.value.objects?.get(id) ?? SharedMap.empty,
      apis: apis.place(id, bindings.value.objects?.get(id) ?? [], own, isApart),
    };
  }

  const reading = new LiveValue<ShardReading>({ contents: SharedMap.empty, unread: 'pending' });
  let seen: SharedMap<unknown>[] = [];
  const update = (): void => {
    const unread = unreadAmong(informers.map(({ value }) => value));
    if (unread) return reading.set({ contents: SharedMap.empty, unread });
    const now = informers.map(({ value }) => value.objects ?? SharedMap.empty);
    const changed = new Set(now.flatMap((objects, index) => objects.differences(seen[index] ?? SharedMap.empty)));
    seen = now;
    reading.set({ contents: reading.value.contents.with(Array.from(changed, (id) => [id, contentsOf(id)])) });
  };
  for (const informer of informers) informer.subscribe(update);
  return reading;
}

interface ApiClass {
  key: string;
  ids: Set<WorkspaceId>;
  apis: ShardApis;
}

/** Groups a shard's workspaces by their bound schemas, so that discovery is read once for each group and not for each workspace. */
class ApiClasses {
  readonly #shard: Shard;
  readonly #byKey = new Map<string, ApiClass>();
  readonly #byWorkspace = new Map<WorkspaceId, ApiClass>();

  constructor(shard: Shard) {
    this.#shard = shard;
  }

  /** With `isApart`, the workspace shares its discovery with no other. */
  place(id: WorkspaceId, bindings: readonly Binding[], crdNames: readonly string[], isApart: boolean): ShardApis {
    const schemas = bindings.flatMap(({ metadata, status }) =>
      (status?.boundResources ?? []).map(({ schema }) =>
        [schema?.UID, schema?.identityHash, !metadata.deletionTimestamp].join(),
      ),
    );
    const key = JSON.stringify([schemas.sort(), crdNames, isApart && id]);
    if (this.#byWorkspace.get(id)?.key !== key) this.remove(id);
    const group = this.#byKey.get(key) ?? this.#add(key, id, bindings, crdNames);
    group.ids.add(id);
    this.#byWorkspace.set(id, group);
    return group.apis;
  }

  remove(id: WorkspaceId): void {
    const group = this.#byWorkspace.get(id);
    this.#byWorkspace.delete(id);
    if (group?.ids.delete(id) && group.ids.size === 0) this.#byKey.delete(group.key);
  }

  #add(key: string, first: WorkspaceId, bindings: readonly Binding[], crdNames: readonly string[]): ApiClass {
    const ids = new Set<WorkspaceId>();
    const { wildcard } = this.#shard;
    const upstream: Upstream = {
      ...wildcard,
      /** Whichever workspace has been in the group for longest. */
      get basePath() {
        return wildcard.basePath.slice(0, -1) + (ids.values().next().value ?? first);
      },
    };
    const identities = new Map<string, string>();
    const unlisted = new Set(crdNames);
    for (const bound of boundResourcesOf(bindings)) {
      const identity = bound.storageVersions?.length ? bound.schema?.identityHash : undefined;
      if (identity) identities.set(resourceName(bound), identity);
      else unlisted.add(resourceName(bound));
    }
    const discoveryCache = new DiscoveryCache(upstream, inKcpOrder);
    const group = { key, ids, apis: { shard: this.#shard, discoveryCache, identities, unlisted } };
    this.#byKey.set(key, group);
    return group;
  }
}
