/** An export's grants. They follow the export and the binding themselves, never kcp's claim labels, which lag and can stay wrong. */
import { type ClaimLimit, claimLimitsOf } from '../../lib/kube/claim-limits.ts';
import { claimName, commonPart, isSameClaim } from '../../lib/kube/claims.ts';
import { apiBindings } from '../../lib/kube/kcp.ts';
import type {
  AcceptableClaim,
  APIBinding,
  APIExport,
  APIResourceSchema,
  PermissionClaim,
} from '../../lib/kube/kcp-shapes.ts';
import { inCrdOrder } from '../../lib/kube/kind-order.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { isWritable, requirementsOf } from '../../lib/kube/selectors.ts';
import { expectedKindsOf } from '../discovery/expected-kinds.ts';
import type { Baseline, ExportedKind } from '../membership.ts';
import { type Grant, objectVerbs, readVerbs, type Rule } from './grant.ts';

const withStatus = (resource: string): string[] => [resource, `${resource}/status`];
const exportedRule = ({ group, name }: { group: string; name: string }): Rule => ({
  verbs: ['*'],
  groups: [group],
  resources: [...withStatus(name), `${name}/scale`],
});
const bindings = { verbs: readVerbs, groups: [apiBindings.group], resources: [apiBindings.resource] };

export function exportGrant(apiExport: APIExport, binding: APIBinding): Grant {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  // An export may name any resource, even `secrets`. It is granted only those that the binding has really bound.
  const isBound = (group: string, name: string): boolean =>
    binding.status?.boundResources?.some((bound) => bound.group === group && bound.resource === name) ?? false;
  const limits = claimLimitsOf(apiExport);
  const claimed = (limits ? permissionClaims : []).flatMap((claim) =>
    acceptedRule(claim, binding.spec?.permissionClaims ?? []).flatMap((rule) =>
      withinLimits(rule, limits?.get(claimName(claim))),
    ),
  );
  return [
    { ...bindings, names: [binding.metadata.name] },
    ...resources.filter(({ group, name }) => isBound(group, name)).map(exportedRule),
    ...claimed,
  ];
}

function withinLimits(rule: Rule, limits: readonly ClaimLimit[] | undefined): Rule[] {
  if (!limits) return [rule];
  return limits.flatMap(({ namespaces, ...limit }) => {
    const verbs = limit.verbs.filter((verb) => rule.verbs.includes(verb) || rule.verbs.includes('*'));
    const names = limit.names?.filter((name) => rule.names?.includes(name) ?? true) ?? rule.names;
    if (verbs.length === 0 || names?.length === 0) return [];
    return [{ ...rule, verbs, ...(namespaces && { namespaces }), ...(names && { names, createsByName: true }) }];
  });
}

function claimRule({ group = '', resource, verbs = [], resourceNames: names }: PermissionClaim): Rule[] {
  // A claim names one resource or subresource. Here `*` would name more.
  if ((group + resource).includes('*') || names?.length === 0) return [];
  const isCoreEvents = group === '' && resource === 'events';
  return [
    {
      verbs,
      groups: isCoreEvents ? ['', 'events.k8s.io'] : [group],
      resources: resource.includes('/') ? [resource] : withStatus(resource),
      ...(names && { names, createsByName: true }),
    },
  ];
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
  return {
    exported: inCrdOrder(inUse.flatMap(kindsOf)),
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
