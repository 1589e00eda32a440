import t from 'tap';
import type { Clock } from '../../../../lib/async/clock.ts';
import { fleetCrds } from '../../../../workspaces/fleet/binder/install.ts';
import { eventually } from '../../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../../support/exports.ts';
import { createCrd } from '../../../support/kinds.ts';
import { WORKSPACE_TYPES } from '../../../support/lifecycles.ts';
import { startRelay } from '../../../support/relay.ts';
import { createWhenServed, untilObject, type Workspace } from '../../../support/workspace.ts';
import { startWorld } from '../../../support/world.ts';
import { conditionOf, CRDS, exists, startBinder, untilReason, untilTrue, upstreamOf } from './rig.ts';

const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/wildgate-binder';
const FORMAT = 'wildgate.dev/format-version';

const world = await startWorld(t, 'fleet');
const { home } = world;
const [alpha, beta] = world.tenants as [Workspace, Workspace];
const [toHome, toAlpha, toBeta] = await Promise.all([upstreamOf(home), upstreamOf(alpha), upstreamOf(beta)]);

/** Runs the Lease's 15 s in 3. */
const hastyClock: Clock = {
  now: () => Date.now() * 5,
  after(ms, callback) {
    const timer = setTimeout(callback, ms / 5);
    return () => clearTimeout(timer);
  },
};

const holder = async () => (await home.client.get(LEASE)).spec?.holderIdentity;
const untilInstalled = (workspace: Workspace) =>
  Promise.all(fleetCrds.map(({ metadata }) => untilTrue(workspace, `${CRDS}/${metadata.name}`, 'Established')));
const exportFrom = (provider: Workspace, kind: string) =>
  createExport(
    { ...world, home: provider },
    { name: kind.toLowerCase(), kinds: [{ group: 'example.wildgate.dev', kind }] },
  );

await t.test('the CRDs reach a cluster that was down at the start, and one that joins later', async (t) => {
  const relay = await startRelay(t, alpha.client.target.url);
  const upstreams = [toHome, await upstreamOf(alpha, relay.url)];
  relay.cut();
  const binder = startBinder(t, upstreams);
  await untilInstalled(home);
  t.match(await binder.untilLogged(/"workspace":"alpha"/), /alpha is unavailable/);

  relay.restore();
  await untilInstalled(alpha);
  t.notOk(await exists(beta, API_BINDINGS));
  binder.setClusters([...upstreams, toBeta]);
  await untilInstalled(beta);
  t.equal((await bind(beta, await exportFrom(home, 'Fern'))).status?.phase, 'Bound');
});

await t.test('an older CRD is upgraded, a newer one is kept, and a deleted one comes back', async (t) => {
  const [older, newer] = [`${CRDS}/apibindings.apis.kcp.io`, `${CRDS}/apiexports.apis.kcp.io`];
  const deleted = `${CRDS}/logicalclusters.core.kcp.io`;
  const setFormat = (path: string, version: string) =>
    alpha.client.patch(path, {
      metadata: { annotations: { [FORMAT]: version } },
      spec: { names: { categories: ['other'] } },
    });
  await setFormat(older, '0');
  const future = await setFormat(newer, '1000');
  startBinder(t, [toHome, toAlpha]);

  const upgraded = await untilObject(alpha.client, older, ({ metadata }) => metadata.annotations?.[FORMAT] !== '0');
  t.hasStrict(upgraded.spec, { names: { categories: ['kcp'] } });
  const { metadata: gone } = await alpha.client.delete(deleted);
  await untilObject(alpha.client, deleted, ({ metadata }) => metadata.uid !== gone.uid);
  t.same((await alpha.client.get(newer)).spec, future.spec);
});

await t.test('one binder works at a time, and the other takes over when it stops', async (t) => {
  const first = startBinder(t, [toHome]);
  await first.untilLogged(/holds its Lease/);
  const firstHolder = await holder();
  const secondWay = await upstreamOf(home);
  const second = startBinder(t, [secondWay], { externalUrl: undefined });
  await exportFrom(home, 'Oak');
  await untilTrue(home, `${API_EXPORTS}/oak`, 'Ready');
  await eventually(() => secondWay.server.requests.filter((request) => request.includes('leases')).length > 1);
  t.same(
    secondWay.server.requests.filter((request) => !request.startsWith('GET')),
    [],
  );

  await first.stop();
  t.not(await holder(), firstHolder);
  const slice = '/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/oak';
  const withoutUrl = await untilReason(home, slice, 'EndpointURLsReady', 'ErrorGeneratingURLs');
  t.equal(
    conditionOf(withoutUrl, 'EndpointURLsReady')?.message,
    'The gateway does not know its URL. Start it with --external-url.',
  );
  await second.stop();
  t.equal(await holder(), undefined);
});

