/** A front-proxy and two shards in memory, as far as a subtree reads them. The same scenarios run on a real kcp. */
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import type { Test } from 'tap';
import { StatusError } from '../../../../lib/kube/status.ts';
import { createAuthority, issueServing } from '../../../../server/certificates.ts';
import { widgets } from '../../../support/kinds.ts';
import { scratchFolder } from '../../../support/scratch.ts';
import type { Labels, Organizations, Place } from './organization.ts';
import { ScriptedShard, type Stored } from './scripted-shard.ts';

interface Cluster extends Place {
  shard: number;
  /** Its resources beside the built-in ones, each with its name in storage. */
  custom: Map<string, string>;
  /** By user, the resources that it may read. */
  readers: Map<string, string[]>;
  /** What the front-proxy answers for it, if not its content. */
  refusal?: number;
  refusalText?: string;
}

const builtIn = ['configmaps', 'logicalclusters', 'apibindings', 'apiexports', 'customresourcedefinitions', 'shards'];
const verbs = ['get', 'list', 'watch'];
const widgetVersion = `${widgets.group}/v1`;
const WORKSPACES = 'workspaces:tenancy';

export type ScriptedOrganizations = Awaited<ReturnType<typeof startScriptedKcp>>;

export async function startScriptedKcp(t: Pick<Test, 'teardown'>) {
  // A position from the second shard is valid on the first too, where it would skip events.
  const shards = [new ScriptedShard(1), new ScriptedShard(5)];
  const clusters = new Map<string, Cluster>();
  const watches = new Set<{ workspace: string; resource: string; response: ServerResponse }>();
  const find = (name: string) => [...clusters.values()].find(({ id, path }) => name === id || name === path);
  const shardOf = ({ id }: Place) => shards[clusters.get(id)!.shard]!;
  const put = (place: Place, resource: string, object: Stored) =>
    shardOf(place).write('ADDED', place.id, resource, object);
  const contentOf = (place: Place) => shardOf(place).select(({ workspace }) => workspace === place.id);
  const parentOf = ({ path }: Place) => find(path.replace(/:[^:]+$/, ''))!;
  const nameOf = ({ path }: Place) => path.split(':').at(-1)!;
  const objectIn = (place: Place, resource: string, name: string) =>
    contentOf(place).find((each) => each.resource === resource && each.object.metadata.name === name)!.object;

  function patch(place: Place, resource: string, name: string, changes: { labels?: Labels; annotations?: Labels }) {
    const { metadata, ...rest } = objectIn(place, resource, name);
    const labels = { ...metadata.labels, ...changes.labels };
    const annotations = { ...metadata.annotations, ...changes.annotations };
    shardOf(place).write('MODIFIED', place.id, resource, { ...rest, metadata: { ...metadata, labels, annotations } });
  }

  function bind(place: Place, group: string, resource: string, identityHash: string): void {
    clusters.get(place.id)!.custom.set(resource, `${resource}:${identityHash}`);
    const bound = { group, resource, schema: { UID: resource, identityHash }, storageVersions: ['v1'] };
    put(place, 'apibindings', { metadata: { name: resource }, status: { boundResources: [bound] } });
  }

  function add(parent: Place | undefined, name: string, shard: number, labels?: Labels): Place {
    const place = parent
      ? { id: `id${clusters.size}${name}`, path: `${parent.path}:${name}` }
      : { id: name, path: name };
    clusters.set(place.id, { ...place, shard, custom: new Map(), readers: new Map() });
    const annotations = { 'kcp.io/path': place.path, 'core.kcp.io/shard': `shard-${shard}` };
    const status = { phase: 'Ready' };
    const owner = { cluster: parent?.id, uid: `${parent?.id}-${WORKSPACES}-${name}` };
    put(place, 'logicalclusters', { metadata: { name: 'cluster', annotations }, spec: { owner }, status });
    bind(place, 'tenancy.kcp.io', 'workspaces', 'tenancy');
    const spec = { cluster: place.id, type: { path: 'root', name: 'universal' } };
    if (parent) put(parent, WORKSPACES, { metadata: { name, labels }, spec, status });
    return place;
  }

  function discoveryOf({ custom }: Cluster): Record<string, object> {
    const versions = [{ groupVersion: widgetVersion, version: 'v1' }];
    const resources = (name: string, kind: string) => ({ resources: [{ name, kind, namespaced: true, verbs }] });
    return {
      '/readyz': {},
      '/api': { versions: ['v1'] },
      '/api/v1': resources('configmaps', 'ConfigMap'),
      '/apis': { groups: custom.has('widgets') ? [{ name: widgets.group, versions }] : [] },
      [`/apis/${widgetVersion}`]: custom.has('widgets') ? resources('widgets', 'Widget') : { resources: [] },
    };
  }

  /** Without `shard`, it is the front-proxy. */
  async function handle(request: IncomingMessage, response: ServerResponse, shard?: number): Promise<unknown> {
    const { pathname, searchParams: query } = new URL(request.url!, 'https://kcp');
    const [, name = '', path = pathname] = /^\/clusters\/([^/]+)(.*)$/.exec(decodeURIComponent(pathname)) ?? [];
    const [, asked = '', objectName] =
      /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/default)?\/([^/]+)(?:\/(.+))?$/.exec(path) ?? [];
    response.setHeader('content-type', 'application/json');
    const send = (body: object) => response.end(JSON.stringify(body));
    const refuse = (code: number, text = 'scripted') =>
      response.writeHead(code).end(JSON.stringify(new StatusError(code, text).status));
    if (!name) return send({});

    const cluster = find(name);
    const user = request.headers['impersonate-user'] as string | undefined;
    const readable = user === undefined ? undefined : (cluster?.readers.get(user) ?? []);
    if (name === '*' ? shard === undefined || request.headers.authorization !== 'Bearer shards' : !cluster)
      return refuse(403);
    if (cluster?.refusal && shard === undefined && (cluster.refusal !== 403 || path !== '/readyz'))
      return refuse(cluster.refusal, cluster.refusalText);
    if (user && (!cluster?.readers.has(user) || (asked && !readable?.includes(asked)))) return refuse(403);
    if (asked === 'subjectaccessreviews') {
      const { spec } = (await json(request)) as { spec: { user: string } };
      return send({ status: { allowed: cluster?.readers.has(spec.user) } });
    }
    if (cluster && !asked) return discoveryOf(cluster)[path] ? send(discoveryOf(cluster)[path]!) : refuse(404);

    const resource = cluster?.custom.get(asked) ?? asked;
    const spansKinds = !cluster && request.headers.accept?.includes('PartialObjectMetadata') && !asked.includes(':');
    const isServed = cluster ? [...cluster.custom.values()].includes(resource) : asked.includes(':') || spansKinds;
    if (!isServed && !builtIn.includes(resource)) return refuse(404);
    const wanted = objectName ?? /metadata\.name=([^,]+)/.exec(query.get('fieldSelector') ?? '')?.[1];
    const selection: Parameters<ScriptedShard['select']>[0] = (each) =>
      (spansKinds ? each.resource.split(':')[0] : each.resource) === resource &&
      each.workspace === (cluster?.id ?? each.workspace) &&
      each.object.metadata.name === (wanted ?? each.object.metadata.name);
    const store = shards[shard ?? cluster!.shard]!;
    if (objectName) return store.select(selection)[0] ? send(store.select(selection)[0]!.object) : refuse(404);
    if (!query.has('watch')) return send(store.list(selection, query));
    const open = { workspace: cluster?.id ?? '*', resource, response };
    watches.add(open);
    response.once('close', () => watches.delete(open));
    return store.watch(selection, query, response);
  }

  const authority = await createAuthority('scripted kcp');
  const tls = await issueServing(authority, ['127.0.0.1']);
  async function listen(shard?: number): Promise<string> {
    const server = createServer(tls, (request, response) => void handle(request, response, shard));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.teardown(() => server.close().closeAllConnections());
    return `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  const root = add(undefined, 'root', 0);
  put(root, 'apiexports', { metadata: { name: 'tenancy.kcp.io' }, status: { identityHash: 'tenancy' } });
  for (const shard of [0, 1])
    put(root, 'shards', { metadata: { name: `shard-${shard}` }, spec: { baseURL: await listen(shard) } });
  const [org, sibling] = [add(root, 'org', 0), add(root, 'other', 1)];

  const dir = await scratchFolder(t);
  const kubeconfig = join(dir, 'upstream.kubeconfig');
  const server = `${await listen()}/clusters/${org.path}`;
  const names = ['admin', 'shards'];
  await writeFile(
    kubeconfig,
    JSON.stringify({
      'current-context': 'admin',
      clusters: [
        {
          name: 'kcp',
          cluster: { server, 'certificate-authority-data': Buffer.from(authority.cert).toString('base64') },
        },
      ],
      users: names.map((name) => ({ name, user: { token: name } })),
      contexts: names.map((name) => ({ name, context: { cluster: 'kcp', user: name } })),
    }),
  );

  const organizations: Organizations = {
    backend: 'kcp',
    dir,
    kubeconfig,
    hasShardContext: true,
    org,
    sibling,
    add: async (...given) => add(...given),
    async remove(place) {
      for (const { resource, object } of contentOf(place).reverse())
        shardOf(place).write('DELETED', place.id, resource, object);
      const parent = parentOf(place);
      shardOf(parent).write('DELETED', parent.id, WORKSPACES, objectIn(parent, WORKSPACES, nameOf(place)));
      clusters.get(place.id)!.refusal = 403;
    },
    /** In kcp's order, and with the open watches left on the old shard. Its steps are rounds of two controllers, which the pauses stand for. */
    async move(place, shard) {
      const cluster = clusters.get(place.id)!;
      patch(place, 'logicalclusters', 'cluster', { annotations: { 'internal.kcp.io/migrating': 'yes' } });
      cluster.refusal = 503;
      await delay(100);
      const content = contentOf(place);
      for (const { resource, object } of content) shards[shard]!.write('ADDED', place.id, resource, object);
      for (const { resource, object } of content) shardOf(place).write('DELETED', place.id, resource, object);
      await delay(100);
      Object.assign(cluster, { shard, refusal: undefined });
      const annotations = { 'internal.kcp.io/migrating': '', 'core.kcp.io/shard': `shard-${shard}` };
      patch(place, 'logicalclusters', 'cluster', { annotations });
    },
    label: async (place, labels) => patch(parentOf(place), WORKSPACES, nameOf(place), { labels }),
    claim: async (place, metadata) => patch(place, 'logicalclusters', 'cluster', metadata),
    async create(place, name, kind) {
      const type = kind ? { apiVersion: widgetVersion, kind: 'Widget' } : { apiVersion: 'v1', kind: 'ConfigMap' };
      const resource = kind ? clusters.get(place.id)!.custom.get('widgets')! : 'configmaps';
      put(place, resource, { ...type, metadata: { name, namespace: 'default', labels: { test: 'yes' } } });
    },
    async serveWidgets(place, from) {
      if (from === 'export') return bind(place, widgets.group, 'widgets', 'exported');
      clusters.get(place.id)!.custom.set('widgets', 'widgets');
      put(place, 'customresourcedefinitions', { metadata: { name: `widgets.${widgets.group}` } });
    },
    async allow({ id }, user, resources) {
      const { readers } = clusters.get(id)!;
      if (resources) readers.set(user, resources);
      else readers.delete(user);
    },
  };
  return {
    ...organizations,
    watches,
    /** From now on the front-proxy answers this code for the workspace, or without one serves it again. */
    refuse: ({ id }: Place, refusal?: number, refusalText?: string) =>
      void Object.assign(clusters.get(id)!, { refusal, refusalText }),
    /** Stores a Workspace that names another's logical cluster: as a mount, under a tenant's own kind, or as kcp's own. */
    forge(parent: Place, target: Place, as: 'mount' | 'own kind' | 'scheduled') {
      if (as === 'own kind') bind(parent, 'tenancy.kcp.io', 'workspaces', 'forged');
      const spec = { cluster: target.id, mount: as === 'mount' ? {} : undefined };
      const resource = clusters.get(parent.id)!.custom.get('workspaces')!;
      put(parent, resource, { metadata: { name: 'forged' }, spec, status: { phase: 'Ready' } });
    },
  };
}
