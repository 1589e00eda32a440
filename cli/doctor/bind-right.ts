/**
 * Explains why a tenant on kcp cannot bind an export. kcp refuses its APIBinding with the same 403 for a missing `bind`
 * right, a wrong path and a wrong name, and keeps no trace of the attempt.
 */
import { clusterAnnotation } from '../../lib/kube/item.ts';
import { apiBindings, apiExports, logicalClusterName, logicalClusters } from '../../lib/kube/kcp.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { apiVersionOf, pathOf } from '../../lib/kube/resource.ts';
import type { User } from '../../lib/kube/user.ts';
import { rulesForRequest } from '../../workspaces/grants/grant.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import type { DoctorClient } from './client.ts';
import { filterAsync } from './filter-async.ts';
import { displayName, type DoctorRun } from './run.ts';
import { formatList, shellQuote } from './wording.ts';

export interface BindTarget {
  name: string;
  home: Workspace;
}

interface Subject {
  kind: string;
  name: string;
  namespace?: string;
}

interface CreatedCluster extends KubeObject {
  spec?: { createdBy?: { username?: string; groups?: string[] } };
}

interface ClusterRoleBinding {
  roleRef: { name: string };
  subjects?: Subject[];
}

interface ClusterRole {
  metadata: { name: string };
  rules?: { verbs?: string[]; apiGroups?: string[]; resources?: string[]; resourceNames?: string[] }[] | null;
}

const rbac = { group: 'rbac.authorization.k8s.io', version: 'v1' };
const clusterRoles = { ...rbac, resource: 'clusterroles' };
const clusterRoleBindings = { ...rbac, resource: 'clusterrolebindings' };
const authenticated = 'system:authenticated';
/** Each one costs two access reviews. */
const maxUsersPerWorkspace = 20;

const bindRight = (name: string) => ({ verb: 'bind', group: apiExports.group, resource: apiExports.resource, name });

/** Checks the user that `--as` names. */
export async function checkGivenUser(run: DoctorRun, target: BindTarget, user: User): Promise<void> {
  const home = run.clientFor(target.home);
  await home.check('who may bind', async () => {
    if (await mayBind(run, target, user))
      home.note(`User ${user.name} may bind APIExport ${target.name}. ${mistyped(target)}`);
    else await reportDenied(run, target, home, [user]);
  });
}

/** Checks those who manage the bindings of a workspace that is not bound. Returns whether one lacks the right. */
export async function checkTenant(
  run: DoctorRun,
  target: BindTarget,
  tenant: DoctorClient,
): Promise<boolean | undefined> {
  return tenant.check('who may bind', async () => {
    const denied = await deniedUsers(run, target, run.user ? [run.user] : await managersOf(tenant));
    if (denied.length > 0) await reportDenied(run, target, tenant, denied);
    return denied.length > 0;
  });
}

/**
 * Checks the workspaces that are not bound, if no role grants `bind` at all. Once a provider has chosen who may bind,
 * the others are taken to be left out on purpose.
 */
export async function checkAnyoneMayBind(
  run: DoctorRun,
  target: BindTarget,
  unbound: () => Promise<Workspace[]>,
): Promise<void> {
  const home = run.clientFor(target.home);
  const granted = await home.check('who may bind', () => grantedSubjects(home, target.name));
  if (granted?.length !== 0) return;
  await Promise.all((await unbound()).map((tenant) => checkTenant(run, target, run.clientFor(tenant))));
}

/** What to look for when the right is not the cause. */
export const mistyped = ({ home, name }: BindTarget): string =>
  `If kcp says "no permission to bind", the binding's spec.reference.export is mistyped: it must have the path ${displayName(home)} and the name ${name}.`;

const deniedUsers = (run: DoctorRun, target: BindTarget, users: readonly User[]): Promise<User[]> =>
  filterAsync(users, async (user) => !(await mayBind(run, target, user)));

/**
 * An access review alone would wrongly refuse a tenant: it also asks for access to the export's workspace, which kcp
 * does not require for a binding. So that workspace's roles are read too.
 */
async function mayBind(run: DoctorRun, { home, name }: BindTarget, user: User): Promise<boolean> {
  const client = run.clientFor(home);
  const names = ({ kind, name: subject }: Subject): boolean =>
    kind === 'Group' ? user.groups.includes(subject) : kind === 'User' && subject === user.name;
  const subjects = [...(await grantedSubjects(client, name)), ...(await subjectsOf(client, ['cluster-admin']))];
  return subjects.some(names) || client.isUserAllowed(user, bindRight(name));
}

