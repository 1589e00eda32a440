/** The kinds that a caller is served: those of the baseline, then home, then the members, each limited to its grant. */
import { fanOut } from '../../lib/async/fan-out.ts';
import { disagreement, findKind, type Kind, sameKindAndScope, versionsOf } from '../../lib/kube/kinds.ts';
import {
  type GroupVersion,
  type GroupVersionResource,
  isAmong,
  resourceName,
  sameResource,
} from '../../lib/kube/resource.ts';
import type { DiscoveryCache, Served } from '../../upstream/discovery-cache.ts';
import { originOf } from '../../upstream/upstream.ts';
import { everything, type Grant, grantedPart } from '../grants/grant.ts';
import { memberKind } from '../members-api/member-kind.ts';
import type { Workspace } from '../membership.ts';
import { serverNotSynced } from '../sources/member-source.ts';
import type { Coverage, VirtualWorkspaceClient } from '../virtual-workspace-client.ts';
import type { WorkspaceClient } from '../workspace-client.ts';
import { allExpected, beyond } from './expected-kinds.ts';
import { type Contribution, type MergedKinds, mergeKinds } from './merge-kinds.ts';

export interface Contributor {
  discoveryCache: DiscoveryCache;
  /** Picks the granted kinds from all that the cache has. */
  select: (kinds: readonly Kind[]) => readonly Kind[];
}

/** How old a cached `/api` or `/apis` may be. With more servers a refresh costs more, so it is done less often. */
const rootsMaxAgeMs = (discoveryCaches: number): number => Math.min(15 * (discoveryCaches - 1), 1000);

const under =
  (grants: readonly Grant[]) =>
  (kinds: readonly Kind[]): readonly Kind[] => {
    if (grants.includes(everything)) return kinds;
    // Every request comes here, and `flatMap` took 1% of a GET's CPU.
    const granted: Kind[] = [];
    for (const kind of kinds) granted.push(...grantedPart(kind, grants));
    return granted;
  };

/** The root has no baseline, so a controller shard or a selector that has no member yet is served home's kinds. */
function isEmptyShard(virtualWorkspace: VirtualWorkspaceClient): boolean {
  const { shard, selector, workspaces } = virtualWorkspace.caller.scope;
  return (
    virtualWorkspace.traits.wholeClusters &&
    (shard ?? selector) !== undefined &&
    !workspaces &&
    virtualWorkspace.members().length === 0
  );
}

/** In order of precedence. It is lazy, since the first one or two nearly always have the kind that is looked for. */
export function* contributors(virtualWorkspace: VirtualWorkspaceClient, coverage: Coverage): Generator<Contributor> {
  const { home, baseline, caller } = virtualWorkspace;
  const { one } = coverage;
  if (!virtualWorkspace.traits.wholeClusters && (!one || virtualWorkspace.isMember(one.id))) {
    const select = (kinds: readonly Kind[]): Kind[] => [...baseline.exported, ...under([baseline.fromHome])(kinds)];
    yield { discoveryCache: home.discoveryCache, select: one ? (kinds) => under([one.grant])(select(kinds)) : select };
  }
  if (one) {
    yield { discoveryCache: one.discoveryCache, select: under([one.grant]) };
    if (caller.scope.copy && !virtualWorkspace.traits.wholeClusters)
      yield { discoveryCache: home.discoveryCache, select: under([home.grant]) };
    return;
  }

  const homeGrant =
    coverage.home || isEmptyShard(virtualWorkspace) ? everything : virtualWorkspace.memberById(home.id)?.grant;
  if (homeGrant) yield { discoveryCache: home.discoveryCache, select: under([homeGrant]) };
  // The members of an export on one kcp shard share a discovery cache.
  const grants = new Map<DiscoveryCache, Set<Grant>>();
  for (const { discoveryCache, grant } of coverage.members ? virtualWorkspace.members() : []) {
    if (!grants.get(discoveryCache)?.add(grant)) grants.set(discoveryCache, new Set([grant]));
  }
  for (const [discoveryCache, each] of grants) yield { discoveryCache, select: under([...each]) };
}

