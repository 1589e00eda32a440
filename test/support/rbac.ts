import type { Workspace } from './workspace.ts';

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export interface Subject {
  kind: 'User' | 'Group' | 'ServiceAccount';
  name: string;
  namespace?: string;
}

/** The group in which every member of a fleet acts in home. */
export const FLEET_MEMBERS: Subject = { kind: 'Group', name: 'wildgate:workspaces' };

const RBAC = 'rbac.authorization.k8s.io';

/** Gives a subject rights throughout a workspace, by a ClusterRole and a ClusterRoleBinding that are both called `name`. */
export async function allow({ client }: Workspace, name: string, subject: Subject, rules: Rule[]): Promise<void> {
  const header = { apiVersion: `${RBAC}/v1`, metadata: { name } };
  await client.apply(`/apis/${RBAC}/v1/clusterroles/${name}`, { ...header, kind: 'ClusterRole', rules });
  await client.apply(`/apis/${RBAC}/v1/clusterrolebindings/${name}`, {
    ...header,
    kind: 'ClusterRoleBinding',
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
    subjects: [subject],
  });
}
