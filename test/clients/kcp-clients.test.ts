/**
 * Runs clients that were written for kcp, unmodified. KCP_CLIENTS names a folder with multicluster-provider's examples
 * `apiexport` and `initializingworkspaces`, and with kcp's `kubectl-ws` and `kubectl-create-workspace`.
 * Each example listens on port 8080, so only one runs at a time.
 */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t, { type Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, bind, bindingManifest, createExport } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { createWorkspaceType } from '../support/lifecycles.ts';
import { createPartition, createSlice } from '../support/slices.ts';
import type { Workspace } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { type Running, start } from './program.ts';

const folder = process.env.KCP_CLIENTS ?? '';
const skip = !folder && 'KCP_CLIENTS is not set';
const onlyOnKcp = { skip: skip || (!backends.includes('kcp') && 'it needs kcp') };

const MAPS = '/api/v1/namespaces/default/configmaps';
const createMap = ({ client }: Workspace, name: string) =>
  client.create(MAPS, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });

/** The workspaces in which the example has reconciled a ConfigMap of this name, once for each time. */
async function reconciled(example: Running, name: string): Promise<string[]> {
  const lines = (await example.output()).split('\n');
  return lines
    .filter((line) => line.includes('Reconciling ConfigMap') && line.includes(`"name": "${name}"`))
    .map((line) => /"cluster": "([^"]+)"/.exec(line)![1]!)
    .sort();
}

const untilReconciled = (example: Running, name: string, { id }: Workspace) =>
  eventually(async () => (await reconciled(example, name)).includes(id));

for (const backend of backends) {
  await t.test(`multicluster-provider's apiexport example on ${backend}`, { skip }, async (t) => {
    const world = await startWorld(t, backend);
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const breaker = {
      name: 'one-event',
      requests: 1,
      match: { callers: ['wildgate:token:limited'], resources: ['events'] },
    };
    const gateway = await startGateway(t, world, {
      shardPins: { [alpha.id]: 0, [beta.id]: 1 },
      traffic: { breakers: [breaker] },
    });
    const exported = await createExport(world, { claims: [{ resource: 'configmaps' }, { resource: 'events' }] });
    if (backend === 'kcp') {
      await createPartition(beta, 'east', beta.shard);
      await createSlice(beta, 'east', exported, 'east');
    }
    const run = async (t: Test, options: Parameters<typeof gateway.kubeconfig>[1] = {}, slice = 'widgets') =>
      start(
        t,
        'apiexport',
        [join(folder, 'apiexport'), `--endpointslice=${slice}`],
        await gateway.kubeconfig(exported.endpoint, options),
      );

    await t.test('it follows tenants and their grants', async (t) => {
      const example = await run(t);
      await example.untilPrinted(/starting provider/);
      for (const tenant of [alpha, beta]) {
        await createMap(tenant, 'same');
        await bind(tenant, exported);
        await untilReconciled(example, 'same', tenant);
        const events = '/api/v1/namespaces/default/events?fieldSelector=involvedObject.name%3Dsame';
        t.ok(
          await eventually(async () => (await tenant.client.get(events)).items.length),
          'its Event is in the tenant',
        );
      }
      t.strictSame(await reconciled(example, 'same'), [alpha.id, beta.id].sort(), 'each object arrives once');

      const inAlpha = (await gateway.client(exported.endpoint)).at(`${exported.endpoint}/clusters/${alpha.id}`);
      await alpha.client.delete(`${API_BINDINGS}/widgets`);
      await eventually(async () => (await inAlpha.request('GET', MAPS)).status === 403);
      await alpha.client.patch(`${MAPS}/same`, { data: { changed: 'after leaving' } });
      await createMap(beta, 'marker');
      await untilReconciled(example, 'marker', beta);
      t.strictSame(
        await reconciled(example, 'same'),
        [alpha.id, beta.id].sort(),
        'nothing comes from one that has left',
      );

      await bind(alpha, exported, { claims: [{ resource: 'configmaps', state: 'Rejected' }] });
      await createMap(alpha, 'withheld');
      await createMap(beta, 'second-marker');
      await untilReconciled(example, 'second-marker', beta);
      t.strictSame(await reconciled(example, 'withheld'), [], 'or under a rejected claim');
      await alpha.client.patch(`${API_BINDINGS}/widgets`, { spec: bindingManifest(exported).spec });
      t.ok(await untilReconciled(example, 'withheld', alpha), 'until that is accepted');
    });

    for (const [index, tenant] of [alpha, beta].entries()) {
      await t.test(`with --shard ${index}/2 it sees one tenant`, async (t) => {
        const example = await run(t, { shard: { index, count: 2 } });
        await untilReconciled(example, 'same', tenant);
        for (const each of [alpha, beta]) await createMap(each, `shard-${index}`);
        await untilReconciled(example, `shard-${index}`, tenant);
        t.notMatch(await example.output(), (tenant === alpha ? beta : alpha).id);
      });
    }

    await t.test('with --endpoint-slice it sees one region', { skip: backend !== 'kcp' }, async (t) => {
      const example = await run(t, { endpointSlice: `${beta.path}:east` }, 'east');
      await untilReconciled(example, 'same', beta);
      for (const each of [alpha, beta]) await createMap(each, 'region');
      await untilReconciled(example, 'region', beta);
      t.notMatch(await example.output(), alpha.id);
    });

    await t.test('a breaker stops its writes', async (t) => {
      await run(t, { name: 'limited' });
      const refused = await eventually(() =>
        gateway.logs.find(({ caller, code }) => caller === 'wildgate:token:limited' && code === 429),
      );
      t.match(refused, { verb: 'create', resource: 'events.events.k8s.io', reason: /one-event/ });
    });
  });
}

