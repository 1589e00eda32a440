/** The CRDs of LogicalCluster and WorkspaceType, with which controllers initialize and terminate clusters. */
import { logicalClusterName, logicalClusters, workspaceTypes } from '../../../../lib/kube/kcp.ts';
import { conditionColumns, define } from './definition.ts';
import {
  anyObject,
  conditions,
  flag,
  immutable,
  kcpOnly,
  list,
  object,
  rule,
  type Schema,
  text,
  textMap,
  texts,
} from './openapi.ts';

const policyRule = object(
  'A rule, as in a ClusterRole.',
  {
    verbs: texts('The verbs.'),
    apiGroups: texts('The API groups.'),
    resources: texts('The resources.'),
    resourceNames: texts('The names. Empty means all.'),
    nonResourceURLs: texts(kcpOnly),
  },
  { required: ['verbs'] },
);

const defaultBinding = object(
  'An APIExport. All its claims are accepted.',
  { path: text("The id of the export's cluster. Empty means the type's."), export: text("The export's name.") },
  // Format 1 stored any fields here, and an upgrade must not prune them.
  { required: ['export'], 'x-kubernetes-preserve-unknown-fields': true },
);

export const workspaceTypeCrd = define(workspaceTypes, {
  kind: 'WorkspaceType',
  description:
    'Bindings, an initializer or a terminator that clusters may ask for, if they have the verb use on this object.',
  columns: { Initializer: '.spec.initializer', Terminator: '.spec.terminator', ...conditionColumns },
  spec: object('What the type does.', {
    initializer: flag('Whether a controller prepares clusters of this type.'),
    terminator: flag('Whether a controller cleans up after them.'),
    initializerPermissions: list('What the initializer may do in a cluster. Empty means everything.', policyRule),
    terminatorPermissions: list('What the terminator may do in a cluster. Empty means everything.', policyRule),
    additionalWorkspaceLabels: textMap(kcpOnly),
    authenticationConfigurations: list(kcpOnly, anyObject(kcpOnly)),
    defaultAPIBindingLifecycle: text(
      'InitializeOnly, the default, binds new clusters once. Maintain keeps every cluster of this type bound.',
    ),
    defaultAPIBindings: list('The exports that clusters of this type are bound to.', defaultBinding, { maxItems: 64 }),
    defaultChildWorkspaceType: anyObject(kcpOnly),
    extend: anyObject(kcpOnly),
    limitAllowedChildren: anyObject(kcpOnly),
    limitAllowedParents: anyObject(kcpOnly),
  }),
  status: object('What the binder found.', {
    virtualWorkspaces: list(
      "Where the type's controllers connect.",
      object('One endpoint.', { type: text('initializing or terminating.'), url: text('Its URL.') }),
    ),
    conditions,
  }),
});

const typeNames = (description: string): Schema =>
  list(
    description,
    text('A WorkspaceType, as <cluster id>:<name>.', {
      maxLength: 512,
      pattern: '^[a-z0-9][-a-z0-9:]*:[a-z0-9][-a-z0-9.]*$',
    }),
    { maxItems: 64 },
  );

export const logicalClusterCrd = define(logicalClusters, {
  kind: 'LogicalCluster',
  description: "This cluster's lifecycle. Deleting it runs the terminators, and deletes nothing else.",
  columns: { Phase: '.status.phase', Initializers: '.status.initializers', Terminators: '.status.terminators' },
  root: rule(`self.metadata.name == '${logicalClusterName}'`, `a LogicalCluster must be named ${logicalClusterName}`),
  spec: object(
    'Whom the cluster waits for. It cannot change.',
    {
      initializers: typeNames('The types whose initializers must finish before the cluster is Ready.'),
      terminators: typeNames('The types whose terminators must finish before this object goes.'),
      createdBy: anyObject(kcpOnly),
      directlyDeletable: flag(kcpOnly),
      owner: anyObject(kcpOnly),
    },
    { default: {}, ...immutable('the spec is read only once; delete the LogicalCluster and create it again') },
  ),
  status: object('How far the cluster has come.', {
    phase: text('Initializing, Ready or Terminating.'),
    URL: text('The cluster, through the gateway.'),
    initializers: texts('Those that have not finished. Each removes its own name.'),
    terminators: texts('Those that have not finished. Each removes its own name.'),
    conditions,
  }),
});
