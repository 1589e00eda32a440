/** The rights that the gateway's account needs in each tenant of a fleet, which `wildgate publish` describes in home. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { SettingsError } from '../../config/settings-error.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { exportLabel, forMembersLabel, subjectsAnnotation } from '../../lib/kube/published.ts';
import type { BindClient } from './client.ts';

const group = 'rbac.authorization.k8s.io';
const roles = { group, version: 'v1', resource: 'clusterroles' };
const roleBindings = { ...roles, resource: 'clusterrolebindings' };
/** On the copies: the workspace of their export, since two workspaces may have exports of one name. */
const providerAnnotation = 'wildgate.dev/provider';

const subjectsShape = z
  .array(
    z.object({
      kind: z.enum(['ServiceAccount', 'User', 'Group']),
      name: z.string().min(1),
      namespace: z.string().optional(),
    }),
  )
  .min(1);

export interface PolicyRule {
  verbs: string[];
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
  nonResourceURLs?: string[];
}

type Subject = z.infer<typeof subjectsShape>[number];
type RbacObject = KubeObject & { rules?: PolicyRule[] | null; subjects?: (Subject & { apiGroup?: string })[] };

export interface MemberRbac {
  /** The export's workspace, and its name. */
  provider: string;
  exportName: string;
  rules: PolicyRule[];
  subjects: Subject[];
}

export const roleName = (exportName: string): string => `wildgate:export:${exportName}`;

const isMarked = ({ metadata: { labels } }: KubeObject, exportName: string): boolean =>
  labels?.[forMembersLabel] === 'true' && labels[exportLabel] === exportName;

const isCopy = (object: KubeObject, { provider, exportName }: Pick<MemberRbac, 'provider' | 'exportName'>): boolean =>
  isMarked(object, exportName) && object.metadata.annotations?.[providerAnnotation] === provider;

/** Undefined for an export that was not made by `wildgate publish`. */
export async function readMemberRbac(home: BindClient, exportName: string): Promise<MemberRbac | undefined> {
  const name = roleName(exportName);
  const role = await home.find<RbacObject>({ ...roles, name });
  if (!role || !isMarked(role, exportName)) return undefined;
  try {
    const subjects = subjectsShape.parse(JSON.parse(role.metadata.annotations?.[subjectsAnnotation] ?? ''));
    return { provider: home.workspace.id, exportName, rules: role.rules ?? [], subjects };
  } catch {
    throw new SettingsError(
      `The annotation ${subjectsAnnotation} of ClusterRole ${name} in ${home.name} must be a JSON list of RBAC subjects. Publish the export again.`,
    );
  }
}

/** The role or its binding, in a tenant. */
export interface RbacCopy {
  resource: typeof roles;
  object: KubeObject;
}

/** Creates or updates the role and its binding, and says whether that changed anything. Adds what it creates to `created`. */
export async function ensureMemberRbac(tenant: BindClient, rbac: MemberRbac, created: RbacCopy[]): Promise<boolean> {
  const name = roleName(rbac.exportName);
  const metadata = {
    name,
    labels: { [exportLabel]: rbac.exportName, [forMembersLabel]: 'true' },
    annotations: { [providerAnnotation]: rbac.provider },
  };
  const subjects = rbac.subjects.map((subject) =>
    subject.kind === 'ServiceAccount' ? subject : { kind: subject.kind, name: subject.name, apiGroup: group },
  );
  const role = { resource: roles, kind: 'ClusterRole', fields: { rules: rbac.rules } };
  const roleRef = { apiGroup: group, kind: 'ClusterRole', name };
  const binding = { resource: roleBindings, kind: 'ClusterRoleBinding', fields: { roleRef, subjects } };

  let isChanged = false;
  // Home has the role already: it is the one that is copied.
  for (const { resource, kind, fields } of tenant.workspace.id === rbac.provider ? [binding] : [role, binding]) {
    const current = await tenant.find<RbacObject>({ ...resource, name });
    if (current && !isCopy(current, rbac))
      throw new Error(`It has a ${kind} ${name} that was not made for this export. Delete or rename that.`);
    if (current && isDeepStrictEqual(current, { ...current, ...fields })) continue;
    isChanged = true;
    if (current) await tenant.write('PUT', { ...resource, name }, { ...current, ...fields });
    else {
      const object = await tenant.write<KubeObject>('POST', resource, {
        apiVersion: `${group}/v1`,
        kind,
        metadata,
        ...fields,
      });
      created.push({ resource, object });
    }
  }
  return isChanged;
}

/** What `ensureMemberRbac` has made in the tenant. */
export async function findMemberRbac(tenant: BindClient, provider: string, exportName: string): Promise<RbacCopy[]> {
  const found: RbacCopy[] = [];
  for (const resource of [roles, roleBindings]) {
    const object = await tenant.find<KubeObject>({ ...resource, name: roleName(exportName) });
    if (object && isCopy(object, { provider, exportName })) found.push({ resource, object });
  }
  return found;
}

export async function deleteRbac(tenant: BindClient, copies: readonly RbacCopy[]): Promise<void> {
  for (const { resource, object } of copies.toReversed()) await tenant.delete(resource, object);
}
