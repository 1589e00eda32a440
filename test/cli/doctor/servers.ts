/** Servers that cannot be reached, and credentials that do not do. */
import { readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import type { Test } from 'tap';
import { parseAllDocuments } from 'yaml';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { createAuthority } from '../../../server/certificates.ts';
import type { Rule } from '../../support/rbac.ts';
import { startRelay } from '../../support/relay.ts';
import { account, type BoundWorld, closedPort, doctor, finds, headlines, kubeconfigWith } from './run-doctor.ts';

const originOf = (url: string) => new URL(url).origin;

async function shippedRules(...files: string[]): Promise<Rule[]> {
  const texts = await Promise.all(
    files.map((file) => readFile(new URL(import.meta.resolve(`#package/deploy/rbac/${file}`)), 'utf8')),
  );
  return texts.flatMap((text) => parseAllDocuments(text).flatMap((document) => document.toJS().rules ?? []));
}

export async function serverScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, exported } = world;
  const victim = world.backend === 'fleet' ? world.alpha : home;
  const { url } = victim.client.target;
  const server = `in ${victim.path}: server`;
  const withVictim = async (change: object, path?: string) =>
    doctor(world, path, { kubeconfig: await kubeconfigWith(world, { [victim.id]: change }) });

  await t.test('a closed port, a foreign CA and a wrong token are three findings', async (t) => {
    const closed = await closedPort(t);
    const refused = await withVictim({ url: url.replace(originOf(url), closed) });
    t.same(headlines(refused), [`unreachable ${server} ${closed}`]);
    t.equal(
      refused.findings[0]?.cause,
      `It cannot be reached: connect ECONNREFUSED ${new URL(closed).host}. Meanwhile, lists that include it fail with 503.`,
    );
    const { cert: ca } = await createAuthority('another');
    t.same(headlines(await withVictim({ ca })), [`certificate-untrusted ${server} ${originOf(url)}`]);
    t.same(headlines(await withVictim({ token: 'wrong' })), [`credentials-rejected ${server} ${originOf(url)}`]);
  });

  await t.test('a mute server is asked once, however many checks need it', async (t) => {
    const relay = await startRelay(t, url);
    relay.mute();
    const kubeconfig = await kubeconfigWith(world, { [victim.id]: { url: relay.url } });
    let connections = 0;
    const run = async () => {
      const before = relay.connections;
      const report = await doctor(world, undefined, { kubeconfig, timeoutMs: 2000 });
      connections = relay.connections - before;
      return report;
    };
    await finds(t, run, [`unreachable ${server} ${originOf(relay.url)}`]);
    // On a fleet, the gateway's own watch for the export's members tries it too.
    t.ok(connections <= 2, `${connections} connections`);
  });

  await t.test('a path that names nothing is told what there is', async (t) => {
    const typo = await doctor(world, `/services/apiexport/${home.path}/widgetz`);
    t.same(headlines(typo), [`not-found in ${home.path}: APIExport widgetz`]);
    t.equal(typo.findings[0]?.cause, 'This workspace has no such APIExport. It has widgets.');
    t.same(headlines(await doctor(world, '/clusters/nowhere')), ['not-found in nowhere: workspace nowhere']);
    t.same(headlines(await doctor(world, `${exported.endpoint}/clusters/nowhere`)), [
      `not-found in ${home.path}: member nowhere`,
    ]);
  });

  await (world.backend === 'fleet' ? fleetScenarios : kcpScenarios)(t, world);
}

