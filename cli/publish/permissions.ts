/** RBAC rules as single permissions, which can be sorted and compared, and back again. */
import { SettingsError } from '../../config/settings-error.ts';
import type { ExpectedKind } from '../../lib/kube/published.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { wellKnownKinds } from './kinds.ts';
import { inWords, sortedSet } from './settings.ts';
import type { PolicyRule } from './shapes.ts';

/** One verb on one resource or subresource, for all objects or for the one with `name`. */
export interface Permission extends GroupResource {
  subresource?: string;
  verb: string;
  name?: string;
  /** Set if a RoleBinding gives it, and so only there. */
  namespace?: string;
}

/** The verbs of requests. Others, such as `approve` and `escalate`, are only ever asked about by admission. */
export const requestVerbs = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];

/** Whether a request can need it. RBAC also names `finalizers` and other verbs, for admission to ask about. */
export const isRequest = ({ verb, subresource }: Permission): boolean =>
  requestVerbs.includes(verb) && subresource !== 'finalizers';

export const isRead = ({ verb }: Permission): boolean => ['get', 'list', 'watch'].includes(verb);

const maxPermissions = 100_000;
const scalable = new Set(['deployments.apps', 'replicasets.apps', 'replicationcontrollers', 'statefulsets.apps']);

export const withSubresource = ({ resource, subresource }: Pick<Permission, 'resource' | 'subresource'>): string =>
  subresource ? `${resource}/${subresource}` : resource;

/** `deployments.apps/scale` */
export const targetOf = (permission: Permission): string =>
  withSubresource({ ...permission, resource: resourceName(permission) });

/** Without `bind` and `escalate`, the gateway could write only Roles whose rules it holds itself. */
const allVerbsOn = (target: Omit<Permission, 'verb'>): string[] =>
  !target.subresource && resourceName(target) === 'roles.rbac.authorization.k8s.io'
    ? [...requestVerbs, 'bind', 'escalate']
    : requestVerbs;

/** Wildcards become the verbs that a resource has, and those of `kinds` that they match. */
export function permissionsOf(rules: readonly PolicyRule[], kinds: readonly ExpectedKind[]): Permission[] {
  const permissions: Permission[] = [];
  for (const { apiGroups = [], resources = [], resourceNames = [], verbs } of rules)
    for (const group of apiGroups)
      for (const target of resources.flatMap((resource) => matching(group, resource, kinds)))
        for (const verb of verbs.flatMap((each) => (each === '*' ? allVerbsOn(target) : [each])))
          for (const name of resourceNames.length > 0 ? resourceNames : [undefined])
            if (permissions.push({ ...target, verb, name }) > maxPermissions)
              throw new SettingsError(
                `The roles give more than ${maxPermissions} combinations of resource, verb and name.`,
              );
  return permissions;
}

function matching(group: string, path: string, kinds: readonly ExpectedKind[]): Omit<Permission, 'verb'>[] {
  const [resource = '', subresource] = path.split(/\/(.*)/);
  if (group !== '*' && resource !== '*') return [{ group, resource, subresource }];
  return kinds
    .filter((kind) => (group === '*' ? resource !== '*' || !wellKnownKinds.includes(kind) : kind.group === group))
    .filter((kind) =>
      resource === '*' ? subresource !== 'scale' || scalable.has(resourceName(kind)) : kind.resource === resource,
    )
    .flatMap((kind) =>
      (path === '*' ? [undefined, 'status'] : [subresource]).map((each) => ({
        group: kind.group,
        resource: kind.resource,
        subresource: each,
      })),
    );
}

/** The groups come in the order of their keys. */
export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, group]) => group);
}

export const verbsOf = (permissions: readonly Permission[]): string[] => sortedSet(permissions.map(({ verb }) => verb));

/** Few rules that give exactly these permissions. */
export function rulesOf(permissions: readonly Permission[]): PolicyRule[] {
  const single = groupBy(
    permissions,
    (each) => `${targetOf(each)} ${each.name === undefined ? '' : `=${each.name}`}`,
  ).map((same) => ({ ...same[0], verbs: verbsOf(same) }));
  const named = groupBy(single, (each) => `${targetOf(each)} ${each.verbs.join()} ${each.name === undefined}`).map(
    (same) => ({
      ...same[0],
      names: same[0].name === undefined ? undefined : same.flatMap(({ name }) => name ?? []),
    }),
  );
  return groupBy(named, ({ group, verbs, names }) => JSON.stringify([group, verbs, names])).map((same) => ({
    apiGroups: [same[0].group],
    resources: same.map(withSubresource),
    resourceNames: same[0].names,
    verbs: same[0].verbs,
  }));
}

/** `pods and services (get, list); secrets named tls (update)` */
export function describePermissions(permissions: readonly Permission[]): string {
  const parts = rulesOf(permissions).map(({ apiGroups: [group] = [], resources = [], resourceNames, verbs }) => {
    const names = resources.map((path) =>
      path.replace(/^[^/]*/, (resource) => resourceName({ group: group ?? '', resource })),
    );
    const actions = requestVerbs.every((verb) => verbs.includes(verb)) ? 'all verbs' : verbs.join(', ');
    return `${names.join(', ')}${resourceNames ? ` named ${inWords(resourceNames)}` : ''} (${actions})`;
  });
  return parts.join('; ');
}
