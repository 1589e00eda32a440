/** What a caller finds served: the baseline, home and the members, each under its grant and in their order of rank. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { agree, disagreement, findKind, type Kind, type KindLookup, versionsOf } from '../../lib/kube/kinds.ts';
import { memberKind } from '../members-api/member-kind.ts';
import { type GroupVersion, type GroupVersionResource, resourceName, sameResource } from '../../lib/kube/resource.ts';
import { type Contribution, type MergedKinds, mergeKinds } from './merge-kinds.ts';
import type { Catalogue, Served } from '../../upstream/discovery-cache.ts';
import { originOf } from '../../upstream/upstream.ts';
import type { Access, Span } from '../virtual-workspace-client.ts';
import { everything, type Grant, grantedPart } from '../grants/grant.ts';
import { unheardOf } from '../sources/member-source.ts';
import type { Place } from '../membership.ts';
import type { Workspace } from '../workspace-client.ts';

export interface Contributor {
  catalogue: Catalogue;
  /** Picks its part from all that the catalogue has. */
  select: (kinds: readonly Kind[]) => readonly Kind[];
}

/** Asking costs more the more servers there are, so that many share an answer for longer. A few are asked nearly every time. */
const rootsMaxAgeMs = (catalogues: number): number => Math.min(15 * (catalogues - 1), 1000);

const under =
  (grants: readonly Grant[]) =>
  (kinds: readonly Kind[]): readonly Kind[] =>
    grants.includes(everything) ? kinds : kinds.flatMap((kind) => grantedPart(kind, grants));

/** The root has no baseline, so home's kinds stand in for a controller shard that no member has fallen to yet. */
function isEmptyShard(access: Access): boolean {
  const { shard, workspaces } = access.caller.scope;
  return access.endpoint.type === 'root' && shard !== undefined && !workspaces && access.members().length === 0;
}

/** Lazy, since the first one or two nearly always have the kind that is looked for. */
export function* contributors(access: Access, span: Span): Generator<Contributor> {
  const { home, baseline } = access;
  const { one } = span;
  if (access.endpoint.type !== 'root' && (!one || access.isMember(one.id))) {
    const select = (kinds: readonly Kind[]): Kind[] => [...baseline.exported, ...under([baseline.fromHome])(kinds)];
    yield { catalogue: home.catalogue, select: one ? (kinds) => under([one.grant])(select(kinds)) : select };
  }
  if (one) {
    yield { catalogue: one.catalogue, select: under([one.grant]) };
    return;
  }

  const homeGrant = span.home || isEmptyShard(access) ? everything : access.memberById(home.id)?.grant;
  if (homeGrant) yield { catalogue: home.catalogue, select: under([homeGrant]) };
  // The members of an export on one kcp shard share a catalogue.
  const grants = new Map<Catalogue, Set<Grant>>();
  for (const { catalogue, grant } of span.members ? access.members() : []) {
    if (!grants.get(catalogue)?.add(grant)) grants.set(catalogue, new Set([grant]));
  }
  for (const [catalogue, each] of grants) yield { catalogue, select: under([...each]) };
}

const mayServe = ({ baseline }: Access, span: Span, group: string): boolean =>
  (!span.one && span.home) || baseline.offered.some(({ groups }) => groups.includes(group) || groups.includes('*'));

export interface Discovered extends MergedKinds {
  contributions: (Contribution & Contributor)[];
}

