// kube-controller-manager is the sternest client: it watches every kind, and deletes whatever looks orphaned.
import { randomUUID } from 'node:crypto';
import type { Test } from 'tap';
import { eventually } from '../support/eventually.ts';
import { collectionOf, createCrd, type Kind } from '../support/kinds.ts';
import { hasCondition, type KubeObject } from '../support/objects.ts';
import { untilObject, type Workspace } from '../support/workspace.ts';
import type { World } from '../support/world.ts';
import { CONFIG_MAPS, exists, untilGone } from './painting.ts';
import { testWith } from './program.ts';
import { deployment, DEPLOYMENTS, job, podOnNode } from './workloads.ts';

const CONTROLLERS = 'deployment,replicaset,job,serviceaccount,namespace,garbagecollector,podgc';

const NAMESPACES = '/api/v1/namespaces';
const PODS = `${NAMESPACES}/default/pods`;
const JOBS = '/apis/batch/v1/namespaces/default/jobs';
const REPLICA_SETS = '/apis/apps/v1/namespaces/default/replicasets';
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager';

// The pod collector looks every 20 s, and gives a missing Node 40 s to appear.
const POD_COLLECTION_MS = 120_000;

const tenantOnly: Kind = { group: 'tenant.wildgate.dev', kind: 'Estate', scope: 'Cluster' };

type Pair = [Workspace, Workspace];

export function testControllerManager(t: Test, world: World, kubeconfig: string): Promise<void> {
  return testWith(t, 'kube-controller-manager', 'manages two clusters as one', async (t, program) => {
    const { home } = world;
    const tenants = world.tenants as Pair;
    const [alpha, beta] = tenants;

    const dependants = await createLiveDependants(alpha);
    // Only alpha has the Node, so beta's Pod of the same name is the orphan.
    for (const { client } of tenants) await client.create(PODS, podOnNode('placed', 'worker'));
    await program.start(kubeconfig, `--kubeconfig=${kubeconfig}`, `--controllers=${CONTROLLERS}`, '--secure-port=0');

    await t.test('Deployments get their ReplicaSets and Pods in their own cluster', (t) => deploy(t, tenants));
    await t.test('a Job completes by its own Pod alone', (t) => runJobs(t, tenants));
    await t.test('a namespace gets a ServiceAccount, and is emptied alone', (t) => cycleNamespaces(t, tenants));
    await t.test('garbage is collected in its own cluster', (t) => collectGarbage(t, tenants));
    await t.test('a namespace waits while an aggregated API server is dead', (t) => waitForApiService(t, alpha));

    await t.test('a Pod is collected only where its Node is missing', async (t) => {
      await eventually(async () => !(await exists(beta, `${PODS}/placed`)), { timeoutMs: POD_COLLECTION_MS });
      t.has(await alpha.client.get(`${PODS}/placed`), { metadata: { deletionTimestamp: undefined } });
    });

    for (const name of dependants) t.ok(await exists(alpha, `${CONFIG_MAPS}/${name}`), `${name} was never collected`);
    for (const path of [PODS, REPLICA_SETS]) t.same((await home.client.get(path)).items, [], `home's ${path} is empty`);
    t.has(await home.client.get(LEASE), { spec: { leaseTransitions: 0 } }, 'it holds a Lease in home');
    for (const tenant of tenants) t.notOk(await exists(tenant, LEASE), `and none in ${tenant.id}`);
  });
}

async function waitForApiService(t: Test, tenant: Workspace): Promise<void> {
  const [{ client }, group, path] = [tenant, 'dead.wildgate.dev', `${NAMESPACES}/waiting`];
  const apiServices = '/apis/apiregistration.k8s.io/v1/apiservices';
  const service = { namespace: 'default', name: 'none' };
  await client.create(apiServices, {
    metadata: { name: `v1.${group}` },
    spec: { group, version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service },
  });
  await client.create(NAMESPACES, { metadata: { name: 'waiting' } });
  await client.delete(path);
  const waiting = await untilObject(client, path, (namespace) =>
    hasCondition(namespace, 'NamespaceDeletionDiscoveryFailure'),
  );
  t.match(JSON.stringify(waiting.status), group);
  await client.delete(`${apiServices}/v1.${group}`);
  await untilGone(tenant, path);
}

