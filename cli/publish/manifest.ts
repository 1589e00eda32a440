/** Sorts the input's objects by what `publish` does with them, each with its namespace and without a server's fields. */
import { SettingsError } from '../../config/settings-error.ts';
import type { ExpectedKind } from '../../lib/kube/published.ts';
import { parseApiVersion } from '../../lib/kube/resource.ts';
import type { Document } from './documents.ts';
import { kubernetesKinds, wellKnownKinds } from './kinds.ts';
import { type KnownOperator, recognize } from './operators.ts';
import { contentHash } from './print.ts';
import { inWords, type Mode, type Note, type PublishSettings } from './settings.ts';
import {
  type Binding,
  bindingShape,
  checked,
  crdShape,
  type ManifestCrd,
  type ManifestObject,
  type Role,
  roleShape,
  type WebhookConfiguration,
  webhooksShape,
} from './shapes.ts';
import { type Workload, workloadOf } from './workloads.ts';

export interface Manifest {
  crds: ManifestCrd[];
  roles: Role[];
  bindings: Binding[];
  webhooks: WebhookConfiguration[];
  workloads: Workload[];
  others: ManifestObject[];
  /** The manifest's own kinds, and then all others that are known. */
  kinds: ExpectedKind[];
  operator?: KnownOperator;
  mode: Mode;
}

export const groupOf = ({ apiVersion }: ManifestObject): string => parseApiVersion(apiVersion).group;

export const describeObject = ({ kind, metadata: { namespace, name } }: ManifestObject): string =>
  `${kind} ${namespace ? `${namespace}/` : ''}${name}`;

export const kindOf = (object: ManifestObject, kinds: readonly ExpectedKind[]): ExpectedKind | undefined =>
  kinds.find(({ group, kind }) => kind === object.kind && group === groupOf(object));

export const kindOfCrd = ({ spec: { group, names, scope, versions } }: ManifestCrd): ExpectedKind => ({
  group,
  version: versions.find(({ storage }) => storage)?.name ?? '',
  resource: names.plural,
  kind: names.kind,
  namespaced: scope === 'Namespaced',
});

export const helmHooksOf = ({ metadata }: ManifestObject): string[] =>
  metadata.annotations?.['helm.sh/hook']?.match(/[\w-]+/g) ?? [];

const isCrd = (object: ManifestObject): boolean =>
  object.kind === 'CustomResourceDefinition' && groupOf(object) === 'apiextensions.k8s.io';

export function readManifest(input: readonly Document[], settings: PublishSettings, note: Note): Manifest {
  if (input.length === 0)
    throw new SettingsError('The input has no objects. If it comes from a command, check that the command succeeded.');
  for (const document of input) assertSupported(document);
  const crds = input.filter(({ object }) => isCrd(object)).map((document) => checked(crdShape, document));
  const kinds = [...crds.map(kindOfCrd), ...kubernetesKinds, ...wellKnownKinds];
  const images = input.flatMap((document) => workloadOf(document)?.pod.containers.map(({ image }) => image) ?? []);
  const operator = recognize(crds, images);
  const manifest: Manifest = {
    crds: [],
    roles: [],
    bindings: [],
    webhooks: [],
    workloads: [],
    others: [],
    kinds,
    operator,
    mode: settings.mode ?? operator?.mode ?? 'flat',
  };
  if (operator?.mode === 'each' && manifest.mode === 'flat')
    note(
      `Warning: ${operator.name} needs a copy for each tenant, and --mode flat gives all tenants one. Leave out --mode.`,
    );
  if (operator?.mode === 'each' && !settings.mode) note(`The mode is each, which ${operator.name} needs.`);

  const installed = withoutUnusedHooks(input, operator, note);
  for (const document of distinct(installed.map((each) => tidied(each, kinds, settings.namespace)))) {
    const { object } = document;
    const type = `${groupOf(object)}/${object.kind}`;
    const workload = workloadOf(document);
    if (workload) manifest.workloads.push(workload);
    else if (isCrd(object)) manifest.crds.push(checked(crdShape, document));
    else if (/^rbac\.authorization\.k8s\.io\/(Cluster)?Role$/.test(type))
      manifest.roles.push(checked(roleShape, document));
    else if (/^rbac\.authorization\.k8s\.io\/(Cluster)?RoleBinding$/.test(type))
      manifest.bindings.push(bindingOf(document, settings.namespace));
    else if (/^admissionregistration\.k8s\.io\/\w+WebhookConfiguration$/.test(type))
      manifest.webhooks.push(checked(webhooksShape, document));
    else manifest.others.push(object);
  }
  return manifest;
}

