/** An export's grants. They follow the export and the binding themselves, never kcp's claim labels, which lag and can stay wrong. */
import { type ClaimLimit, claimLimitsOf } from '../../lib/kube/claim-limits.ts';
import { claimName, commonPart, isSameClaim } from '../../lib/kube/claims.ts';
import { apiBindings } from '../../lib/kube/kcp.ts';
import type {
  AcceptableClaim,
  APIBinding,
  APIExport,
  APIResourceSchema,
  ExportedResource,
  PermissionClaim,
  ResourceSelector,
} from '../../lib/kube/kcp-shapes.ts';
import { inCrdOrder } from '../../lib/kube/kind-order.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isWritable, requirementsOf } from '../../lib/kube/selectors.ts';
import { answersOf } from '../../lib/kube/v1alpha1.ts';
import { expectedKindsOf } from '../discovery/expected-kinds.ts';
import type { Baseline, ExportedKind } from '../membership.ts';
import { type Grant, objectVerbs, readVerbs, type Rule } from './grant.ts';

const withStatus = (resource: string): string[] => [resource, `${resource}/status`];

/** kcp serves such a resource from its cache server: the provider's objects, read only, in every member. */
const isCached = ({ storage }: ExportedResource): boolean =>
  storage?.virtual?.reference?.kind === 'CachedResourceEndpointSlice';

function exportedRule(resource: ExportedResource): Rule {
  const { group, name } = resource;
  return isCached(resource)
    ? { verbs: readVerbs, groups: [group], resources: [name] }
    : { verbs: ['*'], groups: [group], resources: [...withStatus(name), `${name}/scale`] };
}

const bindings = { verbs: readVerbs, groups: [apiBindings.group], resources: [apiBindings.resource] };

export function exportGrant(apiExport: APIExport, binding: APIBinding): Grant {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  // An export may name any resource, even `secrets`. It is granted only those that the binding has really bound.
  const isBound = (group: string, name: string): boolean =>
    binding.status?.boundResources?.some((bound) => bound.group === group && bound.resource === name) ?? false;
  const limits = claimLimitsOf(apiExport);
  const answers = answersOf(binding);
  const claimed = (limits ? permissionClaims : []).flatMap((claim) =>
    acceptedRule(claim, answers).flatMap((rule) => withinLimits(rule, limits?.get(claimName(claim)))),
  );
  return [
    { ...bindings, names: [binding.metadata.name] },
    ...resources.filter(({ group, name }) => isBound(group, name)).map(exportedRule),
    ...claimed,
  ];
}

function withinLimits(rule: Rule, limits: readonly ClaimLimit[] | undefined): Rule[] {
  if (!limits) return [rule];
  return limits.flatMap((limit) => {
    const verbs = limit.verbs.filter((verb) => rule.verbs.includes(verb) || rule.verbs.includes('*'));
    const names = common(limit.names, rule.names);
    const namespaces = common(limit.namespaces, rule.namespaces);
    if (verbs.length === 0 || names?.length === 0 || namespaces?.length === 0) return [];
    return [{ ...rule, verbs, ...(namespaces && { namespaces }), ...(names && { names, createsByName: true }) }];
  });
}

/** What is in both lists. A missing list has everything. */
const common = (a?: readonly string[], b?: readonly string[]): readonly string[] | undefined =>
  a?.filter((each) => b?.includes(each) ?? true) ?? b;

/** One limit for each namespace that the entries name, and one for those that name none. */
function selectorLimits(entries: readonly ResourceSelector[], verbs: string[]): ClaimLimit[] {
  const byNamespace = new Map<string | undefined, Set<string | undefined>>();
  for (const { namespace, name } of entries) {
    if (namespace || name) byNamespace.set(namespace, (byNamespace.get(namespace) ?? new Set()).add(name));
  }
  return Array.from(byNamespace, ([namespace, names]) => ({
    verbs,
    namespaces: namespace === undefined ? undefined : [namespace],
    names: names.has(undefined) ? undefined : ([...names] as string[]),
  }));
}

function claimRule(claim: PermissionClaim): Rule[] {
  const { group = '', resource, verbs = [], resourceNames: names, resourceSelector } = claim;
  // A claim names one resource or subresource. Here `*` would name more.
  if ((group + resource).includes('*') || names?.length === 0) return [];
  const isCoreEvents = group === '' && resource === 'events';
  const rule: Rule = {
    verbs,
    groups: isCoreEvents ? ['', 'events.k8s.io'] : [group],
    resources: resource.includes('/') ? [resource] : withStatus(resource),
    ...(names && { names, createsByName: true }),
  };
  return withinLimits(rule, resourceSelector && selectorLimits(resourceSelector, verbs));
}

function acceptedRule(claim: PermissionClaim, decisions: readonly AcceptableClaim[]): Rule[] {
  const matching = decisions.filter((decision) => isSameClaim(decision, claim));
  const [decision] = matching;
  if (!decision || matching.some(({ state }) => state !== 'Accepted')) return [];

  const { matchAll, ...selector } = decision.selector ?? {};
  const requirements = requirementsOf(selector);
  if (requirements.length === 0 ? !matchAll : !requirements.every(isWritable)) return [];
  return claimRule(commonPart(claim, decision)).map((rule) => ({
    ...rule,
    selector: requirements.length > 0 ? selector : undefined,
  }));
}

export function exportBaseline(apiExport: APIExport, schemas: readonly APIResourceSchema[]): Baseline {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  const inUse = resources.flatMap(({ group, name, schema }) =>
    schemas.filter(
      ({ metadata, spec }) => metadata.name === schema && spec?.group === group && spec.names?.plural === name,
    ),
  );
  const fromHome = [bindings, ...permissionClaims.flatMap(claimRule)];
  const offered = [...fromHome, ...resources.map(exportedRule)];
  const cached = resources.filter(isCached);
  const asServed = (kind: ExportedKind): ExportedKind => {
    const { storage } = cached.find(({ group, name }) => group === kind.group && name === kind.resource) ?? {};
    return storage ? { ...kind, verbs: readVerbs, subresources: [], cachedBy: storage.virtual?.reference?.name } : kind;
  };
  return {
    exported: inCrdOrder(inUse.flatMap(kindsOf).map(asServed)),
    schemas: inUse,
    fromHome,
    offered,
    expected: expectedKindsOf(apiExport, offered),
  };
}

function kindsOf({ spec: { group, names, scope, versions } }: APIResourceSchema): ExportedKind[] {
  const { plural: resource, kind, singular, shortNames, categories } = names;
  return versions
    .filter(({ served }) => served)
    .map(({ name: version, subresources, schema }) => {
      const status: Kind['subresources'] = [
        { name: 'status', verbs: ['get', 'patch', 'update'], responseKind: { group, version, kind } },
      ];
      const described = {
        group,
        version,
        resource,
        kind,
        singular: singular || kind.toLowerCase(),
        shortNames,
        categories,
      };
      return {
        ...described,
        namespaced: scope === 'Namespaced',
        verbs: objectVerbs,
        subresources: subresources?.status ? status : [],
        schema,
      };
    });
}