/** Makes a ConfigMap for each sort of owner that the flat view treats differently, and gives their names. */
async function createLiveDependants(tenant: Workspace): Promise<string[]> {
  const { client } = tenant;
  await createCrd(tenant, tenantOnly);
  const estate = { apiVersion: `${tenantOnly.group}/v1`, kind: tenantOnly.kind, metadata: { name: 'estate' } };
  const owners = {
    'of-a-namespaced-owner': await client.create(CONFIG_MAPS, { metadata: { name: 'owner' } }),
    'of-a-node': await client.create('/api/v1/nodes', { metadata: { name: 'worker' } }),
    'of-a-namespace': await client.get(`${NAMESPACES}/default`),
    'of-a-kind-served-from-home': await client.create('/apis/rbac.authorization.k8s.io/v1/clusterroles', {
      metadata: { name: 'owner' },
    }),
    'of-a-kind-that-home-lacks': await client.create(collectionOf(tenantOnly), estate),
  };
  for (const [name, owner] of Object.entries(owners)) await client.create(CONFIG_MAPS, ownedBy(name, owner));
  return Object.keys(owners);
}

async function deploy(t: Test, [alpha, beta]: Pair): Promise<void> {
  for (const [tenant, replicas] of [[alpha, 2] as const, [beta, 3] as const]) {
    const { client } = tenant;
    const { uid } = (await client.create(DEPLOYMENTS, deployment('web', replicas))).metadata;
    await untilObject(client, `${DEPLOYMENTS}/web`, ({ status }) => status?.replicas === replicas);
    const sets = (await client.get(REPLICA_SETS)).items;
    t.same(sets.map(ownerOf), [uid]);
    t.same((await podsOf(tenant, 'web')).map(ownerOf), Array(replicas).fill(sets[0]?.metadata.uid));
  }
}

async function runJobs(t: Test, [alpha, beta]: Pair): Promise<void> {
  const path = `${JOBS}/once`;
  for (const { client } of [alpha, beta]) {
    await client.create(JOBS, job('once'));
    await untilObject(client, path, ({ status }) => status?.active === 1);
  }
  const [pod] = await podsOf(alpha, 'once');
  await alpha.client.patch(`${PODS}/${pod?.metadata.name}/status`, { status: { phase: 'Succeeded' } });
  t.has(await untilObject(alpha.client, path, (job) => hasCondition(job, 'Complete')), { status: { succeeded: 1 } });
  t.has(await beta.client.get(path), { status: { active: 1, succeeded: undefined } });
}

async function cycleNamespaces(t: Test, [alpha, beta]: Pair): Promise<void> {
  const store = `${NAMESPACES}/store`;
  for (const { client } of [alpha, beta]) {
    await client.create(NAMESPACES, { metadata: { name: 'store' } });
    await client.create(`${store}/configmaps`, { metadata: { name: 'stock' } });
    await eventually(() => client.get(`${store}/serviceaccounts/default`));
  }
  await alpha.client.delete(store);
  await untilGone(alpha, store);
  t.notOk(await exists(alpha, `${store}/configmaps/stock`));
  t.ok(await exists(beta, `${store}/configmaps/stock`));
}

async function collectGarbage(t: Test, [alpha, beta]: Pair): Promise<void> {
  const survivors = await podsOf(beta, 'web');
  await alpha.client.delete(`${DEPLOYMENTS}/web`);
  await eventually(async () => (await podsOf(alpha, 'web')).length === 0);
  t.same((await alpha.client.get(REPLICA_SETS)).items, []);

  const absent = { apiVersion: 'v1', kind: 'Node', metadata: { name: 'absent', uid: randomUUID() } };
  await alpha.client.create(CONFIG_MAPS, ownedBy('orphan', absent));
  await untilGone(alpha, `${CONFIG_MAPS}/orphan`);
  t.same(await podsOf(beta, 'web'), survivors);
}

async function podsOf({ client }: Workspace, app: string): Promise<KubeObject[]> {
  return (await client.get(`${PODS}?labelSelector=app=${app}`)).items;
}

function ownedBy(name: string, owner: { apiVersion: string; kind: string; metadata: { name: string; uid: string } }) {
  const { apiVersion, kind, metadata } = owner;
  return { metadata: { name, ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }] } };
}

function ownerOf({ metadata }: KubeObject): string | undefined {
  return (metadata.ownerReferences as { uid: string }[] | undefined)?.[0]?.uid;
}
