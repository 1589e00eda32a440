/** An operator published with `--mode each`, and stand-ins for the kubelet that would run its Pods. */
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { printObjects } from '../../../cli/publish/print.ts';
import { underRbac } from '../../auth/accounts.ts';
import { Client } from '../../support/client.ts';
import { wildgateIn } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { API_EXPORTS } from '../../support/exports.ts';
import { startGateway } from '../../support/gateway.ts';
import { kubectlOn } from '../../support/kubectl.ts';
import type { KubeObject } from '../../support/objects.ts';
import type { Workspace } from '../../support/workspace.ts';
import { type Backend, startWorld } from '../../support/world.ts';

export const IN_GARDEN = '/api/v1/namespaces/garden';
export const DEPLOYMENTS = '/apis/apps/v1/namespaces/garden/deployments';
export const SERVICES = `${IN_GARDEN}/services`;

export type Stage = Awaited<ReturnType<typeof startStage>>;

export async function startStage(t: Test, backend: Backend) {
  const extraArgs = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
  // kcp runs no Pods, so they are in a plain cluster.
  const world = await startWorld(t, backend, { extraArgs });
  const podWorld = backend === 'kcp' ? await startWorld(t, 'fleet', { tenants: 0, extraArgs }) : world;
  const { home, dir } = world;
  const pods = podWorld.home.client;
  const narrow = await underRbac(world, { serves: ['exports'] });
  const config = { podKubeconfig: backend === 'kcp' ? podWorld.kubeconfig : undefined };
  let gateway = await startGateway(t, narrow, config);
  const wildgate = wildgateIn(t, dir);
  const [inHome, withPods] = await Promise.all([world, podWorld].map((each) => kubectlOn(t, each, each.kubeconfig)));
  await eventually(() => home.client.get(API_EXPORTS));

  async function publish(objects: object[], flags = ''): Promise<void> {
    await writeFile(join(dir, 'in.yaml'), printObjects(objects));
    const line = `publish -f in.yaml --mode each --name garden --workspace ${home.path} --state-dir ${gateway.stateDir}`;
    await writeFile(join(dir, 'out.yaml'), await wildgate.output(`${line} ${flags}`.trim()));
    await inHome!(`apply --server-side --force-conflicts -f ${join(dir, 'out.yaml')}`);
    if (backend === 'kcp')
      await withPods!(`apply --server-side --force-conflicts -f ${join(dir, 'garden-workloads.yaml')}`);
  }

  const bind = (tenants: Workspace[], more = '') =>
    wildgate.output(
      `bind ${home.path}/garden --kubeconfig ${world.kubeconfig} --to ${tenants.map(({ path }) => path).join()}${more}`,
    );

  async function tokenOf(account: string, audience?: string): Promise<string> {
    const spec = { audiences: audience && [audience] };
    return String((await pods.create(`${IN_GARDEN}/serviceaccounts/${account}/token`, { spec })).status.token);
  }

  /** The files of a Deployment's projected volume. */
  async function projectedFor({ spec }: KubeObject) {
    const { serviceAccountName, volumes } = spec.template.spec;
    const [{ serviceAccountToken }, { configMap }] = volumes.find(({ projected }) => projected).projected.sources;
    const { data } = await pods.get(`${IN_GARDEN}/configmaps/${configMap.name}`);
    return { token: await tokenOf(serviceAccountName, serviceAccountToken.audience), 'ca.crt': String(data['ca.crt']) };
  }

  async function folderOf(files: Record<string, string>): Promise<string> {
    const folder = await mkdtemp(join(dir, 'volume-'));
    for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
    return folder;
  }

  /** Runs the printed controller, with its arguments and its account. */
  async function startController() {
    const deployment = await pods.get(`${DEPLOYMENTS}/wildgate-garden-copies`);
    const { serviceAccountName, containers } = deployment.spec.template.spec;
    const account = { token: await tokenOf(serviceAccountName), 'ca.crt': pods.target.ca!, namespace: 'garden' };
    const folders = [
      `--account-dir=${await folderOf(account)}`,
      `--gateway-dir=${await folderOf(await projectedFor(deployment))}`,
    ];
    const { hostname, port } = new URL(pods.target.url);
    return wildgate.start([...containers[0].args, ...folders], {
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
    });
  }

  /** The in-cluster client of a copy's Pod. */
  async function clientOf(deployment: KubeObject): Promise<Client> {
    const env = Object.fromEntries(
      deployment.spec.template.spec.containers[0].env.map((each) => [each.name, each.value]),
    );
    const { token, 'ca.crt': ca } = await projectedFor(deployment);
    const client = new Client({
      url: `https://${env.KUBERNETES_SERVICE_HOST}:${env.KUBERNETES_SERVICE_PORT}`,
      ca,
      token,
    });
    t.teardown(() => client.close());
    return client;
  }

  const copies = async (path: string, member?: Workspace): Promise<KubeObject[]> =>
    (await pods.get(`${path}?labelSelector=wildgate.dev/member${member ? `%3D${member.id}` : ''}`)).items;

  /** Waits until just these members have a Deployment. */
  const untilCopiesOf = (...members: Workspace[]) =>
    eventually(async () => {
      const ids = (await copies(DEPLOYMENTS)).map(({ metadata }) => String(metadata.labels['wildgate.dev/member']));
      const [found, wanted] = [ids, members.map(({ id }) => id)].map((each) => each.sort().join());
      if (found !== wanted) throw new Error(`The copies are those of "${found}", and not "${wanted}".`);
      return true;
    });

  return {
    world,
    narrow,
    pods,
    wildgate,
    alpha: world.tenants[0]!,
    beta: world.tenants[1]!,
    publish,
    bind,
    startController,
    clientOf,
    copies,
    untilCopiesOf,
    stopGateway: () => gateway.close(),
    async restartGateway(): Promise<void> {
      gateway = await startGateway(t, narrow, { ...config, listen: new URL(gateway.url).host });
    },
  };
}
