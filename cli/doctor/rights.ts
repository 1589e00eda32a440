/** Whether the kubeconfig's user may do what the gateway would do with it. The lists follow deploy/rbac. */
import {
  apiBindings,
  apiExports,
  apiResourceSchemas,
  crds,
  endpointSlices,
  logicalClusters,
  workspaceTypes,
} from '../../lib/kube/kcp.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { rulesFor } from '../../workspaces/grants/grant.ts';
import { homeGrant } from '../../workspaces/grants/home.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { ServiceEndpoint } from '../../workspaces/membership.ts';
import { type Examination, those } from './run.ts';
import type { Serving } from './kinds.ts';
import type { Right, Visit } from './client.ts';
import { inWords } from './wording.ts';

export interface Need {
  /** What fails without it. */
  purpose: string;
  rights: Right[];
  /** The file in deploy/rbac that gives it. */
  file: string;
}

const following = ['list', 'watch'];
const everyVerb = ['get', ...following, 'create', 'update', 'patch', 'delete'];
const accessReviews = { group: 'authorization.k8s.io', resource: 'subjectaccessreviews' };

const rightsTo = (verbs: readonly string[], ...targets: Omit<Right, 'verb'>[]): Right[] =>
  targets.flatMap(({ group, resource, subresource, name }) =>
    verbs.map((verb) => ({ verb, group, resource, subresource, name })),
  );

const statusOf = (resource: GroupResource): Omit<Right, 'verb'> => ({ ...resource, subresource: 'status' });

/** In the workspace of an export or a type. */
export function needInHome({ type, name }: ServiceEndpoint, onFleet: boolean): Need {
  const reviewing = onFleet ? rightsTo(['create'], accessReviews) : [];
  const folder = onFleet ? 'fleet' : 'kcp';
  if (type !== 'apiexport') {
    const acting = onFleet ? [] : rightsTo([lifecycles[type].verb], { ...workspaceTypes, name });
    const rights = [...rightsTo(following, { ...workspaceTypes, name }), ...reviewing, ...acting];
    return { purpose: `serving WorkspaceType ${name}`, rights, file: `${folder}/lifecycles.yaml` };
  }
  const onKcp = [
    ...rightsTo(following, { ...endpointSlices, name }),
    ...rightsTo(everyVerb, { ...apiExports, subresource: 'content', name }),
  ];
  const rights = [
    ...rightsTo(following, { ...apiExports, name }, apiResourceSchemas),
    ...(onFleet ? reviewing : onKcp),
  ];
  return { purpose: `serving APIExport ${name}`, rights, file: `${folder}/exports.yaml` };
}

/** In every cluster of a fleet, since any may be a member. */
export const needInFleet = ({ type }: ServiceEndpoint): Need =>
  type === 'apiexport'
    ? { purpose: 'finding its bindings', rights: rightsTo(following, apiBindings), file: 'fleet/exports.yaml' }
    : {
        purpose: 'following its lifecycle',
        rights: [...rightsTo(following, logicalClusters), ...rightsTo(['update', 'patch'], statusOf(logicalClusters))],
        file: 'fleet/lifecycles.yaml',
      };

/** In a fleet's member, for the kinds that it grants to an export. */
export const needForContent = (name: string, granted: readonly Kind[]): Need => ({
  purpose: `the content of APIExport ${name}`,
  rights: granted.flatMap((kind) => [
    ...rightsTo(
      kind.verbs.filter((verb) => everyVerb.includes(verb)),
      kind,
    ),
    ...kind.subresources.flatMap(({ verbs }) =>
      rightsTo(
        verbs.filter((verb) => verb !== 'get'),
        statusOf(kind),
      ),
    ),
  ]),
  file: 'content.yaml',
});

export const needForBinder: Need = {
  purpose: '--manage-fleet',
  rights: [
    ...rightsTo([...following, 'get', 'create', 'update', 'delete'], crds),
    ...rightsTo(following, apiResourceSchemas, apiExports, workspaceTypes),
    ...rightsTo([...following, 'patch'], apiBindings, logicalClusters),
    ...rightsTo([...following, 'create', 'delete'], endpointSlices),
    ...rightsTo(
      ['update'],
      ...[apiExports, apiBindings, endpointSlices, workspaceTypes, logicalClusters].map(statusOf),
    ),
    ...rightsTo(['create'], accessReviews),
  ],
  file: 'fleet/binder.yaml',
};

