/** kcp's cached resources, and its virtual workspace of bound schemas. */
import { rule, workspaceAccess } from '../../auth/accounts.ts';
import type { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, createExport, type Export } from '../../support/exports.ts';
import { collectionOf, createCrd, type Kind, resourceSchemaManifest } from '../../support/kinds.ts';
import { createWorkspaceType } from '../../support/lifecycles.ts';
import { allow } from '../../support/rbac.ts';
import { createWhenServed, untilObject, type Workspace } from '../../support/workspace.ts';
import { clusterOf, is, listAndWatch, namesOf, originsOf } from '../props.ts';
import { scenario } from '../stage.ts';

const CACHE = '/apis/cache.kcp.io/v1alpha1';
const SCHEMAS = '/apis/apis.kcp.io/v1alpha1/apiresourceschemas';
const sizes: Kind = { group: 'example.wildgate.dev', kind: 'Size', scope: 'Cluster' };
const SIZES = collectionOf(sizes);

const createSize = ({ client }: Workspace, name: string) =>
  client.create(SIZES, { apiVersion: `${sizes.group}/v1`, kind: sizes.kind, metadata: { name } });

const statusOf = async (client: Client, method: string, path: string) => (await client.request(method, path)).status;

async function verbsOf(client: Client, groupVersion: string) {
  const resources = (await client.get(groupVersion)).resources as { name: string; verbs: string[] }[];
  return Object.fromEntries(resources.map(({ name, verbs }) => [name, verbs.toSorted().join(' ')]));
}

/** Exports home's own Sizes as `catalogue`, through the cache server and the slice `sizes`. */
async function exportCached(home: Workspace): Promise<Export> {
  const { client } = home;
  const inCache = (kind: string, spec: object) => ({
    apiVersion: 'cache.kcp.io/v1alpha1',
    kind,
    metadata: { name: 'sizes', annotations: { 'cachedresources.cache.kcp.io/skip-endpointslice': 'true' } },
    spec,
  });
  await createCrd(home, sizes);
  const schema = (await client.create(SCHEMAS, resourceSchemaManifest(sizes))).metadata.name;
  const resource = { group: sizes.group, version: 'v1', resource: 'sizes' };
  await createWhenServed(client, `${CACHE}/cachedresources`, inCache('CachedResource', resource));
  const { status } = await untilObject(client, `${CACHE}/cachedresources/sizes`, ({ status }) => status?.identityHash);
  const reference = { apiGroup: 'cache.kcp.io', kind: 'CachedResourceEndpointSlice', name: 'sizes' };
  const storage = { virtual: { reference, identityHash: status?.identityHash } };
  await client.create(API_EXPORTS, {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIExport',
    metadata: { name: 'catalogue' },
    spec: { resources: [{ group: sizes.group, name: 'sizes', schema, storage }] },
  });
  const slice = inCache(reference.kind, { cachedResource: { name: 'sizes' }, export: { name: 'catalogue' } });
  await eventually(() => client.create(`${CACHE}/cachedresourceendpointslices`, slice));
  return { name: 'catalogue', kinds: [sizes], claims: [], home, endpoint: '' };
}

async function prepareCached({ home, tenants }: { home: Workspace; tenants: Workspace[] }) {
  const exported = await exportCached(home);
  await createSize(home, 'small');
  for (const tenant of tenants) {
    await bind(tenant, exported);
    await eventually(() => tenant.client.get(`${SIZES}/small`));
  }
  const content = { ...rule('apis.kcp.io', 'apiexports/content', 'get list'), resourceNames: ['catalogue'] };
  await allow(home, 'reader', { kind: 'User', name: 'reader' }, [workspaceAccess, content]);
  // The slice's own name is no export's.
  await allow(home, 'other', { kind: 'User', name: 'other' }, [
    workspaceAccess,
    { ...content, resourceNames: ['sizes'] },
  ]);
  return home;
}

export const cachedResource = scenario({
  name: 'cached-resource',
  title: "a cached resource, which refuses the export's wildcard, is listed and watched member by member",
  tenants: 2,
  prepare: prepareCached,
  async play(t, { home, client, meanwhile }) {
    const wildcard = await client(`/services/apiexport/${home}/catalogue/clusters/*`);
    t.strictSame(await verbsOf(wildcard, `/apis/${sizes.group}/v1`), { sizes: 'get list watch' });
    const { items, watch } = await listAndWatch(wildcard, SIZES);
    const members = items.map(clusterOf).sort();
    t.strictSame([namesOf(items), new Set(members).size], [['small', 'small'], 2], 'each member shows the object');
    t.equal(
      await statusOf(wildcard.at(`${wildcard.target.url.slice(0, -1)}${members[0]}`), 'DELETE', `${SIZES}/small`),
      403,
    );

    await meanwhile((provider) => createSize(provider, 'large'));
    const added = [await watch.next(is('ADDED', 'large')), await watch.next(is('ADDED', 'large'))];
    t.strictSame(added.map(({ object }) => clusterOf(object)).sort(), members, 'and gets each event');
  },
  inspect(t, exchanges) {
    t.equal(originsOf(exchanges, 'sizes').size, 2, 'the members are on two shards');
    t.notOk(
      exchanges.some(({ request }) => request.url.includes(`/*${SIZES}`)),
      'whose wildcards are not asked',
    );
  },
});

