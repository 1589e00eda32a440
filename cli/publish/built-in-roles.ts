/** The ClusterRoles that every cluster has, for manifests that bind them. Each lists no more than Kubernetes gives it. */
import type { PolicyRule, Role } from './shapes.ts';

const read = ['get', 'list', 'watch'];
const write = [...read, 'create', 'update', 'patch', 'delete', 'deletecollection'];

const rule = (verbs: string[], group: string, resources: string): PolicyRule => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs,
});

const applications = (verbs: string[]): PolicyRule[] => [
  rule(verbs, '', 'configmaps persistentvolumeclaims pods replicationcontrollers serviceaccounts services'),
  rule(
    verbs,
    'apps',
    'daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale',
  ),
  rule(verbs, 'autoscaling', 'horizontalpodautoscalers'),
  rule(verbs, 'batch', 'cronjobs jobs'),
  rule(verbs, 'networking.k8s.io', 'ingresses networkpolicies'),
  rule(verbs, 'policy', 'poddisruptionbudgets'),
];

const view = [
  ...applications(read),
  rule(read, '', 'endpoints events limitranges namespaces pods/log resourcequotas'),
  rule(read, 'apps', 'controllerrevisions'),
  rule(read, 'discovery.k8s.io', 'endpointslices'),
];
const edit = [
  ...view,
  ...applications(write),
  rule(write, '', 'events secrets'),
  rule(write, 'coordination.k8s.io', 'leases'),
];
const admin = [...edit, rule(write, 'rbac.authorization.k8s.io', 'rolebindings roles')];

const aggregating = (...roles: string[]): Role['aggregationRule'] => ({
  clusterRoleSelectors: roles.map((role) => ({
    matchLabels: { [`rbac.authorization.k8s.io/aggregate-to-${role}`]: 'true' },
  })),
});

export const builtInRoles = new Map<string, Pick<Role, 'rules' | 'aggregationRule'>>([
  ['cluster-admin', { rules: [rule(['*'], '*', '*')] }],
  ['admin', { rules: admin, aggregationRule: aggregating('admin', 'edit', 'view') }],
  ['edit', { rules: edit, aggregationRule: aggregating('edit', 'view') }],
  ['view', { rules: view, aggregationRule: aggregating('view') }],
  [
    'system:auth-delegator',
    {
      rules: [
        rule(['create'], 'authentication.k8s.io', 'tokenreviews'),
        rule(['create'], 'authorization.k8s.io', 'subjectaccessreviews'),
      ],
    },
  ],
]);
