/** Finds the Pod template of a workload, and points it at the gateway with no change to images or arguments. */
import { z } from 'zod';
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
  namespace: string;
  account: string;
}

type Container = PodSpec['containers'][number];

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
  const shape = path.reduceRight<z.ZodType<PodSpec>>(
    (inner, key) => z.object({ [key]: inner }).transform((parent) => parent[key] as PodSpec),
    podShape,
  );
  const pod = checked(shape, document);
  const account = pod.serviceAccountName || pod.serviceAccount || 'default';
  return { object, path, pod, namespace: object.metadata.namespace ?? '', account };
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

const caName = ({ name }: PublishSettings): string => `wildgate-${name}-ca`;

/** The ConfigMap from which the Pods of a namespace mount the gateway's CA. */
export const gatewayCa = (namespace: string, settings: PublishSettings): ManifestObject => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: caName(settings), namespace },
  data: { 'ca.crt': settings.gateway.ca },
});

/** The workload as it is printed, in which `containers` take the gateway for their API server. */
export function wired(
  { object, path, pod }: Workload,
  containers: readonly Container[],
  settings: PublishSettings,
): ManifestObject {
  const wire = (container: Container): Container =>
    containers.includes(container) ? wiredContainer(container, settings) : container;
  const spec: PodSpec = {
    ...pod,
    initContainers: pod.initContainers?.map(wire),
    containers: pod.containers.map(wire),
    volumes: containers.length > 0 ? [...(pod.volumes ?? []), tokenVolume(settings)] : pod.volumes,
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

function wiredContainer(container: Container, { gateway }: PublishSettings): Container {
  const { hostname, port } = new URL(gateway.url);
  const address = [
    { name: 'KUBERNETES_SERVICE_HOST', value: hostname.replace(/^\[|\]$/g, '') },
    { name: 'KUBERNETES_SERVICE_PORT', value: port || '443' },
  ];
  const { env = [], volumeMounts = [] } = container;
  return {
    ...container,
    // First, because a variable can refer only to earlier ones.
    env: [...address, ...env.filter(({ name }) => !address.some((variable) => variable.name === name))],
    volumeMounts: [
      ...volumeMounts.filter((mount) => !isTokenMount(mount)),
      { name: volumeName, mountPath: tokenFolder, readOnly: true },
    ],
  };
}

function tokenVolume(settings: PublishSettings) {
  const audience = `${audiencePrefix}/services/apiexport/${settings.workspace}/${settings.name}/flat`;
  const sources = [
    { serviceAccountToken: { path: 'token', audience, expirationSeconds: 3600 } },
    ...(settings.gateway.ca ? [{ configMap: { name: caName(settings) } }] : []),
    {
      downwardAPI: { items: [{ path: 'namespace', fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.namespace' } }] },
    },
  ];
  return { name: volumeName, projected: { sources } };
}
