/** Reports the kinds that an export claims, but whose members' objects its flat view leaves out. */
import { crds } from '../../lib/kube/kcp.ts';
import type { Kind } from '../../lib/kube/kinds.ts';
import { resourceName, sameResource } from '../../lib/kube/resource.ts';
import { placementOf } from '../../views/flat/placement.ts';
import type { FlatScope } from '../../views/flat/scope.ts';
import type { DoctorClient } from './client.ts';

/** A placement that the config or a profile sets is meant. A member's CRD can be read under its real name. */
export function checkHiddenKinds(home: DoctorClient, name: string, kinds: readonly Kind[], scope: FlatScope): void {
  for (const kind of kinds) {
    const resource = resourceName(kind);
    if (!scope.isClaimed(kind) || !kind.verbs.includes('list') || sameResource(kind, crds)) continue;
    if (scope.rules.placement.has(resource) || placementOf(kind, scope) !== 'home') continue;
    home.report({
      code: 'claim-hidden',
      object: `APIExport ${name}, claim on ${resource}`,
      cause:
        `They are cluster-scoped, so /flat serves them from home alone. Its lists leave out every member's ${resource}, ` +
        'and a flat name gets 403, even where the claim is accepted.',
      fix:
        "If the controller can be trusted with tenants' objects of this kind, add this to the gateway's config file. " +
        'If they are meant to stay out, or only /clusters is used, say home in place of both.',
      snippet: `flat: { placement: { ${resource}: both } }`,
    });
  }
}
