import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { GATEWAY_ACCOUNT, rule, underRbac } from '../../auth/accounts.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { API_BINDINGS, API_EXPORTS, createExport } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { collectionOf, widgets } from '../../support/kinds.ts';
import { createWhenServed, untilObject, type Workspace } from '../../support/workspace.ts';
import { backends, startWorld } from '../../support/world.ts';
import { CRDS, exists } from '../../workspaces/fleet/binder/rig.ts';
import { answer, untilStatus } from '../../workspaces/tenants.ts';

const BINDING = `${API_BINDINGS}/widgets`;
const WIDGETS = collectionOf(widgets, 'default');
const CRD = `${CRDS}/widgets.example.wildgate.dev`;
const ROLE = '/apis/rbac.authorization.k8s.io/v1/clusterroles/wildgate:export:widgets';
const ROLE_BINDING = ROLE.replace('clusterroles', 'clusterrolebindings');
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const marks = { 'wildgate.dev/export': 'widgets' };

/** The lines after the plan, with single spaces. */
const reportOf = ({ stdout }: { stdout: string }) =>
  stdout
    .slice(stdout.indexOf('\n\n') + 1)
    .trim()
    .split('\n')
    .map((line) => line.trim().replace(/ +/g, ' '));

const addWidget = ({ client }: Workspace, name: string, finalizers: string[] = []) =>
  createWhenServed(client, WIDGETS, {
    apiVersion: 'example.wildgate.dev/v1',
    kind: 'Widget',
    metadata: { name, finalizers },
  });

