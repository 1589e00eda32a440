import t from 'tap';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { startGateway } from '../../support/gateway.ts';
import { untilServed } from '../../support/kinds.ts';
import { startRelay } from '../../support/relay.ts';
import type { Workspace } from '../../support/workspace.ts';
import { backends, startWorld } from '../../support/world.ts';
import { applyExample, runExample } from '../running.ts';
import { keepsNamesakesApart, keepsSecrets, opensOneNamespace, trustsNoTenant } from './access.ts';
import { collectsOrphans, finalizes, followsRoles, followsTiers, mirrorsFailures, nests } from './changes.ts';
import { outlastsOutage } from './outages.ts';
import { ask } from './requests.ts';

async function install(workspace: Workspace): Promise<void> {
  await applyExample(workspace, 'space-request/crds.yaml');
  for (const kind of ['SpaceRequest', 'Space', 'Tier']) {
    await untilServed(workspace, { group: 'spaces.wildgate.dev', kind, versions: ['v1alpha1'] });
  }
}

await t.test('the SpaceRequest example on a fleet', async (t) => {
  const world = await startWorld(t, 'fleet');
  const { home, tenants } = world;
  const [alpha, beta] = tenants;
  await Promise.all([home, alpha, beta].map(install));
  await applyExample(home, 'space-request/home.yaml');
  await writeKubeconfig(world.kubeconfig, [home.cluster, alpha.cluster]);
  const workspaces = { home: { labels: { central: 'true' } }, beta: { labels: { gpu: 'true', large: 'true' } } };
  const gateway = await startGateway(t, world, { manageFleet: false, workspaces });
  const controller = await runExample(t, world, gateway, 'space-request');
  const relay = await startRelay(t, beta.cluster.url);
  const fleet = { world, home, alpha, beta, relay, controller };

  // Beta joins here, for the tests that follow too.
  await (await ask(world, alpha, 'early')).until('Ready');
  const waiting = await ask(world, beta, 'early');
  await writeKubeconfig(world.kubeconfig, [home.cluster, alpha.cluster, { ...beta.cluster, url: relay.url }]);
  t.equal((await waiting.until('Ready')).targetClusterURL, relay.url, 'a member that joins is served at once');

  // These three restart the controller, which costs least while there are few requests.
  await t.test('a request that went without its finalizer leaves nothing behind', (t) => collectsOrphans(t, fleet));
  await t.test("nothing that a tenant writes opens another's namespace", (t) => trustsNoTenant(t, fleet));
  await t.test('a member that is down holds up no other, and loses nothing', (t) => outlastsOutage(t, fleet));
  await t.test('requests of one name in three members get a Space each', (t) => keepsNamesakesApart(t, fleet));
  await t.test('a kubeconfig opens its namespace and nothing else', (t) => opensOneNamespace(t, fleet));
  await t.test('a Secret is kept working under its name', (t) => keepsSecrets(t, fleet));
  await t.test('a Space is placed by its roles, and moves with them', (t) => followsRoles(t, fleet));
  await t.test('a Space follows its tier, and a wrong tier is explained', (t) => followsTiers(t, fleet));
  await t.test("a request mirrors its Space's readiness", (t) => mirrorsFailures(t, fleet));
  await t.test('Spaces nest, within the limits on names', (t) => nests(t, fleet));
  await t.test('a request goes only after its Space', (t) => finalizes(t, fleet));
});

if (backends.includes('kcp')) {
  await t.test("on kcp it serves the gateway's own workspace", async (t) => {
    const world = await startWorld(t, 'kcp', { tenants: 0 });
    await install(world.home);
    await applyExample(world.home, 'space-request/home.yaml');
    await runExample(t, world, await startGateway(t, world), 'space-request');
    await opensOneNamespace(t, { world, home: world.home });
  });
}
