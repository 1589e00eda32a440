/** What tenants do in these tests, and what a client of the gateway comes to know of it. */
import type { Client } from '../support/client.ts';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bindingManifest, type ClaimAnswer, type Export } from '../support/exports.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Watch } from '../support/watch.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';

export const ALL_MAPS = '/api/v1/configmaps';
export const MAPS = '/api/v1/namespaces/default/configmaps';

export const configMap = (name: string, labels?: Record<string, string>, data?: Record<string, string>) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, labels },
  data,
});

/** Replaces a tenant's answers to an export's claims. */
export function answer({ client }: Workspace, exported: Export, claims: ClaimAnswer[]): Promise<KubeObject> {
  const { permissionClaims } = bindingManifest(exported, { claims }).spec;
  return client.patch(`${API_BINDINGS}/${exported.name}`, { spec: { permissionClaims } });
}

/**
 * On kcp, waits until its labels follow the tenant's answers. When an answer goes back to the last one that kcp
 * finished applying, it relabels nothing, and its endpoint never serves the objects that lost their label in between.
 */
export async function untilApplied({ client, shard }: Workspace, exported: Export): Promise<void> {
  const terms = (claims: unknown = []) =>
    (claims as ClaimAnswer[])
      .filter(({ state }) => state !== 'Rejected')
      .map(({ resource, selector }) => JSON.stringify([resource, selector]))
      .sort()
      .join();
  const isApplied = ({ spec, status }: KubeObject) =>
    terms(spec?.permissionClaims) === terms(status?.appliedPermissionClaims);
  if (shard) await untilObject(client, `${API_BINDINGS}/${exported.name}`, isApplied);
}

export async function unbind({ client }: Workspace, exported: Export): Promise<void> {
  const path = `${API_BINDINGS}/${exported.name}`;
  await client.delete(path);
  await untilStatus(client, path, 404);
}

export const statusOf = async (client: Client, path: string) => (await client.request('GET', path)).status;

export const untilStatus = (client: Client, path: string, status: number) =>
  eventually(async () => {
    const { status: got, body } = await client.request('GET', path);
    if (got !== status) throw new Error(`${path} gave ${got}: ${JSON.stringify(body).slice(0, 500)}`);
    return true;
  });

export const keyOf = ({ metadata }: KubeObject) => `${metadata.annotations?.['kcp.io/cluster']}/${metadata.name}`;

export const keysIn = ({ id }: Workspace, ...names: string[]) => names.map((name) => `${id}/${name}`);

/** The objects of these tests, without those that every workspace is born with. */
const ours = (keys: Iterable<string>) =>
  [...keys].filter((key) => !/\/(kube-|extension-apiserver|\w+\.kcp\.io)/.test(key)).sort();

export const listed = async (client: Client, path: string) => ours((await client.get(path)).items.map(keyOf));

/** What an informer would hold after this list and these events. */
export function cacheOf({ events }: Watch, items: KubeObject[] = []): string[] {
  const cache = new Set(items.map(keyOf));
  for (const { type, object } of events) {
    if (type === 'DELETED') cache.delete(keyOf(object));
    else if (type === 'ADDED' || type === 'MODIFIED') cache.add(keyOf(object));
  }
  return ours(cache);
}

/** Waits until `read` gives just these keys, and gives them. */
export const untilKeys = (read: () => string[] | Promise<string[]>, keys: string[]) =>
  eventually(async () => {
    const found = await read();
    if (found.join() !== keys.toSorted().join()) throw new Error(`found [${found.join()}], not [${keys.join()}]`);
    return found;
  });

/** Waits until an open watch has brought its client's cache to just these keys. Fails as soon as the watch ends. */
export async function untilCached(watch: Watch, keys: string[], items?: KubeObject[]): Promise<true> {
  const holds = () => cacheOf(watch, items).join() === keys.toSorted().join();
  if (!holds()) await watch.next(holds);
  return true;
}

export const isExpiry = ({ type, object }: Watch['events'][number]) => type === 'ERROR' && object.code === 410;

export const watchFrom = (client: Client, path: string, { metadata }: KubeObject) =>
  client.watch(`${path}?resourceVersion=${metadata.resourceVersion}`);