for (const backend of backends) {
  await t.test(backend, async (t) => {
    const world = await startWorld(t, backend);
    const { home, dir } = world;
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const onFleet = backend === 'fleet';
    const narrow = onFleet ? await underRbac(world, { serves: ['exports'], shared: ['controllers'] }) : world;
    const gateway = await startGateway(t, narrow);
    const exported = await createExport(world, {
      claims: [{ resource: 'configmaps', verbs: ['get', 'list', 'watch'] }],
    });
    const rules = [rule(widgets.group, 'widgets'), rule('', 'configmaps', 'get list watch')];
    const annotations = { 'wildgate.dev/subjects': JSON.stringify([GATEWAY_ACCOUNT]) };
    const metadata = {
      name: 'wildgate:export:widgets',
      labels: { ...marks, 'wildgate.dev/for-members': 'true' },
      annotations,
    };
    await home.client.apply(ROLE, { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata, rules });

    const wildgate = wildgateIn(t, dir);
    const start = (flags: string, kubeconfig = world.kubeconfig) =>
      wildgate.start(`bind ${home.path}/widgets --kubeconfig ${kubeconfig} ${flags}`);
    const run = (flags: string, kubeconfig?: string) => start(flags, kubeconfig).ended;
    // A kcp may be shared, so its other workspaces are left alone.
    const both = onFleet ? '--all' : `--to ${alpha.path},${beta.id}`;
    const flat = await gateway.client(`${exported.endpoint}/flat`);

    await t.test('a dry run shows the claims and the rights, and changes nothing', async (t) => {
      const { code, stdout } = await run(`${both} --dry-run`);
      const rights = [
        'ServiceAccount wildgate/wildgate gets the ClusterRole wildgate:export:widgets there:',
        '  widgets.example.wildgate.dev  *',
        '  configmaps                    get, list, watch',
      ];
      t.same(
        stdout.split('\n').map((line) => line.replace(/ +would/, ' would')),
        [
          `${home.path}/widgets adds these kinds:`,
          '  widgets.example.wildgate.dev',
          'Its provider claims, in each workspace:',
          '  configmaps  get, list, watch',
          ...(onFleet ? rights : []),
          '',
          `  ${alpha.path} would be bound`,
          `  ${beta.path} would be bound`,
          '',
        ],
      );
      t.same([code, await exists(alpha, BINDING), await exists(alpha, ROLE)], [0, false, false]);
    });

    await t.test('a selector binds the workspaces with those labels', async (t) => {
      const labels = { plan: alpha.path.replace(':', '.') };
      await writeFile(join(dir, 'config.yaml'), stringify({ workspaces: { alpha: { labels }, home: { labels } } }));
      for (const { path } of onFleet ? [] : [alpha, home])
        await home.client
          .at('/clusters/root')
          .patch(`/apis/tenancy.kcp.io/v1alpha1/workspaces/${path.slice(5)}`, { metadata: { labels } });
      const result = await run(`--selector plan=${labels.plan} --config config.yaml`);
      t.same([result.code, reportOf(result)], [0, [`${alpha.path} bound`]]);
      t.match(result.stderr, `0 of 1 done; waiting for ${alpha.path}\n`);
      t.same(
        [await exists(alpha, WIDGETS), await exists(beta, BINDING), await exists(home, BINDING)],
        [true, false, false],
      );
    });

    await t.test('a workspace that fails stops no other', async (t) => {
      const config = parse(await readFile(world.kubeconfig, 'utf8'));
      config.users.push({ name: 'nobody', user: { token: 'wrong' } });
      const [{ context: homeContext }, { context: alphaContext } = config.contexts[0]] = config.contexts;
      config.contexts.push(
        { name: 'bad', context: { ...alphaContext, user: 'nobody' } },
        { name: 'home-again', context: homeContext },
      );
      await writeFile(join(dir, 'more.kubeconfig'), stringify(config));
      const result = await run(onFleet ? '--all' : `${both},bad`, 'more.kubeconfig');
      const outcomes = reportOf(result).filter((line) => /^\S+ \w+$/.test(line));
      t.same(outcomes.toSorted(), [`${alpha.path} unchanged`, 'bad failed', `${beta.path} bound`].toSorted());
      t.match(result, { code: 1, stderr: /1 of 3 workspaces failed/ });
      t.same([await exists(home, BINDING), await exists(home, ROLE_BINDING)], [false, false], 'home is never bound');
      await addWidget(beta, 'plain');
      t.ok(
        await untilStatus(flat, `${collectionOf(widgets, `${beta.id}--default`)}/plain`, 200),
        'the gateway has its rights',
      );
    });

    await t.test("after an upgrade it accepts new claims, and keeps a tenant's rejection", async (t) => {
      await answer(beta, exported, [{ ...exported.claims[0]!, state: 'Rejected' }]);
      const added = { op: 'add', path: '/spec/permissionClaims/-', value: { resource: 'secrets', verbs: ['get'] } };
      await home.client.patch(`${API_EXPORTS}/widgets`, [added]);
      const result = await run(both);
      t.same(reportOf(result), [
        `${alpha.path} updated`,
        'Newly accepted: secrets.',
        `${beta.path} updated`,
        'Newly accepted: secrets.',
        'The claim on configmaps stays rejected.',
      ]);
      t.match((await beta.client.get(BINDING)).spec?.permissionClaims, [{ state: 'Rejected' }, { state: 'Accepted' }]);
    });

    await t.test('--remove counts, asks, and lets the finalizers run before the operator loses access', async (t) => {
      await addWidget(alpha, 'held', ['example.com/clean-up']);
      const remove = `--remove --to ${alpha.path}`;
      const unasked = await run(remove);
      t.equal(
        unasked.stdout,
        `Unbinding 1 workspace from ${home.path}/widgets deletes 1 object:\n  ${alpha.path}  1 widgets.example.wildgate.dev\n`,
      );
      t.match(unasked, { code: 1, stderr: /Nothing is changed. To go on, add --yes/ });
      t.notOk((await alpha.client.get(`${WIDGETS}/held`)).metadata.deletionTimestamp);

      const stuck = await run(`${remove} --yes --timeout 1`);
      t.match(stuck, { code: 1, stdout: /still has 1 widgets.*stays bound.*--force/ });
      const removing = start(`${remove} --yes`);
      const held = `${collectionOf(widgets, `${alpha.id}--default`)}/held`;
      await untilObject(flat, held, (widget) => widget.metadata.deletionTimestamp);
      await eventually(() => removing.output.stderr);
      t.notOk((await alpha.client.get(BINDING)).metadata.deletionTimestamp);
      await flat.patch(held, { metadata: { finalizers: null } });
      t.same(reportOf(await removing.ended), [`${alpha.path} unbound, 1 object deleted`]);
      for (const path of [BINDING, CRD, ROLE, ROLE_BINDING]) t.notOk(await exists(alpha, path), path);
    });

    if (!onFleet) {
      await t.test('--force skips the finalizers, and --keep-data is refused', async (t) => {
        await addWidget(beta, 'held', ['example.com/clean-up']);
        t.match(await run(`--remove ${both} --yes --keep-data`), { code: 1, stderr: /works only on a fleet/ });
        t.same(reportOf(await run(`--remove ${both} --yes --force`)), [
          `${alpha.path} not bound`,
          `${beta.path} unbound, 2 objects deleted`,
          'The finalizer example.com/clean-up did not run.',
        ]);
      });
      return;
    }

    await t.test('--keep-data leaves the objects for the next binding', async (t) => {
      t.same(reportOf(await run('--remove --all --yes --keep-data')), [
        'alpha not bound',
        'beta unbound, 1 object kept',
      ]);
      t.same(
        [await exists(beta, BINDING), await exists(beta, ROLE), await exists(beta, `${WIDGETS}/plain`)],
        [false, false, true],
      );
      t.same(reportOf(await run('--all')), ['alpha bound', 'beta bound']);
    });

    await t.test("a tenant's own policy keeps it bound, and a refused binding leaves no rights", async (t) => {
      const policies = WEBHOOKS.replace('validatingwebhookconfigurations', 'validatingadmissionpolicies');
      const policyBindings = policies.replace('policies', 'policybindings');
      const metadata = { name: 'guard' };
      async function guard({ client }: Workspace, resource: string, operation: string): Promise<void> {
        const resourceRules = [
          { apiGroups: ['*'], apiVersions: ['*'], resources: [resource], operations: [operation] },
        ];
        await client.create(policies, {
          metadata,
          spec: { matchConstraints: { resourceRules }, validations: [{ expression: 'false' }] },
        });
        await client.create(policyBindings, { metadata, spec: { policyName: 'guard', validationActions: ['Deny'] } });
      }
      await Promise.all([guard(beta, 'widgets', 'DELETE'), guard(home, 'apibindings', 'CREATE')]);
      await eventually(async () => (await beta.client.request('DELETE', `${WIDGETS}/plain?dryRun=All`)).status === 422);
      await eventually(async () => (await run('--to home --dry-run')).code === 1);

      const [removed, bound] = await Promise.all([run('--remove --to beta --yes'), run('--to home')]);
      t.match(removed, { code: 1, stdout: /It stays bound.*ValidatingAdmissionPolicy 'guard'/ });
      t.match(bound, { code: 1, stdout: /ValidatingAdmissionPolicy 'guard'/ });
      t.same(
        [await exists(beta, `${WIDGETS}/plain`), await exists(home, ROLE_BINDING), await exists(home, ROLE)],
        [true, false, true],
      );
    });

    await t.test('rights without a binding are listed, and asked about', async (t) => {
      const { labels, annotations, name } = (await alpha.client.get(ROLE_BINDING)).metadata;
      await home.client.create(ROLE_BINDING.replace(/\/[^/]*$/, ''), {
        metadata: { name, labels, annotations },
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      });
      const [dry, unasked] = await Promise.all([run('--remove --to home --dry-run'), run('--remove --to home')]);
      t.same(reportOf(dry), ['home not bound', "The gateway's rights there would be removed."]);
      t.match(unasked, {
        code: 1,
        stdout: /ClusterRoleBinding wildgate:export:widgets:\n {2}home\n$/,
        stderr: /add --yes/,
      });
      t.ok(await exists(home, ROLE_BINDING));
    });

    await t.test('with the gateway down, a tenant gets past finalizers, webhooks and conversion', async (t) => {
      await addWidget(alpha, 'held', ['example.com/clean-up']);
      await gateway.close();
      t.match(await run('--remove --to alpha --yes'), {
        code: 1,
        stdout: /the finalizers of 1 widgets.*Nothing is changed.*--force/,
      });
      t.notOk((await alpha.client.get(`${WIDGETS}/held`)).metadata.deletionTimestamp);
      const clientConfig = { url: `${gateway.url}/webhooks/down` };
      const { uid } = (await alpha.client.get(BINDING)).metadata;
      const ownerReferences = [{ apiVersion: 'apis.kcp.io/v1alpha2', kind: 'APIBinding', name: 'widgets', uid }];
      const webhookRule = { apiGroups: [widgets.group], apiVersions: ['*'], resources: ['*'], operations: ['*'] };
      const webhook = { name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] };
      await alpha.client.create(WEBHOOKS, {
        metadata: { name: 'copy', labels: marks, ownerReferences },
        webhooks: [{ ...webhook, rules: [webhookRule] }],
      });
      await alpha.client.create(WEBHOOKS, { metadata: { name: 'own', labels: marks }, webhooks: [webhook] });
      const [v1] = (await alpha.client.get(CRD)).spec!.versions as object[];
      const conversion = { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
      await alpha.client.patch(CRD, {
        spec: {
          conversion,
          versions: [
            { ...v1, storage: false },
            { ...v1, name: 'v2' },
          ],
        },
      });
      await eventually(async () => (await alpha.client.request('GET', WIDGETS.replace('v1', 'v2'))).status >= 429);

      const [result, kept] = await Promise.all([
        run('--remove --to alpha --yes --force'),
        run('--remove --to beta --yes --keep-data'),
      ]);
      t.match(
        result.stdout,
        /an unknown number of widgets.*\nNo binder is running.*\nThe operator's finalizers will be removed/,
      );
      t.same(
        [result.code, reportOf(result)],
        [0, ['alpha unbound, an unknown number of objects deleted', 'The finalizer example.com/clean-up did not run.']],
      );
      for (const path of [BINDING, CRD, ROLE, ROLE_BINDING, `${WEBHOOKS}/copy`])
        t.notOk(await exists(alpha, path), path);
      t.ok(await exists(alpha, `${WEBHOOKS}/own`));

      t.same(reportOf(kept), ['beta unbound, 1 object kept']);
      t.same([await exists(beta, BINDING), await exists(beta, `${WIDGETS}/plain`)], [false, true]);
    });

    await t.test('bad input is named', async (t) => {
      const cases = {
        'home/widgets': /--all, --to or --selector/,
        'widgets --all': /a slash, and the name of an APIExport/,
        'home/widgets --selector=': /It is empty/,
        'home/widgets --selector a=b': /No workspace matches the selector.*--config/,
        'home/widgets --all --keep-data': /--keep-data needs --remove/,
        'nowhere/widgets --all': /no workspace "nowhere". It has: home, alpha, beta/,
        'home/nothing --all': /home has no APIExport "nothing"/,
      };
      for (const [line, stderr] of Object.entries(cases))
        t.match(await wildgate.run(`bind ${line} --kubeconfig ${world.kubeconfig}`), { code: 1, stderr }, line);
    });
  });
}
