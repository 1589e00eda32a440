/** Compares an export's permission claims with a binding's answers to them. */
import type { PermissionClaim, ResourceSelector } from './kcp-shapes.ts';
import { resourceName } from './resource.ts';

const keyOf = ({ group = '', resource, identityHash = '' }: PermissionClaim): string =>
  JSON.stringify([group, resource, identityHash]);

export const isSameClaim = (a: PermissionClaim, b: PermissionClaim): boolean => keyOf(a) === keyOf(b);

/** The claim with only the verbs and objects that `answer` has too. */
export function commonPart(claim: PermissionClaim, answer: PermissionClaim): PermissionClaim {
  const [claimed, accepted] = [claim.verbs ?? [], answer.verbs ?? []];
  const verbs = claimed.includes('*')
    ? accepted
    : claimed.filter((verb) => accepted.includes(verb) || accepted.includes('*'));
  const resourceNames =
    claim.resourceNames?.filter((name) => answer.resourceNames?.includes(name) ?? true) ?? answer.resourceNames;
  const resourceSelector = commonSelectors(claim.resourceSelector, answer.resourceSelector);
  return { ...claim, verbs, resourceNames, ...(resourceSelector && { resourceSelector }) };
}

/** Selects the objects that both lists select. A missing list selects all. */
function commonSelectors(a?: ResourceSelector[], b?: ResourceSelector[]): ResourceSelector[] | undefined {
  if (!a || !b) return a ?? b;
  const agree = (one?: string, other?: string): boolean => one === undefined || other === undefined || one === other;
  return a.flatMap((one) =>
    b
      .filter((other) => agree(one.name, other.name) && agree(one.namespace, other.namespace))
      .map((other) => ({ ...one, ...other })),
  );
}

/** Each entry as `<namespace>/<name>`, with a star for any. */
export const formatResourceSelector = (entries: readonly ResourceSelector[]): string =>
  entries.map(({ namespace = '*', name = '*' }) => `${namespace}/${name}`).join(', ');

/** `secrets`, `deployments.apps/scale`: a claim's resource as kubectl writes it. */
export function claimName({ group = '', resource: claimed }: PermissionClaim): string {
  const [resource = '', ...subresource] = claimed.split('/');
  return [resourceName({ group, resource }), ...subresource].join('/');
}
