// Programs that take one cluster for granted. On the flat view each does right by every workspace, or is told why not.
import t, { type Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { startGateway, type TestGateway } from '../support/gateway.ts';
import { kubectlOn } from '../support/kubectl.ts';
import type { KubeObject } from '../support/objects.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import { startWorld, type World } from '../support/world.ts';
import { exists } from './painting.ts';
import { testWith } from './program.ts';

const NODES = '/api/v1/nodes';
const NODE_LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const DEFAULT = '/api/v1/namespaces/default';
const ROOT_CA = `${DEFAULT}/configmaps/kube-root-ca.crt`;
const QUIET = ['--secure-port=0', '--leader-elect=false'];

interface Stage {
  world: World;
  gateway: TestGateway;
  kubeconfig: string;
  home: Workspace;
  alpha: Workspace;
  beta: Workspace;
  nodeNames: Map<Workspace, string>;
}

const containers = [{ name: 'main', image: 'none' }];
const microTime = () => new Date().toISOString().replace('Z', '000Z');
const itemsAt = async ({ client }: Workspace, path: string): Promise<KubeObject[]> => (await client.get(path)).items;

async function createNode({ client }: Workspace, name: string): Promise<KubeObject> {
  const room = { cpu: '8', memory: '8Gi', pods: '100' };
  const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() }];
  await client.create(NODES, { metadata: { name }, status: { capacity: room, allocatable: room, conditions } });
  // Admission taints a new Node until the lifecycle controller has seen it.
  return client.patch(`${NODES}/${name}`, { spec: { taints: null } });
}

function untilEvent(workspace: Workspace, reason: string, message: RegExp): Promise<KubeObject> {
  return eventually(async () =>
    (await itemsAt(workspace, `${DEFAULT}/events?fieldSelector=reason=${reason}`)).find((event) =>
      message.test(String(event.message)),
    ),
  );
}

async function testScheduler(t: Test, { gateway, kubeconfig, home, alpha, beta, nodeNames }: Stage): Promise<void> {
  await testWith(t, 'kube-scheduler', "binds no Pod to another workspace's Node", async (t, program) => {
    const flat = await gateway.client('/flat');
    const offered = new Map([
      [home, 'worker'],
      [alpha, 'alpha--own'],
      [beta, 'beta--worker'],
    ]);
    // Each workspace has a Pod for each Node, which the scheduler can only put there.
    for (const [{ id }, node] of offered) await flat.patch(`${NODES}/${node}`, { metadata: { labels: { of: id } } });
    for (const { client } of offered.keys()) {
      for (const { id } of offered.keys())
        await client.create(`${DEFAULT}/pods`, {
          metadata: { name: `on-${id}` },
          spec: { containers, nodeSelector: { of: id } },
        });
    }
    const scheduler = await program.start(kubeconfig, `--kubeconfig=${kubeconfig}`, ...QUIET);

    for (const workspace of offered.keys()) {
      const { id, client } = workspace;
      await untilObject(client, `${DEFAULT}/pods/on-${id}`, ({ spec }) => spec?.nodeName);
      for (const other of [...offered.keys()].filter((other) => other !== workspace))
        await untilObject(client, `${DEFAULT}/pods/on-${other.id}`, ({ status }) =>
          JSON.stringify(status).includes('wildgate each'),
        );
      const bound = (await itemsAt(workspace, `${DEFAULT}/pods`)).filter(({ spec }) => spec?.nodeName);
      t.same(
        bound.map(({ metadata, spec }) => [metadata.name, spec?.nodeName]),
        [[`on-${id}`, nodeNames.get(workspace)]],
        `${id} has one Pod bound, to its own Node`,
      );
    }
    await untilEvent(beta, 'FailedScheduling', /the Node "worker" is in home, .* `wildgate each`/);
    await untilEvent(home, 'FailedScheduling', /"alpha--own" is in workspace alpha, .* `wildgate each`/);
    await scheduler.untilPrinted(/is in home, and an object in alpha can only be tied to its own/);
  });
}

