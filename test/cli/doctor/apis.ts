/** Kinds, exports, claims and lifecycles that are not what their users expect. */
import type { Test } from 'tap';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../support/exports.ts';
import { crdManifest, createCrd, type Kind, resourceSchemaManifest } from '../../support/kinds.ts';
import { beginInitializing, createWorkspaceType } from '../../support/lifecycles.ts';
import { createWhenServed, untilObject, type Workspace } from '../../support/workspace.ts';
import { type BoundWorld, doctor, finds, headlines, removeAfter } from './run-doctor.ts';

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
export const group = 'doctor.wildgate.dev';

async function install(t: Test, workspace: Workspace, kind: Kind): Promise<void> {
  removeAfter(t, workspace, `${CRDS}/${crdManifest(kind).metadata.name}`);
  await createCrd(workspace, kind);
}

export async function kindScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha, beta } = world;

  await t.test('a kind that is lacking, one of another scope and a lacking version are told apart', async (t) => {
    await Promise.all([
      ...[home, alpha].map((each) => install(t, each, { group, kind: 'Fern' })),
      ...[home, beta].map((each) =>
        install(t, each, { group, kind: 'Moss', plural: 'mosses', versions: ['v1', 'v2'] }),
      ),
      install(t, alpha, { group, kind: 'Moss', plural: 'mosses' }),
      install(t, beta, { group, kind: 'Reed' }),
      install(t, alpha, { group, kind: 'Reed', scope: 'Cluster' }),
    ]);
    const { findings } = await finds(t, () => doctor(world, '/clusters/*'), [
      `kind-missing in beta: ferns.${group}`,
      `version-missing in alpha: mosses.${group}`,
      `kind-conflict in beta: reeds.${group}`,
      `kind-missing in home: reeds.${group}`,
    ]);
    t.equal(
      findings[0]?.cause,
      `This workspace is left out of reeds.${group}: it serves a namespaced Reed, not a cluster-scoped Reed. The merged views follow alpha.`,
    );
    t.equal(
      findings[3]?.cause,
      "It is served there as v1, but not as v2, unlike in home and beta. A client that asks for v2 does not see this workspace's objects.",
    );
    t.same(headlines(await doctor(world, world.exported.endpoint)), [], 'an export that has none of them is healthy');
  });

  await t.test('an aggregated API that is down is named', async (t) => {
    const services = '/apis/apiregistration.k8s.io/v1/apiservices';
    const spec = { group: 'metrics.wildgate.dev', version: 'v1', groupPriorityMinimum: 100, versionPriority: 100 };
    const name = 'v1.metrics.wildgate.dev';
    await alpha.client.create(services, {
      metadata: { name },
      spec: { ...spec, service: { namespace: 'default', name: 'absent' } },
    });
    removeAfter(t, alpha, `${services}/${name}`);
    await finds(t, () => doctor(world, '/'), [`aggregated-api-down in alpha: APIService ${name}`]);
  });
}