/** All that is served, or one group version of it. The latter is always read afresh. */
export async function discover(
  access: Access,
  span: Span,
  only: GroupVersion | undefined,
  signal: AbortSignal,
): Promise<Discovered> {
  // What can never be served is certainly absent, whoever is down.
  const asks = !only || mayServe(access, span, only.group);
  if (asks && !span.one) await access.settle(signal);
  const ranked = asks ? [...contributors(access, span)] : [];
  const catalogues = [...new Set(ranked.map(({ catalogue }) => catalogue))];
  const read = async (catalogue: Catalogue): Promise<[Catalogue, Served]> => [
    catalogue,
    await (only ? catalogue.groupVersion(only) : catalogue.all(rootsMaxAgeMs(catalogues.length))),
  ];
  const served = new Map(await fanOut(catalogues, read, signal, ({ upstream }) => originOf(upstream)));

  const contributions = ranked.map((contributor) => {
    const { catalogue, select } = contributor;
    const { kinds: fresh = [], failure } = served.get(catalogue) ?? {};
    // Other versions count too: a conflict is about the resource.
    const kinds = only
      ? select([...fresh, ...catalogue.kinds.filter(({ version }) => version !== only.version)]).filter(
          ({ group }) => group === only.group,
        )
      : select(fresh);
    return { catalogue, select, name: catalogue.upstream.name, kinds, failure };
  });
  const own =
    span.withDirectory && (!only || only.group === memberKind.group)
      ? [{ name: 'the gateway', kinds: [memberKind] }]
      : [];
  const unheard =
    asks && !span.one && access.unheard().length > 0 ? [{ name: '', kinds: [], failure: unheardOf() }] : [];
  const merged = mergeKinds([...own, ...contributions, ...unheard]);
  return { ...merged, kinds: merged.kinds.filter(({ version }) => !only || version === only.version), contributions };
}

/** One kind, from what is known if it is known. "No such kind" is never answered from a cache. */
export async function lookUp(
  access: Access,
  span: Span,
  resource: GroupVersionResource,
  signal: AbortSignal,
): Promise<Kind | undefined> {
  for (const { catalogue, select } of contributors(access, span)) {
    const versions = select(versionsOf((await catalogue.recent()).kinds, resource));
    const kind = findKind(versions, resource);
    if (kind) return kind;
    if (versions.some((other) => sameResource(other, resource))) break;
  }
  const { kinds, failure } = await discover(access, span, resource, signal);
  const kind = findKind(kinds, resource);
  if (!kind && failure) throw failure;
  return kind;
}

/** Why the member is left out of the resource on the wildcard, if it is known to serve another kind under that name. */
export function whyLeftOut(access: Access, workspace: Workspace, resource: GroupVersionResource): string | undefined {
  const own = findKind(workspace.catalogue.kinds, resource);
  const isRival = (kind: Kind): boolean => sameResource(kind, resource);
  for (const { catalogue, select } of own ? contributors(access, { members: true, home: false }) : []) {
    const winner = select(catalogue.kinds.filter(isRival)).find(isRival);
    if (winner) return conflictWith(winner, workspace);
  }
  return undefined;
}

/** Says so if a member has this resource as another kind, or this kind as another resource. */
export function conflictWith(
  served: Kind,
  { id, path = id, catalogue }: Pick<Place, 'id' | 'path' | 'catalogue'>,
): string | undefined {
  const { kinds } = catalogue;
  const own =
    versionsOf(kinds, served)[0] ?? kinds.find(({ group, kind }) => kind === served.kind && group === served.group);
  if (!own || (own.resource === served.resource && agree(own, served))) return undefined;
  return own.resource === served.resource
    ? disagreement(`workspace ${path}`, own, served)
    : `workspace ${path} serves ${served.kind} as ${resourceName(own)}, not as ${resourceName(served)}.`;
}

/** Whether the baseline promises the verb, so that having no source for it is an empty list and no error. */
export function isInBaseline(access: Access, kind: Kind, verb: string): boolean {
  const { exported, fromHome } = access.baseline;
  return (
    findKind([...exported, ...grantedPart(kind, [isEmptyShard(access) ? everything : fromHome])], kind)?.verbs.includes(
      verb,
    ) ?? false
  );
}

/**
 * Finds the kinds that references name, granted or not: in the baseline, in home, and then in `members`. For a reference in
 * an object that must be its own workspace alone, or one tenant's CRD would change what another's references mean.
 */
export function kindLookup(access: Access, members: readonly { catalogue: Catalogue }[]): KindLookup {
  const catalogues = [access.home, ...members].map(({ catalogue }) => catalogue);
  return (group, name) => {
    const isIt = (kind: Kind): boolean => kind.kind === name && kind.group === group;
    return catalogues.reduce<Kind | undefined>(
      (found, { kinds }) => found ?? kinds.find(isIt),
      access.baseline.exported.find(isIt),
    );
  };
}