async function fleetScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, alpha, beta, exported } = world;

  await t.test("the view of one member is not blamed for another's outage", async (t) => {
    const kubeconfig = await kubeconfigWith(world, { alpha: { url: await closedPort(t) } });
    t.same(headlines(await doctor(world, '/clusters/beta', { kubeconfig })), []);
    t.same(headlines(await doctor(world, `${exported.endpoint}/clusters/beta`, { kubeconfig })), []);
  });

  await t.test('credentials that are too narrow are told which rights they lack', async (t) => {
    const kubeconfig = await kubeconfigWith(world, {
      alpha: await account(alpha, 'powerless', []),
      beta: await account(beta, 'no-content', await shippedRules('fleet/exports.yaml', 'content.yaml')),
    });
    const { findings } = await finds(t, () => doctor(world, undefined, { kubeconfig }), [
      'credentials-too-narrow in alpha: rights for finding its bindings',
      'credentials-too-narrow in alpha: rights for the root',
      'credentials-too-narrow in beta: rights for the content of APIExport widgets',
      'credentials-too-narrow in beta: rights for the root',
    ]);
    t.equal(findings[0]?.cause, "The kubeconfig's user may not list or watch apibindings.apis.kcp.io.");
    t.equal(
      findings[1]?.cause,
      "The kubeconfig's user may not create, delete, patch, or update configmaps; nor create, delete, get, list, patch, update, or watch widgets.example.wildgate.dev; nor patch or update widgets.example.wildgate.dev/status.",
    );
  });

  await t.test('the shipped roles are enough', async (t) => {
    const content = {
      apiGroups: ['', 'example.wildgate.dev'],
      resources: ['configmaps', 'widgets', 'widgets/status'],
      verbs: ['*'],
    };
    const rules = [content, ...(await shippedRules('controllers.yaml', 'fleet/exports.yaml', 'fleet/binder.yaml'))];
    const accounts = await Promise.all(
      [home, alpha, beta].map(async (each) => [each.id, await account(each, 'shipped', rules)]),
    );
    const kubeconfig = await kubeconfigWith(world, Object.fromEntries(accounts));
    const { notes } = await finds(t, () => doctor(world, undefined, { kubeconfig, manageFleet: true }), []);
    t.ok(notes.some(({ text }) => text === "Not checked: APIServices, which the kubeconfig's user may not read."));
  });
}

async function kcpScenarios(t: Test, world: BoundWorld): Promise<void> {
  const { home, exported } = world;

  await t.test('each shard that fails is named, and the export is not called unbound', async (t) => {
    const { status } = await home.client.get('/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/widgets');
    const shards = (status!.endpoints as { url: string }[]).map(({ url }) => originOf(url));
    const { url, ca } = home.client.target;
    const extra = join(world.dir, 'shards.kubeconfig');
    await writeKubeconfig(extra, [
      { name: 'wrong-token', url, ca: ca!, token: 'wrong' },
      { name: 'wrong-ca', url, ca: (await createAuthority('another')).cert, token: 'wrong' },
    ]);
    const kubeconfig = [world.kubeconfig, extra].join(delimiter);
    for (const [shardContext, code] of [
      ['wrong-token', 'credentials-rejected'],
      ['wrong-ca', 'certificate-untrusted'],
    ]) {
      const report = await doctor(world, exported.endpoint, { kubeconfig, shardContext });
      t.same(
        headlines(report),
        shards.sort().map((shard) => `${code} in ${home.path}: server ${shard}`),
      );
    }
  });

  await t.test('the shipped roles are enough, and less is told what it lacks', async (t) => {
    const withRoles = async (name: string, ...files: string[]) =>
      kubeconfigWith(world, { [home.id]: await account(home, name, await shippedRules(...files)) });
    const narrow = await withRoles('narrow', 'kcp/workspace.yaml');
    await finds(t, () => doctor(world, exported.endpoint, { kubeconfig: narrow }), [
      `credentials-too-narrow in ${home.path}: rights for serving APIExport widgets`,
    ]);
    const kubeconfig = await withRoles('shipped', 'kcp/workspace.yaml', 'kcp/exports.yaml');
    const { checked } = await finds(t, () => doctor(world, undefined, { kubeconfig }), []);
    t.equal(checked[1]?.members.length, 2);
  });
}