const mayServe = ({ baseline, caller, home }: VirtualWorkspaceClient, coverage: Coverage, group: string): boolean =>
  (!coverage.one && coverage.home) ||
  [...baseline.offered, ...(caller.scope.copy ? home.grant : [])].some(
    ({ groups }) => groups.includes(group) || groups.includes('*'),
  );

export interface Discovered extends MergedKinds {
  contributions: (Contribution & Contributor)[];
}

/**
 * All that is served, or one group version of it. The latter is always read afresh. Slow servers are left behind, unless
 * that would leave nothing that `isWanted`.
 */
export async function discover(
  virtualWorkspace: VirtualWorkspaceClient,
  coverage: Coverage,
  only: GroupVersion | undefined,
  signal: AbortSignal,
  isWanted: (kind: Kind) => boolean = () => true,
): Promise<Discovered> {
  // A group that no grant can cover is certainly absent, so no server is asked, even if one is down.
  const asks = !only || mayServe(virtualWorkspace, coverage, only.group);
  if (asks && !coverage.one) await virtualWorkspace.waitForSync(signal);
  const ranked = asks ? [...contributors(virtualWorkspace, coverage)] : [];
  const discoveryCaches = [...new Set(ranked.map(({ discoveryCache }) => discoveryCache))];
  const read = async (discoveryCache: DiscoveryCache): Promise<[DiscoveryCache, Served]> => [
    discoveryCache,
    await (only ? discoveryCache.groupVersion(only) : discoveryCache.all(rootsMaxAgeMs(discoveryCaches.length))),
  ];
  const served = new Map(await fanOut(discoveryCaches, read, signal, ({ upstream }) => originOf(upstream)));
  const hasWanted = (): boolean =>
    ranked.some(({ discoveryCache, select }) => select(served.get(discoveryCache)?.kinds ?? []).some(isWanted));
  for (const [discoveryCache, { late }] of served) if (late && !hasWanted()) served.set(discoveryCache, await late);

  const contributions = ranked.map((contributor) => {
    const { discoveryCache, select } = contributor;
    const { kinds: fresh = [], failure } = served.get(discoveryCache) ?? {};
    // Other versions count too: a conflict is about the resource.
    const kinds = only
      ? select([...fresh, ...discoveryCache.kinds.filter(({ version }) => version !== only.version)]).filter(
          ({ group }) => group === only.group,
        )
      : select(fresh);
    return { discoveryCache, select, name: discoveryCache.upstream.name, kinds, failure };
  });
  const own =
    coverage.withMembersApi && (!only || only.group === memberKind.group)
      ? [{ name: 'the gateway', kinds: [memberKind] }]
      : [];
  const endpointKind = coverage.withMembersApi && virtualWorkspace.endpointObject?.kind;
  // It comes after the workspaces, which describe the kind more fully.
  const endpointObject =
    endpointKind && (!only || only.group === endpointKind.group) ? [{ name: 'home', kinds: [endpointKind] }] : [];
  const unsynced =
    asks && !coverage.one && virtualWorkspace.unsynced().length > 0
      ? [{ name: '', kinds: [], failure: serverNotSynced() }]
      : [];
  const merged = mergeKinds([...own, ...contributions, ...endpointObject, ...unsynced]);
  const { claimed, unclaimed, warning } = virtualWorkspace.baseline.expected;
  const expected = [...under([coverage.one?.grant ?? everything])(claimed), ...unclaimed].filter(
    ({ group }) => !only || group === only.group,
  );
  const kinds = [...merged.kinds, ...beyond(merged.kinds, expected)];
  return {
    kinds: kinds.filter(({ version }) => !only || version === only.version),
    warnings: warning ? [...merged.warnings, warning] : merged.warnings,
    failure: merged.failure,
    contributions,
  };
}

