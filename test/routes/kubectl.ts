/** Real kubectl on the wildcard, with no extra flags. The stage must serve Widgets and ConfigMaps. */
import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { kubectlOn } from '../support/kubectl.ts';
import type { Workspace } from '../support/workspace.ts';
import { widget, WIDGETS } from './objects.ts';
import { CLUSTER, CONFIG_MAPS, configMap, type Stage } from './stage.ts';

export async function testKubectl(t: Test, { world, gateway, endpoint, alpha, beta }: Stage): Promise<void> {
  const view = `${endpoint}/clusters/*`;
  const kubectl = await kubectlOn(t, world, await gateway.kubeconfig(view));
  const inBeta = await kubectlOn(t, world, await gateway.kubeconfig(view, { workspaces: [beta.id] }));
  const annotated = ({ id }: Workspace, colour: string) =>
    widget('cli', { colour }, { annotations: { [CLUSTER]: id } });
  const colours = () =>
    Promise.all(
      [alpha, beta].map(async ({ client }) => (await client.request('GET', `${WIDGETS}/cli`)).body.spec?.colour),
    );

  await t.test('kubectl apply takes its workspace from the annotation or the kubeconfig', async (t) => {
    await t.rejects(kubectl('apply -f -', widget('cli')), { stderr: /names no workspace/ });
    await kubectl('apply -f -', annotated(alpha, 'red'));
    t.equal(await kubectl('apply -f -', annotated(alpha, 'red')), 'widget.example.wildgate.dev/cli unchanged\n');
    await kubectl('apply -f -', annotated(alpha, 'pink'));
    await inBeta('apply -f -', widget('cli', { colour: 'blue' }));
    t.same(await colours(), ['pink', 'blue']);

    // Client-side apply first reads the name, and that request has no annotation.
    await t.rejects(kubectl('apply -f -', annotated(beta, 'teal')), { stderr: /exists in.*--server-side/ });
    await kubectl('apply --server-side -f -', annotated(beta, 'teal'));
    t.same(await colours(), ['pink', 'teal']);
  });

  await t.test('kubectl apply works on a built-in kind', async (t) => {
    await inBeta('apply -f -', configMap('cli', {}, { first: '1' }));
    await kubectl('apply -f -', configMap('cli', {}, { second: '2' }));
    t.same((await beta.client.get(`${CONFIG_MAPS}/cli`)).data, { second: '2' });
  });

  await t.test('kubectl get shows each workspace in a column', async (t) => {
    const row = ({ path }: Workspace) => new RegExp(`^(default +)?${path} +cli\\b`, 'm');
    for (const [line, heading] of [
      ['get widgets', /^WORKSPACE +NAME\b/],
      ['get widgets -A', /^NAMESPACE +WORKSPACE +NAME\b/],
    ] as const) {
      const table = await kubectl(line);
      for (const expected of [heading, row(alpha), row(beta)]) t.match(table, expected, line);
    }
    t.match(await kubectl('get configmap cli'), row(beta));
  });

  await t.test('kubectl get -w follows every member', async (t) => {
    const { output } = kubectl.start(t, 'get widgets -w');
    await eventually(() => output().includes('cli'));
    for (const { client } of [alpha, beta]) await client.create(WIDGETS, widget('watched'));
    await eventually(() => [alpha, beta].every(({ path }) => new RegExp(`^${path} +watched\\b`, 'm').test(output())));
    t.equal(output().match(/WORKSPACE/g)?.length, 1, 'under one heading');
  });

  await t.test('kubectl explains and lists what is served', async (t) => {
    t.match(await kubectl('explain widgets'), /KIND: +Widget[^]*metadata\s+<ObjectMeta>[^]*spec/);
    t.match(await kubectl('explain configmaps.data'), /FIELD: data <map\[string\]string>/);
    t.match(await kubectl('api-resources'), /^configmaps +cm +v1 +true[^]*^widgets +example\.wildgate\.dev\/v1 +true/m);
  });

  await t.test('kubectl deletes one of two equal names, and then the other', async (t) => {
    await inBeta('delete widget cli');
    await kubectl('delete widget cli');
    t.same(await colours(), [undefined, undefined]);
  });
}
