import { noExpectedKinds } from '../discovery/expected-kinds.ts';
import type { Baseline, ExportedKind } from '../membership.ts';

/** The baseline of a virtual workspace that serves one resource, in these versions. `offered` is every member's grant. */
export function oneKindBaseline(...versions: ExportedKind[]): Baseline {
  const offered = versions
    .slice(0, 1)
    .map(({ verbs, group, resource }) => ({ verbs, groups: [group], resources: [resource] }));
  return { exported: versions, fromHome: [], offered, expected: noExpectedKinds };
}
