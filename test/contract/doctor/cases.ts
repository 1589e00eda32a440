/** Faults that only kcp has. Where the doctor gives a command as the fix, a recording also runs it. */
import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import type { Report } from '../../../cli/doctor/report.ts';
import { writeKubeconfig } from '../../../cli/playground/kubeconfig.ts';
import { account, doctor as liveDoctor, headlines } from '../../cli/doctor/run-doctor.ts';
import { Client } from '../../support/client.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, bind, bindingManifest, createExport } from '../../support/exports.ts';
import { allow } from '../../support/rbac.ts';
import { createWhenServed, untilObject, type Workspace } from '../../support/workspace.ts';
import type { World } from '../../support/world.ts';
import { configMapsIn, exportOf } from '../props.ts';
import type { DoctorCase } from './stage.ts';

const WORKSPACES = '/apis/tenancy.kcp.io/v1alpha1/workspaces';
const SLICES = '/apis/apis.kcp.io/v1alpha1/apiexportendpointslices';
const everything = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };

async function createChild({ home }: World, name: string): Promise<Workspace> {
  await createWhenServed(home.client, WORKSPACES, {
    apiVersion: 'tenancy.kcp.io/v1alpha1',
    kind: 'Workspace',
    metadata: { name },
  });
  const { spec } = await untilObject(home.client, `${WORKSPACES}/${name}`, ({ status }) => status?.phase === 'Ready');
  const path = `${home.path}:${name}`;
  const client = home.client.at(`/clusters/${path}`);
  await eventually(() => client.get('/api/v1/namespaces/default'));
  return { id: String(spec?.cluster), path, client };
}

/** Gives a user every right in a workspace, and the access to it that kcp asks for first. */
async function appoint(workspace: Workspace, user: string): Promise<void> {
  const access = { nonResourceURLs: ['*'], verbs: ['*'], apiGroups: [], resources: [] };
  await allow(workspace, user, { kind: 'User', name: user }, [everything, access]);
}

/** Runs the command of a report's last finding in a workspace, as its administrator would paste it. */
async function runFix(world: World, { client }: Workspace, { findings }: Report): Promise<void> {
  const KUBECONFIG = join(world.dir, 'fix.kubeconfig');
  const inHome = await readFile(world.kubeconfig, 'utf8');
  await writeFile(KUBECONFIG, inHome.replace(world.home.client.target.url, client.target.url));
  const env = { PATH: `${dirname(world.binaries.kubectl)}:${process.env.PATH}`, HOME: world.dir, KUBECONFIG };
  await promisify(execFile)('sh', ['-ec', findings.at(-1)!.snippet!], { env });
}

const untilMembers = (world: World, count: number) =>
  eventually(async () => (await liveDoctor(world, exportOf(world.home.path))).checked[0]?.members.length === count);

function assertFinds(t: Test, report: Report, headline: string, words: { cause: RegExp | string; fix?: string }) {
  t.strictSame(headlines(report), [headline]);
  t.match(report.findings[0], words);
  return report;
}

