/**
 * What a member lets a virtual workspace reach. Pure policy: `workspace-client.ts` and `granted-source.ts` enforce it.
 */
import type { ReadonlyJson } from '../../lib/codec/json.ts';
import { labelsOf, metaText } from '../../lib/kube/item.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type ApiRequest, type GroupResource, sameResource } from '../../lib/kube/resource.ts';
import { type LabelSelector, matchesLabels, requirementsOf } from '../../lib/kube/selectors.ts';
import { memoize } from '../../lib/memo.ts';

/** Limits a rule to some objects of a resource. An object must match every field that is given. */
export interface Limit {
  names?: readonly string[];
  namespaces?: readonly string[];
  selector?: LabelSelector;
}

/** Verbs, groups and resources read as in RBAC: `*` is any, and `widgets/status` a subresource. */
export interface Rule extends Limit {
  verbs: readonly string[];
  groups: readonly string[];
  resources: readonly string[];
  except?: GroupResource;
  /** `names` also admits a POST whose body has one of them, which RBAC's `resourceNames` does not. */
  createsByName?: true;
  /** Throws unless a write may turn `before` into `after`. */
  validate?: (before: ReadonlyJson, after: ReadonlyJson) => void;
}

/** Allows what any of its rules allows. */
export type Grant = readonly Rule[];

export const everything: Grant = [{ verbs: ['*'], groups: ['*'], resources: ['*'] }];

export const readVerbs = ['get', 'list', 'watch'];
export const objectVerbs = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];

type Action = GroupResource & { verb: string; subresource?: string };

const has = (list: readonly string[], value: string): boolean => list.includes(value) || list.includes('*');

/** The rules that allow the action on some objects. */
export function rulesFor(grant: Grant, action: Action): Rule[] {
  const { verb, group, resource, subresource } = action;
  const isNamed = ({ resources }: Rule): boolean =>
    subresource === undefined
      ? has(resources, resource)
      : has(resources, `${resource}/${subresource}`) || resources.includes(`*/${subresource}`);
  return grant.filter(
    (rule) =>
      isNamed(rule) &&
      has(rule.groups, group) &&
      has(rule.verbs, verb) &&
      !(rule.names && verb === 'deletecollection') &&
      !(rule.except && sameResource(rule.except, action)),
  );
}

/** The rules that allow the request as far as its URL tells. Their `selector` and `validate` still need the object. */
export function rulesForRequest(grant: Grant, request: Action & Pick<ApiRequest, 'name' | 'namespace'>): Rule[] {
  return rulesFor(grant, request).filter((rule) => isWithin(rule, request.name, request.namespace));
}

/** Whether a rule is for the resource or one of its subresources by name, and not through `*`. */
export const namesResource = (grant: Grant, { group, resource }: GroupResource): boolean =>
  grant.some(
    ({ groups, resources }) => groups.includes(group) && resources.some((name) => name.split('/')[0] === resource),
  );

const isWithin = ({ names, namespaces }: Limit, name = '', namespace = ''): boolean =>
  (!names || names.includes(name)) && (!namespaces || namespaces.includes(namespace));

export const isUnlimited = ({ names, namespaces, selector }: Limit): boolean => !names && !namespaces && !selector;

const cachedRequirementsOf = memoize(requirementsOf);

/** Whether the object is within any of the limits. */
export function isWithinLimits(limits: readonly Limit[] | undefined, object: ReadonlyJson): boolean {
  return (limits ?? []).some(
    (limit) =>
      isUnlimited(limit) ||
      (isWithin(limit, limit.names && metaText(object, 'name'), limit.namespaces && metaText(object, 'namespace')) &&
        (!limit.selector || matchesLabels(cachedRequirementsOf(limit.selector), labelsOf(object)))),
  );
}

/** The kind with just the verbs and subresources that one of the grants allows, or nothing. */
export function grantedPart(kind: Kind, grants: readonly Grant[]): readonly Kind[] {
  if (grants.includes(everything)) return [kind];
  const [only] = grants;
  return only && grants.length === 1 ? partUnder(only)(kind) : partOf(kind, grants);
}

/** Cached, because every request needs the granted part of its kind. */
const partUnder = memoize((grant: Grant) => memoize((kind: Kind) => partOf(kind, [grant])));

function partOf(kind: Kind, grants: readonly Grant[]): Kind[] {
  const allowed = (verbs: readonly string[], subresource?: string): string[] =>
    verbs.filter((verb) =>
      grants.some(
        (grant) => rulesFor(grant, { group: kind.group, resource: kind.resource, verb, subresource }).length > 0,
      ),
    );
  const verbs = allowed(kind.verbs);
  const subresources = kind.subresources
    .map((sub) => ({ ...sub, verbs: allowed(sub.verbs, sub.name) }))
    .filter((sub) => sub.verbs.length > 0);
  return verbs.length > 0 || subresources.length > 0 ? [{ ...kind, verbs, subresources }] : [];
}
