/** Finds the Pod template of a workload, and points it at the gateway with no change to images or arguments. */
import { z } from 'zod';
import { workspacePlaceholder } from '../../lib/kube/copy-names.ts';
import { audiencePrefix } from '../../lib/kube/published.ts';
import type { Document } from './documents.ts';
import { contentHash } from './print.ts';
import type { PublishSettings } from './settings.ts';
import { checked, type ManifestObject, podShape, type PodSpec } from './shapes.ts';

export interface Workload {
  object: ManifestObject;
  /** Where `pod` is in `object`. */
  path: readonly string[];
  pod: PodSpec;
  /** Those of its Pods. */
  labels: Record<string, string>;
  namespace: string;
  account: string;
}

type Container = PodSpec['containers'][number];

const podTemplateShape = z.object({
  metadata: z.object({ labels: z.record(z.string(), z.string()).optional() }).optional(),
  spec: podShape,
});
type PodTemplate = z.infer<typeof podTemplateShape>;

const template = ['spec', 'template', 'spec'];
const podPaths = new Map([
  ['v1 Pod', ['spec']],
  ['v1 ReplicationController', template],
  ['apps/v1 DaemonSet', template],
  ['apps/v1 Deployment', template],
  ['apps/v1 ReplicaSet', template],
  ['apps/v1 StatefulSet', template],
  ['batch/v1 Job', template],
  ['batch/v1 CronJob', ['spec', 'jobTemplate', ...template]],
]);

const tokenFolder = '/var/run/secrets/kubernetes.io/serviceaccount';
const volumeName = 'wildgate-api-access';

export function workloadOf(document: Document): Workload | undefined {
  const { object } = document;
  const path = podPaths.get(`${object.apiVersion} ${object.kind}`);
  if (!path) return undefined;
  const shape = path
    .slice(0, -1)
    .reduceRight<z.ZodType<PodTemplate>>(
      (inner, key) => z.object({ [key]: inner }).transform((parent) => parent[key] as PodTemplate),
      podTemplateShape,
    );
  const { metadata, spec: pod } = checked(shape, document);
  const account = pod.serviceAccountName || pod.serviceAccount || 'default';
  return { object, path, pod, labels: metadata?.labels ?? {}, namespace: object.metadata.namespace ?? '', account };
}

const isTokenMount = ({ mountPath }: { mountPath: string }): boolean => mountPath.replace(/\/$/, '') === tokenFolder;

/** The containers that have a token: Kubernetes mounts it for all of them, or the manifest does for some. */
export function containersWithToken(
  { pod, namespace, account }: Workload,
  others: readonly ManifestObject[],
): Container[] {
  const serviceAccount = others.find(
    ({ kind, metadata }) => kind === 'ServiceAccount' && metadata.namespace === namespace && metadata.name === account,
  );
  const isAutomatic = (pod.automountServiceAccountToken ?? serviceAccount?.automountServiceAccountToken) !== false;
  return [...(pod.initContainers ?? []), ...pod.containers].filter(
    ({ volumeMounts }) => isAutomatic || volumeMounts?.some(isTokenMount),
  );
}

/** The Secrets that a kubelet gives the Pod, in volumes and in variables. */
export function secretsOf(pod: PodSpec): string[] {
  const names: string[] = [];
  JSON.stringify([pod.volumes, pod.initContainers, pod.containers], (key, value: unknown) => {
    const { name, secretName = name } = (value ?? {}) as { name?: string; secretName?: string };
    if (['secret', 'secretRef', 'secretKeyRef'].includes(key) && secretName) names.push(secretName);
    return typeof value === 'bigint' ? undefined : value;
  });
  return names;
}

export const exportPath = ({ workspace, name }: PublishSettings): string => `/services/apiexport/${workspace}/${name}`;

const caName = ({ name }: PublishSettings): string => `wildgate-${name}-ca`;

/** The ConfigMap from which the Pods of a namespace mount the gateway's CA. */
export const gatewayCa = (namespace: string, settings: PublishSettings): ManifestObject => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: caName(settings), namespace },
  data: { 'ca.crt': settings.gateway.ca },
});

/** The workload as it is printed, in which `containers` take the gateway for their API server. A copy's is a template. */
export function wired(
  { object, path, pod }: Workload,
  containers: readonly Container[],
  settings: PublishSettings,
  isCopy: boolean,
): ManifestObject {
  const view = isCopy ? `clusters/${workspacePlaceholder}` : 'flat';
  const wire = (container: Container): Container => {
    const named = isCopy
      ? withVariables(container, [{ name: 'WILDGATE_WORKSPACE', value: workspacePlaceholder }])
      : container;
    return containers.includes(container) ? wiredContainer(named, settings) : named;
  };
  const spec: PodSpec = {
    ...pod,
    initContainers: pod.initContainers?.map(wire),
    containers: pod.containers.map(wire),
    volumes:
      containers.length > 0
        ? [...(pod.volumes ?? []), tokenVolume(`${exportPath(settings)}/${view}`, settings)]
        : pod.volumes,
  };
  const result = replaceAt(object, path, spec) as ManifestObject;
  if (!['Job', 'Pod'].includes(object.kind)) return result;
  // These cannot be changed once they exist, so an upgrade makes a new one. A Job's name must fit a label.
  const name = `${object.metadata.name.slice(0, 50).replace(/[.-]+$/, '')}-${contentHash(result.spec)}`;
  return { ...result, metadata: { ...result.metadata, name } };
}

function replaceAt(parent: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  const fields = parent as Record<string, unknown>;
  return key === undefined ? value : { ...fields, [key]: replaceAt(fields[key], rest, value) };
}

/** They come first, because a variable can refer only to earlier ones. */
function withVariables(container: Container, variables: { name: string; value: string }[]): Container {
  const others = (container.env ?? []).filter(({ name }) => !variables.some((variable) => variable.name === name));
  return { ...container, env: [...variables, ...others] };
}

function wiredContainer(container: Container, { gateway }: PublishSettings): Container {
  const { hostname, port } = new URL(gateway.url);
  const address = [
    { name: 'KUBERNETES_SERVICE_HOST', value: hostname.replace(/^\[|\]$/g, '') },
    { name: 'KUBERNETES_SERVICE_PORT', value: port || '443' },
  ];
  const { volumeMounts = [] } = container;
  return {
    ...withVariables(container, address),
    volumeMounts: [
      ...volumeMounts.filter((mount) => !isTokenMount(mount)),
      { name: volumeName, mountPath: tokenFolder, readOnly: true },
    ],
  };
}

/** A token that is confined to `path`, the gateway's CA, and the Pod's namespace. */
export function tokenVolume(path: string, settings: PublishSettings): { name: string; projected: object } {
  const audience = audiencePrefix + path;
  const sources = [
    { serviceAccountToken: { path: 'token', audience, expirationSeconds: 3600 } },
    ...(settings.gateway.ca ? [{ configMap: { name: caName(settings) } }] : []),
    {
      downwardAPI: { items: [{ path: 'namespace', fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.namespace' } }] },
    },
  ];
  return { name: volumeName, projected: { sources } };
}
