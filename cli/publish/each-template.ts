/** In the mode `each`: which of the manifest's objects every tenant gets its own of, and the template that holds them. */
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';
import { exportLabel, privateLabel } from '../../lib/kube/published.ts';
import { matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { copiedKindOf, templateKey, templateName } from '../each-controller/template.ts';
import { isCopied } from './accounts.ts';
import { describeObject, type Manifest } from './manifest.ts';
import { printObjects } from './print.ts';
import { inWords, type Note, type PublishSettings, sortedSet } from './settings.ts';
import { checked, type ManifestObject, selectorShape } from './shapes.ts';
import { secretsOf, type Workload } from './workloads.ts';

export interface Copies {
  /** The one namespace of all copies. */
  namespace: string;
  workloads: Workload[];
  /** The Services, NetworkPolicies and PodDisruptionBudgets that select those workloads' Pods. */
  companions: ManifestObject[];
  /** The manifest's other objects, of which there is one for all copies. */
  shared: ManifestObject[];
}

/** A ConfigMap holds no more. */
const maxTemplateBytes = 2 ** 20;

const labelsShape = z.record(z.string(), z.string());
const serviceShape = z.looseObject({
  spec: z.looseObject({
    type: z.string().optional(),
    selector: labelsShape.optional(),
    clusterIP: z.string().optional(),
    ports: z.array(z.looseObject({})).optional(),
  }),
});
const selectingShape = z.object({
  spec: z.object({ selector: selectorShape.optional(), podSelector: selectorShape.optional() }),
});

const read = <T>(shape: z.ZodType<T>, object: ManifestObject): T =>
  checked(shape, { origin: describeObject(object), object });

/** Undefined if the manifest has no workload to copy. */
export function planCopies(manifest: Manifest, note: Note): Copies | undefined {
  const workloads = manifest.workloads.filter((workload) => isCopied(workload, manifest));
  for (const workload of workloads) assertCopyable(workload);
  const [namespace, ...more] = sortedSet(workloads.map((workload) => workload.namespace));
  if (namespace === undefined) return undefined;
  if (more.length > 0)
    throw new SettingsError(
      `The workloads are in ${inWords([namespace, ...more])}, but a template and its copies share one namespace. Render them into one, or publish them apart.`,
    );

  const beside = manifest.others.filter(({ metadata }) => metadata.namespace === namespace);
  const companions = beside.filter((object) => copiedKindOf(object) && selectsAny(object, workloads));
  const leftOut = beside.filter(({ kind }) => ['HorizontalPodAutoscaler', 'Ingress'].includes(kind));
  const once = manifest.workloads.filter((workload) => !workloads.includes(workload)).map(({ object }) => object);
  const explain = (reason: string, objects: readonly ManifestObject[]): void =>
    objects.length > 0 ? note(`${reason}: ${inWords(objects.map(describeObject))}.`) : undefined;
  explain("Left out, because they name a workload or a Service, and each copy's has another name", leftOut);
  explain('These run once, and reach no tenant', once);
  const services = companions.filter(({ kind }) => kind === 'Service');
  explain(
    "Each copy's Service has only a cluster IP, so that no tenant costs a load balancer or a Node's port",
    services.filter((service) => ['LoadBalancer', 'NodePort'].includes(read(serviceShape, service).spec.type ?? '')),
  );
  explain(
    "A copy's Pods find its Services under the manifest's names, but not these, which have no address",
    services.filter((service) => workloads.length > 1 && read(serviceShape, service).spec.clusterIP === 'None'),
  );
  return {
    namespace,
    workloads,
    companions: companions.map((object) => (services.includes(object) ? internal(object) : object)),
    shared: manifest.others.filter((object) => !companions.includes(object) && !leftOut.includes(object)),
  };
}

function assertCopyable({ object, pod }: Workload): void {
  const refuse = (reason: string): never => {
    throw new SettingsError(`${describeObject(object)} cannot have a copy for each tenant: ${reason}`);
  };
  if (object.kind === 'DaemonSet')
    refuse("it would run on the provider's Nodes, and not on the tenant's. Install it in each tenant instead.");
  if (!copiedKindOf(object)) refuse('only Deployments, StatefulSets and CronJobs can. Make it one of those.');
  if (pod.hostNetwork) refuse("the copies would share a Node's ports. Turn off hostNetwork.");
  if (pod.volumes?.some((volume) => volume.persistentVolumeClaim || volume.hostPath))
    refuse(
      "all copies would share its PersistentVolumeClaim or hostPath. Use an emptyDir, or a StatefulSet's volumeClaimTemplates.",
    );
}

/** A policy for all Pods of the namespace is no copy's own: it must also cover those that run once. */
function selectsAny(object: ManifestObject, workloads: readonly Workload[]): boolean {
  const { spec } =
    object.kind === 'Service'
      ? { spec: { selector: { matchLabels: read(serviceShape, object).spec.selector }, podSelector: undefined } }
      : read(selectingShape, object);
  const requirements = requirementsOf(spec.selector ?? spec.podSelector ?? {});
  return requirements.length > 0 && workloads.some(({ labels }) => matchesLabels(requirements, labels));
}

/** Without what only one Service of a cluster can have. */
function internal(service: ManifestObject): ManifestObject {
  const { clusterIP, ports, ...spec } = read(serviceShape, service).spec;
  const outside = /^(type|clusterIPs|external|loadBalancer|allocateLoadBalancer|healthCheckNodePort)/;
  return {
    ...service,
    spec: {
      ...Object.fromEntries(Object.entries(spec).filter(([key]) => !outside.test(key))),
      clusterIP: clusterIP === 'None' ? clusterIP : undefined,
      ports: ports?.map((port) => ({ ...port, nodePort: undefined })),
    },
  };
}

/** Keeps a ConfigMap or a Secret in home from the copies' API. Their Pods can still mount it. */
export const asPrivate = (object: ManifestObject): ManifestObject => ({
  ...object,
  metadata: { ...object.metadata, labels: { ...object.metadata.labels, [privateLabel]: 'true' } },
});

/** Says what becomes of the Secrets that the copies use, and returns the shared objects with those marked that Pods mount. */
export function withPrivateSecrets(
  { namespace, workloads, shared }: Copies,
  { shareSecrets }: PublishSettings,
  note: Note,
): ManifestObject[] {
  const given = shared.filter(({ kind, metadata }) => kind === 'Secret' && metadata.namespace === namespace);
  const mounted = sortedSet(workloads.flatMap(({ pod }) => secretsOf(pod)));
  if (mounted.length > 0)
    note(
      `All copies take the same ${inWords(mounted)} from the cluster that runs them. A Secret that a copy writes lands in its tenant, where no Pod can mount it, so create those that it needs in ${namespace} yourself.`,
    );
  const unread = given.map(({ metadata }) => metadata.name).filter((name) => !mounted.includes(name));
  if (shareSecrets)
    note(`Every tenant can get at the Secrets in home's ${namespace}. Label those ${privateLabel} that none may.`);
  else if (unread.length > 0)
    note(
      `A copy reads no Secret of home, and so not ${inWords(unread)}. Create them in each tenant's ${namespace}, or pass --share-secrets if all tenants may know them.`,
    );
  return shared.map((object) =>
    given.includes(object) && mounted.includes(object.metadata.name) ? asPrivate(object) : object,
  );
}

export function templateOf(
  objects: readonly ManifestObject[],
  namespace: string,
  { name }: PublishSettings,
): ManifestObject {
  const text = printObjects(objects);
  if (Buffer.byteLength(text) > maxTemplateBytes)
    throw new SettingsError('The workloads and their Services take more than the 1 MiB that a template can hold.');
  return asPrivate({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: templateName(name), namespace, labels: { [exportLabel]: name } },
    data: { [templateKey]: text },
  });
}
