import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { stringify } from 'yaml';
import { startKcp } from '../../cli/playground/kcp.ts';
import { Client, type Target } from './client.ts';
import { eventually } from './eventually.ts';
import { createWhenServed, lifecycleAt, untilObject, type Workspace, type Workspaces } from './workspace.ts';

const WORKSPACES = '/apis/tenancy.kcp.io/v1alpha1/workspaces';
const LOGICAL_CLUSTER = '/apis/core.kcp.io/v1alpha1/logicalclusters/cluster';

interface KcpOptions {
  dir: string;
  kubeconfig: string;
  tenantNames: string[];
}

/** Makes home and the tenants as new workspaces under root, with the tenants on each shard in turn. */
export async function createKcpWorkspaces(t: Pick<Test, 'teardown'>, options: KcpOptions): Promise<Workspaces> {
  const root = await connectToRoot(t, options.dir);
  const shards = (await root.get('/apis/core.kcp.io/v1alpha1/shards')).items.map(({ metadata }) => metadata.name);
  const suffix = randomBytes(4).toString('hex');

  async function create(role: string, turn: number, type?: { name: string; path: string }) {
    const name = `${role}-${suffix}`;
    const object = `${WORKSPACES}/${name}`;
    const shard = shards[turn % shards.length];
    const client = root.at(`/clusters/root:${name}`);
    await createWhenServed(root, WORKSPACES, {
      apiVersion: 'tenancy.kcp.io/v1alpha1',
      kind: 'Workspace',
      metadata: { name },
      spec: { type, location: { selector: { matchLabels: { name: shard } } } },
    });
    t.teardown(() => discard(root, object, client));
    const { spec } = await untilObject(root, object, ({ spec }) => spec?.cluster);
    return { id: String(spec?.cluster), path: `root:${name}`, shard, client, ...lifecycleAt(root, object) };
  }

  async function createReady(role: string, turn: number): Promise<Workspace> {
    const workspace = await create(role, turn);
    await eventually(async () => (await workspace.phase()) === 'Ready');
    await eventually(() => workspace.client.get('/api/v1/namespaces/default'));
    return workspace;
  }

  // Home is made first so that it is discarded last: its tenants cannot finish deleting without its exports and types.
  const home = await createReady('home', 0);
  const tenants = await Promise.all(options.tenantNames.map(createReady));
  await writeHomeKubeconfig(options.kubeconfig, home.client.target);

  let typed = 0;
  return {
    home,
    tenants,
    async createTyped({ name }) {
      const turn = typed++;
      const workspace = await create(`new${turn}`, turn, { name, path: home.path });
      // Every plain cluster has this namespace, but kcp makes it only for its own types.
      const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'default' } };
      await eventually(() => workspace.client.apply('/api/v1/namespaces/default', namespace));
      return workspace;
    },
  };
}

async function connectToRoot(t: Pick<Test, 'teardown'>, dir: string): Promise<Client> {
  let kubeconfig = process.env.KCP_KUBECONFIG;
  if (!kubeconfig) {
    const binary = process.env.KCP_BIN;
    if (!binary) throw new Error('A world on kcp needs KCP_BIN or KCP_KUBECONFIG.');
    const kcp = await startKcp({ binary, dir: join(dir, 'kcp') });
    t.teardown(() => kcp.stop());
    kubeconfig = kcp.kubeconfig;
  }
  const root = Client.fromKubeconfig(kubeconfig).at('/clusters/root');
  t.teardown(() => root.close());
  return root;
}

/** Deletes a workspace, releasing it from terminators that no controller is left to remove, so a shared kcp stays small. */
async function discard(root: Client, object: string, inside: Client): Promise<void> {
  await root.request('DELETE', object);
  await inside.request('PATCH', `${LOGICAL_CLUSTER}/status`, {
    body: { status: { terminators: [] } },
    headers: { 'content-type': 'application/merge-patch+json' },
  });
}

function writeHomeKubeconfig(file: string, { url, ca, token, cert, key }: Target): Promise<void> {
  const base64 = (pem?: string) => pem && Buffer.from(pem).toString('base64');
  const user = { token, 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'home',
    clusters: [{ name: 'home', cluster: { server: url, 'certificate-authority-data': base64(ca) } }],
    users: [{ name: 'admin', user }],
    contexts: [{ name: 'home', context: { cluster: 'home', user: 'admin' } }],
  };
  return writeFile(file, stringify(kubeconfig, { lineWidth: 0 }), { mode: 0o600 });
}