/** Those to whom a ClusterRole of the export's workspace gives the right. */
async function grantedSubjects(home: DoctorClient, name: string): Promise<Subject[]> {
  const granting = (await home.list<ClusterRole>(clusterRoles)).filter(({ rules }) => {
    const grant = (rules ?? []).map(({ verbs = [], apiGroups: groups = [], resources = [], resourceNames }) => ({
      verbs,
      groups,
      resources,
      names: resourceNames?.length ? resourceNames : undefined,
    }));
    return rulesForRequest(grant, bindRight(name)).length > 0;
  });
  return subjectsOf(
    home,
    granting.map(({ metadata }) => metadata.name),
  );
}

async function subjectsOf(client: DoctorClient, roles?: readonly string[]): Promise<Subject[]> {
  const bindings = await client.list<ClusterRoleBinding>(clusterRoleBindings);
  return bindings.flatMap(({ roleRef, subjects = [] }) => (!roles || roles.includes(roleRef.name) ? subjects : []));
}

/** Those who may create APIBindings in a workspace, as other workspaces know them. */
async function managersOf(tenant: DoctorClient): Promise<User[]> {
  const cluster = await tenant.get<CreatedCluster>(pathOf({ ...logicalClusters, name: logicalClusterName }));
  const [id, creator] = [cluster?.metadata.annotations?.[clusterAnnotation], cluster?.spec?.createdBy];
  const candidates = new Map<string, { inside: User; outside: User }>();
  for (const { kind, name, namespace } of await subjectsOf(tenant)) {
    if (name.startsWith('system:')) continue;
    // Of all users, only the creator's groups are known.
    const known = kind === 'Group' ? [name] : name === creator?.username ? (creator.groups ?? []) : [];
    const user = { name: kind === 'Group' ? '' : name, groups: [...new Set([...known, authenticated])] };
    const account = {
      inside: { ...user, name: `system:serviceaccount:${namespace}:${name}` },
      outside: {
        name: `system:kcp:serviceaccount:${id}:${namespace}:${name}`,
        groups: [authenticated, `system:cluster:${id}`],
      },
    };
    const candidate = kind === 'ServiceAccount' ? account : { inside: user, outside: user };
    candidates.set(describe(candidate.outside), candidate);
  }
  const create = { verb: 'create', group: apiBindings.group, resource: apiBindings.resource, name: '' };
  const some = [...candidates.values()].slice(0, maxUsersPerWorkspace);
  return (await filterAsync(some, ({ inside }) => tenant.isUserAllowed(inside, create))).map(({ outside }) => outside);
}

/** A user without a name stands for any member of its first group. */
const subjectOf = ({ name, groups: [group = ''] }: User): Subject =>
  name ? { kind: 'User', name } : { kind: 'Group', name: group };
const describeSubject = ({ kind, name }: Subject): string => `${kind.toLowerCase()} ${name}`;
const describe = (user: User): string => describeSubject(subjectOf(user));

async function reportDenied(
  run: DoctorRun,
  { home, name }: BindTarget,
  where: DoctorClient,
  denied: readonly User[],
): Promise<void> {
  const granted = [...new Set((await grantedSubjects(run.clientFor(home), name)).map(describeSubject))];
  const manifest = JSON.stringify(grantOf(name, denied.map(subjectOf)));
  where.report({
    code: 'binding-denied',
    object: `APIExport ${name}`,
    cause:
      `The path ${displayName(home)} and the name ${name} are right, but ${formatList(denied.map(describe))} may not bind it, ` +
      `so kcp refuses the APIBinding with 403. ${granted.length > 0 ? `Roles give that right to ${formatList(granted)}.` : 'No role gives that right to anyone.'}`,
    fix: `Grant the verb bind on this export. To check a user with its groups, pass --as and --as-group. Run in ${displayName(home)}:`,
    snippet: `echo ${shellQuote(manifest)} | kubectl create -f -`,
  });
}

/** `kubectl create clusterrole` refuses this verb. The objects are named after a subject, so each tenant gets its own. */
function grantOf(exportName: string, subjects: readonly Subject[]): object {
  const { verb, group, resource } = bindRight(exportName);
  const name = `bind-${exportName}-${subjects.map((subject) => subject.name.replaceAll(/[^\w.@:-]/g, '-'))[0]}`;
  const header = { apiVersion: apiVersionOf(rbac), metadata: { name } };
  const rules = [{ apiGroups: [group], resources: [resource], resourceNames: [exportName], verbs: [verb] }];
  const items = [
    { kind: 'ClusterRole', ...header, rules },
    { kind: 'ClusterRoleBinding', ...header, roleRef: { apiGroup: rbac.group, kind: 'ClusterRole', name }, subjects },
  ];
  return { apiVersion: 'v1', kind: 'List', items };
}
