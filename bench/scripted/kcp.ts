import * as objects from './kcp-objects.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { Collection, newStore } from './collection.ts';
import { builtInKinds, configMapKind, discoveryOf, kindOf } from './discovery.ts';
import { uidOf } from './objects.ts';
import {
  exportName,
  kcpHome,
  kcpMember,
  kcpMemberNumber,
  type KcpScript,
  type Order,
  type Setup,
  shards,
  widgetVersion,
} from './script.ts';
import { type Asked, listen, refuse } from './server.ts';

const apisKind = (version: string, kind: string): Kind => kindOf({ group: 'apis.kcp.io', version }, kind, false);
const bindingKind = apisKind('v1alpha2', 'APIBinding');
const exportPath = `/services/apiexport/${kcpHome.id}/${exportName}`;

/** The collections of one server by resource. */
type Collections = ReadonlyMap<string, Collection>;

/** The request as seen from the workspace that its path names after `prefix`. */
function enter(asked: Asked, prefix: string): Asked & { workspace?: string; resource: string; name?: string } {
  const rest = asked.path.startsWith(prefix) ? asked.path.slice(prefix.length) : '';
  const [, workspace, path = asked.path] = /^\/clusters\/([^/]+)(.*)$/.exec(rest) ?? [];
  const [, resource = '', name] =
    /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/default)?\/(\w+)(?:\/(\w+))?$/.exec(path) ?? [];
  return { ...asked, path, workspace, resource, name };
}

/** In the order in which a member gains them. */
const memberKinds = [
  { kind: bindingKind, print: objects.apiBinding },
  { kind: kindOf(widgetVersion, 'Widget'), print: objects.widget },
  { kind: configMapKind, print: objects.claimedConfigMap },
];
const shardDiscovery = discoveryOf(memberKinds.map(({ kind }) => kind));

function shardCollections(keys: readonly number[]): Collections {
  const store = newStore();
  return new Map(
    memberKinds.map(({ kind, print }, owner) => [
      kind.resource,
      new Collection(store, {
        kind,
        keys,
        print: ({ key, version, changedAt }) =>
          print({ name: 'main', namespace: 'default', uid: uidOf(owner, key), version, changedAt, ...kcpMember(key) }),
      }),
    ]),
  );
}

function serveShard(collections: Collections, outer: Asked): void {
  const { workspace, resource, name, ...asked } = enter(outer, exportPath);
  const collection = collections.get(resource);
  if (!workspace) return refuse(asked);
  if (!collection) return shardDiscovery(asked);
  const member = kcpMemberNumber(workspace);
  if (name) collection.get(asked, member);
  else collection.serve(asked, (key) => workspace === '*' || key === member);
}

function front(shardUrls: readonly string[]): (asked: Asked) => void {
  const store = newStore();
  const held: [Kind, string][] = [
    [kindOf({ group: 'core.kcp.io', version: 'v1alpha1' }, 'LogicalCluster', false), objects.logicalCluster],
    [apisKind('v1alpha2', 'APIExport'), objects.apiExport],
    [apisKind('v1alpha1', 'APIResourceSchema'), objects.resourceSchema],
    [apisKind('v1alpha1', 'APIExportEndpointSlice'), objects.endpointSlice(shardUrls.map((url) => url + exportPath))],
  ];
  const collections: Collections = new Map(
    held.map(([kind, text]) => [kind.resource, new Collection(store, { kind, keys: [0], print: () => text })]),
  );
  const discovery = discoveryOf([...builtInKinds, bindingKind, ...held.map(([kind]) => kind)]);

  return (outer) => {
    const { workspace, resource, name, ...asked } = enter(outer, '');
    const collection = collections.get(resource);
    if (workspace !== kcpHome.id && workspace !== kcpHome.path) refuse(asked, 403);
    else if (!collection) discovery(asked);
    else if (name) collection.get(asked, 0);
    else collection.serve(asked);
  };
}

/** Deals the members out to the shards in turn. Resolves with home's URL. */
export async function serveKcp(setup: Setup, { members }: KcpScript): Promise<string> {
  const all = Array.from({ length: members }, (_, member) => member);
  const byShard = Array.from({ length: shards }, (_, shard) =>
    shardCollections(all.filter((member) => member % shards === shard)),
  );

  function obey(order: Order): void {
    if (order.to !== 'join' && order.to !== 'leave') throw new Error(`A kcp cannot ${order.to}.`);
    if (order.to === 'join') {
      for (const collection of byShard[order.member % shards]?.values() ?? []) collection.change('ADDED', order.member);
      return;
    }
    for (const collection of byShard.flatMap((collections) => [...collections.values()].reverse()))
      for (const member of collection.added) collection.change('DELETED', member);
  }

  const shardUrls = await Promise.all(
    byShard.map((collections) => listen(setup, { serve: (asked) => serveShard(collections, asked) })),
  );
  return `${await listen(setup, { serve: front(shardUrls), obey })}/clusters/${kcpHome.path}`;
}
