/** APIBindings that are not bound, and the claims that they leave unanswered. */
import type { APIBinding, APIExport, PermissionClaim } from '../../lib/kube/kcp.ts';
import { type GroupResource, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { exportGrant } from '../../workspaces/grants/export.ts';
import type { Visit } from './visit.ts';
import { complaints, inWords, shellWord } from './wording.ts';

export const claimed = ({ group = '', resource }: PermissionClaim): GroupResource => ({ group, resource });

/** Reports a binding that has not brought all of its export's kinds. */
export function checkBound(visit: Visit, { metadata, status }: APIBinding): void {
  const problems = complaints(status?.conditions?.filter(({ type }) => !type.startsWith('PermissionClaims')));
  if (status?.phase === 'Bound' && problems.length === 0) return;
  const finding = { code: 'binding-not-ready', object: `APIBinding ${metadata.name}` } as const;
  if (status?.phase || problems.length > 0) {
    visit.report({
      ...finding,
      cause: ["Not all of its export's kinds are served there.", ...problems].join(' '),
      fix: 'Remove that cause, and the binding recovers by itself. To see all its conditions, run there:',
      snippet: `kubectl describe apibinding ${shellWord(metadata.name)}`,
    });
  } else {
    visit.report({
      ...finding,
      cause: "It has no status: nothing has acted on it, so its export's kinds are not served there.",
      fix: 'On a fleet, run the gateway with --manage-fleet, whose binder does that. On kcp, look at the log of its shard.',
    });
  }
}

/** Reports each claim of the export that the binding turns into no grant, and notes those that it narrows. */
export function checkClaims(visit: Visit, apiExport: APIExport, binding: APIBinding): void {
  for (const claim of apiExport.spec?.permissionClaims ?? []) {
    // The first rule of a grant is for the binding itself.
    const [, rule] = exportGrant({ ...apiExport, spec: { permissionClaims: [claim] } }, binding);
    const resource = resourceName(claimed(claim));
    if (!rule?.verbs.length) {
      const { group = '', verbs, identityHash } = claim;
      const answer = {
        group,
        resource: claim.resource,
        identityHash,
        verbs,
        selector: { matchAll: true },
        state: 'Accepted',
      };
      visit.report({
        code: 'claim-not-accepted',
        object: `APIBinding ${binding.metadata.name}, claim on ${resource}`,
        cause: `${whyNot(claim, binding)} So the controller gets 403 for ${resource} there, and lists leave them out.`,
        fix: "If the workspace's owner agrees, make this the binding's one entry for it in spec.permissionClaims:",
        snippet: JSON.stringify(answer),
      });
      continue;
    }
    const fewerVerbs = !rule.verbs.includes('*') && claim.verbs?.some((verb) => !rule.verbs.includes(verb));
    const limits = [fewerVerbs && `to ${inWords(rule.verbs)}`, rule.selector && 'for objects that match its selector'];
    if (limits.some(Boolean))
      visit.note(
        `APIBinding ${binding.metadata.name} accepts the claim on ${resource} only ${limits.filter(Boolean).join(', and only ')}.`,
      );
  }
}

function whyNot(claim: PermissionClaim, { spec }: APIBinding): string {
  const answers = (spec?.permissionClaims ?? []).filter((answer) => sameResource(claimed(answer), claimed(claim)));
  if (answers.length === 0) return 'The export claims it, and the binding does not answer.';
  if (answers.some(({ state }) => state !== 'Accepted')) return 'The export claims it, and the binding rejects that.';
  if (answers.every(({ identityHash = '' }) => identityHash !== (claim.identityHash ?? '')))
    return "The binding accepts it under another identityHash than the export's.";
  return 'The binding accepts it, but with none of the claimed verbs, or with a selector that matches nothing.';
}