/** Finds one kind, in the caches if they have it. A miss is always confirmed upstream. */
export async function lookUp(
  virtualWorkspace: VirtualWorkspaceClient,
  coverage: Coverage,
  resource: GroupVersionResource,
  signal: AbortSignal,
): Promise<Kind | undefined> {
  for (const { discoveryCache, select } of contributors(virtualWorkspace, coverage)) {
    const versions = select(versionsOf((await discoveryCache.recent()).kinds, resource));
    const kind = findKind(versions, resource);
    if (kind) return kind;
    if (isAmong(versions, resource)) break;
  }
  const { kinds, failure } = await discover(virtualWorkspace, coverage, resource, signal, (kind) =>
    sameResource(kind, resource),
  );
  const kind = findKind(kinds, resource);
  if (!kind && failure) throw failure;
  return kind;
}

/** Why the member is left out of the resource on the wildcard, if it is known to serve another kind under that name. */
export function whyLeftOut(
  virtualWorkspace: VirtualWorkspaceClient,
  workspace: WorkspaceClient,
  resource: GroupVersionResource,
): string | undefined {
  const own = findKind(workspace.discoveryCache.kinds, resource);
  const isRival = (kind: Kind): boolean => sameResource(kind, resource);
  for (const { discoveryCache, select } of own ? contributors(virtualWorkspace, { members: true, home: false }) : []) {
    const winner = select(discoveryCache.kinds.filter(isRival)).find(isRival);
    if (winner) return conflictWith(winner, workspace);
  }
  return undefined;
}

/** A warning if a member has this resource as another kind, or this kind as another resource. */
export function conflictWith(
  served: Kind,
  { id, path = id, discoveryCache }: Pick<Workspace, 'id' | 'path' | 'discoveryCache'>,
): string | undefined {
  const { kinds } = discoveryCache;
  const own =
    versionsOf(kinds, served)[0] ??
    kinds.find(({ group, kind }) => kind && kind === served.kind && group === served.group);
  if (!own || (own.resource === served.resource && sameKindAndScope(own, served))) return undefined;
  return own.resource === served.resource
    ? disagreement(`workspace ${path}`, own, served)
    : `workspace ${path} serves ${served.kind} as ${resourceName(own)}, not as ${resourceName(served)}.`;
}

/** Whether the baseline promises the verb, so that having no source for it is an empty list and no error. */
export function isInBaseline(virtualWorkspace: VirtualWorkspaceClient, kind: Kind, verb: string): boolean {
  const { exported, fromHome, expected } = virtualWorkspace.baseline;
  return (
    findKind(
      [
        ...exported,
        ...grantedPart(kind, [isEmptyShard(virtualWorkspace) ? everything : fromHome]),
        ...expected.unclaimed,
      ],
      kind,
    )?.verbs.includes(verb) ?? false
  );
}

/**
 * Finds the kinds that references name, granted or not: in the baseline, in home, and then in `members`. To translate an object, pass
 * only its own workspace, or one tenant's CRD would change what another's references mean.
 */
export function kindLookup(
  virtualWorkspace: VirtualWorkspaceClient,
  members: readonly { discoveryCache: DiscoveryCache }[],
): (group: string, kind: string) => Kind | undefined {
  const discoveryCaches = [virtualWorkspace.home, ...members].map(({ discoveryCache }) => discoveryCache);
  return (group, name) => {
    const isIt = (kind: Kind): boolean => kind.kind === name && kind.group === group;
    const { exported, expected } = virtualWorkspace.baseline;
    const real = discoveryCaches.reduce<Kind | undefined>(
      (found, { kinds }) => found ?? kinds.find(isIt),
      exported.find(isIt),
    );
    return real ?? allExpected(expected).find(isIt);
  };
}
