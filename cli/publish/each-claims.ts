/** What `--mode each` claims beyond the flat view: cluster-scoped kinds, and what Roles give in the operator's namespace. */
import type { ClaimLimit, ClaimLimits } from '../../lib/kube/claim-limits.ts';
import { claimName } from '../../lib/kube/claims.ts';
import { crds } from '../../lib/kube/kcp.ts';
import { sameResource } from '../../lib/kube/resource.ts';
import type { Claim } from './claims.ts';
import { groupBy, isRead, type Permission, targetOf, verbsOf, withSubresource } from './permissions.ts';
import { type PublishSettings, sortedSet } from './settings.ts';

/** Why a copy does not get a cluster-scoped kind of its tenant, and what to do. */
export const withheldReasons = {
  admissionConfiguration:
    "a copy must not read or change its tenant's webhooks and policies. The relay installs the operator's own. Turn off what injects their CA, and give the copies a certificate: see docs/each-kubernetes.md",
  apiSurface:
    "a copy must not change which APIs its tenant serves, or how it serves them. Turn off what installs or patches these, and pass the operator's CRDs with -f",
  signing:
    "a copy could have a credential for its tenant's cluster signed, which would reach past its claims. Turn off what needs them",
};

export function whyWithheld(permission: Permission): keyof typeof withheldReasons | undefined {
  const { group } = permission;
  if (group === 'admissionregistration.k8s.io') return 'admissionConfiguration';
  if (group === 'certificates.k8s.io' && /^(certificatesigningrequests|signers)$/.test(permission.resource))
    return 'signing';
  const shapesApi = sameResource(permission, crds) || /^(apiregistration|flowcontrol\.apiserver)\.k8s\.io$/.test(group);
  return shapesApi && !isRead(permission) ? 'apiSurface' : undefined;
}

export const covers = ({ verbs, resourceNames }: Claim, { verb, name }: Permission): boolean =>
  verbs.includes(verb) && (!resourceNames || (name !== undefined && resourceNames.includes(name)));

/**
 * Widens the cluster-wide claims by what `permissions` give in one namespace each. A claim holds in all namespaces, so
 * each one that grows gets limits that say exactly what the roles gave.
 */
export function withNamespaced(
  clusterWide: readonly Claim[],
  permissions: readonly Permission[],
  { backend }: PublishSettings,
): { claims: Claim[]; limits: ClaimLimits } {
  const claims = new Map(clusterWide.map((claim) => [claimName(claim), claim]));
  const limits: ClaimLimits = {};
  // A claim includes `status`.
  const whole = permissions.map((each) => (each.subresource === 'status' ? { ...each, subresource: undefined } : each));
  for (const same of groupBy(whole, targetOf)) {
    const key = targetOf(same[0]);
    const wide = claims.get(key);
    const added = same.filter((permission) => !wide || !covers(wide, permission));
    if (added.length === 0) continue;
    const all = [...(wide ? [{ verbs: wide.verbs, names: wide.resourceNames }] : []), ...limitsOf(added)];
    const isNamed = backend === 'fleet' && all.every(({ names }) => names);
    limits[key] = all;
    claims.set(key, {
      group: same[0].group,
      resource: withSubresource(same[0]),
      resourceNames: isNamed ? sortedSet(all.flatMap(({ names = [] }) => names)) : undefined,
      verbs: sortedSet(all.flatMap(({ verbs }) => verbs)),
    });
  }
  return { claims: [...claims.values()], limits };
}

function limitsOf(permissions: readonly Permission[]): ClaimLimit[] {
  return groupBy(permissions, ({ namespace, name }) => JSON.stringify([namespace, name])).map((same) => {
    const [{ namespace = '', name }] = same;
    return { verbs: verbsOf(same), namespaces: [namespace], names: name === undefined ? undefined : [name] };
  });
}