export const replication = scenario({
  name: 'replication',
  title: "the replication virtual workspace merges its shards, for those who may read the export's content",
  tenants: 2,
  prepare: prepareCached,
  async play(t, { home, client, meanwhile }) {
    const endpoint = `/services/replication/${home}/sizes`;
    const reader = await client(`${endpoint}/clusters/*`, { as: 'reader' });
    t.strictSame(await verbsOf(reader, `/apis/${sizes.group}/v1`), { sizes: 'get list watch' });
    const members = (await reader.get(SIZES)).items.map(clusterOf).sort();
    t.equal(new Set(members).size, 2, 'one list has both members');
    t.equal(await statusOf(reader, 'GET', `${SIZES}?watch=true`), 403, 'each verb needs its own right');
    t.equal(await statusOf(reader, 'GET', API_BINDINGS), 403, 'nothing else of the export is served');
    const other = await client(`${endpoint}/clusters/*`, { as: 'other' });
    await t.rejects(other.get(SIZES), /needs the verb list on apiexports\/content of the one that is referred to by/);
    const missing = `/services/replication/${home}/missing`;
    await t.rejects((await client(missing)).get(SIZES), /no CachedResourceEndpointSlice/);
    t.equal(await statusOf(await client(missing, { as: 'other' }), 'GET', SIZES), 403, 'a user is not told so');

    const flat = await client(`${endpoint}/flat`);
    const { items, watch } = await listAndWatch(flat, SIZES);
    t.strictSame(
      namesOf(items),
      members.map((id) => `${id}--small`),
    );
    t.equal(clusterOf(await flat.get(`${SIZES}/${members[1]}--small`)), members[1]);
    await meanwhile((provider) => createSize(provider, 'large'));
    const added = [await watch.next(({ type }) => type === 'ADDED'), await watch.next(({ type }) => type === 'ADDED')];
    t.strictSame(
      namesOf(added.map(({ object }) => object)),
      members.map((id) => `${id}--large`),
    );
  },
  inspect(t, exchanges) {
    const reads = exchanges.filter(({ request }) => request.url.includes(SIZES));
    t.ok(
      reads.every(({ request }) => request.url.includes('/services/replication/')),
      "kcp's own endpoint is read",
    );
    t.equal(originsOf(reads, 'sizes').size, 2, 'on two shards');
  },
});

export const boundSchemas = scenario({
  name: 'bound-schemas',
  title: "a workspace's bound schemas are read on its shard, with the selectors and the watch that kcp lacks",
  tenants: 0,
  async prepare(world) {
    const [widgets, gadgets] = [
      await createExport(world),
      await createExport(world, { name: 'sizes', kinds: [sizes] }),
    ];
    // A workspace of this type is not bound to kcp's own APIs, whose schemas are large. The second is not on home's shard.
    const type = await createWorkspaceType(world, { initializer: false });
    const [unbound, consumer] = [await world.createTyped(type), await world.createTyped(type)];
    await bind(consumer, widgets);
    await allow(consumer, 'reader', { kind: 'User', name: 'reader' }, [
      workspaceAccess,
      rule('apis.kcp.io', 'apibindings', 'get'),
    ]);
    await allow(consumer, 'other', { kind: 'User', name: 'other' }, [
      workspaceAccess,
      rule('apis.kcp.io', 'apiresourceschemas'),
    ]);
    return { unbound, consumer, gadgets };
  },
  async play(t, { home, client, meanwhile }) {
    const [unbound, consumer] = ['new0', 'new1'].map(
      (role) => `/services/apiresourceschema/${home.replace('home', role)}`,
    );
    t.strictSame((await (await client(unbound!)).get(SCHEMAS)).items, [], 'with no binding the list is empty');
    await t.rejects((await client(consumer!, { as: 'other' })).get(SCHEMAS), /needs the verb get on apibindings in/);
    const operator = await client(consumer!);
    t.equal(await statusOf(operator, 'GET', '/apis/coordination.k8s.io/v1/namespaces/default/leases/any'), 403);
    t.equal(await statusOf(operator, 'DELETE', `${SCHEMAS}/any`), 403);

    const reader = await client(`${consumer}/clusters/*`, { as: 'reader' });
    const name = 'v1.widgets.example.wildgate.dev';
    t.strictSame(await verbsOf(reader, '/apis/apis.kcp.io/v1alpha1'), { apiresourceschemas: 'get list watch' });
    t.hasStrict((await reader.get(`${SCHEMAS}/${name}`)).spec, { names: { kind: 'Widget' } });
    t.strictSame((await reader.get(`${SCHEMAS}?labelSelector=absent`)).items, []);
    const { items, watch } = await listAndWatch(reader, SCHEMAS);
    t.strictSame(namesOf(items), [name]);
    await meanwhile(({ consumer, gadgets }) => bind(consumer, gadgets));
    t.ok(await watch.next(is('ADDED', 'v1.sizes.example.wildgate.dev')), 'a new binding is an event');
  },
  inspect(t, exchanges) {
    const reads = exchanges.filter(({ request }) => request.url.includes('/services/apiresourceschema/'));
    t.equal(originsOf(reads, 'apiresourceschemas').size, 2, 'each workspace is read on its own shard');
  },
});
