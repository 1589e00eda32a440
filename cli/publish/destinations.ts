/** Sends the manifest's remaining objects to home, to the cluster that runs the Pods, or to both. */
import { isKubernetesGroup, isServedByKcp } from './kinds.ts';
import { describeObject, groupOf, kindOf, kindOfCrd, type Manifest } from './manifest.ts';
import { inWords, type Note, type PublishSettings, sortedSet } from './settings.ts';
import type { ManifestObject } from './shapes.ts';
import { marked } from './webhooks.ts';

export interface Destinations {
  home: ManifestObject[];
  /** Where home runs the Pods, an object may be in both lists. */
  withPods: ManifestObject[];
  /** For home, after all that they could refuse. */
  policies: ManifestObject[];
}

const reasons = {
  ownKind:
    'Left out, because home does not serve their kinds when the output is applied. Create them afterwards, in a tenant or, if their kind stays there, in home',
  apiService: 'Tenants get no aggregated API. These apply only where home runs the Pods',
  mutatingPolicy: 'These apply in home alone. Install them in each tenant that needs them',
  foreignKind: 'The cluster that runs the Pods must have the CRDs of these',
  secret: 'The output holds the data of these, as the input did. Keep it out of git, or remove them from the input',
};

export function destinationsOf({ others, crds, kinds }: Manifest, settings: PublishSettings, note: Note): Destinations {
  const { home, withPods, policies }: Destinations = { home: [], withPods: [], policies: [] };
  const noted = new Map<string, string[]>();
  const ownKinds = crds.map(kindOfCrd);
  for (const object of others) {
    const explain = (reason: string) => noted.set(reason, [...(noted.get(reason) ?? []), describeObject(object)]);
    const [group, kind] = [groupOf(object), kindOf(object, kinds)];
    if (kindOf(object, ownKinds)) explain(reasons.ownKind);
    else if (group === 'admissionregistration.k8s.io') {
      const isRelayed = object.kind.startsWith('Validating');
      if (!isRelayed) explain(reasons.mutatingPolicy);
      policies.push(isRelayed ? marked(object, settings) : object);
    } else if (group === 'apiregistration.k8s.io') {
      explain(reasons.apiService);
      if (settings.homeRunsPods) policies.push(object);
    } else {
      if (!isKubernetesGroup(group)) explain(reasons.foreignKind);
      if (
        object.kind === 'Secret' &&
        Object.keys({ ...(object.data as object), ...(object.stringData as object) }).length > 0
      )
        explain(reasons.secret);
      // The Pods mount a ConfigMap or a Secret from their cluster, and read it through the gateway from home.
      const isReadFromHome =
        kind && (isServedByKcp(kind) || (settings.backend === 'fleet' && !kind.namespaced && isKubernetesGroup(group)));
      if (isReadFromHome) home.push(object);
      withPods.push(object);
    }
  }
  for (const [reason, objects] of noted) note(`${reason}: ${inWords(objects)}.`);
  return { home, withPods, policies };
}

/** Puts Namespaces first, and adds those that the objects need and a new workspace lacks. */
export function withNamespaces(
  objects: readonly ManifestObject[],
  backend: PublishSettings['backend'],
): ManifestObject[] {
  const isNamespace = ({ apiVersion, kind }: ManifestObject): boolean => apiVersion === 'v1' && kind === 'Namespace';
  const given = objects.filter(isNamespace);
  const present = [
    'default',
    ...(backend === 'fleet' ? ['kube-system', 'kube-public', 'kube-node-lease'] : []),
    ...given.map(({ metadata }) => metadata.name),
  ];
  const missing = sortedSet(objects.flatMap(({ metadata }) => metadata.namespace ?? [])).filter(
    (name) => !present.includes(name),
  );
  return [
    ...given,
    ...missing.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    ...objects.filter((object) => !isNamespace(object)),
  ];
}
