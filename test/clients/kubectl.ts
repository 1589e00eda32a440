import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Test } from 'tap';
import { PATIENCE_MS } from '../support/eventually.ts';
import { widgets } from '../support/kinds.ts';
import { allow } from '../support/rbac.ts';
import { scratchFolder } from '../support/scratch.ts';
import type { Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';
import { exists, WIDGETS } from './painting.ts';
import { deployment, DEPLOYMENTS } from './workloads.ts';

/** Runs a command line that is split at spaces, with `input` as JSON on its standard input, and gives its output. */
type Kubectl = (line: string, input?: object) => Promise<string>;

/** A kubectl with an empty discovery cache of its own. */
async function kubectlOn(t: Test, { binaries }: World, kubeconfig: string): Promise<Kubectl> {
  const env = { ...process.env, KUBECONFIG: kubeconfig, KUBECACHEDIR: await scratchFolder(t) };
  return async (line, input) => {
    const running = promisify(execFile)(binaries.kubectl, line.split(' '), { env, timeout: PATIENCE_MS });
    running.child.stdin?.end(input && JSON.stringify(input));
    return (await running).stdout;
  };
}

function widget({ id }: Workspace, colour: string): object {
  const metadata = { name: 'cli', namespace: `${id}--default` };
  return { apiVersion: `${widgets.group}/v1`, kind: 'Widget', metadata, spec: { colour } };
}

export async function testKubectlOnWidgets(t: Test, world: World, kubeconfig: string): Promise<void> {
  await t.test('kubectl applies, gets, describes, patches and deletes equal names', async (t) => {
    const kubectl = await kubectlOn(t, world, kubeconfig);
    const [alpha, beta] = world.tenants as [Workspace, Workspace];
    const stored = `${WIDGETS}/cli`;
    t.teardown(() => Promise.all([alpha, beta].map(({ client }) => client.request('DELETE', stored))));
    const colours = () => Promise.all([alpha, beta].map(async ({ client }) => (await client.get(stored)).spec?.colour));

    await kubectl('apply -f -', widget(alpha, 'red'));
    await kubectl('apply --server-side -f -', widget(beta, 'blue'));
    t.same(await colours(), ['red', 'blue'], 'both kinds of apply create');
    await kubectl('apply -f -', widget(alpha, 'pink'));
    // kcp's export endpoint records an apply as an update, so there the next one conflicts with it, gateway or not.
    const force = world.backend === 'kcp' ? ' --force-conflicts' : '';
    await kubectl(`apply --server-side${force} -f -`, widget(beta, 'teal'));
    t.same(await colours(), ['pink', 'teal'], 'and update');
    t.match(await kubectl('apply -f -', widget(alpha, 'pink')), /unchanged/, 'and settle');

    const rows = (await kubectl('get widgets -A')).match(/^\S+(?= +cli\b)/gm);
    t.same(rows?.sort(), [`${alpha.id}--default`, `${beta.id}--default`].sort(), 'get lists both');
    t.equal(await kubectl(`get -n ${beta.id}--default widget/cli -o jsonpath={.spec.colour}`), 'teal');
    const description = await kubectl(`describe -n ${alpha.id}--default widget/cli`);
    t.match(description, new RegExp(`^Namespace: +${alpha.id}--default$[^]*Colour: +pink$`, 'm'));

    await kubectl(`patch -n ${alpha.id}--default widget/cli --type=merge --patch={"spec":{"colour":"gold"}}`);
    const replace = JSON.stringify([{ op: 'replace', path: '/spec/colour', value: 'grey' }]);
    await kubectl(`patch -n ${beta.id}--default widget/cli --type=json --patch=${replace}`);
    t.same(await colours(), ['gold', 'grey'], 'patches land apart');

    await kubectl(`delete -n ${alpha.id}--default widget/cli`);
    t.same([await exists(alpha, stored), await exists(beta, stored)], [false, true], 'delete takes only one');
    await kubectl('delete -f -', widget(beta, 'grey'));
    t.equal(await kubectl('get widgets -A -o name'), '');
  });
}

export async function testKubectlOnDeployments(t: Test, world: World, kubeconfig: string): Promise<void> {
  const { tenants } = world;
  await t.test('kubectl works on built-in kinds', async (t) => {
    const kubectl = await kubectlOn(t, world, kubeconfig);
    for (const { id } of tenants) await kubectl(`apply -n ${id}--default -f -`, deployment('cli', 1));
    await kubectl('scale -n alpha--default deployment/cli --replicas=3');
    const patch = { spec: { template: { spec: { containers: [{ name: 'main', image: 'patched' }] } } } };
    await kubectl(`patch -n beta--default deployment/cli --patch=${JSON.stringify(patch)}`);
    t.has(await Promise.all(tenants.map(({ client }) => client.get(`${DEPLOYMENTS}/cli`))), [
      { spec: { replicas: 3, template: { spec: { containers: [{ image: 'cli' }] } } } },
      { spec: { replicas: 1, template: { spec: { containers: [{ image: 'patched' }] } } } },
    ]);
    t.match(await kubectl('describe -n alpha--default deployment/cli'), /^Replicas: +3 desired/m);
    t.same((await kubectl('get namespaces')).match(/^\S*default/gm)?.sort(), [
      'alpha--default',
      'beta--default',
      'default',
    ]);
    for (const { id } of tenants) await kubectl(`delete -n ${id}--default deployment/cli`);
    t.equal(await kubectl('get deployments -A -o name'), '');
  });
}

/** `kubeconfig` acts as the user `alice`. */
export async function testKubectlCanI(t: Test, world: World, kubeconfig: string): Promise<void> {
  await t.test("kubectl auth can-i answers from each tenant's own RBAC", async (t) => {
    const rule = { apiGroups: [''], resources: ['secrets'], verbs: ['get'] };
    await allow(world.tenants[0]!, 'alice', { kind: 'User', name: 'alice' }, [rule]);
    const kubectl = await kubectlOn(t, world, kubeconfig);
    t.equal(await kubectl('auth can-i get secrets -n alpha--default'), 'yes\n');
    await t.rejects(kubectl('auth can-i get secrets -n beta--default'), { stdout: 'no\n' });
    await t.rejects(kubectl('auth can-i get secrets -n default'), { stdout: 'no\n' });
    t.match(await kubectl('auth can-i --list -n alpha--default'), /^secrets .*\[get\]$/m);
  });
}
