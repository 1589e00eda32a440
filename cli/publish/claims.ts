/** Decides what each of the operator's cluster-wide permissions becomes: a claim, a right in home, or a note. */
import type { ClaimLimits } from '../../lib/kube/claim-limits.ts';
import { crds } from '../../lib/kube/kcp.ts';
import type { ExpectedKind } from '../../lib/kube/published.ts';
import { type GroupResource, isAmong, isLease, isReview, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { type Account, isAskedOfTenant, signingPermissions } from './accounts.ts';
import { covers, whyWithheld, withheldReasons, withNamespaced } from './each-claims.ts';
import { isClaimableOnKcp, isKubernetesGroup, isServedByKcp, kubernetesKinds, wellKnownKinds } from './kinds.ts';
import { kindOfCrd, type Manifest } from './manifest.ts';
import {
  describePermissions,
  groupBy,
  isRequest,
  type Permission,
  permissionsOf,
  targetOf,
  verbsOf,
  withSubresource,
} from './permissions.ts';
import type { Placing } from './placing.ts';
import { inWords, type Note, type PublishSettings, sortedSet } from './settings.ts';

export interface Claim extends GroupResource {
  resourceNames?: string[];
  verbs: string[];
}

export interface Claims {
  claims: Claim[];
  limits: ClaimLimits;
  /** The permissions behind the claims, and those that a tenant's admission asks about, such as `approve`. */
  inMembers: Permission[];
  /** What the roles allow on the exported kinds, which needs no claim. */
  onExported: Permission[];
  expectedKinds: ExpectedKind[];
}

/** Why a permission is not claimed, and what to do. */
const reasons = {
  home: "the flat view serves these from home alone, where the operator keeps them. If tenants' own are needed, install it in each tenant",
  lease: "Leases stay in home, in the operator's own namespace. If it elects its leader in another, add a Role there",
  noSuchKind: 'Kubernetes has no such resource. There is nothing to do',
  impersonate: 'the gateway passes on no impersonation. Turn off what needs it, or install the operator in each tenant',
  review:
    "home answers these reviews, and knows no tenant's tokens or users. That is enough to guard metrics. If it must check tenants' users, install it in each tenant",
  notARequest:
    'no request has such a verb, and its kind is not claimed. If a tenant checks it, give it to the gateway there',
  noSuchSubresource:
    'the gateway passes on no such subresource. Turn off what needs it, or install the operator in each tenant',
  kcpVerb:
    "kcp has no claims on verbs that only admission asks about. If a tenant's admission refuses the operator, turn off what needs them",
  kcpKind:
    'kcp workspaces have these only from another export, whose identityHash a claim needs. Turn off what writes them, or add such a claim to the APIExport',
  kcpSubresource: 'kcp has no claims on subresources. Turn off what needs them',
  kcpNames:
    'kcp has no claims on names, and one without them would be wider. If tenants may give that, remove resourceNames from the role',
  mixedNames:
    'a resource has one claim, and one that covered these too would be wider than the roles. If tenants may give that, give the same verbs for all names',
  ...withheldReasons,
  otherNamespace:
    "a Role gives them outside the operator's own namespace. If a copy needs them in its tenant, give them in a ClusterRole",
  keptInHome:
    'these kinds stay in home, and a copy sees only its tenant, so its lists of them are empty. Turn off what needs them',
};

type Outcome = 'claim' | 'admission' | 'none' | keyof typeof reasons;

/** Those that requests are sent to. RBAC also names others, such as `nodes/metrics`, which a kubelet asks about. */
const realSubresources = new Set(
  'attach binding ephemeralcontainers eviction exec finalize log portforward proxy resize scale status token'.split(
    ' ',
  ),
);

export function deriveClaims(
  manifest: Manifest,
  accounts: readonly Account[],
  placing: Placing,
  settings: PublishSettings,
  note: Note,
): Claims {
  const rules = accounts.filter(({ isInstaller }) => !isInstaller).flatMap(({ clusterRules }) => clusterRules);
  const all = [...permissionsOf(rules, manifest.kinds), ...accounts.flatMap(({ namespaced }) => namespaced)];
  const outcomes = new Map(all.map((permission) => [permission, outcomeOf(permission, manifest, placing, settings)]));
  for (const { namespace, namespaced } of accounts)
    for (const permission of namespaced)
      if (permission.namespace !== namespace && outcomes.get(permission) !== 'none')
        outcomes.set(permission, 'otherNamespace');
  const signing = signingPermissions(all);
  for (const permission of signing) outcomes.set(permission, permission.verb === 'sign' ? 'admission' : 'claim');
  const having = (outcome: Outcome): Permission[] => all.filter((permission) => outcomes.get(permission) === outcome);

  const clusterWide: Claim[] = [];
  const claimable = having('claim').filter(({ namespace }) => !namespace);
  for (const same of groupBy(claimable, targetOf)) {
    // A claim includes `status`.
    const included = clusterWide.find((claim) => same[0].subresource === 'status' && sameResource(claim, same[0]));
    const wanted = same.filter((permission) => !included || !covers(included, permission));
    const refusal = settings.backend === 'fleet' ? undefined : same[0].subresource ? 'kcpSubresource' : 'kcpNames';
    const claim = widestClaim(wanted.filter(({ name }) => !refusal || (refusal === 'kcpNames' && name === undefined)));
    if (claim) clusterWide.push(claim);
    for (const permission of wanted)
      if (!claim || !covers(claim, permission)) outcomes.set(permission, refusal ?? 'mixedNames');
  }
  for (const permission of having('claim'))
    if (settings.backend === 'kcp' && permission.namespace && (permission.subresource ?? 'status') !== 'status')
      outcomes.set(permission, 'kcpSubresource');
  const inOwnNamespace = having('claim').filter(({ namespace }) => namespace);
  const { claims, limits } = withNamespaced(clusterWide, inOwnNamespace, settings);
  for (const permission of having('admission')) {
    const concernsTenants =
      signing.includes(permission) ||
      isAmong(claims, permission) ||
      placing.exported.some(({ group }) => group === permission.group);
    if (permission.subresource === 'finalizers') outcomes.set(permission, concernsTenants ? 'admission' : 'none');
    else if (!concernsTenants) outcomes.set(permission, placing.staysInHome(permission) ? 'home' : 'notARequest');
    else if (settings.backend === 'kcp') outcomes.set(permission, 'kcpVerb');
  }

  for (const [outcome, reason] of Object.entries(reasons)) {
    const permissions = withoutImplied(having(outcome as Outcome));
    if (permissions.length > 0)
      note(`Not claimed, because ${reason}:\n    ${describePermissions(permissions).replaceAll('; ', '\n    ')}`);
  }
  const changedCrds = having('home').flatMap(({ resource, verb, name }) =>
    resource === crds.resource &&
    ['patch', 'update'].includes(verb) &&
    placing.exported.some((kind) => resourceName(kind) === name)
      ? (name ?? [])
      : [],
  );
  if (changedCrds.length > 0)
    note(
      `The operator may change the CRDs ${inWords(changedCrds)}, but an exported kind has none in home. Turn that off, and pass --webhook-ca-file if it wrote a converter's CA there.`,
    );
  const wildcards = rules.flatMap(({ apiGroups = [], resources = [] }) =>
    apiGroups.flatMap((group) =>
      resources
        .filter((resource) => group === '*' || resource.startsWith('*'))
        .map((resource) => `${resource} in group "${group}"`),
    ),
  );
  if (wildcards.length > 0)
    note(
      `A claim names one resource, so ${inWords(sortedSet(wildcards))} became only the kinds of Kubernetes and of the input that match, and no subresource that is not named. Name any others that it needs in a role.`,
    );
  return {
    claims,
    limits,
    inMembers: [...having('claim'), ...having('admission')],
    onExported: having('none').filter((each) => isAmong(placing.exported, each)),
    expectedKinds: expectedKindsOf(all, manifest, placing, settings),
  };
}

/**
 * An account's verbs on `apiexports/content`. Each holds for all that tenants grant, so only its permissions on what is
 * exported or claimed count.
 */
export function contentVerbs(
  { clusterRules, namespaced, isInstaller }: Account,
  { kinds }: Manifest,
  { exported }: Placing,
  { inMembers }: Claims,
): string[] {
  const keyOf = (permission: Permission): string =>
    JSON.stringify([targetOf(permission), permission.verb, permission.name]);
  const claimed = new Set(inMembers.map(keyOf));
  const isExported = ({ subresource = 'status', ...resource }: Permission): boolean =>
    ['scale', 'status'].includes(subresource) && isAmong(exported, resource);
  const verbs = verbsOf(
    [...permissionsOf(isInstaller ? [] : clusterRules, kinds), ...namespaced].filter(
      (each) => isRequest(each) && (claimed.has(keyOf(each)) || isExported(each)),
    ),
  );
  // Discovery of the tenants' kinds asks for `get`, and the gateway starts a watch with a list.
  return sortedSet([...verbs, ...(verbs.length > 0 ? ['get'] : []), ...(verbs.includes('watch') ? ['list'] : [])]);
}

function outcomeOf(
  permission: Permission,
  manifest: Manifest,
  placing: Placing,
  { backend }: PublishSettings,
): Outcome {
  const { group, resource, subresource, verb, name } = permission;
  if (verb === 'impersonate') return 'impersonate';
  const isForCopy = manifest.mode === 'each';
  if (isLease(permission) && !isForCopy) return 'lease';
  // The gateway keeps a copy's own Leases in home.
  if (isLease(permission) && permission.namespace) return 'none';
  if (isAskedOfTenant(permission, manifest)) return 'claim';
  if (isReview(permission)) return resource.startsWith('self') ? 'none' : 'review';
  if (isAmong(manifest.kinds, permission) && placing.staysInHome(permission)) return isForCopy ? 'keptInHome' : 'home';
  const withheld = isForCopy && whyWithheld(permission);
  if (withheld) return withheld;
  if (!isRequest(permission)) return 'admission';
  if (subresource && !realSubresources.has(subresource)) return 'noSuchSubresource';
  if (isAmong(placing.exported, permission) && subresource !== 'scale') return 'none';
  const isWellFormed = /^[a-z][-a-z0-9]*[a-z0-9]$/.test(resource) && /^[-a-z0-9.]*$/.test(group);
  if (
    !isWellFormed ||
    (isKubernetesGroup(group) && !isAmong(manifest.kinds, permission)) ||
    (group !== '' && !group.includes('.') && !isKubernetesGroup(group))
  )
    return 'noSuchKind';
  // These requests have no name, so RBAC never matches them.
  if (name !== undefined && !subresource && (verb === 'create' || verb === 'deletecollection')) return 'none';
  return backend === 'kcp' && !isClaimableOnKcp(permission) && !isAmong(placing.exported, permission)
    ? 'kcpKind'
    : 'claim';
}

/** For the permissions on one resource: the verbs that hold for all objects, or else the largest set of names with equal verbs. */
function widestClaim(permissions: readonly Permission[]): Claim | undefined {
  const [first] = permissions;
  if (!first) return undefined;
  const target = { group: first.group, resource: withSubresource(first) };
  const unnamed = permissions.filter(({ name }) => name === undefined);
  if (unnamed.length > 0) return { ...target, verbs: verbsOf(unnamed) };
  const byName = groupBy(permissions, ({ name = '' }) => name).map((same) => ({
    name: same[0].name ?? '',
    verbs: verbsOf(same),
  }));
  const candidates = groupBy(byName, ({ verbs }) => verbs.join()).map(([{ verbs }]) => ({
    ...target,
    resourceNames: byName.filter((each) => verbs.every((verb) => each.verbs.includes(verb))).map(({ name }) => name),
    verbs,
  }));
  const sizeOf = ({ resourceNames, verbs }: (typeof candidates)[number]): number => resourceNames.length * verbs.length;
  return candidates.sort((a, b) => sizeOf(b) - sizeOf(a))[0];
}

/** Shortens a note: `status` and `finalizers` go without saying beside their resource. */
function withoutImplied(permissions: readonly Permission[]): Permission[] {
  const whole = new Set(permissions.filter(({ subresource }) => !subresource).map(resourceName));
  return permissions.filter(
    (each) => !(['status', 'finalizers'].includes(each.subresource ?? '') && whole.has(resourceName(each))),
  );
}

/** An informer on a kind that is not discovered stops most operators from starting. */
function expectedKindsOf(
  permissions: readonly Permission[],
  manifest: Manifest,
  placing: Placing,
  { backend }: PublishSettings,
): ExpectedKind[] {
  const listed = new Set(
    permissions
      .filter(({ verb, subresource }) => !subresource && (verb === 'list' || verb === 'watch'))
      .map(resourceName),
  );
  const mayBeMissing = [
    ...(backend === 'kcp' ? kubernetesKinds.filter((kind) => !isServedByKcp(kind)) : []),
    ...wellKnownKinds,
  ].filter((kind) => !manifest.crds.some(({ metadata }) => metadata.name === resourceName(kind)));
  // A copy is served nothing of these, neither from home nor from its tenant.
  const unserved = [
    ...manifest.crds.map(kindOfCrd).filter((kind) => placing.staysInHome(kind)),
    ...kubernetesKinds.filter((kind) => whyWithheld({ ...kind, verb: 'list' })),
  ];
  const kinds = new Set([...mayBeMissing, ...(manifest.mode === 'each' ? unserved : [])]);
  return [...kinds].filter((kind) => listed.has(resourceName(kind)));
}
