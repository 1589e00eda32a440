/** A scripted kcp whose workspaces form a tree under one organization, beside a second that is no part of it. */
import { clusterAnnotation, pathAnnotation } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { Collection, newStore, type Revision } from './collection.ts';
import { builtInKinds, configMapKind, discoveryOf, kindOf } from './discovery.ts';
import { apiBinding, claimedConfigMap } from './kcp-objects.ts';
import { uidOf } from './objects.ts';
import {
  kcpMember,
  kcpMemberNumber,
  type Order,
  type Setup,
  shards,
  subtreeHome,
  type SubtreeScript,
} from './script.ts';
import { type Asked, listen, refuse } from './server.ts';

/** Each workspace has up to this many children, so 10,000 lie three levels below home. */
const fanOut = 25;
/** Workspace 0 is home, and this one is the other organization. */
const sibling = 9_000_000;
const tenancy = '5fdf7c7a'.repeat(8);

const idOf = (key: number | undefined): string => (key === undefined ? 'root' : kcpMember(key).id);
const parentOf = (key: number): number | undefined =>
  key === 0 || key === sibling ? undefined : Math.floor((key - 1) / fanOut);
const nameOf = (key: number): string => (key === 0 ? subtreeHome.slice('root:'.length) : `team-${key}`);
const pathOf = (key: number | undefined): string =>
  key === undefined ? 'root' : `${pathOf(parentOf(key))}:${nameOf(key)}`;
const shardOf = (key = 0): number => key % shards;

const kcpKind = (group: string, version: string, kind: string): Kind =>
  kindOf({ group: `${group}.kcp.io`, version }, kind, false);

interface Held {
  kind: Kind;
  /** The workspace that holds the object that stands for workspace `key`. By default that is itself. */
  holder?: (key: number) => number | undefined;
  print(revision: Revision): string;
}

function metadataOf(
  name: string,
  owner: number,
  { key, version }: Revision,
  holder: number | undefined,
  more = {},
): object {
  const annotations = { [clusterAnnotation]: idOf(holder), ...more };
  return { name, uid: uidOf(owner, key), resourceVersion: String(version), annotations };
}

const inItself = (
  name: string,
  owner: number,
  { key, version, changedAt }: Revision,
): Parameters<typeof apiBinding>[0] => ({
  name,
  namespace: 'default',
  uid: uidOf(owner, key),
  version,
  changedAt,
  id: idOf(key),
  path: pathOf(key),
});

const boundWorkspaces = {
  group: 'tenancy.kcp.io',
  resource: 'workspaces',
  schema: { UID: uidOf(0, 0), identityHash: tenancy, name: 'v1.workspaces.tenancy.kcp.io' },
  storageVersions: ['v1alpha1'],
};

/** In the order in which a new workspace gains them. */
const held: Held[] = [
  {
    kind: kcpKind('core', 'v1alpha1', 'LogicalCluster'),
    print(revision) {
      const { key } = revision;
      const marks = { [pathAnnotation]: pathOf(key), 'core.kcp.io/shard': `shard-${shardOf(key)}` };
      const spec = { owner: { cluster: idOf(parentOf(key)), uid: uidOf(2, key) } };
      return JSON.stringify({
        metadata: metadataOf('cluster', 0, revision, key, marks),
        spec,
        status: { phase: 'Ready' },
      });
    },
  },
  {
    kind: kcpKind('apis', 'v1alpha2', 'APIBinding'),
    print: (revision) =>
      apiBinding(inItself('tenancy', 1, revision)).replace(
        /"boundResources":\[.*?\]\}\]/,
        `"boundResources":${JSON.stringify([boundWorkspaces])}`,
      ),
  },
  {
    kind: kcpKind('tenancy', 'v1alpha1', 'Workspace'),
    holder: parentOf,
    print: (revision) =>
      JSON.stringify({
        metadata: { ...metadataOf(nameOf(revision.key), 2, revision, parentOf(revision.key)), labels: { env: 'prod' } },
        spec: { cluster: idOf(revision.key), type: { name: 'universal', path: 'root' } },
        status: { phase: 'Ready' },
      }),
  },
  { kind: configMapKind, print: (revision) => claimedConfigMap(inItself('main', 3, revision)) },
];
const crdKind = kindOf({ group: 'apiextensions.k8s.io', version: 'v1' }, 'CustomResourceDefinition', false);
const discovery = discoveryOf([...builtInKinds, ...held.slice(0, -1).map(({ kind }) => kind), crdKind]);

const holderOf = ({ holder }: Held, key: number): number | undefined => (holder ? holder(key) : key);

/** Resolves with home's URL. */
export async function serveSubtree(setup: Setup, { members }: SubtreeScript): Promise<string> {
  const all = [...Array.from({ length: members }, (_, key) => key), sibling];
  const byShard = Array.from({ length: shards }, (_, shard) => {
    const store = newStore();
    const collections = held.map((each) => {
      const keys = all.filter((key) => shardOf(holderOf(each, key)) === shard);
      return { ...each, collection: new Collection(store, { ...each, keys }) };
    });
    const none = { kind: crdKind, print: () => '' };
    return [...collections, { ...none, collection: new Collection(store, { ...none, keys: [] }) }];
  });

  /** Without `shard`, it is the front-proxy. */
  function serve(outer: Asked, shard?: number): void {
    const [, workspace = '', path = ''] = /^\/clusters\/([^/]+)(.*)$/.exec(outer.path) ?? [];
    const [, resource, name] =
      /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/default)?\/([a-z]+)[^/]*(?:\/(.+))?$/.exec(path) ?? [];
    const asked = { ...outer, path };
    const key = workspace === subtreeHome ? 0 : workspace === 'root' ? undefined : kcpMemberNumber(workspace);
    const found = byShard[shard ?? shardOf(key)]?.find(({ kind }) => kind.resource === resource);
    const inRoot = workspace === 'root' && rootObjects.get(resource ?? '');
    if (workspace === '*' && shard === undefined) refuse(asked, 403);
    else if (inRoot && name) inRoot.get(asked, 0);
    else if (inRoot) inRoot.serve(asked);
    else if (!found) discovery(asked);
    else if (name) found.collection.get(asked, key ?? -1);
    else found.collection.serve(asked, (each) => workspace === '*' || holderOf(found, each) === key);
  }

  function obey(order: Order): void {
    if (order.to !== 'join') throw new Error(`A subtree cannot ${order.to}.`);
    for (const [index, each] of held.entries())
      byShard[shardOf(holderOf(each, order.member))]?.[index]?.collection.change('ADDED', order.member);
  }

  const shardUrls = await Promise.all(
    byShard.map((_, shard) => listen(setup, { serve: (asked) => serve(asked, shard) })),
  );
  const inRoot = (kind: Kind, contents: object[]): [string, Collection] => [
    kind.resource,
    new Collection(newStore(), {
      kind,
      keys: [...contents.keys()],
      print: (revision) =>
        JSON.stringify({
          metadata: metadataOf(`object-${revision.key}`, 4, revision, undefined),
          ...contents[revision.key],
        }),
    }),
  ];
  const rootObjects = new Map([
    inRoot(kcpKind('apis', 'v1alpha2', 'APIExport'), [{ status: { identityHash: tenancy } }]),
    inRoot(
      kcpKind('core', 'v1alpha1', 'Shard'),
      shardUrls.map((baseURL) => ({ spec: { baseURL } })),
    ),
  ]);
  return `${await listen(setup, { serve, obey })}/clusters/${subtreeHome}`;
}