export async function exportScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha, beta } = world;
  const offer = async (t: Test, options: Parameters<typeof createExport>[1]) => {
    const exported = await createExport(world, { kinds: [], ...options });
    removeAfter(t, home, `${API_EXPORTS}/${exported.name}`);
    for (const tenant of [alpha, beta]) removeAfter(t, tenant, `${API_BINDINGS}/${exported.name}`);
    return exported;
  };

  await t.test('without a path, an export is found unbound, short of a schema and of core events', async (t) => {
    await offer(t, { name: 'lonely', claims: [{ group: 'events.k8s.io', resource: 'events' }] });
    const { metadata } = resourceSchemaManifest({ group, kind: 'Ghost' });
    const resources = [{ group, name: 'ghosts', schema: metadata.name, storage: { crd: {} } }];
    await home.client.patch(`${API_EXPORTS}/lonely`, { spec: { resources } });
    await finds(t, () => doctor(world), [
      `export-unbound in ${home.path}: APIExport lonely`,
      `export-schema-missing in ${home.path}: APIExport lonely, resource ghosts.${group}`,
      `claim-lacks-core-events in ${home.path}: APIExport lonely`,
    ]);
  });

  await t.test('a claim that is rejected or unanswered is a finding, which its own fix removes', async (t) => {
    const exported = await offer(t, { name: 'nosy', claims: [{ resource: 'secrets' }] });
    await bind(alpha, exported, { claims: [{ resource: 'secrets', state: 'Rejected' }] });
    await bind(beta, exported, { claims: [] });
    const { findings } = await finds(
      t,
      () => doctor(world, exported.endpoint),
      [alpha, beta].map(({ path }) => `claim-not-accepted in ${path}: APIBinding nosy, claim on secrets`),
    );
    t.strictSame(
      findings.map(({ cause }) => cause),
      ['rejects that', 'does not answer'].map(
        (how) =>
          `The export claims it, and the binding ${how}. So the controller gets 403 for secrets there, and lists leave them out.`,
      ),
    );

    const answer = JSON.parse(findings[0]!.snippet!);
    await alpha.client.patch(`${API_BINDINGS}/nosy`, { spec: { permissionClaims: [answer] } });
    await beta.client.patch(`${API_BINDINGS}/nosy`, { spec: { permissionClaims: [{ ...answer, verbs: ['get'] }] } });
    const { notes } = await finds(t, () => doctor(world, exported.endpoint), []);
    t.hasStrict(notes, [{ workspace: beta.path, text: 'APIBinding nosy accepts the claim on secrets only to get.' }]);
  });

  await t.test("a binding that collides with the tenant's own CRD is told why", async (t) => {
    const kind = { group, kind: 'Vine' };
    await install(t, alpha, kind);
    const exported = await offer(t, { name: 'vines', kinds: [kind] });
    await createWhenServed(alpha.client, API_BINDINGS, bindingManifest(exported));
    await untilObject(alpha.client, `${API_BINDINGS}/vines`, ({ status }) =>
      JSON.stringify(status)?.includes('NamingConflicts'),
    );
    const { findings } = await finds(t, () => doctor(world, `/clusters/${alpha.path}`), [
      `binding-not-ready in ${alpha.path}: APIBinding vines`,
    ]);
    t.match(findings[0]?.cause, /vines/);
  });

  if (world.backend === 'kcp') return;
  await t.test('a cluster that may not bind is told who needs which right', async (t) => {
    const exported = await offer(t, { name: 'private' });
    await home.client.delete('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/bind-private');
    await alpha.client.create(API_BINDINGS, bindingManifest(exported));
    const { findings } = await finds(t, () => doctor(world, exported.endpoint), [
      'binding-denied in alpha: APIBinding private',
    ]);
    t.equal(
      findings[0]?.fix,
      'In home, give user wildgate:workspace:alpha or group wildgate:workspaces a ClusterRole with the verb bind on apiexports.apis.kcp.io named private. Or delete the binding.',
    );
  });
}

/** Leaves a workspace waiting, so it comes last. */
export async function lifecycleScenario(t: Test, world: BoundWorld): Promise<void> {
  await t.test('a workspace that waits too long is told for which initializer, and then terminator', async (t) => {
    const type = await createWorkspaceType(world, { terminator: true });
    t.same(headlines(await doctor(world, type.initializing)), [], 'a type without workspaces is healthy');
    const workspace = await beginInitializing(world, type);
    const stuck = `initializer-stuck in ${workspace.path}: initializer ${type.id}`;
    await eventually(async () => (await doctor(world, type.initializing)).checked[0]?.members.length);
    const young = await doctor(world, type.initializing, { stuckAfterMs: 2000 });
    t.same(headlines(young), [stuck], 'one that is nearly overdue is waited for');
    const { findings } = young;
    t.equal(findings[0]?.snippet, `wildgate kubeconfig ${type.initializing}/flat`);
    await finds(t, () => doctor(world), [stuck]);

    const patient = await doctor(world, type.initializing, { stuckAfterMs: 3_600_000 });
    t.same(patient.findings, []);
    t.match(patient.notes, [{ workspace: workspace.path, text: /has waited .* for initializer/ }]);

    await workspace.beginDeleting();
    await finds(t, () => doctor(world, type.terminating), [
      `terminator-stuck in ${workspace.path}: terminator ${type.id}`,
    ]);
  });
}
