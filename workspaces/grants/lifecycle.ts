/** The grants of initializers and terminators. */
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import { invalid } from '../../lib/kube/errors.ts';
import { logicalClusters } from '../../lib/kube/kcp.ts';
import type { LogicalCluster, WorkspaceType } from '../../lib/kube/kcp-shapes.ts';
import { noExpectedKinds } from '../discovery/expected-kinds.ts';
import type { Baseline } from '../membership.ts';
import { type Grant, readVerbs, type Rule } from './grant.ts';

export type Lifecycle = 'initializing' | 'terminating';

export const lifecycles = {
  initializing: {
    verb: 'initialize',
    flag: 'initializer',
    list: 'initializers',
    permissions: 'initializerPermissions',
  },
  terminating: { verb: 'terminate', flag: 'terminator', list: 'terminators', permissions: 'terminatorPermissions' },
} as const;

/** Whether the workspace is waiting for `name`, which is `<workspace>:<type>`. */
export function isWaitingFor(lifecycle: Lifecycle, name: string, { metadata, status }: LogicalCluster): boolean {
  const inPhase =
    lifecycle === 'terminating'
      ? Boolean(metadata.deletionTimestamp)
      : status?.phase === 'Initializing' && !metadata.deletionTimestamp;
  return inPhase && (status?.[lifecycles[lifecycle].list]?.includes(name) ?? false);
}

/** The workspace's content, as far as the type's permissions go, and its LogicalCluster. */
export function lifecycleGrant(
  { type: lifecycle, workspace }: { type: Lifecycle; workspace: string },
  type: WorkspaceType,
): Grant {
  const validate = onlyRemoving(lifecycle, `${workspace}:${type.metadata.name}`);
  const permissions = type.spec?.[lifecycles[lifecycle].permissions] ?? [];
  const content = permissions.length > 0 ? permissions : [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'] }];
  const groups = [logicalClusters.group];
  return [
    { verbs: readVerbs, groups, resources: ['logicalclusters', 'logicalclusters/status'] },
    { verbs: ['update', 'patch'], groups, resources: ['logicalclusters/status'], validate },
    ...content.map(({ verbs = [], apiGroups = [], resources = [], resourceNames }): Rule => {
      return {
        verbs,
        groups: apiGroups,
        resources,
        names: resourceNames?.length ? resourceNames : undefined,
        except: logicalClusters,
      };
    }),
  ];
}

/** Lets a status write remove `name` from its list and report conditions, and nothing else. kcp alone would let it set the phase. */
function onlyRemoving(lifecycle: Lifecycle, name: string): NonNullable<Rule['validate']> {
  const others = (object: ReadonlyJson, list: 'initializers' | 'terminators'): string => {
    const names = (object.value() as LogicalCluster).status?.[list] ?? [];
    return JSON.stringify(names.filter((other) => other !== name || list !== lifecycles[lifecycle].list).sort());
  };
  const phase = (object: ReadonlyJson): string | undefined => object.get('status')?.get('phase')?.text();
  return (before, after) => {
    const changed = (['initializers', 'terminators'] as const).find(
      (list) => others(before, list) !== others(after, list),
    );
    if (changed || phase(before) !== phase(after)) {
      throw invalid(
        `status.${changed ?? 'phase'}`,
        `only removing the ${lifecycles[lifecycle].flag} "${name}" is supported`,
      );
    }
  };
}

/** Groups that come with the server, so that a new workspace has them if home does. */
const builtInGroups = [
  '',
  'apps',
  'autoscaling',
  'batch',
  'policy',
  ...[
    'admissionregistration',
    'apiextensions',
    'apiregistration',
    'authentication',
    'authorization',
    'certificates',
    'coordination',
    'discovery',
    'events',
    'flowcontrol.apiserver',
    'networking',
    'node',
    'rbac.authorization',
    'resource',
    'scheduling',
    'storage',
  ].map((name) => `${name}.k8s.io`),
  'apis.kcp.io',
  'core.kcp.io',
];

export function lifecycleBaseline(grant: Grant): Baseline {
  const builtIn = (groups: readonly string[]): string[] =>
    builtInGroups.filter((group) => groups.includes(group) || groups.includes('*'));
  return {
    exported: [],
    fromHome: grant.map((rule) => ({ ...rule, groups: builtIn(rule.groups) })),
    offered: grant,
    expected: noExpectedKinds,
  };
}
