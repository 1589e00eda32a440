/** Checks that the kubeconfig's user has the RBAC rights that the gateway needs. The lists mirror deploy/rbac. */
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
import { webhookLease } from '../../lib/kube/published.ts';
import { type GroupResource, resourceName } from '../../lib/kube/resource.ts';
import { rulesFor } from '../../workspaces/grants/grant.ts';
import { homeGrant } from '../../workspaces/grants/home.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import { markedKinds, type MarkedType } from '../../workspaces/webhooks/marked.ts';
import type { CheckedEndpoint } from './checked-endpoint.ts';
import type { DoctorClient, Right } from './client.ts';
import { filterAsync } from './filter-async.ts';
import type { DiscoveredMember } from './kinds.ts';
import type { DoctorRun } from './run.ts';
import { formatList } from './wording.ts';

export interface RequiredRights {
  /** The feature that needs these rights, as findings name it. */
  purpose: string;
  rights: Right[];
  /** The file in deploy/rbac that grants them. */
  file: string;
}

const listAndWatch = ['list', 'watch'];
const everyVerb = ['get', ...listAndWatch, 'create', 'update', 'patch', 'delete'];
const leases = { group: 'coordination.k8s.io', resource: 'leases' };
const accessReviews = { group: 'authorization.k8s.io', resource: 'subjectaccessreviews' };

const rightsTo = (verbs: readonly string[], ...targets: Omit<Right, 'verb'>[]): Right[] =>
  targets.flatMap(({ group, resource, subresource, name }) =>
    verbs.map((verb) => ({ verb, group, resource, subresource, name })),
  );

const statusOf = (resource: GroupResource): Omit<Right, 'verb'> => ({ ...resource, subresource: 'status' });

/** The rights needed in the workspace that holds the APIExport or the WorkspaceType. */
export function requiredInHome({ type, name }: CheckedEndpoint, onFleet: boolean): RequiredRights {
  const reviewRights = onFleet ? rightsTo(['create'], accessReviews) : [];
  const folder = onFleet ? 'fleet' : 'kcp';
  if (type !== 'apiexport') {
    const lifecycleRights = onFleet ? [] : rightsTo([lifecycles[type].verb], { ...workspaceTypes, name });
    const rights = [...rightsTo(listAndWatch, { ...workspaceTypes, name }), ...reviewRights, ...lifecycleRights];
    return { purpose: `serving WorkspaceType ${name}`, rights, file: `${folder}/lifecycles.yaml` };
  }
  const onKcp = [
    ...rightsTo(listAndWatch, { ...endpointSlices, name }),
    ...rightsTo(everyVerb, { ...apiExports, subresource: 'content', name }),
  ];
  const rights = [
    ...rightsTo(listAndWatch, { ...apiExports, name }, apiResourceSchemas),
    ...(onFleet ? reviewRights : onKcp),
  ];
  return { purpose: `serving APIExport ${name}`, rights, file: `${folder}/exports.yaml` };
}

/** The rights needed in every cluster of a fleet, since any may become a member. */
export const requiredInFleet = ({ type }: CheckedEndpoint): RequiredRights =>
  type === 'apiexport'
    ? { purpose: 'finding its bindings', rights: rightsTo(listAndWatch, apiBindings), file: 'fleet/exports.yaml' }
    : {
        purpose: 'following its lifecycle',
        rights: [
          ...rightsTo(listAndWatch, logicalClusters),
          ...rightsTo(['update', 'patch'], statusOf(logicalClusters)),
        ],
        file: 'fleet/lifecycles.yaml',
      };

