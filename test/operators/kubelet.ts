/** Does for a workload's first container what a kubelet would: its variables, its volumes, and a way to its port. */
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Test } from 'tap';
import { startForwardingKubelet } from '../routes/webhooks/operator.ts';
import type { Client } from '../support/client.ts';
import type { KubeObject } from '../support/objects.ts';
import { core } from './objects.ts';

type Files = Record<string, string>;

/** The start of the name of each object that is made here. */
export const STAND_IN = 'stand-in-';

export const TOKEN_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

/** `pods` is the cluster that has the workload. Volumes are written beneath `dir`. */
export async function prepareContainer(pods: Client, dir: string, { metadata, spec }: KubeObject) {
  const { name, namespace } = metadata;
  const { containers, volumes = [], hostAliases = [], serviceAccountName = 'default' } = spec.template.spec;
  const [container] = containers;
  const fields: Files = {
    'metadata.namespace': namespace,
    'metadata.name': STAND_IN + name,
    'status.podIP': '127.0.0.1',
  };

  async function dataOf(resource: string, source: KubeObject): Promise<Files> {
    const path = `${core(resource, namespace)}/${String(source.secretName ?? source.name)}`;
    const { data = {} } = await pods
      .get(path)
      .catch((error) => (source.optional ? { data: {} } : Promise.reject(error)));
    const all = Object.entries(data as Files).map(([key, text]) => [key, resource === 'secrets' ? atob(text) : text]);
    const pathOf = (key) => (source.items ? source.items.find((item) => item.key === key)?.path : key);
    return Object.fromEntries(all.map(([key, text]) => [pathOf(key), text]).filter(([file]) => file));
  }

  async function tokenFor(audience?: string): Promise<string> {
    const path = `${core('serviceaccounts', namespace)}/${serviceAccountName}/token`;
    return String((await pods.create(path, { spec: { audiences: audience && [audience] } })).status.token);
  }

  async function filesOf({
    configMap,
    secret,
    projected,
    downwardAPI,
    serviceAccountToken,
  }: KubeObject): Promise<Files> {
    if (configMap) return dataOf('configmaps', configMap);
    if (secret) return dataOf('secrets', secret);
    if (projected) return Object.assign({}, ...(await Promise.all(projected.sources.map(filesOf))));
    if (serviceAccountToken) return { [serviceAccountToken.path]: await tokenFor(serviceAccountToken.audience) };
    return Object.fromEntries(downwardAPI?.items.map(({ path, fieldRef }) => [path, fields[fieldRef.fieldPath]]) ?? []);
  }

  async function folderOf(files: Files): Promise<string> {
    const folder = await mkdtemp(join(dir, 'volume-'));
    for (const [file, text] of Object.entries(files)) {
      await mkdir(dirname(join(folder, file)), { recursive: true });
      await writeFile(join(folder, file), text);
    }
    return folder;
  }

  const { hostname, port } = new URL(pods.target.url);
  const env: Files = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
  const fill = (text: string): string => text.replace(/\$\((\w+)\)/g, (whole, variable) => env[variable] ?? whole);
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const { fieldRef, configMapKeyRef, secretKeyRef } = valueFrom ?? {};
    const reference = configMapKeyRef ?? secretKeyRef;
    const data = reference && (await dataOf(secretKeyRef ? 'secrets' : 'configmaps', reference));
    const found = valueFrom ? (data?.[reference.key] ?? fields[fieldRef?.fieldPath]) : fill(value);
    if (found !== undefined) env[name] = found;
  }

  // Every Service is on loopback here, so each copy needs ports of its own.
  const hosts = `127.0.0.1 localhost ${hostAliases.flatMap(({ hostnames }) => hostnames).join(' ')}\n`;
  const mounts = new Map([
    ['/etc/hosts', join(await folderOf({ hosts }), 'hosts')],
    [TOKEN_FOLDER, await folderOf({ token: await tokenFor(), 'ca.crt': pods.target.ca!, namespace })],
  ]);
  for (const { name, mountPath, subPath = '' } of container.volumeMounts ?? [])
    mounts.set(mountPath, join(await folderOf(await filesOf(volumes.find((each) => each.name === name))), subPath));

  const args: string[] = [...(container.command?.slice(1) ?? []), ...(container.args ?? [])].map(fill);
  return { args, env, mounts, tokenFolder: mounts.get(TOKEN_FOLDER)! };
}

/** Makes a Pod of the workload, behind each Service that selects it. All its ports lead to `port` on loopback. */
export async function servePod(t: Test, pods: Client, { metadata, spec }: KubeObject, port: number): Promise<void> {
  const { namespace } = metadata;
  const name = STAND_IN + metadata.name;
  const { labels } = spec.template.metadata;
  const kubelet = await startForwardingKubelet(t, { port });
  const addresses = [{ type: 'InternalIP', address: '127.0.0.1' }];
  const daemonEndpoints = { kubeletEndpoint: { Port: kubelet.port } };
  await pods.create('/api/v1/nodes', { metadata: { name }, status: { addresses, daemonEndpoints } });
  await pods.create(core('pods', namespace), {
    metadata: { name, labels },
    spec: { ...spec.template.spec, nodeName: name },
  });
  for (const service of (await pods.get(core('services', namespace))).items) {
    const { selector, ports } = service.spec;
    if (!selector || Object.entries(selector).some(([key, value]) => labels[key] !== value)) continue;
    await pods.create(`/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`, {
      metadata: { generateName: STAND_IN, labels: { 'kubernetes.io/service-name': service.metadata.name } },
      addressType: 'IPv4',
      ports: ports.map(({ name }) => ({ name, port })),
      // The address is for documentation, and is never dialled.
      endpoints: [{ addresses: ['192.0.2.1'], conditions: { ready: true }, targetRef: { kind: 'Pod', name } }],
    });
  }
}
