/** Says whether one copy of the operator can serve all tenants on the flat view, as far as its manifest shows. */
import { isAmong, isReview, resourceName } from '../../lib/kube/resource.ts';
import type { Account } from './accounts.ts';
import { isKubernetesGroup } from './kinds.ts';
import { kindOfCrd, type Manifest } from './manifest.ts';
import { permissionsOf } from './permissions.ts';
import type { Placing } from './placing.ts';
import { inWords, sortedSet } from './settings.ts';
import type { ManifestObject } from './shapes.ts';

/** An operator that creates these does so to install itself, and not for a tenant's objects. */
const installs = /^(admissionregistration|apiextensions|apiregistration)\.k8s\.io$/;
const maxNamed = 3;

/** `mode` is the one that the output is for. */
export function verdictOn(
  manifest: Manifest,
  accounts: readonly Account[],
  placing: Placing,
  mode: 'flat' | 'each' = 'flat',
): string {
  const { operator } = manifest;
  const lines = (...all: (string | undefined)[]): string => all.filter(Boolean).join('\n    ');
  if (mode === 'each')
    return operator?.mode === 'each'
      ? lines(`Verdict: ${operator.name} is known to work with a copy for each tenant, and needs one.`, operator.reason)
      : 'Verdict: each tenant gets a copy, which sees that tenant under its real names.';
  if (operator?.mode === 'flat')
    return lines(
      `Verdict: ${operator.name} is known to work on /flat, with the profile ${operator.profile}.`,
      operator.caveat,
    );
  const risks = operator ? [operator.reason] : risksOf(manifest, accounts, placing);
  if (risks.length === 0)
    return 'Verdict: looks safe on /flat. Nothing in its roles or schemas reaches across namespaces. Its code is unknown, so run `wildgate doctor` once a tenant is bound.';
  return lines(
    `Verdict: ${operator ? `${operator.name} needs` : 'may need'} a copy for each tenant: use --mode each. This output is for /flat, and only for tenants that trust each other.`,
    ...risks,
  );
}

function risksOf(
  { crds, kinds, workloads, others }: Manifest,
  accounts: readonly Account[],
  placing: Placing,
): string[] {
  const operators = accounts.filter(({ isInstaller }) => !isInstaller);
  const rules = operators.flatMap(({ clusterRules }) => clusterRules);
  const permissions = permissionsOf(rules, kinds);
  const created = permissions.filter(
    ({ verb, subresource, name }) => verb === 'create' && !subresource && name === undefined,
  );
  const creates = (pattern: RegExp): boolean => created.some((each) => pattern.test(resourceName(each)));
  const createdInHome = created.filter(
    (each) =>
      isKubernetesGroup(each.group) && placing.staysInHome(each) && !isReview(each) && !installs.test(each.group),
  );
  const selectors = crds
    .filter((crd) => !placing.staysInHome(kindOfCrd(crd)))
    .flatMap(({ spec }) =>
      spec.versions.flatMap(({ schema }) => namespaceSelectors(schema.openAPIV3Schema, spec.names.kind)),
    );
  const watchesOwnKinds = permissions.some((each) => each.verb === 'list' && isAmong(placing.exported, each));
  const clusterScoped = placing.exported.filter(({ namespaced }) => !namespaced);
  const inHome = crds.map(kindOfCrd).filter((kind) => placing.staysInHome(kind));
  return [
    operators.length > 0 &&
      placing.exported.length > 0 &&
      !watchesOwnKinds &&
      'It may not list its kinds in all namespaces, so it probably watches only its own.',
    workloads.some(({ object }) => object.kind === 'DaemonSet') && "It runs on each node, but not on tenants' nodes.",
    others.some(isExposed) && "It has a Service for outside traffic, which it could not pass to tenants' Pods.",
    inHome.length > 0 &&
      (placing.exported.length === 0
        ? 'All of its kinds are cluster-scoped and stay in home, so tenants get none.'
        : `Its cluster-scoped ${some(inHome.map(resourceName))} stay in home: tenants get none of their own, and one of home's may act on all of them.`),
    clusterScoped.length > 0 &&
      `It may look in its own namespace for what a tenant's ${some(clusterScoped.map(resourceName))} refer to.`,
    rules.some(
      ({ apiGroups, resources, verbs }) =>
        apiGroups?.includes('*') && resources?.includes('*') && verbs.some((verb) => verb === '*' || verb === 'create'),
    ) && 'It may create any kind, so it probably applies manifests, whose names are not flat ones.',
    permissions.some(({ verb }) => verb === 'impersonate') && 'It impersonates, which the gateway does not pass on.',
    createdInHome.length > 0 && `It creates ${some(createdInHome.map(resourceName))}, which would land in home.`,
    selectors.length > 0 && `It selects across namespaces, and so across tenants, by ${some(selectors)}.`,
    creates(/^services$/) &&
      creates(/^(pods|(deployments|statefulsets)\.apps)$/) &&
      "It creates Pods and Services, and may build DNS names from a namespace's flat name, or dial them from outside the tenant.",
  ].filter((risk) => risk !== false);
}

const isExposed = ({ kind, spec }: ManifestObject): boolean =>
  kind === 'Service' && ['LoadBalancer', 'NodePort'].includes((spec as { type?: string } | undefined)?.type ?? '');

function some(names: readonly string[]): string {
  const sorted = sortedSet(names);
  return inWords(
    sorted.length > maxNamed + 1 ? [...sorted.slice(0, maxNamed), `${sorted.length - maxNamed} more`] : sorted,
  );
}

/** The paths of such fields. Those in an affinity or a network policy are read by the tenant's cluster, not by the operator. */
function namespaceSelectors(schema: unknown, path: string): string[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const { properties, items } = schema as { properties?: object; items?: unknown };
  const fields = Object.entries(properties ?? {}).filter(([name]) => !/affinity$|^networkPolicy|^status$/i.test(name));
  return [
    ...namespaceSelectors(items, path),
    ...fields.flatMap(([name, field]) =>
      /namespaces?Selectors?$/i.test(name) ? [`${path}.${name}`] : namespaceSelectors(field, `${path}.${name}`),
    ),
  ];
}
