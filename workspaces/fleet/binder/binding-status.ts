/** What a binding's status says, given what the binder found. */
import type { APIBinding, APIExport, Condition, Crd, PermissionClaim } from '../../../lib/kube/kcp-shapes.ts';
import { resourceName, type WorkspaceId } from '../../../lib/kube/resource.ts';
import { answersOf } from '../../../lib/kube/v1alpha1.ts';
import { type CrdResult, isEstablished } from './bound-crd.ts';
import { condition, type Problem } from './conditions.ts';
import { identityOf } from './export.ts';
import { crdKeys } from './metadata.ts';

/** The condition of a binding whose export has, or had, webhooks or policies. */
export const webhooksReady = 'WebhooksReady';

export interface BindingStatus {
  fields: object;
  conditions: Condition[];
}

/**
 * The status of a binding that is allowed to bind its export. Once Bound it stays so, even while the export's changes
 * are applied. `admission` says why the export's webhooks and policies are not in place, and is missing if it has none.
 */
export function grantedStatus(
  binding: APIBinding,
  provider: WorkspaceId,
  exported: APIExport,
  crdResults: readonly CrdResult[],
  admission?: readonly Problem[],
): BindingStatus {
  const problems = [...crdResults.flatMap(({ problem }) => problem ?? []), ...(admission ?? [])];
  const served = crdResults.flatMap(({ crd }) => (crd && isEstablished(crd) ? [crd] : []));
  const bound = binding.status?.phase === 'Bound' || problems.length === 0;
  const claimed = exported.spec?.permissionClaims ?? [];
  const accepted = answersOf(binding).filter(({ state }) => state === 'Accepted');
  const isClaimed = (claim: PermissionClaim): boolean => claimed.some((other) => nameOf(other) === nameOf(claim));
  return {
    fields: {
      phase: bound ? 'Bound' : 'Binding',
      apiExportClusterName: provider,
      boundResources: unlessEmpty(served.map((crd) => boundResource(crd, identityOf(provider, exported)))),
      exportPermissionClaims: unlessEmpty(claimed),
      appliedPermissionClaims: unlessEmpty(accepted.filter(isClaimed).map(({ state: _state, ...claim }) => claim)),
    },
    conditions: [
      condition('Ready', ...problems),
      condition('APIExportValid'),
      condition('InitialBindingCompleted', ...(bound ? [] : problems)),
      condition('BindingUpToDate', ...problems),
      condition('PermissionClaimsValid', ...accepted.filter((claim) => !isClaimed(claim)).map(notClaimed)),
      condition('PermissionClaimsApplied'),
      ...(admission ? [condition(webhooksReady, ...admission)] : []),
    ],
  };
}

/** The status of a binding whose export is missing or denied. It grants nothing, whatever the status said before. */
export function refusedStatus({ status }: APIBinding, problem: Problem): BindingStatus {
  const optional = status?.conditions?.some(({ type }) => type === webhooksReady) ? [webhooksReady] : [];
  return {
    fields: {
      phase: 'Binding',
      apiExportClusterName: undefined,
      boundResources: undefined,
      exportPermissionClaims: undefined,
      appliedPermissionClaims: undefined,
    },
    conditions: [
      condition('Ready', problem),
      condition('APIExportValid', problem),
      ...[
        'InitialBindingCompleted',
        'BindingUpToDate',
        'PermissionClaimsValid',
        'PermissionClaimsApplied',
        ...optional,
      ].map((type): Condition => ({ type, status: 'Unknown', reason: problem.reason })),
    ],
  };
}

/**
 * The status of a binding whose provider does not answer. One that was already granted keeps its status through the
 * outage.
 */
export const undecidedStatus = (binding: APIBinding, problem: Problem): BindingStatus =>
  binding.status?.apiExportClusterName ? { fields: {}, conditions: [] } : refusedStatus(binding, problem);

export function deletionCondition(remaining: readonly Crd[]): Condition {
  const names = remaining.map(({ metadata }) => metadata.name).join(', ');
  return condition('BindingResourceDeleteSuccess', {
    reason: 'ResourcesRemaining',
    message: `Waiting until the objects of ${names} are gone. If the provider's controller does not remove their finalizers, remove them by hand.`,
  });
}

function boundResource({ metadata: { annotations }, spec, status }: Crd, identityHash: string): object {
  return {
    group: spec.group,
    resource: spec.names.plural,
    schema: { name: annotations?.[crdKeys.schema], UID: annotations?.[crdKeys.schemaUid], identityHash },
    storageVersions: status?.storedVersions ?? undefined,
  };
}

const nameOf = ({ group = '', resource }: PermissionClaim): string => resourceName({ group, resource });

const notClaimed = (claim: PermissionClaim): Problem => ({
  reason: 'InvalidPermissionClaims',
  message: `The export does not claim ${nameOf(claim)}, so accepting it grants nothing. Remove it from spec.permissionClaims.`,
});

const unlessEmpty = <T>(items: readonly T[]): readonly T[] | undefined => (items.length > 0 ? items : undefined);
