/** Compares an export's permission claims with a binding's answers to them. */
import type { PermissionClaim } from './kcp-shapes.ts';
import { resourceName } from './resource.ts';

const keyOf = ({ group = '', resource, identityHash = '' }: PermissionClaim): string =>
  JSON.stringify([group, resource, identityHash]);

export const isSameClaim = (a: PermissionClaim, b: PermissionClaim): boolean => keyOf(a) === keyOf(b);

/** The claim with only the verbs and names that `answer` has too. */
export function commonPart(claim: PermissionClaim, answer: PermissionClaim): PermissionClaim {
  const [claimed, accepted] = [claim.verbs ?? [], answer.verbs ?? []];
  const verbs = claimed.includes('*')
    ? accepted
    : claimed.filter((verb) => accepted.includes(verb) || accepted.includes('*'));
  const resourceNames =
    claim.resourceNames?.filter((name) => answer.resourceNames?.includes(name) ?? true) ?? answer.resourceNames;
  return { ...claim, verbs, resourceNames };
}

/** `secrets`, `deployments.apps/scale`: a claim's resource as kubectl writes it. */
export function claimName({ group = '', resource: claimed }: PermissionClaim): string {
  const [resource = '', ...subresource] = claimed.split('/');
  return [resourceName({ group, resource }), ...subresource].join('/');
}
