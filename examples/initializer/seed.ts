// The objects that the initializer creates in each workspace, under their flat names.
import type * as k8s from '@kubernetes/client-node';
import type { Settings } from './settings.ts';

export interface Manifest extends k8s.KubernetesObject {
  metadata: { name: string; namespace?: string };
  [field: string]: unknown;
}

const rbacGroup = 'rbac.authorization.k8s.io';
const name = 'widget-editor';

/** Every plain cluster has it, but kcp may not have made it yet. */
export const defaultNamespace = (workspace: string): Manifest => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: `${workspace}--default` },
});

/** Binds the Widget API, and lets its controller reach only the ConfigMaps that carry its label. */
export function apiBinding(workspace: string, { home, exportName }: Settings): Manifest {
  const selector = { matchLabels: { 'app.kubernetes.io/managed-by': 'widget-controller' } };
  return {
    apiVersion: 'apis.kcp.io/v1alpha2',
    kind: 'APIBinding',
    metadata: { name: `${workspace}--${exportName}` },
    spec: {
      reference: { export: { path: home, name: exportName } },
      permissionClaims: [{ resource: 'configmaps', verbs: ['*'], state: 'Accepted', selector }],
    },
  };
}

/** An account that may manage Widgets. A Role, because the flat view serves ClusterRoles from home alone. */
export function rbac(workspace: string): Manifest[] {
  const metadata = { namespace: defaultNamespace(workspace).metadata.name, name };
  const rules = [{ apiGroups: ['example.wildgate.dev'], resources: ['widgets'], verbs: ['*'] }];
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion: `${rbacGroup}/v1`, kind: 'Role', metadata, rules },
    {
      apiVersion: `${rbacGroup}/v1`,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: rbacGroup, kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  ];
}
