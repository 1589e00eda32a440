import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import t, { type Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { API_BINDINGS, createExport, type Export } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { createCrd } from '../support/kinds.ts';
import { beginInitializing, createWorkspaceType } from '../support/lifecycles.ts';
import { type TypedWorkspace, untilObject } from '../support/workspace.ts';
import { backends, startWorld } from '../support/world.ts';
import { CONFIG_MAPS, exists } from './painting.ts';
import { type Program, testWith } from './program.ts';

const WELCOME = `${CONFIG_MAPS}/welcome`;

interface Mapping {
  resource?: string;
  error?: string;
  fetched: string[];
}

/** Starts a REST mapper, and gives the way to ask it for a kind. It ends when its input does. */
function startMapper(t: Test, { command }: Program, kubeconfig: string): (question: string) => Promise<Mapping> {
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  const mapper = spawn(command[0]!, ['mapper'], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  t.teardown(() => mapper.stdin.end());
  const answers = createInterface(mapper.stdout)[Symbol.asyncIterator]();
  return async (question) => {
    mapper.stdin.write(`${question}\n`);
    return JSON.parse((await answers.next()).value);
  };
}

async function assertInitialized(t: Test, workspace: TypedWorkspace, exported: Export): Promise<void> {
  const { client } = workspace;
  await eventually(async () => (await workspace.phase()) === 'Ready');
  await untilObject(client, `${API_BINDINGS}/${exported.name}`, ({ status }) => status?.phase === 'Bound');
  const { uid } = (await client.get('/apis/core.kcp.io/v1alpha1/logicalclusters/cluster')).metadata;
  t.has(
    await client.get(WELCOME),
    { metadata: { ownerReferences: [{ name: 'cluster', uid }] } },
    'the workspace is Ready and bound, with a ConfigMap that its own LogicalCluster owns',
  );
}

for (const backend of backends) {
  await t.test(`initializing workspaces on ${backend}`, async (t) => {
    // On a fleet, each workspace that is initialized uses up a tenant.
    const world = await startWorld(t, backend, { tenants: backend === 'fleet' ? 4 : 0 });
    const { home } = world;
    const gateway = await startGateway(t, world);
    const exported = await createExport(world);

    await testWith(t, 'controller-runtime', 'initializes each new workspace on the wildcard', async (t, program) => {
      const type = await createWorkspaceType(world, { name: 'in-turn' });
      const wildcard = await gateway.kubeconfig(`${type.initializing}/clusters/%2A`);
      const initializer = await program.start(wildcard, 'initializer', type.id, home.path, exported.name);
      await initializer.untilPrinted(/Starting workers/);
      t.match(await initializer.output(), /^discovered apibindings\.apis\.kcp\.io$/m, 'before any workspace exists');

      const client = await gateway.client(type.initializing);
      // In turn, because every LogicalCluster is named `cluster`, and would collide in the cache on this view.
      for (const turn of ['first', 'second']) {
        const workspace = await beginInitializing(world, type);
        await assertInitialized(t, workspace, exported);
        const path = `/clusters/${workspace.id}${WELCOME}`;
        await eventually(async () => (await client.request('GET', path)).status === 403);
        t.pass(`the ${turn} workspace is then closed to its initializer`);
      }
    });

    const type = await createWorkspaceType(world, { name: 'at-once' });
    const waiting = [await beginInitializing(world, type), await beginInitializing(world, type)] as const;

    await testWith(t, 'controller-runtime', 'maps a kind as soon as one member serves it', async (t, program) => {
      const wildcard = `${type.initializing}/clusters/%2A`;
      const ask = startMapper(t, program, await gateway.kubeconfig(wildcard));
      const fetched = (...paths: string[]) => paths.map((path) => wildcard + path);
      const fern = { group: 'garden.wildgate.dev', kind: 'Fern' };

      t.same(await ask('ConfigMap v1'), { resource: 'v1/configmaps', fetched: fetched('/api', '/apis') });
      t.match((await ask('Fern.garden.wildgate.dev v1')).error, /no matches for kind "Fern"/);

      await createCrd(waiting[0], fern);
      const v1 = fetched('/apis/garden.wildgate.dev/v1');
      t.same(await ask('Fern.garden.wildgate.dev v1'), { resource: 'v1/ferns', fetched: v1 }, 'a new group');

      await createCrd(waiting[0], { ...fern, versions: ['v1', 'v2'] });
      const v2 = fetched('/apis/garden.wildgate.dev/v2');
      t.same(await ask('Fern.garden.wildgate.dev v2'), { resource: 'v2/ferns', fetched: v2 }, 'a new version');

      await createCrd(waiting[1], { ...fern, kind: 'Rose' });
      t.same(await ask('Rose.garden.wildgate.dev v1'), { resource: 'v1/roses', fetched: v1 }, 'a new kind');

      await createCrd(waiting[1], { ...fern, kind: 'Tulip' });
      t.equal((await ask('Tulip.garden.wildgate.dev')).resource, 'v1/tulips', 'a new kind, asked with no version');
    });

    await testWith(t, 'controller-runtime', 'initializes two at once on the flat view', async (t, program) => {
      t.same(await Promise.all(waiting.map((workspace) => workspace.phase())), ['Initializing', 'Initializing']);
      const flat = await gateway.kubeconfig(`${type.initializing}/flat`);
      await program.start(flat, 'initializer', type.id, home.path, exported.name);

      for (const workspace of waiting) await assertInitialized(t, workspace, exported);
      t.notOk(await exists(home, WELCOME), 'home gets no ConfigMap');
      t.notOk(await exists(home, `${API_BINDINGS}/${exported.name}`), 'and no binding');
    });
  });
}