function assertSupported({ origin, object }: Document): void {
  const refuse = (reason: string): never => {
    throw new SettingsError(`${origin}: ${describeObject(object)} ${reason}`);
  };
  if (groupOf(object) === 'apis.kcp.io')
    refuse("is published already. Pass the operator's own manifest, and earlier output with --previous.");
  if (
    /^(CustomResourceDefinition|\w+WebhookConfiguration|(Cluster)?Role(Binding)?)$/.test(object.kind) &&
    object.apiVersion.endsWith('.k8s.io/v1beta1')
  )
    refuse(`is ${object.apiVersion}, which Kubernetes stopped serving in 1.22. Use a newer release of the operator.`);
  if (!object.metadata.name && !(object.metadata.generateName && ['Job', 'Pod'].includes(object.kind)))
    throw new SettingsError(`${origin}: the ${object.kind} has no metadata.name.`);
}

/** `helm template` prints every hook. Applied with the rest, an uninstall hook would run at once. */
function withoutUnusedHooks(input: readonly Document[], operator: KnownOperator | undefined, note: Note): Document[] {
  const isUnused = ({ object }: Document): boolean => {
    const hooks = helmHooksOf(object);
    return (
      hooks.length > 0 &&
      (!hooks.some((hook) => hook.endsWith('-install')) || (operator?.isUselessHook?.(object) ?? false))
    );
  };
  const unused = input.filter(isUnused).map(({ object }) => describeObject(object));
  if (unused.length > 0)
    note(
      `Left out, as Helm hooks that an install does not need: ${inWords(unused)}. Run them yourself when they are due.`,
    );
  return input.filter((document) => !isUnused(document));
}

function tidied({ origin, object }: Document, kinds: readonly ExpectedKind[], fallback: string | undefined): Document {
  const { status: _status, ...fields } = object;
  const { name, generateName, labels, finalizers } = object.metadata;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _applied, ...annotations } =
    object.metadata.annotations ?? {};
  const isNamespaced = kindOf(object, kinds)?.namespaced;
  const namespace = isNamespaced === false ? undefined : object.metadata.namespace || fallback;
  if (isNamespaced && !namespace)
    throw new SettingsError(
      `${origin}: ${describeObject(object)} has no namespace. Name the operator's with --namespace.`,
    );
  if (namespace?.includes('--'))
    throw new SettingsError(
      `${origin}: the flat view would take the namespace ${namespace} for a tenant's. Choose one without "--".`,
    );
  const metadata = {
    name: name || (generateName ?? '').replace(/-$/, ''),
    namespace,
    labels,
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
    finalizers,
  };
  return { origin, object: { ...fields, metadata } };
}

/** One of each object, in an order that does not depend on the input's. */
function distinct(documents: readonly Document[]): Document[] {
  const byName = new Map<string, Document>();
  for (const document of documents) {
    const key = `${describeObject(document.object)} ${groupOf(document.object)}`;
    const earlier = byName.get(key);
    if (earlier && contentHash(earlier.object) !== contentHash(document.object))
      throw new SettingsError(
        `${document.origin}: ${describeObject(document.object)} differs from the one in ${earlier.origin}. Keep one of them.`,
      );
    byName.set(key, earlier ?? document);
  }
  return [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, document]) => document);
}

function bindingOf(document: Document, fallback: string | undefined): Binding {
  const binding = checked(bindingShape, document);
  for (const subject of binding.subjects ?? []) {
    if (subject.kind !== 'ServiceAccount') continue;
    subject.namespace ||= binding.metadata.namespace ?? fallback;
    if (!subject.namespace)
      throw new SettingsError(
        `${document.origin}: the subject ${subject.name} has no namespace. Name the operator's with --namespace.`,
      );
  }
  return binding;
}
