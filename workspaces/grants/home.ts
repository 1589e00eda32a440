import type { Scope } from '../../auth/caller.ts';
import { crds } from '../../lib/kube/kcp.ts';
import type { GroupResource } from '../../lib/kube/resource.ts';
import { type Grant, objectVerbs, readVerbs } from './grant.ts';

const rulesWithEventVerbs = (verbs: readonly string[]): Grant => [
  { verbs: ['*'], groups: ['coordination.k8s.io'], resources: ['leases'] },
  { verbs, groups: ['', 'events.k8s.io'], resources: ['events'] },
  { verbs: ['create'], groups: ['authentication.k8s.io', 'authorization.k8s.io'], resources: ['*'] },
  { verbs: readVerbs, groups: [crds.group], resources: [crds.resource] },
];
const controllerRules = rulesWithEventVerbs(['*']);
/** Without `patch`, whose answer is the whole Event. */
const rulesThatHideEvents = rulesWithEventVerbs(['create']);

const oneByOne = objectVerbs.filter((verb) => verb !== 'deletecollection');
const copyRules: Grant = [
  { verbs: oneByOne, groups: ['coordination.k8s.io'], resources: ['leases'] },
  { verbs: oneByOne, groups: ['', 'events.k8s.io'], resources: ['events'] },
  { verbs: ['create'], groups: ['authentication.k8s.io'], resources: ['tokenreviews'] },
  {
    verbs: ['create'],
    groups: ['authorization.k8s.io'],
    resources: ['subjectaccessreviews', 'selfsubjectaccessreviews'],
  },
  { verbs: ['get'], groups: [crds.group], resources: [crds.resource] },
];

/** What a token with the gateway's own rights may do in a home that is no member: what a controller needs to run. */
export function homeGrant({ homeNamespaces: namespaces = [], hideHomeEvents }: Scope = {}): Grant {
  const rules = hideHomeEvents ? rulesThatHideEvents : controllerRules;
  if (namespaces.length === 0) return rules;
  return [
    ...rules,
    { verbs: ['*'], groups: ['*'], resources: ['*'], namespaces },
    { verbs: readVerbs, groups: [''], resources: ['namespaces'], names: namespaces },
  ];
}

/** Reading an export's own slices or a lifecycle's own type, and asking whether RBAC allows that. */
export const endpointObjectGrant = ({ group, resource }: GroupResource, names: readonly string[]): Grant => [
  { verbs: readVerbs, groups: [group], resources: [resource], names },
  { verbs: ['create'], groups: ['authorization.k8s.io'], resources: ['selfsubjectaccessreviews'] },
];

/** The most that a copy of an operator may do in home. `views/copy/` narrows Leases and Events to the copy's own. */
export function copyGrant(namespaces: readonly string[] = []): Grant {
  const configuration = { verbs: readVerbs, groups: [''], resources: ['configmaps', 'secrets'], namespaces };
  return namespaces.length > 0 ? [...copyRules, configuration] : copyRules;
}