const bindRight: DoctorCase = {
  name: 'doctor-bind-right',
  title: 'a tenant without the right to bind is told apart from a mistyped path or export',
  async prepare(t, world) {
    const [tenant, exported] = await Promise.all([createChild(world, 'tenant'), createExport(world)]);
    const [{ token }] = await Promise.all([
      account(tenant, 'robot', [everything]),
      appoint(tenant, 'alice'),
      bind(world.home, exported),
    ]);
    await untilMembers(world, 1);
    const robot = new Client({ url: tenant.client.target.url, ca: tenant.client.target.ca, token });
    t.teardown(() => robot.close());
    const tryToBind = () => robot.request('POST', `${API_BINDINGS}?dryRun=All`, { body: bindingManifest(exported) });
    await eventually(async () => /no permission to bind/.test(String((await tryToBind()).body.message)));
    return {
      async afterwards(report) {
        await runFix(world, world.home, report);
        await eventually(async () => (await tryToBind()).status === 201);
        const { findings } = await liveDoctor(world, `${exportOf(world.home.path)}/clusters/${tenant.path}`);
        t.match(findings, [{ code: 'not-found', fix: 'its users have the right' }], 'without access to home, too');
      },
    };
  },
  async play(t, doctor, home) {
    assertFinds(t, await doctor(exportOf(`${home}:tenat`)), `not-found in ${home}:tenat: workspace ${home}:tenat`, {
      cause: `It does not exist: ${home} has no workspace tenat.`,
      fix: `Did you mean ${home}:tenant?`,
    });
    assertFinds(t, await doctor(`/services/apiexport/${home}/widget`), `not-found in ${home}: APIExport widget`, {
      cause: 'This workspace has no such APIExport. It has widgets.',
    });
    const cause = (users: string) =>
      new RegExp(`^The path ${home} and the name widgets are right, but user ${users} may not bind it`);
    const both = 'alice and user system:kcp:serviceaccount:\\w+:default:robot';
    const bob = { name: 'bob', groups: ['system:authenticated'] };
    assertFinds(t, await doctor(exportOf(home), { user: bob }), `binding-denied in ${home}: APIExport widgets`, {
      cause: cause('bob'),
    });
    const denied = `binding-denied in ${home}:tenant: APIExport widgets`;
    assertFinds(t, await doctor(`${exportOf(home)}/clusters/${home}:tenant`), denied, { cause: cause(both) });
    return assertFinds(t, await doctor(exportOf(home)), denied, { cause: cause(both) });
  },
};

const hiddenClaim: DoctorCase = {
  name: 'doctor-hidden-claim',
  title: 'a claimed cluster-scoped kind that the flat view hides is named, and the root says what it covers',
  async prepare(_t, world) {
    const claims = [{ group: 'rbac.authorization.k8s.io', resource: 'clusterroles' }, { resource: 'namespaces' }];
    const [tenant, exported] = await Promise.all([createChild(world, 'tenant'), createExport(world, { claims })]);
    await bind(tenant, exported);
    await untilMembers(world, 1);
    return {};
  },
  async play(t, doctor, home) {
    const resource = 'clusterroles.rbac.authorization.k8s.io';
    const flat = `${exportOf(home)}/flat`;
    for (const placement of ['both', 'home'] as const)
      t.strictSame(headlines(await doctor(flat, { flat: { placement: { [resource]: placement } } })), [], placement);
    t.strictSame(headlines(await doctor(`${exportOf(home)}/clusters/*`)), [], 'the wildcard hides nothing');
    t.strictSame((await doctor('/clusters/*')).notes, [
      {
        workspace: home,
        text:
          'At the root, /clusters/* and /flat cover only this workspace, and not its 1 child workspace. ' +
          `/services/subtree/${home} covers it and every workspace beneath it.`,
      },
    ]);
    const report = await doctor(flat);
    t.equal(report.findings[0]?.snippet, `flat: { placement: { ${resource}: both } }`);
    return assertFinds(t, report, `claim-hidden in ${home}: APIExport widgets, claim on ${resource}`, {
      cause: '/flat serves them from home alone',
    });
  },
};

