import { cp, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { Client } from '../support/client.ts';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { kubectlOn } from '../support/kubectl.ts';
import { startWorld } from '../support/world.ts';

interface PodSpec {
  serviceAccountName: string;
  containers: {
    args: string[];
    env: { name: string; value: string }[];
    volumeMounts: { name: string; mountPath: string; subPath?: string }[];
    livenessProbe: { httpGet: { path: string } };
    readinessProbe: { httpGet: { path: string } };
  }[];
  volumes: { name: string; configMap?: { name: string }; secret?: { secretName: string; optional?: boolean } }[];
}

const CORE = '/api/v1/namespaces/wildgate';

const world = await startWorld(t, 'fleet', { tenants: 0 });
const { client: admin, cluster } = world.home;
const kubectl = await kubectlOn(t, world, world.kubeconfig);
const wildgate = wildgateIn(t, world.dir);
const deploy = join(world.dir, 'deploy');
await cp(fileURLToPath(import.meta.resolve('#package/deploy')), deploy, { recursive: true });

const applied = await kubectl(`apply -k ${deploy} --warnings-as-errors`);
const deployment = await admin.get('/apis/apps/v1/namespaces/wildgate/deployments/wildgate');
const template = deployment.spec!.template as { metadata: { labels: object }; spec: PodSpec };
const container = template.spec.containers[0]!;

await t.test('a real API server accepts it all, with no warning', async (t) => {
  for (const kind of ['service', 'poddisruptionbudget', 'horizontalpodautoscaler', 'networkpolicy', 'serviceaccount'])
    t.match(applied, new RegExp(`^${kind}\\b.*/wildgate created$`, 'm'));
  t.equal(deployment.spec!.replicas, 2);
});

await t.test('its Pod meets the restricted security standard, and each selector finds it', async (t) => {
  await kubectl('label namespace wildgate pod-security.kubernetes.io/enforce=restricted');
  await admin.create(`${CORE}/pods`, { ...template, metadata: { ...template.metadata, name: 'replica' } });
  const { items } = JSON.parse(await kubectl('get service,pdb,networkpolicy -n wildgate -o json'));
  const selectors = items.map(({ spec }: { spec: Record<string, { matchLabels?: object }> }) => {
    const selector = spec.selector ?? spec.podSelector;
    return selector?.matchLabels ?? selector;
  });
  t.same(selectors, Array(3).fill(template.metadata.labels));
});

async function filesOf({ configMap, secret }: PodSpec['volumes'][number]): Promise<[string, string][]> {
  if (configMap) return Object.entries((await admin.get(`${CORE}/configmaps/${configMap.name}`)).data as object);
  if (!secret || secret.optional) return [];
  const { data } = await admin.get(`${CORE}/secrets/${secret.secretName}`);
  return Object.entries(data as object).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]);
}

await t.test("with the Pod's files, variables and account, the gateway serves tokens made elsewhere", async (t) => {
  await wildgate.output('init --state-dir keys');
  const [keys, ca] = ['keys.json', 'ca.pem'].map((name) => join(world.dir, 'keys', name));
  await kubectl(`create secret generic wildgate-keys -n wildgate --from-file=${keys} --from-file=${ca}`);

  // No kubelet runs here, so the Pod's file system is laid out below a folder, and its cluster is found on loopback.
  const moved = (text: string) =>
    text.replace(/\/(etc|var)\//g, `${world.dir}/pod$&`).replace('https://kubernetes.default.svc', cluster!.url);
  const write = async (path: string, content: string) => {
    await mkdir(dirname(moved(path)), { recursive: true });
    await writeFile(moved(path), content);
  };
  for (const { name, mountPath, subPath } of container.volumeMounts) {
    for (const [key, content] of await filesOf(template.spec.volumes.find((volume) => volume.name === name)!)) {
      if (!subPath) await write(`${mountPath}/${key}`, name === 'config' ? moved(content) : content);
      else if (subPath === key) await write(mountPath, content);
    }
  }
  const account = '/var/run/secrets/kubernetes.io/serviceaccount';
  await write(`${account}/token`, await kubectl(`create token ${template.spec.serviceAccountName} -n wildgate`));
  await write(`${account}/ca.crt`, cluster!.ca);

  t.same(container.args, ['serve']);
  const { url } = await wildgate.serve(
    '',
    Object.fromEntries(container.env.map(({ name, value }) => [name, moved(value)])),
  );
  await writeFile(
    join(world.dir, 'client'),
    await wildgate.output(`kubeconfig /flat --state-dir keys --server ${url}`),
  );
  const client = Client.fromKubeconfig(join(world.dir, 'client'));
  t.teardown(() => client.close());
  for (const { httpGet } of [container.livenessProbe, container.readinessProbe])
    t.equal((await client.at('/').request('GET', httpGet.path)).status, 200);
  t.ok((await eventually(() => client.get('/api/v1/configmaps'))).items.length > 0);
  t.not((await client.request('GET', '/api/v1/secrets')).status, 200, 'its account cannot read Secrets');
});