await t.test('a binder that cannot renew stops before another takes the Lease', async (t) => {
  const relay = await startRelay(t, home.client.target.url);
  const upstreams = [await upstreamOf(home, relay.url), toAlpha];
  const first = startBinder(t, upstreams, { clock: hastyClock });
  await first.untilLogged(/holds its Lease/);
  relay.mute();
  const second = startBinder(t, [toHome], { clock: hastyClock });
  await second.untilLogged(/holds its Lease/);
  t.match(first.lines.join('\n'), /could not renew its Lease, and has stopped/);

  const type = { apiVersion: 'tenancy.kcp.io/v1alpha1', kind: 'WorkspaceType', metadata: { name: 'unseen' } };
  await createWhenServed(alpha.client, WORKSPACE_TYPES, type);
  const taken = await holder();
  relay.restore();
  const looks = () => upstreams[0]!.server.requests.filter((request) => request.includes('leases')).length;
  const enough = looks() + 3;
  await eventually(() => looks() >= enough);
  t.equal(await holder(), taken);
  t.equal((await alpha.client.get(`${WORKSPACE_TYPES}/unseen`)).status, undefined);

  await second.stop();
  await untilTrue(alpha, `${WORKSPACE_TYPES}/unseen`, 'Ready');
});

await t.test('a mute provider holds up nobody, and its tenants stay bound until it leaves the fleet', async (t) => {
  const relay = await startRelay(t, beta.client.target.url);
  const binder = startBinder(t, [toHome, toAlpha, await upstreamOf(beta, relay.url)], { recheckMs: 300 });
  const [elm, ash] = [await exportFrom(beta, 'Elm'), await exportFrom(beta, 'Ash')];
  const bound = await bind(alpha, elm);
  relay.mute();

  await alpha.client.create(API_BINDINGS, bindingManifest(ash));
  await bind(alpha, await exportFrom(home, 'Yew'));
  await untilReason(alpha, `${API_BINDINGS}/ash`, 'Ready', 'ClusterUnavailable');
  await binder.untilLogged(/could not reconcile.*"name":"elm"/);
  t.same(await alpha.client.get(`${API_BINDINGS}/elm`), bound);

  binder.setClusters([toHome, toAlpha, toBeta]);
  await untilTrue(alpha, `${API_BINDINGS}/ash`, 'Ready');
  t.same(await alpha.client.get(`${API_BINDINGS}/elm`), bound, 'a change of its server goes unnoticed');

  binder.setClusters([toHome, toAlpha]);
  const left = await untilReason(alpha, `${API_BINDINGS}/elm`, 'Ready', 'APIExportNotFound');
  t.equal(left.status?.boundResources, undefined);
  t.ok(await exists(alpha, `${CRDS}/elms.example.wildgate.dev`));
});

await t.test("a tenant's own version of a fleet kind is left alone, and nonsense in it harms nobody", async (t) => {
  const path = `${CRDS}/apibindings.apis.kcp.io`;
  await createCrd(beta, { group: 'apis.kcp.io', kind: 'APIBinding', scope: 'Cluster', versions: ['v1alpha2'] });
  const own = await beta.client.patch(path, { metadata: { labels: null, annotations: null } });
  const reference = { export: { path: 'home', name: 'fern' } };
  const specs = [
    {},
    { reference: 7 },
    { reference: { export: { path: [], name: {} } } },
    { reference, permissionClaims: 'all' },
  ];
  for (const [index, spec] of specs.entries()) {
    const binding = {
      apiVersion: 'apis.kcp.io/v1alpha2',
      kind: 'APIBinding',
      metadata: { name: `odd-${index}` },
      spec,
    };
    await eventually(async () => (await beta.client.request('POST', API_BINDINGS, { body: binding })).status === 201);
  }

  const binder = startBinder(t, [toHome, toAlpha, toBeta]);
  await binder.untilLogged(/apibindings\.apis\.kcp\.io was not installed by wildgate/);
  await binder.untilLogged(/could not reconcile.*"name":"odd-3"/);
  await bind(alpha, await exportFrom(home, 'Fir'));
  t.same((await beta.client.get(path)).spec, own.spec);
  t.equal(binder.lines.filter((line) => line.includes('odd-3')).length, 1, 'a lasting failure is logged once');
});