async function testControllers(t: Test, { kubeconfig, home, alpha, beta, nodeNames }: Stage): Promise<void> {
  await testWith(t, 'kube-controller-manager', 'harms no workspace', async (t, program) => {
    for (const { client, id } of [home, alpha])
      await client.create(`${DEFAULT}/configmaps`, { metadata: { name: 'kube-root-ca.crt' }, data: { 'ca.crt': id } });

    // Stands in for the kubelets: it renews each Node's Lease in its own cluster.
    for (const [{ client }, name] of nodeNames)
      await client.create(NODE_LEASES, { metadata: { name }, spec: { holderIdentity: name, renewTime: microTime() } });
    const renew = () =>
      Promise.allSettled(
        [...nodeNames].map(([{ client }, name]) =>
          client.patch(`${NODE_LEASES}/${name}`, { spec: { renewTime: microTime() } }),
        ),
      );
    const heartbeat = setInterval(() => void renew(), 1000);
    t.teardown(() => clearInterval(heartbeat));

    const manager = await program.start(
      kubeconfig,
      `--kubeconfig=${kubeconfig}`,
      '--controllers=daemonset,nodelifecycle,root-ca-cert-publisher',
      '--node-monitor-period=1s',
      '--node-monitor-grace-period=12s',
      ...QUIET,
    );

    await t.test('the DaemonSet controller makes one Pod in a tenant with one Node', async (t) => {
      const labels = { app: 'agent' };
      const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
      const agents = `${DEFAULT}/pods?labelSelector=app=agent`;
      const daemonSets = '/apis/apps/v1/namespaces/default/daemonsets';
      await alpha.client.create(daemonSets, { metadata: { name: 'agent' }, spec });
      // Each pass takes the Nodes in a random order and stops at the first refusal. The controller's own pauses double,
      // which leaves too few passes for every Node to come first. A change makes it pass again at once.
      const change = () =>
        alpha.client.patch(`${daemonSets}/agent`, { metadata: { annotations: { at: microTime() } } });
      const changing = setInterval(() => void Promise.allSettled([change()]), 250);
      t.teardown(() => clearInterval(changing));
      await eventually(async () => (await itemsAt(alpha, agents)).length > 0);
      await untilEvent(alpha, 'FailedCreate', /`wildgate each`/);
      await manager.untilPrinted(/the Node \\*"worker\\*" is in home/);
      await manager.untilPrinted(/beta--worker\\*" is in another workspace/);
      const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['own'] }] }];
      t.same(
        (await itemsAt(alpha, agents)).map(({ spec }) => spec?.affinity),
        [{ nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } }],
      );
    });

    await t.test("the root CA publisher puts the gateway's CA nowhere", async (t) => {
      for (const { id } of [home, alpha, beta])
        await manager.untilPrinted(
          new RegExp(`${id === 'home' ? '' : `${id}--`}default.*root CA of workspace ${id}.*wildgate each`),
        );
      for (const { client, id } of [home, alpha]) t.same((await client.get(ROOT_CA)).data, { 'ca.crt': id });
      t.notOk(await exists(beta, ROOT_CA));
    });

    await t.test('the node lifecycle controller tells healthy Nodes from a silent one', async (t) => {
      // The controller has known the others for longer, so it would have given up on them first.
      await createNode(alpha, 'worker');
      const ready = ({ status }: KubeObject) =>
        (status!.conditions as { type: string; status: string }[]).find(({ type }) => type === 'Ready')?.status;
      await untilObject(alpha.client, `${NODES}/worker`, (node) => ready(node) === 'Unknown');
      for (const [{ client, id }, name] of nodeNames) t.equal(ready(await client.get(`${NODES}/${name}`)), 'True', id);
    });
  });
}

async function testDescribe(t: Test, { world, kubeconfig, home, beta }: Stage): Promise<void> {
  await t.test("kubectl describe node shows its kubelet's Events and its Lease, and no namesake's", async (t) => {
    for (const { client, id } of [home, beta]) {
      const involvedObject = { kind: 'Node', name: 'worker', uid: 'worker' };
      const event = { metadata: { name: 'worker.1' }, involvedObject, reason: 'Starting', message: `kubelet of ${id}` };
      await client.create(`${DEFAULT}/events`, event);
      const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'worker' } };
      await client.apply(`${NODE_LEASES}/worker`, { ...lease, spec: { holderIdentity: 'worker' } });
    }
    const kubectl = await kubectlOn(t, world, kubeconfig);
    for (const [node, id] of Object.entries({ 'beta--worker': 'beta', worker: 'home' })) {
      const description = await kubectl(`describe node ${node}`);
      t.same(description.match(/kubelet of \w+/g), [`kubelet of ${id}`]);
      t.match(description, new RegExp(`HolderIdentity: +${node}$`, 'm'));
    }
  });
}

await t.test('the root of a fleet', async (t) => {
  const world = await startWorld(t, 'fleet');
  const { home } = world;
  const [alpha, beta] = world.tenants as [Workspace, Workspace];
  const gateway = await startGateway(t, world, { manageFleet: false });
  const kubeconfig = await gateway.kubeconfig('/flat');

  // Home's Node has a namesake in beta, and none in alpha.
  const nodeNames = new Map([
    [home, 'worker'],
    [alpha, 'own'],
    [beta, 'worker'],
  ]);
  for (const [workspace, name] of nodeNames) await createNode(workspace, name);

  const stage = { world, gateway, kubeconfig, home, alpha, beta, nodeNames };
  await testScheduler(t, stage);
  await testControllers(t, stage);
  await testDescribe(t, stage);
});
