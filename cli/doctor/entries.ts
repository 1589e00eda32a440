/** Reports a fleet's contexts and inventory entries that cannot be used, and inventories that cannot be read. */
import type { LeftOut } from '../../workspaces/membership.ts';
import type { DoctorRun } from './run.ts';

export const brokenEntries = ({ backend }: DoctorRun): readonly LeftOut[] =>
  backend.type === 'fleet' ? backend.clusters.broken : [];

export function checkEntries(run: DoctorRun): void {
  const { backend, reportBuilder } = run;
  if (backend.type !== 'fleet') return;
  for (const { id, context, problem } of brokenEntries(run)) {
    const fix = 'Mend it, or leave it out: a context with "contexts", and an entry with its inventory\'s "selector".';
    reportBuilder.add({ code: 'entry-broken', workspace: id, object: `entry ${context}`, cause: problem, fix });
  }
  for (const { name, failure } of backend.clusters.unreadInventories) {
    reportBuilder.add({
      code: 'inventory-unreadable',
      workspace: backend.clusters.homeId,
      object: `inventory ${name}`,
      cause: failure,
      fix: 'Correct its namespace or path, or give the gateway the rights in deploy/rbac/fleet/inventories.yaml.',
    });
  }
}
