/** What discovery and OpenAPI show of the kinds that are served, and in which order. */
import { type Kind, kindKey } from '../../lib/kube/kinds.ts';
import { type GroupVersion, resourceName } from '../../lib/kube/resource.ts';
import { memberKind } from '../members-api/member-kind.ts';
import type { Coverage, VirtualWorkspaceClient } from '../virtual-workspace-client.ts';
import { contributors, discover, type Discovered } from './served-kinds.ts';
import { type Capture, inOrderOf, withoutCaptures } from './short-names.ts';

/** Home's kinds in home's order, then the export's and the gateway's own, and last what only members have. */
export async function advertised(
  virtualWorkspace: VirtualWorkspaceClient,
  coverage: Coverage,
  only: GroupVersion | undefined,
  signal: AbortSignal,
): Promise<Discovered> {
  const discovered = await discover(virtualWorkspace, coverage, only, signal);
  const { discoveryCache: homeCache } = virtualWorkspace.home;
  // One whole cluster keeps its own order. A member of an export shows only what the export in home defines.
  const leading = coverage.one && !virtualWorkspace.traits.exportsKinds ? coverage.one.discoveryCache : homeCache;
  const membersApi = coverage.withMembersApi ? [memberKind] : [];
  const precedence = [...leading.kinds, ...virtualWorkspace.baseline.exported, ...membersApi];
  const ordered = inOrderOf(precedence, discovered.kinds);
  if (coverage.one) return { ...discovered, kinds: ordered };

  const homeKinds = [...contributors(virtualWorkspace, coverage)]
    .filter(({ discoveryCache }) => discoveryCache === homeCache)
    .flatMap(({ select }) => select(homeCache.kinds));
  const { kinds, captures } = withoutCaptures(inOrderOf(precedence, [...homeKinds, ...membersApi]), ordered);
  const warnings = captures.map((capture) => warningOf(capture, discovered));
  return { ...discovered, kinds, warnings: [...discovered.warnings, ...warnings] };
}

function warningOf({ kind, name, from }: Capture, { contributions }: Discovered): string {
  const isIt = (other: Kind): boolean => kindKey(other) === kindKey(kind);
  const server = contributions.find(({ kinds }) => kinds.some(isIt))?.name ?? 'the export';
  return (
    `${resourceName(kind)} of ${server} is left out of discovery: it would take the name "${name}" from ` +
    `${resourceName(from)}. Install its CRD in home too, or use /clusters/<workspace>.`
  );
}
