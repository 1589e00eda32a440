/** What discovery and OpenAPI show of the kinds that are served, and in which order. */
import { type Kind, kindKey } from '../../lib/kube/kinds.ts';
import { memberKind } from '../members-api/member-kind.ts';
import { type GroupVersion, resourceName } from '../../lib/kube/resource.ts';
import { type Capture, inOrderOf, withoutCaptures } from './short-names.ts';
import type { Access, Span } from '../virtual-workspace-client.ts';
import { contributors, type Discovered, discover } from './served-kinds.ts';

/** Home's kinds in home's order, then the export's and the gateway's own, and last what only members have. */
export async function advertised(
  access: Access,
  span: Span,
  only: GroupVersion | undefined,
  signal: AbortSignal,
): Promise<Discovered> {
  const discovered = await discover(access, span, only, signal);
  const { catalogue: homeCatalogue } = access.home;
  // One whole cluster keeps its own order. A member of an export shows only what the export in home defines.
  const leading = span.one && access.endpoint.type !== 'apiexport' ? span.one.catalogue : homeCatalogue;
  const membersApi = span.withDirectory ? [memberKind] : [];
  const precedence = [...leading.kinds, ...access.baseline.exported, ...membersApi];
  const ordered = inOrderOf(precedence, discovered.kinds);
  if (span.one) return { ...discovered, kinds: ordered };

  const homeKinds = [...contributors(access, span)]
    .filter(({ catalogue }) => catalogue === homeCatalogue)
    .flatMap(({ select }) => select(homeCatalogue.kinds));
  const { kinds, captures } = withoutCaptures(inOrderOf(precedence, [...homeKinds, ...membersApi]), ordered);
  const warnings = captures.map((capture) => warningOf(capture, discovered));
  return { ...discovered, kinds, warnings: [...discovered.warnings, ...warnings] };
}

function warningOf({ kind, name, from }: Capture, { contributions }: Discovered): string {
  const isIt = (other: Kind): boolean => kindKey(other) === kindKey(kind);
  const server = contributions.find(({ kinds }) => kinds.some(isIt))?.name;
  return (
    `${resourceName(kind)} of ${server} is left out of discovery: it would take the name "${name}" from ` +
    `${resourceName(from)}. Install its CRD in home too, or use /clusters/<workspace>.`
  );
}