/** Reports the rights that are lacking, and gives them. */
export async function checkNeed(visit: Visit, need: Need): Promise<Right[]> {
  const lacking = await lackingOf(visit, need.rights);
  if (lacking.length > 0) {
    visit.report({
      code: 'credentials-too-narrow',
      object: `rights for ${need.purpose}`,
      cause: `The kubeconfig's user may not ${describe(lacking)}.`,
      fix: `Give it those rights there, with a ClusterRole as in deploy/rbac/${need.file}.`,
    });
  }
  return lacking;
}

/** A set-up may well do without these, so they are only noted. */
export async function noteOptionalRights({ settings }: Examination, home: Visit): Promise<void> {
  const leases = rightsTo(['get', 'create', 'update'], { group: 'coordination.k8s.io', resource: 'leases' });
  const reviews = rightsTo(['create'], { group: 'authentication.k8s.io', resource: 'tokenreviews' });
  const needs: Need[] = [
    { purpose: 'Leader election', rights: leases, file: 'controllers.yaml' },
    {
      purpose: 'Accepting upstream tokens',
      rights: settings.upstreamTokens ? reviews : [],
      file: 'upstream-tokens.yaml',
    },
    {
      purpose: 'Acting for OIDC users, certificates and --as',
      rights: rightsTo(['impersonate'], { group: '', resource: 'users' }),
      file: 'impersonation.yaml',
    },
  ];
  for (const { purpose, rights, file } of needs) {
    const lacking = await lackingOf(home, rights);
    if (lacking.length > 0)
      home.note(
        `${purpose} may fail: the kubeconfig's user has no general right to ${describe(lacking)}. See deploy/rbac/${file}.`,
      );
  }
}

/**
 * What the root serves is the operator's choice. But one member's refusal fails a merged list, so the choice must be
 * the same in all, apart from what only home needs.
 */
export async function checkRootRights(members: readonly Serving[]): Promise<void> {
  const surveys = await Promise.all(
    members.map(async ({ visit, kinds }) => {
      const rights = kinds.flatMap((kind) => (kind.verbs.includes('watch') ? rightsTo(following, kind) : []));
      const lacking = await lackingOf(visit, rights);
      return { visit, lacking, held: rights.filter((right) => !lacking.includes(right)) };
    }),
  );
  const keyOf = (right: Right): string => `${right.verb} ${resourceName(right)}`;
  const heldSomewhere = new Set(surveys.flatMap(({ held }) => held.map(keyOf)));
  for (const { visit, lacking, held } of surveys) {
    const uneven = lacking.filter(
      (right) => heldSomewhere.has(keyOf(right)) && rulesFor(homeGrant(), right).length === 0,
    );
    if (lacking.length === 0 || (held.length > 0 && uneven.length === 0)) continue;
    visit.report({
      code: 'credentials-too-narrow',
      object: 'rights for the root',
      cause:
        held.length === 0
          ? "The kubeconfig's user may list and watch nothing there, so every list that includes this workspace fails."
          : `The kubeconfig's user may not ${describe(uneven)}, though it may in other members. Merged lists of these fail with 503.`,
      fix: 'Give it the same rights in every member, to what controllers need, as in deploy/rbac/content.yaml.',
    });
  }
}

async function lackingOf(visit: Visit, rights: readonly Right[]): Promise<Right[]> {
  return (await visit.check('its own rights', () => those(rights, async (right) => !(await visit.may(right))))) ?? [];
}

/** `list or watch secrets and pods; nor create leases`. */
function describe(rights: readonly Right[]): string {
  const verbsOf = new Map<string, Set<string>>();
  for (const right of rights) {
    const target = [resourceName(right), right.subresource].filter(Boolean).join('/');
    verbsOf.set(target, (verbsOf.get(target) ?? new Set<string>()).add(right.verb));
  }
  const targetsOf = new Map<string, string[]>();
  for (const [target, verbs] of verbsOf) {
    const listed = new Intl.ListFormat('en', { type: 'disjunction' }).format([...verbs].sort());
    targetsOf.set(listed, [...(targetsOf.get(listed) ?? []), target]);
  }
  return [...targetsOf].map(([verbs, targets]) => `${verbs} ${inWords(targets)}`).join('; nor ');
}
