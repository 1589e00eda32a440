/** The RBAC that is printed: for the operator in home, for the gateway in home and in tenants, and for binding. */
import {
  exportLabel,
  forMembersLabel,
  homeOnlyVerb,
  subjectsAnnotation,
  webhookLease,
} from '../../lib/kube/published.ts';
import { isAmong, isEvent, isLease, isReview, sameResource } from '../../lib/kube/resource.ts';
import { defaultPlacement } from '../../views/flat/placement.ts';
import { type Account, isSubject, rbacGroup } from './accounts.ts';
import { type Claims, contentVerbs } from './claims.ts';
import { kubernetesKinds } from './kinds.ts';
import { describeObject, type Manifest } from './manifest.ts';
import {
  groupBy,
  isRead,
  isRequest,
  type Permission,
  permissionsOf,
  requestVerbs,
  rulesOf,
  verbsOf,
} from './permissions.ts';
import type { Placing } from './placing.ts';
import { contentHash } from './print.ts';
import { inWords, type Note, type PublishSettings, sortedSet, type Subject } from './settings.ts';
import type { ManifestObject, PolicyRule } from './shapes.ts';

const apiVersion = `${rbacGroup}/v1`;
const read = ['get', 'list', 'watch'];

export const rule = (group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule => ({
  apiGroups: [group],
  resources,
  resourceNames,
  verbs,
});
export const nameFor = ({ name }: PublishSettings, ...parts: string[]): string =>
  ['wildgate:export', name, ...parts].join(':');

function binding(
  metadata: ManifestObject['metadata'],
  kind: string,
  role: string,
  subjects: readonly Subject[],
): ManifestObject {
  const roleRef = { apiGroup: rbacGroup, kind, name: role };
  return { apiVersion, kind: metadata.namespace ? 'RoleBinding' : 'ClusterRoleBinding', metadata, roleRef, subjects };
}

/** A role and its binding, both of one name, so that an upgrade replaces the rules and leaves no older ones bound. */
export function boundRole(
  name: string,
  namespace: string | undefined,
  rules: readonly PolicyRule[],
  subjects: readonly Subject[],
): ManifestObject[] {
  const [kind, metadata] = [namespace ? 'Role' : 'ClusterRole', { name, namespace }];
  const distinct = [...new Map(rules.map((each) => [contentHash(each), each])).values()];
  return [{ apiVersion, kind, metadata, rules: distinct }, binding(metadata, kind, name, subjects)];
}

/** kcp lets nobody into a workspace without this. */
export const workspaceAccess = ({ backend }: PublishSettings): PolicyRule[] =>
  backend === 'kcp' ? [{ nonResourceURLs: ['/'], verbs: ['access'] }] : [];

export const exportContent = ({ name }: PublishSettings, verbs: string[]): PolicyRule =>
  rule('apis.kcp.io', ['apiexports/content'], verbs, [name]);

/** In home, an account keeps its cluster-wide rules only within its own namespace, and on the kinds that stay in home. */
export function accountRbac(
  account: Account,
  manifest: Manifest,
  placing: Placing,
  claims: Claims,
  settings: PublishSettings,
): ManifestObject[] {
  const { namespace, clusterRules, inHome } = account;
  const name = nameFor(settings, namespace, account.name);
  const permissions = permissionsOf(clusterRules, manifest.kinds);
  const verbs = [homeOnlyVerb, ...contentVerbs(account, manifest, placing, claims)];
  // Beside copies, this account's Jobs set up home, as by writing a CA into its webhook configurations.
  const isOfHome = (permission: Permission): boolean =>
    placing.staysInHome(permission) ||
    (manifest.mode === 'each' &&
      kubernetesKinds.some((kind) => sameResource(kind, permission) && defaultPlacement(kind) === 'home'));
  const clusterWide = [
    ...(account.isWired ? [exportContent(settings, verbs)] : []),
    ...workspaceAccess(settings),
    ...rulesOf(permissions.filter(isOfHome)),
    ...clusterRules.filter(({ nonResourceURLs }) => nonResourceURLs?.length),
  ];
  // Events about cluster-scoped objects are recorded in `default`.
  const events = rulesOf(
    permissions.filter((each) => isEvent(each) && !each.subresource && ['create', 'patch'].includes(each.verb)),
  );
  return [
    ...boundRole(name, undefined, clusterWide, [inHome]),
    ...boundRole(
      name,
      namespace,
      clusterRules.filter(({ resources }) => resources?.length),
      [inHome],
    ),
    ...(namespace !== 'default' && events.length > 0 ? boundRole(name, 'default', events, [inHome]) : []),
    ...account.unknownRoles.map((role) =>
      binding({ name: `${name}:${role}`, namespace }, 'ClusterRole', role, [inHome]),
    ),
  ];
}

/**
 * All copies run as one account, and a tenant can steer its own copy. So in home that account keeps only what the
 * gateway does there for a copy: its Leases, its Events, reviews, and reading its configuration.
 */
export function copyRbac(
  account: Account,
  manifest: Manifest,
  placing: Placing,
  claims: Claims,
  settings: PublishSettings,
): ManifestObject[] {
  const { namespace, clusterRules, namespaced, inHome } = account;
  const name = nameFor(settings, namespace, account.name);
  const permissions = [...permissionsOf(clusterRules, manifest.kinds), ...namespaced];
  const own = permissions.filter((each) => !each.subresource && (each.namespace ?? namespace) === namespace);
  const reviews = permissions.filter((each) => isReview(each) && each.verb === 'create' && !each.namespace);
  const leases = permissions.filter(isLease);
  const events = permissions.filter(isEvent);
  const shared = settings.shareSecrets ? ['configmaps', 'secrets'] : ['configmaps'];
  const configuration = own.filter((each) => each.group === '' && shared.includes(each.resource) && isRead(each));
  const used = [...reviews, ...leases, ...events, ...configuration].filter(isRequest).map(({ verb }) => verb);
  const verbs = sortedSet(['get', ...used, ...contentVerbs(account, manifest, placing, claims)]);
  const inNamespace = [
    // Leases and Events have other names in home, so no rule there can name them.
    ...(leases.length > 0 ? [rule('coordination.k8s.io', ['leases'], verbsOf(leases.filter(isRequest)))] : []),
    ...(events.length > 0 ? ['', 'events.k8s.io'] : []).map((group) =>
      rule(group, ['events'], ['create', 'patch', 'update']),
    ),
    ...rulesOf(configuration),
  ];
  return [
    ...boundRole(
      name,
      undefined,
      [exportContent(settings, verbs), ...workspaceAccess(settings), ...rulesOf(reviews)],
      [inHome],
    ),
    ...boundRole(name, namespace, inNamespace, [inHome]),
  ];
}

/** The manifest's own roles and bindings. No service account keeps a ClusterRoleBinding, which would open all of home. */
export function manifestRbac(
  { roles, bindings, mode }: Manifest,
  accounts: readonly Account[],
  note: Note,
): ManifestObject[] {
  const unbound: string[] = [];
  const kept = bindings.flatMap((each) => {
    const subjects = (each.subjects ?? []).flatMap((subject) => {
      const own = accounts.filter((account) => isSubject(subject, account));
      const keeping = own.filter(({ isInstaller }) => mode === 'flat' || isInstaller);
      if (each.kind === 'RoleBinding') return own.length > 0 ? keeping.map(({ inHome }) => inHome) : [subject];
      if (subject.kind !== 'ServiceAccount' && !subject.name.startsWith('system:serviceaccount')) return [subject];
      if (own.length === 0) unbound.push(`${subject.name} in ${describeObject(each)}`);
      return [];
    });
    return subjects.length > 0 ? [{ ...each, subjects }] : [];
  });
  if (unbound.length > 0)
    note(
      `Not bound and not claimed for, because no workload of the input runs as them: ${inWords(unbound)}. Add the workload, or bind them in home yourself.`,
    );
  // Kubernetes fills in an aggregated role's rules, and applying them again would be a conflict.
  return [...roles.map((role) => (role.aggregationRule ? { ...role, rules: undefined } : role)), ...kept];
}

export function bindRbac(settings: PublishSettings, note: Note): ManifestObject[] {
  const everyCluster =
    settings.backend === 'fleet' ? [{ kind: 'Group', apiGroup: rbacGroup, name: 'wildgate:workspaces' }] : [];
  const subjects = settings.mayBind.length > 0 ? settings.mayBind : everyCluster;
  if (subjects.length === 0) note("Only home's administrators may bind. Name others with --allow-bind.");
  return boundRole(
    nameFor(settings, 'bind'),
    undefined,
    [rule('apis.kcp.io', ['apiexports'], ['bind'], [settings.name])],
    subjects,
  );
}

const reviewTokens = rule('authentication.k8s.io', ['tokenreviews'], ['create']);
const reachServices = [
  rule('', ['services'], ['get']),
  rule('discovery.k8s.io', ['endpointslices'], ['list']),
  rule('', ['pods/portforward'], ['create', 'get']),
];

/** What the gateway needs in the cluster that runs the Pods, if that is not home. The name differs in case it is a home too. */
export function podClusterRbac(webhookNamespaces: readonly string[], settings: PublishSettings): ManifestObject[] {
  const [name, subjects] = [nameFor(settings, 'pods'), [settings.gateway.account]];
  return [
    ...boundRole(name, undefined, [reviewTokens], subjects),
    ...webhookNamespaces.flatMap((namespace) => boundRole(name, namespace, reachServices, subjects)),
  ];
}

/** What the gateway needs in home for this export. `webhookNamespaces` hold the Services that its relay calls. */
export function gatewayRbac(
  accounts: readonly Account[],
  webhookNamespaces: readonly string[],
  settings: PublishSettings,
): ManifestObject[] {
  const [name, subjects] = [nameFor(settings, 'gateway'), [settings.gateway.account]];
  const admission = 'admissionregistration.k8s.io';
  const configurations = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
  const users = settings.homeRunsPods ? [] : accounts.map(({ inHome }) => inHome.name);
  const clusterWide = [
    reviewTokens,
    rule('authorization.k8s.io', ['subjectaccessreviews'], ['create']),
    rule(admission, [...configurations, 'validatingadmissionpolicies', 'validatingadmissionpolicybindings'], read),
    ...(users.length > 0 ? [rule('', ['users'], ['impersonate'], users)] : []),
    ...workspaceAccess(settings),
    ...(settings.backend === 'kcp'
      ? [
          exportContent(settings, requestVerbs),
          rule(admission, configurations, ['create', 'update', 'delete']),
          rule('coordination.k8s.io', ['leases'], ['create']),
          rule('coordination.k8s.io', ['leases'], ['get', 'update'], [webhookLease.name]),
        ]
      : []),
  ];
  const namespaced = [
    ...groupBy(accounts, ({ namespace }) => namespace).map((same) => ({
      namespace: same[0].namespace,
      rules: [
        rule(
          '',
          ['serviceaccounts'],
          ['impersonate'],
          same.map((account) => account.name),
        ),
      ],
    })),
    ...webhookNamespaces.map((namespace) => ({ namespace, rules: reachServices })),
  ];
  return [
    ...boundRole(name, undefined, clusterWide, subjects),
    ...groupBy(settings.homeRunsPods ? namespaced : [], ({ namespace }) => namespace).flatMap((same) =>
      boundRole(
        name,
        same[0].namespace,
        same.flatMap(({ rules }) => rules),
        subjects,
      ),
    ),
  ];
}

/** What the gateway needs in each tenant of a fleet. Nothing binds it in home: `wildgate bind` copies it and binds it. */
export function memberRole(
  { inMembers, onExported }: Claims,
  { exported }: Placing,
  settings: PublishSettings,
): ManifestObject {
  const ownKinds = exported.flatMap(({ group, resource }): Permission[] => [
    ...requestVerbs.map((verb) => ({ group, resource, verb })),
    ...['get', 'patch', 'update'].map((verb) => ({ group, resource, subresource: 'status', verb })),
    { group, resource, subresource: 'finalizers', verb: 'update' },
  ]);
  // The gateway starts a watch with a list, and picks the names of a claim from that itself. Under a claim's selector
  // it reads an object before it changes it, or uses one of its subresources.
  const implied = inMembers.flatMap(({ subresource, ...permission }): Permission[] => {
    const { verb } = permission;
    if (verb === 'list' || verb === 'watch')
      return [verb, 'list'].map((each) => ({ ...permission, verb: each, name: undefined }));
    const readsFirst = subresource ? subresource !== 'finalizers' : ['update', 'patch', 'delete'].includes(verb);
    return readsFirst && !isAmong(exported, permission) ? [{ ...permission, verb: 'get' }] : [];
  });
  const metadata = {
    name: nameFor(settings),
    labels: { [exportLabel]: settings.name, [forMembersLabel]: 'true' },
    annotations: { [subjectsAnnotation]: JSON.stringify([settings.gateway.account]) },
  };
  // An operator may pass on any of its rights in a Role, which the gateway can only write if it holds them too.
  const rules = rulesOf([...ownKinds, ...onExported, ...inMembers, ...implied]);
  return { apiVersion, kind: 'ClusterRole', metadata, rules };
}
