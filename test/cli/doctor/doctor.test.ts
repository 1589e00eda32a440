import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t, { type Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { resourceSchemaManifest } from '../../support/kinds.ts';
import { scratchFolder } from '../../support/scratch.ts';
import { type Backend, backends, startWorld, type World } from '../../support/world.ts';
import { exportScenarios, group, kindScenarios, lifecycleScenario } from './apis.ts';
import { type BoundWorld, command, doctor, finds, removeAfter } from './run-doctor.ts';
import { serverScenarios } from './servers.ts';
import { auditPolicy, harmlessScenario, webhookScenarios } from './webhooks.ts';

/** A fleet needs a gateway for its binder. kcp needs none. */
const startBinder = async (t: Test, world: World) => (world.backend === 'fleet' ? startGateway(t, world) : undefined);

/** No gateway runs by the time that this returns. */
async function healthyWorld(t: Test, backend: Backend): Promise<BoundWorld> {
  const policy = join(await scratchFolder(t), 'audit.json');
  await writeFile(policy, JSON.stringify(auditPolicy));
  const world = await startWorld(t, backend, { extraArgs: [`--audit-policy-file=${policy}`, '--audit-log-path=-'] });
  const binder = await startBinder(t, world);
  const exported = await createExport(world, { claims: [{ resource: 'configmaps' }] });
  await Promise.all(world.tenants.map((tenant) => bind(tenant, exported)));
  await binder?.close();
  return { ...world, alpha: world.tenants[0]!, beta: world.tenants[1]!, exported };
}

async function commandScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha, beta, kubeconfig } = world;

  await t.test('a healthy set-up exits 0 without a gateway, and says what was checked', async (t) => {
    const path = `/services/apiexport/${home.path}/widgets`;
    await eventually(async () => (await doctor(world, path)).checked[0]?.members.length === 2);
    await finds(t, () => doctor(world), []);
    const { code, stdout } = await command('--kubeconfig', kubeconfig, '--timeout', '60');
    t.equal(code, 0);
    t.match(stdout, `${path}  ${alpha.path} and ${beta.path}\n\nNo findings.\n`);
  });

  await t.test('a finding exits 1, and is printed as JSON on request', async (t) => {
    const { code, stdout } = await command(
      '/clusters/nowhere',
      '--kubeconfig',
      kubeconfig,
      '--timeout',
      '60',
      '--output',
      'json',
    );
    t.equal(code, 1);
    t.match(JSON.parse(stdout), {
      backend: world.backend,
      findings: [{ code: 'not-found', workspace: 'nowhere', object: 'workspace nowhere', cause: String, fix: String }],
    });
  });
}

async function flatScenario(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha } = world;
  const text = { type: 'string' };
  const object = (properties: object) => ({ type: 'object', properties });
  const schema = object({ spec: object({ targetNamespace: text, storageClassName: text, source: text }) });
  const flat = { references: { [`pipes.${group}`]: [{ path: 'spec.source', type: 'namespace/name' as const }] } };
  const expected = {
    resource: `pipes.${group}`,
    translated: [
      { path: 'spec.source', as: 'declared as namespace/name' },
      { path: 'spec.targetNamespace', as: 'a namespace, going by its name' },
    ],
    undeclared: [{ path: 'spec.storageClassName', looksLike: 'a cluster-scoped name' }],
    freeForm: [],
  };

  await t.test("a flat path lists the fields of an export's kinds, and that is no finding", async (t) => {
    const manifest = resourceSchemaManifest({ group, kind: 'Pipe' });
    manifest.spec.versions[0]!.schema = schema;
    await home.client.create('/apis/apis.kcp.io/v1alpha1/apiresourceschemas', manifest);
    const exported = await createExport(world, { name: 'pipes', kinds: [] });
    removeAfter(t, home, `${API_EXPORTS}/pipes`);
    const resources = [{ group, name: 'pipes', schema: manifest.metadata.name, storage: { crd: {} } }];
    await home.client.patch(`${API_EXPORTS}/pipes`, { spec: { resources } });
    removeAfter(t, alpha, `${API_BINDINGS}/pipes`);
    await bind(alpha, { ...exported, kinds: [{ group, kind: 'Pipe' }] });

    const report = await finds(t, () => doctor(world, `${exported.endpoint}/flat`, { flat }), []);
    t.same(report.flat, [{ ...expected, servedFrom: 'members' }]);
    if (world.backend === 'kcp') return;
    const atRoot = await finds(t, () => doctor(world, '/flat', { flat }), []);
    t.same(atRoot.flat[0], { ...expected, servedFrom: 'both' }, "at the root they come from the members' CRDs");
  });
}

for (const backend of backends) {
  await t.test(`the doctor on ${backend}`, async (t) => {
    const world = await healthyWorld(t, backend);
    await commandScenarios(t, world);
    await serverScenarios(t, world);
    await harmlessScenario(t, world);
    await webhookScenarios(t, world);
    // kcp's root has one member, so there is nothing to compare.
    if (backend === 'fleet') await kindScenarios(t, world);
    await startBinder(t, world);
    await exportScenarios(t, world);
    await flatScenario(t, world);
    await lifecycleScenario(t, world);
  });
}
