import { readFile, writeFile } from 'node:fs/promises';
import { parse, stringify } from 'yaml';
import { rule, workspaceAccess } from '../../auth/accounts.ts';
import { Client } from '../../support/client.ts';
import { API_BINDINGS } from '../../support/exports.ts';
import { allow } from '../../support/rbac.ts';
import { createWhenServed, untilObject } from '../../support/workspace.ts';
import { createConfigMap, is, listAndWatch, originsOf } from '../props.ts';
import { scenario } from '../stage.ts';

const GROUP = '/apis/migration.kcp.io/v1alpha1';
const [MIGRATIONS, DUMPS] = [`${GROUP}/logicalclustermigrations`, `${GROUP}/logicalclusterdumps`];
const MEMBERS = '/apis/wildgate.dev/v1alpha1/members?probe=false';
const MOVERS = 'system:kcp:external-logical-cluster-admin';
const dump = { apiVersion: 'migration.kcp.io/v1alpha1', kind: 'LogicalClusterDump', metadata: {} };

/** Adds the context `mover`, with the client certificate of KCP_MOVER_KUBECONFIG. */
async function addMover(file: string): Promise<void> {
  const given = process.env.KCP_MOVER_KUBECONFIG;
  if (!given)
    throw new Error(`Set KCP_MOVER_KUBECONFIG to a kubeconfig with a client certificate in the group ${MOVERS}.`);
  const { cert = '', key = '' } = Client.fromKubeconfig(given).target;
  const kubeconfig = parse(await readFile(file, 'utf8'));
  kubeconfig.users.push({
    name: 'mover',
    user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) },
  });
  kubeconfig.contexts.push({ name: 'mover', context: { cluster: 'home', user: 'mover' } });
  await writeFile(file, stringify(kubeconfig, { lineWidth: 0 }));
}

export const migration = scenario({
  name: 'migration',
  title: "a workspace that is moving is a member, and its dump comes from its origin's shard",
  tenants: 2,
  settings: { shardContext: 'mover' },
  async prepare({ home, tenants, kubeconfig }) {
    await addMover(kubeconfig);
    const root = { ...home, client: home.client.at('/clusters/root') };
    const content = { ...rule('apis.kcp.io', 'apiexports/content', 'list watch'), resourceNames: ['migration.kcp.io'] };
    await allow(root, 'wildgate-test-movers', { kind: 'Group', name: MOVERS }, [content]);
    const dumps = rule('migration.kcp.io', 'logicalclusterdumps', 'create');
    await allow(root, 'wildgate-test-no-mover', { kind: 'User', name: 'no-mover' }, [workspaceAccess, dumps]);

    const moving = tenants[1]!;
    await createConfigMap(moving, 'luggage');
    await home.client.create(API_BINDINGS, {
      apiVersion: 'apis.kcp.io/v1alpha2',
      kind: 'APIBinding',
      metadata: { name: 'migration' },
      spec: { reference: { export: { path: 'root', name: 'migration.kcp.io' } } },
    });
    // No shard has this name, so the migration waits in the phase Migrating.
    const spec = { logicalCluster: moving.id, destinationShard: 'later' };
    await createWhenServed(home.client, MIGRATIONS, {
      ...dump,
      kind: 'LogicalClusterMigration',
      metadata: { name: 'move' },
      spec,
    });
    await untilObject(home.client, `${MIGRATIONS}/move`, ({ status }) => status?.phase === 'Migrating');
    return home;
  },
  async play(t, { client, meanwhile }) {
    const endpoint = '/services/migratingworkspaces';
    const wildcard = await client(endpoint);
    t.hasStrict((await wildcard.get(GROUP)).resources, [{ name: 'logicalclusterdumps', verbs: ['create'] }]);
    const { items, watch } = await listAndWatch(wildcard, MEMBERS);
    t.equal(items.length, 1);
    const id = items[0]!.metadata.name;
    const dumpAs = async (options: { as?: string; asGroups?: string[] }, workspace = id) =>
      (await client(`${endpoint}/clusters/${workspace}`, options)).create(DUMPS, dump);

    await t.rejects(dumpAs({ as: 'anyone' }), /needs the verb create on logicalclusterdumps in/);
    await t.rejects(dumpAs({ as: 'no-mover' }), /got 403/, "the right in root does not replace kcp's group");
    await t.rejects(dumpAs({}, 'root'), /is not a member/, 'a workspace that stays has no dump');
    await t.rejects(
      wildcard.get('/apis/coordination.k8s.io/v1/namespaces/default/leases/any'),
      /403/,
      'root is not served',
    );
    for (const options of [{ as: 'mover', asGroups: [MOVERS] }, {}]) {
      const entries = (await dumpAs(options)).status?.entries as { key: string }[];
      t.ok(entries.some(({ key }) => key.endsWith(`${id}/default/luggage`)));
    }

    await meanwhile(async (home) => {
      await home.client.patch(`${MIGRATIONS}/move`, { spec: { destinationShard: home.shard } });
      await untilObject(home.client, `${MIGRATIONS}/move`, ({ status }) => status?.phase === 'Completed');
    });
    t.ok(await watch.next(is('DELETED', id)), 'it leaves once it has been copied');
  },
  inspect(t, exchanges) {
    t.equal(originsOf(exchanges, 'logicalclustermigrations').size, 2, 'both shards are followed');
    const dumps = exchanges.filter(({ request, response }) => request.url.endsWith(DUMPS) && response.code === 201);
    const refused = exchanges.filter(({ request, response }) => request.url.endsWith(DUMPS) && response.code === 403);
    t.strictSame(
      new Set(refused.map(({ request }) => request.headers['impersonate-user'])),
      new Set(['no-mover']),
      'kcp itself refuses',
    );
    const values = dumps.flatMap(({ response }) =>
      JSON.parse(response.body).status.entries.map(({ value }) => atob(value)),
    );
    t.strictSame(new Set(values), new Set(['redacted']), 'a capture keeps none of its Secrets');
  },
});
