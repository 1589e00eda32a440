import { readFile, writeFile } from 'node:fs/promises';
import type { Test } from 'tap';
import { parse, stringify } from 'yaml';
import { Client } from '../../../support/client.ts';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS, bind, createExport, type Export } from '../../../support/exports.ts';
import { collectionOf, createCrd, widgets } from '../../../support/kinds.ts';
import { allow } from '../../../support/rbac.ts';
import { createWhenServed, untilObject, type Workspace } from '../../../support/workspace.ts';
import { startWorld, type World } from '../../../support/world.ts';
import type { Organizations, Place } from './organization.ts';

const WORKSPACES = '/apis/tenancy.kcp.io/v1alpha1/workspaces';
const MIGRATIONS = '/apis/migration.kcp.io/v1alpha1/logicalclustermigrations';

export interface RealOrganizations extends Organizations {
  workspaceAt: (place: Place) => Workspace;
}

/** Two new organizations on a real kcp. Deleting them deletes all that a test has made beneath them. */
export async function startOrganizations(t: Pick<Test, 'teardown'>): Promise<RealOrganizations> {
  return organizationsIn(await startWorld(t, 'kcp', { tenants: 1 }));
}

/** The world's home is the organization, and its first tenant the sibling. */
export async function organizationsIn(world: World): Promise<RealOrganizations> {
  const { home, dir, kubeconfig } = world;
  const clientAt = (name: string) => home.client.at(`/clusters/${name}`);
  const workspaceAt = (place: Place): Workspace => ({ ...place, client: clientAt(place.id) });
  const listed = await clientAt('root').get('/apis/core.kcp.io/v1alpha1/shards');
  const shardAt = (index: number) => listed.items[index % listed.items.length]!.metadata.name;
  const objectOf = ({ path }: Place) => {
    const [, parent, name] = /^(.*):(.*)$/.exec(path)!;
    return { parent: clientAt(parent!), object: `${WORKSPACES}/${name}` };
  };
  let exported: Promise<Export> | undefined;

  return {
    backend: 'kcp',
    dir,
    kubeconfig,
    hasShardContext: await addShardContext(kubeconfig),
    org: home,
    sibling: world.tenants[0]!,
    workspaceAt,
    async add(parent, name, shard, labels) {
      const client = clientAt(parent.id);
      await createWhenServed(client, WORKSPACES, {
        apiVersion: 'tenancy.kcp.io/v1alpha1',
        kind: 'Workspace',
        metadata: { name, labels },
        spec: { location: { selector: { matchLabels: { name: shardAt(shard) } } } },
      });
      const { spec } = await untilObject(client, `${WORKSPACES}/${name}`, ({ status }) => status?.phase === 'Ready');
      const id = String(spec?.cluster);
      await eventually(() => clientAt(id).get('/api/v1/namespaces/default'));
      return { id, path: `${parent.path}:${name}` };
    },
    async remove(workspace) {
      const { parent, object } = objectOf(workspace);
      await parent.delete(object);
      await eventually(async () => (await parent.request('GET', object)).status === 404);
    },
    async move({ id }, shard) {
      await createWhenServed(home.client, API_BINDINGS, {
        apiVersion: 'apis.kcp.io/v1alpha2',
        kind: 'APIBinding',
        metadata: { name: 'migration' },
        spec: { reference: { export: { path: 'root', name: 'migration.kcp.io' } } },
      });
      await createWhenServed(home.client, MIGRATIONS, {
        apiVersion: 'migration.kcp.io/v1alpha1',
        kind: 'LogicalClusterMigration',
        metadata: { name: `of-${id}` },
        spec: { logicalCluster: id, destinationShard: shardAt(shard) },
      });
      await untilObject(home.client, `${MIGRATIONS}/of-${id}`, ({ status }) => status?.phase === 'Completed');
      await eventually(() => clientAt(id).get('/api/v1/namespaces/default'));
    },
    async label(workspace, labels) {
      const { parent, object } = objectOf(workspace);
      await parent.patch(object, { metadata: { labels } });
    },
    async claim({ id }, metadata) {
      await clientAt(id).patch('/apis/core.kcp.io/v1alpha1/logicalclusters/cluster', { metadata });
    },
    async create({ id }, name, kind) {
      const metadata = { name, labels: { test: 'yes' } };
      const [path, type] = kind
        ? [collectionOf(kind, 'default'), { apiVersion: `${kind.group}/v1`, kind: kind.kind }]
        : ['/api/v1/namespaces/default/configmaps', { apiVersion: 'v1', kind: 'ConfigMap' }];
      await createWhenServed(clientAt(id), path, { ...type, metadata });
    },
    async serveWidgets(place, from) {
      if (from === 'crd') await createCrd(workspaceAt(place), widgets);
      else await bind(workspaceAt(place), await (exported ??= createExport(world)));
    },
    async allow(place, user, resources) {
      const entering = { nonResourceURLs: ['/'], verbs: ['access'] };
      const reading = { apiGroups: ['*'], resources: [...(resources ?? []), 'none'], verbs: ['get', 'list', 'watch'] };
      await allow(workspaceAt(place), user, { kind: 'User', name: user }, resources ? [entering, reading] : []);
      const statusOf = async (path: string) =>
        (await clientAt(place.id).request('GET', path, { headers: { 'impersonate-user': user } })).status;
      await eventually(async () => (await statusOf('/api')) === (resources ? 200 : 403));
    },
  };
}

/** Adds the user of KCP_SHARD_KUBECONFIG's current context, who must be in system:masters, as the context `shards`. */
async function addShardContext(file: string): Promise<boolean> {
  if (!process.env.KCP_SHARD_KUBECONFIG) return false;
  const shardAdmin = Client.fromKubeconfig(process.env.KCP_SHARD_KUBECONFIG);
  await shardAdmin.close();
  const { token, cert, key } = shardAdmin.target;
  const base64 = (pem?: string) => pem && Buffer.from(pem).toString('base64');
  const kubeconfig = parse(await readFile(file, 'utf8'));
  const user = { token, 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
  kubeconfig.users.push({ name: 'shards', user });
  kubeconfig.contexts.push({ name: 'shards', context: { cluster: 'home', user: 'shards' } });
  await writeFile(file, stringify(kubeconfig, { lineWidth: 0 }));
  return true;
}
