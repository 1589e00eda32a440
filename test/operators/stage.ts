/** Publishes a stock operator to two tenants, and runs its programs as Kubernetes would. */
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Test } from 'tap';
import { parseAllDocuments } from 'yaml';
import { gatewayFolder } from '../../cli/each-controller/command.ts';
import { copiedKindOf, templateKey, templateName } from '../../cli/each-controller/template.ts';
import { startChild } from '../../cli/playground/child.ts';
import { reservePort } from '../../cli/playground/ports.ts';
import { nameInCopy } from '../../lib/kube/copy-names.ts';
import { publishOperator } from '../clients/publishing.ts';
import { eventually } from '../support/eventually.ts';
import { API_EXPORTS } from '../support/exports.ts';
import type { KubeObject } from '../support/objects.ts';
import type { Workspace } from '../support/workspace.ts';
import type { Backend } from '../support/world.ts';
import { prepareContainer, servePod } from './kubelet.ts';
import { core } from './objects.ts';
import { install } from './recipes.ts';
import { containerWith, isOffline } from './sandbox.ts';
import { watchForStrays } from './strays.ts';

export type Stage = Awaited<ReturnType<typeof publishTo>>;

export interface Launch {
  /** Takes the place of the image's entry point. */
  program: string;
  /** In the mode `each`: whose copy to run. */
  tenant?: Workspace;
  /** In place of the container's arguments. */
  args?: string[];
  /** After them. */
  flags?: string[];
  env?: Record<string, string>;
  /** Where the program takes the requests of the Services that select it. */
  webhookPort?: number;
  /** Files of the image that the program reads, from their path there to the one here. */
  files?: Record<string, string>;
}

const NO_LOOK_UPS = { AWS_EC2_METADATA_DISABLED: 'true', OTEL_SDK_DISABLED: 'true' };
const LOG_TAIL = 12_000;

export const tools = await install('tools');

export async function freePort(t: Test): Promise<number> {
  const reserved = await reservePort();
  t.teardown(() => reserved.release());
  return reserved.port;
}

/** `flags` are those of `wildgate publish`. They never hold a mode, which it must pick by itself. */
export async function publishTo(t: Test, backend: Backend, name: string, flags: string) {
  if (!isOffline()) throw new Error('Operators run only in a network without a way out. Use `npm run test:operators`.');
  const { world, gateway, wildgate, pods, workloads, bind } = await publishOperator(t, backend, name, flags, {
    tenants: 2,
  });
  const { home, dir } = world;
  const tenants = world.tenants as [Workspace, Workspace];
  await bind(tenants);
  const { annotations = {} } = (await home.client.get(`${API_EXPORTS}/${name}`)).metadata;

  /** It runs until the test ends. If the test fails, the end of its output is printed. */
  function start(title: string, [command, ...args]: string[], variables: Record<string, string> = {}) {
    const log = join(dir, `${title}.log`);
    const env = { PATH: process.env.PATH, HOME: dir, ...NO_LOOK_UPS, ...variables };
    const child = startChild(command!, args, { title, log, env });
    const output = () => readFile(log, 'utf8');
    t.teardown(async () => {
      await child.kill();
      if (!t.passing()) console.error(`The output of ${title}:\n${(await output()).slice(-LOG_TAIL)}`);
    });
    return { output, stop: () => child.kill() };
  }

  /** Waits for a printed Deployment or StatefulSet, or for a tenant's copy of it. */
  function workloadOf(workload: string, tenant?: Workspace): Promise<KubeObject> {
    const { namespace } = workloads.find(({ kind }) => ['Deployment', 'StatefulSet'].includes(kind)).metadata;
    const wanted = tenant ? nameInCopy(workload, tenant.id) : workload;
    const find = (resource: string) => pods.get(`/apis/apps/v1/namespaces/${namespace}/${resource}/${wanted}`);
    return eventually(() => find('deployments').catch(() => find('statefulsets')));
  }

  /** Runs a program as a workload's first container. It sees its volumes, its installation and the test's folder. */
  async function startPod(workload: string, launch: Launch) {
    const { program, tenant, args, flags = [], env, webhookPort, files = {} } = launch;
    const object = await workloadOf(workload, tenant);
    const container = await prepareContainer(pods, dir, object);
    for (const folder of [dir, dirname(dirname(program))]) container.mounts.set(folder, folder);
    for (const [inner, outer] of Object.entries(files)) container.mounts.set(inner, outer);
    const command = [...containerWith(container.mounts), program, ...(args ?? container.args), ...flags];
    const running = start(object.metadata.name, [tools.program('bwrap'), ...command], { ...container.env, ...env });
    if (webhookPort) await servePod(t, pods, object, webhookPort);
    return running;
  }

  // The printed controller makes the copies' workloads. They are in home before a test looks for strays.
  if (annotations['wildgate.dev/mode'] === 'each') {
    const controller = await workloadOf(`wildgate-${name}-copies`);
    const { args, env, mounts, tokenFolder } = await prepareContainer(pods, dir, controller);
    wildgate.start([...args, `--account-dir=${tokenFolder}`, `--gateway-dir=${mounts.get(gatewayFolder)}`], env);
    const template = await pods.get(`${core('configmaps', controller.metadata.namespace)}/${templateName(name)}`);
    const copied = parseAllDocuments(template.data[templateKey]).map((document) => document.toJS());
    for (const object of flags.includes('--when') ? [] : copied)
      for (const { id } of tenants) {
        const { apiVersion, metadata } = object;
        const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
        const path = `${root}/namespaces/${controller.metadata.namespace}/${copiedKindOf(object)!.resource}`;
        await eventually(() => pods.get(`${path}/${nameInCopy(metadata.name, id)}`));
      }
  }

  return {
    world,
    gateway,
    home,
    tenants,
    /** What `publish` chose: the mode, and the profile if there is one. */
    choice: [annotations['wildgate.dev/mode'], annotations['wildgate.dev/flat-profile']].filter(Boolean).join(' '),
    /** The cluster that has the workloads: home on a fleet, and one more cluster on kcp. */
    pods,
    wildgate,
    start,
    workloadOf,
    startPod,
    watchForStrays: () => watchForStrays(world),
  };
}