const blockedDeletion: DoctorCase = {
  name: 'doctor-blocked-deletion',
  title: 'a deletion that waits for a finalizer behind a rejected claim is traced to that claim',
  async prepare(t, world) {
    const claim = { resource: 'configmaps' };
    const [tenant, exported] = await Promise.all([
      createChild(world, 'tenant'),
      createExport(world, { claims: [claim] }),
    ]);
    await bind(tenant, exported, { claims: [{ ...claim, state: 'Rejected' }] });
    await untilMembers(world, 1);
    const held = `${configMapsIn('default')}/paint`;
    await tenant.client.create(configMapsIn('default'), {
      metadata: { name: 'paint', finalizers: ['example.com/strip'] },
    });
    const release = {
      body: { metadata: { finalizers: null } },
      headers: { 'content-type': 'application/merge-patch+json' },
    };
    t.teardown(() => tenant.client.request('PATCH', held, release));
    await world.home.client.delete(`${WORKSPACES}/tenant`);
    await untilObject(tenant.client, held, ({ metadata }) => metadata.deletionTimestamp);
    return {
      async afterwards(report) {
        await runFix(world, tenant, report);
        const { status } = await world.home.client.get(`${SLICES}/widgets`);
        const [{ url }] = status!.endpoints as [{ url: string }];
        const provider = world.home.client.at(`${url}/clusters/${tenant.id}`);
        await eventually(async () => (await provider.request('PATCH', held, release)).status === 200);
        await eventually(async () => (await world.home.client.request('GET', `${WORKSPACES}/tenant`)).status === 404);
        t.pass('with the fix, the provider can remove its finalizer, and the workspace goes');
      },
    };
  },
  async play(t, doctor, home) {
    const tenant = `${home}:tenant`;
    const stuck = `deletion-stuck in ${tenant}: finalizers on configmaps`;
    const cause = /for example.com\/strip on configmaps default\/paint\. APIBinding widgets rejects its export's claim/;
    assertFinds(t, await doctor(`/clusters/${tenant}`), stuck, { cause });
    assertFinds(t, await doctor(`/services/subtree/${home}/flat`), stuck, { cause });
    const report = await doctor(exportOf(home));
    t.strictSame(headlines(report), [
      `claim-not-accepted in ${tenant}: APIBinding widgets, claim on configmaps`,
      stuck,
    ]);
    t.match(report.findings[1], { cause });
    return report;
  },
};

const unusableSlice: DoctorCase = {
  name: 'doctor-unusable-slice',
  title: 'an export with no slice, or with a broken one, is told at once',
  async prepare(t, world) {
    const { home } = world;
    const annotations = { 'apiexports.apis.kcp.io/skip-endpointslice': 'true' };
    for (const name of ['widgets', 'gadgets'])
      await createWhenServed(home.client, API_EXPORTS, {
        apiVersion: 'apis.kcp.io/v1alpha2',
        kind: 'APIExport',
        metadata: { name, annotations },
        spec: {},
      });
    const spec = { export: { path: home.path, name: 'gadgets' }, partition: 'europe' };
    await createWhenServed(home.client, SLICES, {
      apiVersion: 'apis.kcp.io/v1alpha1',
      kind: 'APIExportEndpointSlice',
      metadata: { name: 'gadgets-eu' },
      spec,
    });
    await untilObject(home.client, `${SLICES}/gadgets-eu`, ({ status }) => JSON.stringify(status).includes('"False"'));

    // Unlike the administrator, a provider's own account may not fall back on kcp's Shards.
    const { token } = await account(home, 'gateway', [everything]);
    const kubeconfig = join(world.dir, 'provider.kubeconfig');
    const { url, ca } = home.client.target;
    await writeKubeconfig(kubeconfig, [{ name: 'home', url, ca: ca!, token }]);
    const codes = async () => (await liveDoctor({ kubeconfig }, exportOf(home.path))).findings.map(({ code }) => code);
    await eventually(async () => (await codes()).includes('export-slice-unusable'));
    return {
      kubeconfig,
      async afterwards(report) {
        t.match((await liveDoctor(world, exportOf(home.path))).notes, [{ text: "finds its shards from kcp's Shards" }]);
        await runFix(world, home, report);
        await eventually(async () => String(await codes()) === 'export-unbound');
      },
    };
  },
  async play(t, doctor, home) {
    const broken = await doctor(`/services/apiexport/${home}/gadgets`);
    assertFinds(t, broken, `export-slice-unusable in ${home}: APIExportEndpointSlice gadgets-eu`, {
      cause: /PartitionValid=False.* with 503\.$/,
      fix: 'Create the Partition europe there',
    });
    return assertFinds(t, await doctor(exportOf(home)), `export-slice-unusable in ${home}: APIExport widgets`, {
      cause: 'Its workspace has no APIExportEndpointSlice for it',
    });
  },
};

export const doctorCases = [bindRight, hiddenClaim, blockedDeletion, unusableSlice];
