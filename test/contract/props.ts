/** What the scenarios share. */
import type { Exchange } from '../../upstream/recording/capture.ts';
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import type { Export } from '../support/exports.ts';
import { collectionOf, widgets } from '../support/kinds.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Watch, WatchEvent } from '../support/watch.ts';
import type { Workspace } from '../support/workspace.ts';

export const WIDGETS = collectionOf(widgets);
/** The label leaves out the ConfigMap with kcp's CA that every namespace has. */
export const CONFIG_MAPS = '/api/v1/configmaps?labelSelector=contract';

export const widgetsIn = (namespace: string) => collectionOf(widgets, namespace);
export const configMapsIn = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
export const exportOf = (home: string) => `/services/apiexport/${home}/widgets`;

export const clusterOf = ({ metadata }: KubeObject) => metadata.annotations!['kcp.io/cluster']!;
export const namesOf = (objects: KubeObject[]) => objects.map(({ metadata }) => metadata.name).sort();
export const named = (objects: KubeObject[], name: string) => objects.find(({ metadata }) => metadata.name === name)!;

export const is =
  (type: WatchEvent['type'], name: string) =>
  (event: WatchEvent): boolean =>
    event.type === type && event.object.metadata.name === name;

export const changesOf = ({ events }: Watch) => events.map(({ type, object }) => `${type} ${object.metadata.name}`);

export function createWidget({ client }: Workspace, name: string, spec = {}) {
  const widget = { apiVersion: `${widgets.group}/v1`, kind: widgets.kind, metadata: { name }, spec };
  return client.create(widgetsIn('default'), widget);
}

export function createConfigMap({ client }: Pick<Workspace, 'client'>, name: string, namespace = 'default') {
  const configMap = { metadata: { name, labels: { contract: 'yes' } }, data: { owner: name } };
  return client.create(configMapsIn(namespace), { apiVersion: 'v1', kind: 'ConfigMap', ...configMap });
}

/** Lists a collection and watches it from there, as an informer does. */
export async function listAndWatch(client: Client, path: string) {
  const { items, metadata } = await client.get(path);
  const watch = await client.watch(
    `${path}${path.includes('?') ? '&' : '?'}resourceVersion=${metadata.resourceVersion}`,
  );
  return { items, watch };
}

/** Writes to an object through the wildcard, and waits until the watch shows it. A replay holds later events till then. */
export async function touch(client: Client, collection: string, object: KubeObject, watch: Watch): Promise<void> {
  const { name } = object.metadata;
  const patch = { metadata: { annotations: { touched: 'yes' } } };
  await client.patch(`${collection}/${name}`, patch, { headers: { 'x-kubernetes-cluster': clusterOf(object) } });
  await watch.next(is('MODIFIED', name));
}

/** What kcp's own wildcard endpoints list, without the gateway. */
export async function listOnShards({ home, name }: Export, path: string): Promise<KubeObject[]> {
  const { status } = await home.client.get(`/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/${name}`);
  const lists = (status!.endpoints as { url: string }[]).map(({ url }) =>
    home.client.at(`${url}/clusters/*`).get(path),
  );
  return (await Promise.all(lists)).flatMap(({ items }) => items);
}

export const untilOnShards = (exported: Export, path: string, count: number) =>
  eventually(async () => (await listOnShards(exported, path)).length === count);

/** The names in the last list of ConfigMaps that kcp gave the gateway for a client. */
export function lastConfigMapsFromKcp(exchanges: Exchange[]): string[] {
  const lists = exchanges.filter(({ request: { url }, events }) => {
    return !events && url.includes('/*/api/v1/configmaps?') && url.includes('labelSelector') && !url.includes('Exact');
  });
  return namesOf(JSON.parse(lists.at(-1)!.response.body).items);
}

/** The servers that were asked for a resource. */
export const originsOf = (exchanges: Exchange[], resource: string) =>
  new Set(
    exchanges
      .map(({ request }) => new URL(request.url))
      .flatMap((url) => (url.pathname.endsWith(`/${resource}`) ? url.origin : [])),
  );
