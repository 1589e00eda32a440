/** Checks that an APIBinding is bound, and that it accepts its export's permission claims. */
import type { APIBinding, APIExport, PermissionClaim } from '../../lib/kube/kcp-shapes.ts';
import { type GroupResource, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { exportGrant } from '../../workspaces/grants/export.ts';
import type { DoctorClient } from './client.ts';
import { falseConditionMessages, formatList, shellQuote } from './wording.ts';

export const claimedResource = ({ group = '', resource }: PermissionClaim): GroupResource => ({ group, resource });

/** Reports a binding whose phase or conditions show that not all of its export's kinds are served. */
export function checkBound(client: DoctorClient, { metadata, status }: APIBinding): void {
  const problems = falseConditionMessages(
    status?.conditions?.filter(({ type }) => !type.startsWith('PermissionClaims')),
  );
  if (status?.phase === 'Bound' && problems.length === 0) return;
  const finding = { code: 'binding-not-ready', object: `APIBinding ${metadata.name}` } as const;
  if (status?.phase || problems.length > 0) {
    client.report({
      ...finding,
      cause: ["Not all of its export's kinds are served there.", ...problems].join(' '),
      fix: 'Remove that cause, and the binding recovers by itself. To see all its conditions, run there:',
      snippet: `kubectl describe apibinding ${shellQuote(metadata.name)}`,
    });
  } else {
    client.report({
      ...finding,
      cause: "It has no status: nothing has acted on it, so its export's kinds are not served there.",
      fix: 'On a fleet, run the gateway with --manage-fleet, whose binder does that. On kcp, look at the log of its shard.',
    });
  }
}

/** Reports each claim of the export for which the binding grants nothing, and notes those that it grants in part. */
export function checkClaims(client: DoctorClient, apiExport: APIExport, binding: APIBinding): void {
  for (const claim of apiExport.spec?.permissionClaims ?? []) {
    // The first rule of a grant is for the binding itself. The provider's own limits are not the tenant's answer.
    const { resourceSelector: _own, ...unlimited } = claim;
    const [, rule] = exportGrant(
      { metadata: { name: apiExport.metadata.name }, spec: { permissionClaims: [unlimited] } },
      binding,
    );
    const resource = resourceName(claimedResource(claim));
    if (!rule?.verbs.length) {
      const { group = '', verbs, identityHash } = claim;
      const entry = {
        group,
        resource: claim.resource,
        resourceNames: claim.resourceNames,
        identityHash,
        verbs,
        selector: { matchAll: true },
        state: 'Accepted',
      };
      client.report({
        code: 'claim-not-accepted',
        object: `APIBinding ${binding.metadata.name}, claim on ${resource}`,
        cause: `${whyNotAccepted(claim, binding)} So the controller gets 403 for ${resource} there, and lists leave them out.`,
        fix: "If the workspace's owner agrees, make this the binding's one entry for it in spec.permissionClaims:",
        snippet: JSON.stringify(entry),
      });
      continue;
    }
    const fewerVerbs = !rule.verbs.includes('*') && claim.verbs?.some((verb) => !rule.verbs.includes(verb));
    const limits = [
      fewerVerbs && `to ${formatList(rule.verbs)}`,
      rule.names && rule.names.length !== claim.resourceNames?.length && `for the names ${formatList(rule.names)}`,
      rule.namespaces && 'in the namespaces of its resourceSelector',
      rule.selector && 'for objects that match its selector',
    ];
    if (limits.some(Boolean))
      client.note(
        `APIBinding ${binding.metadata.name} accepts the claim on ${resource} only ${limits.filter(Boolean).join(', and only ')}.`,
      );
  }
}

function whyNotAccepted(claim: PermissionClaim, { spec }: APIBinding): string {
  const entries = (spec?.permissionClaims ?? []).filter((entry) =>
    sameResource(claimedResource(entry), claimedResource(claim)),
  );
  if (entries.length === 0) return 'The export claims it, and the binding does not answer.';
  if (entries.some(({ state }) => state !== 'Accepted')) return 'The export claims it, and the binding rejects that.';
  if (entries.every(({ identityHash = '' }) => identityHash !== (claim.identityHash ?? '')))
    return "The binding accepts it under another identityHash than the export's.";
  return 'The binding accepts it, but with none of the claimed verbs, or with a selector that matches nothing.';
}
