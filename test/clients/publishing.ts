/** Publishes an operator as the README says, behind a gateway that has only the rights that the two commands give it. */
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Test } from 'tap';
import { parseAllDocuments } from 'yaml';
import { underRbac, writeContexts } from '../auth/accounts.ts';
import { wildgateIn } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { API_EXPORTS } from '../support/exports.ts';
import { startGateway } from '../support/gateway.ts';
import { kubectlOn } from '../support/kubectl.ts';
import type { Workspace } from '../support/workspace.ts';
import { type Backend, startWorld } from '../support/world.ts';

/** `flags` are those of `wildgate publish` that depend on the operator. */
export async function publishOperator(t: Test, backend: Backend, name: string, flags: string, { tenants = 3 } = {}) {
  const extraArgs = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
  const world = await startWorld(t, backend, { tenants, extraArgs });
  const { home, dir } = world;
  // kcp runs no Pods, so they are in a plain cluster.
  const podWorld = backend === 'kcp' ? await startWorld(t, 'fleet', { tenants: 0 }) : world;
  const podKubeconfig = backend === 'kcp' ? podWorld.kubeconfig : undefined;
  const gateway = await startGateway(t, await underRbac(world, { serves: ['exports'] }), { podKubeconfig });
  const wildgate = wildgateIn(t, dir);

  const printed = join(dir, 'published.yaml');
  const where = `--name ${name} --workspace ${home.path} --state-dir ${gateway.stateDir}`;
  await writeFile(printed, await wildgate.output(`publish ${where} ${flags}`));
  await eventually(() => home.client.get(API_EXPORTS));
  await (await kubectlOn(t, world, world.kubeconfig))(`apply --server-side -f ${printed}`);
  const workloadFile = backend === 'kcp' ? join(dir, `${name}-workloads.yaml`) : printed;
  if (backend === 'kcp')
    await (await kubectlOn(t, world, podWorld.kubeconfig))(`apply --server-side -f ${workloadFile}`);
  const workloads = parseAllDocuments(await readFile(workloadFile, 'utf8')).map((document) => document.toJS());

  /** What a kubelet would give the Pods of a printed Deployment. */
  async function podOf(deployment: string) {
    const { metadata, spec } = workloads.find(
      ({ kind, metadata }) => kind === 'Deployment' && metadata.name === deployment,
    );
    const { serviceAccountName, volumes, containers } = spec.template.spec;
    const [{ serviceAccountToken }, { configMap }] = volumes.find(({ projected }) => projected).projected.sources;
    const { client } = podWorld.home;
    const inNamespace = `/api/v1/namespaces/${metadata.namespace}`;
    const { status } = await client.create(`${inNamespace}/serviceaccounts/${serviceAccountName}/token`, {
      spec: { audiences: [serviceAccountToken.audience] },
    });
    const variables = containers[0].env.filter(({ valueFrom }) => !valueFrom || valueFrom.fieldRef);
    const env = Object.fromEntries(variables.map(({ name, value }) => [name, value ?? metadata.namespace]));
    const target = {
      url: `https://${env.KUBERNETES_SERVICE_HOST}:${env.KUBERNETES_SERVICE_PORT}`,
      ca: (await client.get(`${inNamespace}/configmaps/${configMap.name}`)).data['ca.crt'],
      token: String(status.token),
    };
    const kubeconfig = await writeContexts(join(dir, `${deployment}.kubeconfig`), { pod: target });
    return { args: containers[0].args, env, namespace: metadata.namespace, target, kubeconfig };
  }

  const bind = (tenants: Workspace[], more = '') =>
    wildgate.output(
      `bind ${home.path}/${name} --kubeconfig ${world.kubeconfig} --to ${tenants.map(({ path }) => path).join()}${more}`,
    );
  return { world, gateway, wildgate, pods: podWorld.home.client, workloads, podOf, bind };
}
