import { crds } from '../../lib/kube/kcp.ts';
import { type Grant, objectVerbs, readVerbs } from './grant.ts';

const controllerRules: Grant = [
  { verbs: ['*'], groups: ['coordination.k8s.io'], resources: ['leases'] },
  { verbs: ['*'], groups: ['', 'events.k8s.io'], resources: ['events'] },
  { verbs: ['create'], groups: ['authentication.k8s.io', 'authorization.k8s.io'], resources: ['*'] },
  { verbs: readVerbs, groups: [crds.group], resources: [crds.resource] },
];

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
export function homeGrant(namespaces: readonly string[] = []): Grant {
  if (namespaces.length === 0) return controllerRules;
  return [
    ...controllerRules,
    { verbs: ['*'], groups: ['*'], resources: ['*'], namespaces },
    { verbs: readVerbs, groups: [''], resources: ['namespaces'], names: namespaces },
  ];
}

/** The most that a copy of an operator may do in home. `views/copy/` narrows Leases and Events to the copy's own. */
export function copyGrant(namespaces: readonly string[] = []): Grant {
  const configuration = { verbs: readVerbs, groups: [''], resources: ['configmaps', 'secrets'], namespaces };
  return namespaces.length > 0 ? [...copyRules, configuration] : copyRules;
}