await t.test("multicluster-provider's initializer example", onlyOnKcp, async (t) => {
  const world = await startWorld(t, 'kcp', { tenants: 0 });
  const gateway = await startGateway(t, world);
  // The example creates a child in each workspace.
  const universal = { name: 'universal', path: 'root' };
  const spec = { extend: { with: [universal] }, defaultChildWorkspaceType: universal };
  const type = await createWorkspaceType(world, { spec });
  const command = [join(folder, 'initializingworkspaces'), '--workspace-type=tenant'];
  await start(t, 'initializingworkspaces', command, await gateway.kubeconfig(type.initializing));
  for (const workspace of [await world.createTyped(type), await world.createTyped(type)]) {
    await eventually(async () => (await workspace.phase()) === 'Ready');
    t.ok(await workspace.client.get(`${MAPS}/kcp-initializer-cm`), `it initialized one on ${workspace.shard}`);
  }
});

await t.test('kubectl ws', onlyOnKcp, async (t) => {
  const world = await startWorld(t, 'kcp', { tenants: 0 });
  const { path } = world.home;
  const gateway = await startGateway(t, world);
  for (const [name, scope] of Object.entries({ first: '/', second: `/services/subtree/${path}` })) {
    await t.test(`with a token for ${scope}`, async (t) => {
      const env = { KUBECONFIG: await gateway.kubeconfig(scope, { enter: path }), HOME: world.dir };
      const run = async (plugin: string, ...args: string[]) =>
        (await promisify(execFile)(join(folder, `kubectl-${plugin}`), args, { env })).stdout;
      t.match(await run('create-workspace', name, '--enter'), `Current workspace is '${path}:${name}'`);
      t.match(await run('ws', 'create', 'leaf'), 'is ready to use');
      t.match(await run('ws', 'use', 'leaf'), `'${path}:${name}:leaf'`);
      t.match(await run('ws', '..'), `'${path}:${name}'`);
      t.match(await run('ws', `:${path}`), `'${path}'`);
      t.match(await run('ws', 'tree'), new RegExp(`── ${name}\\n.*── leaf\\n`));
      await t.rejects(run('ws', 'use', 'nobody'), /workspace "\S+:nobody" not found/);
      if (scope === '/') t.match(await run('ws', ':root'), "'root'");
      else await t.rejects(run('ws', ':root'), /access to workspace "root" denied/);
    });
  }
});
