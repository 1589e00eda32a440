/** The service accounts of the operator's workloads, and the rules that the manifest binds to them. */
import { podUser } from '../../lib/kube/published.ts';
import { isLease, sameResource } from '../../lib/kube/resource.ts';
import { matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { builtInRoles } from './built-in-roles.ts';
import { helmHooksOf, type Manifest } from './manifest.ts';
import { type Permission, permissionsOf, requestVerbs, targetOf } from './permissions.ts';
import type { Placing } from './placing.ts';
import type { Note, PublishSettings, Subject } from './settings.ts';
import type { Binding, PolicyRule, Role } from './shapes.ts';
import { containersWithToken, type Workload } from './workloads.ts';

export interface Account {
  namespace: string;
  name: string;
  /** Who the gateway impersonates in home. */
  inHome: Subject;
  /** What ClusterRoleBindings give it. */
  clusterRules: PolicyRule[];
  /** What RoleBindings give it, each with its namespace. Only a copy's are read: they are for its tenant. */
  namespaced: Permission[];
  /** The ClusterRoles among those whose rules are unknown. */
  unknownRoles: string[];
  /** Whether only Helm's install hooks, or other workloads that run once for all copies, use it. They set up home, so they claim nothing. */
  isInstaller: boolean;
  /** Whether its Pods talk to the gateway. They do not if they work in home alone, and run there. */
  isWired: boolean;
}

export const rbacGroup = 'rbac.authorization.k8s.io';

/** Whether each tenant gets its own copy of the workload. Jobs and bare Pods set up home, once. */
export const isCopied = ({ object }: Workload, { mode }: Manifest): boolean =>
  mode === 'each' && !['Job', 'Pod'].includes(object.kind) && helmHooksOf(object).length === 0;

export function isSubject({ kind, name, namespace }: Subject, account: Pick<Account, 'namespace' | 'name'>): boolean {
  if (kind === 'ServiceAccount') return namespace === account.namespace && name === account.name;
  if (kind === 'User') return name === `system:serviceaccount:${account.namespace}:${account.name}`;
  return name === `system:serviceaccounts:${account.namespace}`;
}

/** Leaves out workloads that have no token or no binding: they do not use the API. */
export function accountsOf(
  manifest: Manifest,
  placing: Placing,
  { homeRunsPods }: PublishSettings,
  note: Note,
): Account[] {
  const accounts = new Map<string, Account>();
  for (const workload of manifest.workloads) {
    const { namespace, account: name } = workload;
    const bindings = manifest.bindings.filter(({ subjects }) =>
      subjects?.some((subject) => isSubject(subject, { namespace, name })),
    );
    if (bindings.length === 0 || containersWithToken(workload, manifest.others).length === 0) continue;
    const key = `${namespace}/${name}`;
    const runsOnce = manifest.mode === 'each' ? !isCopied(workload, manifest) : helmHooksOf(workload.object).length > 0;
    const isInstaller = runsOnce && (accounts.get(key)?.isInstaller ?? true);
    const inHome = homeRunsPods
      ? { kind: 'ServiceAccount', namespace, name }
      : { kind: 'User', apiGroup: rbacGroup, name: podUser(namespace, name) };
    const clusterWide = bindings.filter(({ kind }) => kind === 'ClusterRoleBinding');
    const { rules: clusterRules, unknownRoles } = boundRules(clusterWide, manifest.roles);
    const permissions = isInstaller ? [] : permissionsOf(clusterRules, manifest.kinds);
    const isOfCopies = manifest.mode === 'each' && !isInstaller;
    const namespaced = isOfCopies ? namespacedPermissions(bindings, manifest) : [];
    const reachesTenants =
      isOfCopies ||
      signingPermissions(permissions).length > 0 ||
      permissions.some((each) => !(placing.staysInHome(each) || isLease(each)) || isAskedOfTenant(each, manifest));
    const isWired = reachesTenants || !homeRunsPods;
    accounts.set(key, { namespace, name, inHome, clusterRules, namespaced, unknownRoles, isInstaller, isWired });
  }
  for (const [key, { unknownRoles }] of accounts)
    for (const role of unknownRoles)
      note(`Not claimed: the ClusterRole ${role} of ${key}, which is not in the input. Add it with another -f.`);
  if (accounts.size === 0)
    note(
      'No workload has a service account that the input binds to a role, so nothing is claimed. Pass the Deployment and its RBAC too.',
    );
  return [...accounts.values()];
}

/** A webhook's question about a tenant's user must be answered by that tenant. Other reviews guard metrics, in home. */
export const isAskedOfTenant = (permission: Permission, { webhooks }: Manifest): boolean =>
  webhooks.length > 0 &&
  permission.verb === 'create' &&
  /^(local)?subjectaccessreviews\.authorization\.k8s\.io$/.test(targetOf(permission));

/**
 * The permissions by which an operator serves signing requests for signers of its own, which tenants may use too. There
 * are none for one that may sign in Kubernetes' name: a tenant could approve itself a credential for home.
 */
export function signingPermissions(permissions: readonly Permission[]): Permission[] {
  const own = permissions.filter(({ group }) => group === 'certificates.k8s.io');
  const signers = own.filter(({ resource, verb }) => resource === 'signers' && verb === 'sign');
  if (
    signers.length === 0 ||
    signers.some(({ name }) => name === undefined || /(^|\.)(kubernetes|k8s)\.io\//.test(name))
  )
    return [];
  const requests = own.filter(
    ({ resource, subresource = 'status', verb }) =>
      resource === 'certificatesigningrequests' && subresource === 'status' && requestVerbs.includes(verb),
  );
  return [...signers, ...requests];
}

function namespacedPermissions(bindings: readonly Binding[], { roles, kinds }: Manifest): Permission[] {
  const isClusterScoped = (permission: Permission): boolean =>
    kinds.some((kind) => !kind.namespaced && sameResource(kind, permission));
  return bindings
    .filter(({ kind }) => kind === 'RoleBinding')
    .flatMap((binding) => {
      const {
        metadata: { namespace },
        roleRef,
      } = binding;
      const role = roles.find(({ metadata }) => metadata.namespace === namespace && metadata.name === roleRef.name);
      const { rules = [] } = roleRef.kind === 'Role' ? (role ?? {}) : boundRules([binding], roles);
      return permissionsOf(rules, kinds).flatMap((each) => (isClusterScoped(each) ? [] : [{ ...each, namespace }]));
    });
}

/** What these bindings' ClusterRoles give. */
function boundRules(
  bindings: readonly Binding[],
  roles: readonly Role[],
): { rules: PolicyRule[]; unknownRoles: string[] } {
  const rules: PolicyRule[] = [];
  const unknownRoles: string[] = [];
  const clusterRoles = roles.filter(({ kind }) => kind === 'ClusterRole');
  const names = new Set(
    bindings.filter(({ roleRef }) => roleRef.kind === 'ClusterRole').map(({ roleRef }) => roleRef.name),
  );
  // The loop also visits the names that it adds, each once.
  for (const name of names) {
    const role = clusterRoles.find(({ metadata }) => metadata.name === name) ?? builtInRoles.get(name);
    if (!role) unknownRoles.push(name);
    // Kubernetes overwrites the rules of an aggregated role.
    else if (!role.aggregationRule || builtInRoles.get(name) === role) rules.push(...(role.rules ?? []));
    for (const selector of role?.aggregationRule?.clusterRoleSelectors ?? [])
      for (const { metadata } of clusterRoles)
        if (matchesLabels(requirementsOf(selector), metadata.labels ?? {})) names.add(metadata.name);
  }
  return { rules, unknownRoles };
}
