/** An export's grants. They follow the export and the binding themselves, never kcp's claim labels, which lag and can stay wrong. */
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
import type { Baseline, ExportedKind } from '../membership.ts';
import { type Grant, readVerbs, type Rule } from './grant.ts';

const withStatus = (resource: string): string[] => [resource, `${resource}/status`];
const exportedRule = ({ group, name }: { group: string; name: string }): Rule => ({
  verbs: ['*'],
  groups: [group],
  resources: withStatus(name),
});
const bindings = { verbs: readVerbs, groups: [apiBindings.group], resources: [apiBindings.resource] };

export function exportGrant(apiExport: APIExport, binding: APIBinding): Grant {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  // An export may name any resource, even `secrets`. It is granted only those that the binding has really bound.
  const isBound = (group: string, name: string): boolean =>
    binding.status?.boundResources?.some((bound) => bound.group === group && bound.resource === name) ?? false;
  return [
    { ...bindings, names: [binding.metadata.name] },
    ...resources.filter(({ group, name }) => isBound(group, name)).map(exportedRule),
    ...permissionClaims.flatMap((claim) => acceptedRule(claim, binding.spec?.permissionClaims ?? [])),
  ];
}

function claimRule({ group = '', resource, verbs = [] }: PermissionClaim): Rule[] {
  // A claim names one resource. Here `*` or a slash would name more.
  if (/[*/]/.test(group + resource)) return [];
  const isCoreEvents = group === '' && resource === 'events';
  return [{ verbs, groups: isCoreEvents ? ['', 'events.k8s.io'] : [group], resources: withStatus(resource) }];
}

function acceptedRule(claim: PermissionClaim, decisions: readonly AcceptableClaim[]): Rule[] {
  const key = ({ group = '', resource, identityHash = '' }: PermissionClaim): string =>
    `${group}/${resource}/${identityHash}`;
  const matching = decisions.filter((decision) => key(decision) === key(claim));
  const [decision] = matching;
  if (!decision || matching.some(({ state }) => state !== 'Accepted')) return [];

  const { matchAll, ...selector } = decision.selector ?? {};
  const requirements = requirementsOf(selector);
  if (requirements.length === 0 ? !matchAll : !requirements.every(isWritable)) return [];
  const verbs = commonVerbs(claim.verbs ?? [], decision.verbs ?? []);
  return claimRule(claim).map((rule) => ({ ...rule, verbs, selector: requirements.length > 0 ? selector : undefined }));
}

function commonVerbs(claimed: readonly string[], accepted: readonly string[]): readonly string[] {
  if (claimed.includes('*')) return accepted;
  return claimed.filter((verb) => accepted.includes(verb) || accepted.includes('*'));
}

export function exportBaseline(apiExport: APIExport, schemas: readonly APIResourceSchema[]): Baseline {
  const { resources = [], permissionClaims = [] } = apiExport.spec ?? {};
  const exported = resources.flatMap(({ group, name, schema }) =>
    schemas
      .filter(({ metadata, spec }) => metadata.name === schema && spec?.group === group && spec.names?.plural === name)
      .flatMap(kindsOf),
  );
  const fromHome = [bindings, ...permissionClaims.flatMap(claimRule)];
  return { exported: inCrdOrder(exported), fromHome, offered: [...fromHome, ...resources.map(exportedRule)] };
}

const objectVerbs = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];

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
