/**
 * Reads APIExports and APIBindings that were written as `v1alpha1`. kcp converts those itself. A fleet's clusters store
 * them as they are, so whatever reads their resources or claims calls these first. Neither changes a `v1alpha2` object.
 */
import { isDeepStrictEqual } from 'node:util';
import { memoize } from '../memo.ts';
import type { AcceptableClaim, APIBinding, APIExport, ExportedResource, PermissionClaim } from './kcp-shapes.ts';

export const withV1alpha2Spec = memoize((apiExport: APIExport): APIExport => {
  const { spec } = apiExport;
  if (!spec?.latestResourceSchemas && !spec?.permissionClaims?.some(isV1alpha1)) return apiExport;
  const resources = new Map<string, ExportedResource>();
  for (const resource of [...(spec.resources ?? []), ...(spec.latestResourceSchemas ?? []).flatMap(resourceOf)]) {
    const key = `${resource.name}.${resource.group}`;
    if (!resources.has(key)) resources.set(key, resource);
  }
  const permissionClaims = spec.permissionClaims?.map(withVerbs);
  return { ...apiExport, spec: { ...spec, resources: [...resources.values()], permissionClaims } };
});

export const answersOf = ({ spec }: APIBinding): AcceptableClaim[] =>
  (spec?.permissionClaims ?? []).map((answer) =>
    isV1alpha1(answer) ? { selector: { matchAll: true }, ...withVerbs(answer) } : answer,
  );

/**
 * Leaves out what a `resourceSelector` implies. A typed `v1alpha2` client drops that field, and its update must not
 * leave every verb on every object.
 */
export function asStored(answer: AcceptableClaim): AcceptableClaim {
  if (!answer.resourceSelector) return answer;
  const { verbs, selector, ...rest } = answer;
  return { ...rest, ...(verbs?.join() !== '*' && { verbs }), ...(!isMatchAll(selector) && { selector }) };
}

const isMatchAll = (selector: AcceptableClaim['selector']): boolean => isDeepStrictEqual(selector, { matchAll: true });

const isV1alpha1 = ({ all, resourceSelector }: PermissionClaim): boolean =>
  all === true || resourceSelector !== undefined;

/** `v1alpha1` has no verbs, and means all. Verbs and selectors that are there as well still limit the claim. */
function withVerbs<Claim extends PermissionClaim>(claim: Claim): Claim {
  if (!isV1alpha1(claim)) return claim;
  const converted = { verbs: ['*'], ...claim };
  delete converted.all;
  return converted;
}

/** A schema's name is `<prefix>.<plural>.<group>`, with `core` for the core group. */
function resourceOf(schema: string): ExportedResource[] {
  const [, name, group] = /^[^.]+\.([^.]+)\.(.+)$/.exec(schema) ?? [];
  return name && group ? [{ group: group === 'core' ? '' : group, name, schema }] : [];
}
