/** Narrows the rules of a provider's webhooks and policies to what one member has granted. Pure functions. */
import { apiBindings, logicalClusters, workspaceTypes } from '../../lib/kube/kcp.ts';
import { type GroupResource, isConnect, isReview, sameResource } from '../../lib/kube/resource.ts';
import { type Grant, isUnlimited, readVerbs, type Rule } from '../grants/grant.ts';
import { limitExpression, quote } from './cel.ts';
import { configurationResources, type WebhookRule } from './shapes.ts';

export type AdmissionType = keyof typeof configurationResources;

/** The name of the generated match condition. */
export const grantCondition = 'wildgate.dev/granted';

/** The part of a webhook or a policy that says when it applies. */
export interface Match<R extends WebhookRule> {
  rules: R[];
  matchConditions?: { name: string; expression: string }[];
}

export interface AdmissionTarget extends GroupResource {
  subresource?: string;
}

/** A provider must never be able to stop a tenant from unbinding, or from removing a webhook. */
const exemptGroups: readonly string[] = [
  apiBindings.group,
  logicalClusters.group,
  workspaceTypes.group,
  configurationResources.validating.group,
];

const changeVerbs = ['update', 'patch'];

/** Whether a review carries the resource's own object, and not a Scale, an Eviction or the like. */
const carriesObject = ({ subresource }: AdmissionTarget): boolean => !subresource || subresource === 'status';

/** The grant's rules that let a provider's webhook of this type see, on some objects, the requests for the target. */
export function rulesForAdmission(grant: Grant, target: AdmissionTarget, type: AdmissionType): Rule[] {
  if (exemptGroups.includes(target.group) || isReview(target)) return [];
  // A subresource such as `eviction` or `exec` has no verb but `create`, and whoever may send it knows its content.
  const verbs = carriesObject(target)
    ? { validating: readVerbs, mutating: changeVerbs }[type]
    : ['create', ...changeVerbs, ...(type === 'validating' ? readVerbs : [])];
  return grant.filter(
    (rule) =>
      rule.groups.includes(target.group) &&
      rule.resources.includes(pathOfTarget(target)) &&
      rule.verbs.some((verb) => verb === '*' || verbs.includes(verb)) &&
      // Such a review does not have the object's labels.
      (carriesObject(target) || !rule.selector),
  );
}

/**
 * The rules with just the resources that an export's grant covers, each by its name, and one more condition if the grant
 * covers only some objects of them. Undefined if no rule is left.
 */
export function narrow<R extends WebhookRule>(
  { rules, matchConditions = [] }: Match<R>,
  grant: Grant,
  type: AdmissionType,
): Match<R> | undefined {
  const granted = targetsOf(grant).filter((target) => rulesForAdmission(grant, target, type).length > 0);
  const narrowed = rules.flatMap((rule) => {
    const matched = granted.filter((target) => matches(rule, target));
    return [...new Set(matched.map(({ group }) => group))].map((group) => ({
      ...rule,
      apiGroups: [group],
      resources: matched.filter((target) => target.group === group).map(pathOfTarget),
    }));
  });
  if (narrowed.length === 0) return undefined;

  const clauses = granted
    .filter((target) => rules.some((rule) => matches(rule, target)))
    .flatMap((target) => clauseFor(target, rulesForAdmission(grant, target, type)));
  const conditions = [
    ...matchConditions,
    ...(clauses.length > 0 ? [{ name: grantCondition, expression: clauses.join(' &&\n') }] : []),
  ];
  return { rules: narrowed, matchConditions: conditions.length > 0 ? conditions : undefined };
}

const pathOfTarget = ({ resource, subresource }: AdmissionTarget): string =>
  subresource ? `${resource}/${subresource}` : resource;

/** Each resource and subresource that the grant names, once. An export's grant has no wildcards. */
function targetsOf(grant: Grant): AdmissionTarget[] {
  const all = grant.flatMap(({ groups, resources }) =>
    groups.flatMap((group) =>
      resources.map((path): AdmissionTarget => {
        const [resource = '', subresource] = path.split('/');
        return { group, resource, subresource };
      }),
    ),
  );
  const isSame = (a: AdmissionTarget, b: AdmissionTarget): boolean =>
    sameResource(a, b) && a.subresource === b.subresource;
  return all.filter((target, index) => all.findIndex((other) => isSame(target, other)) === index);
}

/** As an API server matches: `*` is every resource but no subresource, and `pods/*` includes `pods` itself. */
function matches({ operations = [], apiGroups = [], resources = [] }: WebhookRule, target: AdmissionTarget): boolean {
  const fits = (pattern: string | undefined, value: string | undefined): boolean =>
    pattern === '*' || pattern === value;
  const connects = isConnect(target);
  return (
    operations.some((operation) => operation === '*' || (operation === 'CONNECT') === connects) &&
    apiGroups.some((group) => fits(group, target.group)) &&
    resources.some((path) => {
      const [resource, subresource] = path.split('/');
      return fits(resource, target.resource) && fits(subresource, target.subresource);
    })
  );
}

/** CEL that passes every request for another target, and those for this one that are within the rules' limits. */
function clauseFor(target: AdmissionTarget, limits: readonly Rule[]): string[] {
  if (limits.some(isUnlimited)) return [];
  const isOther = [
    `request.resource.group != ${quote(target.group)}`,
    `request.resource.resource != ${quote(target.resource)}`,
    `(has(request.subResource) ? request.subResource : "") != ${quote(target.subresource ?? '')}`,
  ].join(' || ');
  // A collection's deletion has no `request.name`, and a create may get its name only in `object`.
  const within = (subject: 'request' | 'o.metadata'): string =>
    limits.map((limit) => limitExpression(limit, subject)).join(' || ');
  const isWithin = carriesObject(target)
    ? `[object, oldObject].all(o, o == null || has(o.metadata) && (${within('o.metadata')}))`
    : within('request');
  return [`(${isOther} || ${isWithin})`];
}