/** The rights needed in a fleet's member, on the kinds that it grants to an export. */
export const requiredForContent = (name: string, granted: readonly Kind[]): RequiredRights => ({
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

export const requiredForBinder: RequiredRights = {
  purpose: '--manage-fleet',
  rights: [
    ...rightsTo([...listAndWatch, 'get', 'create', 'update', 'delete'], crds),
    ...rightsTo(listAndWatch, apiResourceSchemas, apiExports, workspaceTypes),
    ...rightsTo([...listAndWatch, 'patch'], apiBindings, logicalClusters),
    ...rightsTo([...listAndWatch, 'create', 'delete'], endpointSlices),
    ...rightsTo(
      ['update'],
      ...[apiExports, apiBindings, endpointSlices, workspaceTypes, logicalClusters].map(statusOf),
    ),
    ...rightsTo(['create'], accessReviews),
  ],
  file: 'fleet/binder.yaml',
};

/** The rights needed where the gateway keeps copies of these kinds: in a fleet's member, or on kcp beside the sources. */
export const requiredForCopies = (types: readonly MarkedType[], onFleet: boolean): RequiredRights => ({
  purpose: "the copies of exports' webhooks and policies",
  rights: [
    ...rightsTo([...listAndWatch, 'get', 'create', 'update', 'delete'], ...types.map((type) => markedKinds[type])),
    ...(onFleet
      ? []
      : [...rightsTo(['create'], leases), ...rightsTo(['get', 'update'], { ...leases, name: webhookLease.name })]
    ).map((right) => ({ ...right, namespace: webhookLease.namespace })),
  ],
  file: onFleet ? 'fleet/binder.yaml' : 'kcp/webhooks.yaml',
});

/** Reports and returns the required rights that are missing. */
export async function checkRights(client: DoctorClient, required: RequiredRights): Promise<Right[]> {
  const missing = await missingRights(client, required.rights);
  if (missing.length > 0) {
    client.report({
      code: 'credentials-too-narrow',
      object: `rights for ${required.purpose}`,
      cause: `The kubeconfig's user may not ${describe(missing)}.`,
      fix: `Give it those rights there, with a ClusterRole as in deploy/rbac/${required.file}.`,
    });
  }
  return missing;
}

/** Notes missing rights for optional features. They are no findings, because a deployment may not use the features. */
export async function noteOptionalRights({ settings }: DoctorRun, home: DoctorClient): Promise<void> {
  const reviews = rightsTo(['create'], { group: 'authentication.k8s.io', resource: 'tokenreviews' });
  const optional: RequiredRights[] = [
    { purpose: 'Leader election', rights: rightsTo(['get', 'create', 'update'], leases), file: 'controllers.yaml' },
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
  for (const { purpose, rights, file } of optional) {
    const missing = await missingRights(home, rights);
    if (missing.length > 0)
      home.note(
        `${purpose} may fail: the kubeconfig's user has no general right to ${describe(missing)}. See deploy/rbac/${file}.`,
      );
  }
}

/**
 * Reports rights that the user has in some members of the root but not in others, because one member's 403 fails a
 * merged list. Which resources to allow is the operator's choice, and rights that only home needs are exempt.
 */
export async function checkRootRights(members: readonly DiscoveredMember[]): Promise<void> {
  const perMember = await Promise.all(
    members.map(async ({ client, kinds }) => {
      const rights = kinds.flatMap((kind) => (kind.verbs.includes('watch') ? rightsTo(listAndWatch, kind) : []));
      const missing = await missingRights(client, rights);
      return { client, missing, held: rights.filter((right) => !missing.includes(right)) };
    }),
  );
  const keyOf = (right: Right): string => `${right.verb} ${resourceName(right)}`;
  const heldSomewhere = new Set(perMember.flatMap(({ held }) => held.map(keyOf)));
  for (const { client, missing, held } of perMember) {
    const missingOnlyHere = missing.filter(
      (right) => heldSomewhere.has(keyOf(right)) && rulesFor(homeGrant(), right).length === 0,
    );
    if (missing.length === 0 || (held.length > 0 && missingOnlyHere.length === 0)) continue;
    client.report({
      code: 'credentials-too-narrow',
      object: 'rights for the root',
      cause:
        held.length === 0
          ? "The kubeconfig's user may list and watch nothing there, so every list that includes this workspace fails."
          : `The kubeconfig's user may not ${describe(missingOnlyHere)}, though it may in other members. Merged lists of these fail with 503.`,
      fix: 'Give it the same rights in every member, to what controllers need, as in deploy/rbac/content.yaml.',
    });
  }
}

async function missingRights(client: DoctorClient, rights: readonly Right[]): Promise<Right[]> {
  return (
    (await client.check('its own rights', () =>
      filterAsync(rights, async (right) => !(await client.isAllowed(right))),
    )) ?? []
  );
}

/** Formats rights as in `list or watch secrets and pods; nor create leases`. */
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
  return [...targetsOf].map(([verbs, targets]) => `${verbs} ${formatList(targets)}`).join('; nor ');
}
