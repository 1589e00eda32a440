/**
 * `/services/replication/<workspace>/<slice>`: on kcp, the cached resource of a CachedResourceEndpointSlice, as each
 * workspace that is bound to the slice's export sees it.
 */
import { combine } from '../../lib/async/live.ts';
import { noSuchVirtualWorkspace, unavailable } from '../../lib/kube/errors.ts';
import type { APIExportEndpointSlice } from '../../lib/kube/kcp-shapes.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { hasCode, type StatusError } from '../../lib/kube/status.ts';
import { isWorkspaceName } from '../../lib/kube/url.ts';
import { memoize } from '../../lib/memo.ts';
import { findJson } from '../../upstream/calls.ts';
import { inform } from '../../upstream/informer.ts';
import { asUnavailable, originOf, type Upstream } from '../../upstream/upstream.ts';
import { isSliceOf, type NamedObject, urlsOf } from '../endpoint-slices.ts';
import { rulesFor } from '../grants/grant.ts';
import { oneKindBaseline } from '../grants/one-kind.ts';
import { whileUnread } from '../home-objects.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import {
  type Baseline,
  emptyMembership,
  type Member,
  type Members,
  type Membership,
  type VirtualWorkspace,
  type Workspace,
} from '../membership.ts';
import { apiExport } from './apiexport.ts';
import { type ServiceDefinition, servicePath, type ServiceUrl } from './definition.ts';

/** As far as the gateway reads them, these have the shape of an export's slices. */
const cachedSlices = { group: 'cache.kcp.io', version: 'v1alpha1', resource: 'cachedresourceendpointslices' } as const;

const url: ServiceUrl = { ...apiExport.url, service: 'replication', shape: '<workspace>/<endpoint slice>' };

export const replication: ServiceDefinition = {
  url,
  traits: { wholeClusters: false, exportsKinds: true, isLifecycle: false },
  findReferenced: findExport,
  requiredRight: apiExport.requiredRight,
  insteadOnFleet: 'A fleet has no cached resources',
  openOnKcp,
};

const describe = ({ id, path = id }: Workspace, name: string): string =>
  `CachedResourceEndpointSlice "${name}" in workspace ${path}`;

const missing = (home: Workspace, name: string): StatusError =>
  noSuchVirtualWorkspace(
    `there is no ${describe(home, name)}, or the gateway may not read it or enter its export's workspace. kcp needs the feature gate CacheAPIs, and the gateway deploy/rbac/kcp/replication.yaml`,
  );

async function findExport(kcp: KcpBackend, home: Workspace, name: string, signal: AbortSignal): Promise<NamedObject> {
  const slice = await findJson<APIExportEndpointSlice>(home.upstream, pathOf({ ...cachedSlices, name }), signal).catch(
    (error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(asUnavailable(home.upstream, error))),
  );
  const { path, name: exportName } = slice?.spec.export ?? {};
  const workspace = path ? isWorkspaceName(path) && (await kcp.findWorkspace(path, signal)) : home;
  if (!exportName || !workspace) throw missing(home, name);
  return { workspace, name: exportName };
}

/** The members are those of the export that have bound the resource, on the shards that the slice lists. */
function openOnKcp(
  kcp: KcpBackend,
  home: Workspace,
  name: string,
  signal: AbortSignal,
  exported: NamedObject = { workspace: home, name },
): VirtualWorkspace {
  const slices = inform<APIExportEndpointSlice>(home.upstream, cachedSlices, { name, log: kcp.log, signal });
  const ofExport = apiExport.openOnKcp(kcp, exported.workspace, exported.name, signal).membership;
  const path = servicePath(url, { workspace: home.id, name });
  const baselineUnder = memoize(({ exported: kinds }: Baseline) =>
    oneKindBaseline(...kinds.filter(({ cachedBy }) => cachedBy === name)),
  );
  // The slice's URLs only choose among the export's shards, so no request goes to a server that only the slice names.
  const upstreamOf = memoize((inExport: Upstream): Upstream => {
    const cluster = inExport.basePath.slice(inExport.basePath.lastIndexOf('/clusters/'));
    return { ...inExport, basePath: inExport.healthPath + path + cluster };
  });
  const refuse = (refusal: StatusError): Membership => ({ ...emptyMembership, refusal });
  const unusable = (why: string): Membership => refuse(unavailable(`The ${describe(home, name)}`, why));

  const membership = combine([slices, ofExport], (): Membership => {
    const slice = slices.value.objects?.[0];
    // Callers were authorized for `exported`. A slice that was made anew for another export is another virtual workspace.
    if (!slice || !isSliceOf(exported, home, slice))
      return whileUnread(home, slices.value) ?? refuse(missing(home, name));
    const { members, unsynced, refusal, loading } = ofExport.value;
    if (refusal || loading) return ofExport.value;
    const failed = slice.status?.conditions?.find(({ status }) => status === 'False');
    if (failed) return unusable(`it has the condition ${failed.type}=False (${failed.message ?? failed.reason})`);
    const baseline = baselineUnder(ofExport.value.baseline);
    const [kind] = baseline.exported;
    if (!kind)
      return unusable(`no resource of APIExport "${exported.name}" has a schema and names it in storage.virtual`);

    const listed = new Set(urlsOf(slice));
    const isListed = ({ upstream }: { upstream: Upstream }): boolean =>
      listed.has(originOf(upstream) + upstream.healthPath + path);
    const asMember = (member: Member): Member | undefined =>
      isListed(member) && rulesFor(member.grant, { ...kind, verb: 'list' }).length > 0
        ? { ...member, upstream: upstreamOf(member.upstream), grant: baseline.offered }
        : undefined;
    return { members: mapMembers(members, asMember), unsynced: unsynced.filter(isListed), baseline };
  });

  return {
    home,
    membership,
    // kcp allows no impersonation here. The access review is the one that kcp would make.
    delegation: (workspace, caller) => (caller.rights.of === 'home' ? kcp.delegation(workspace, caller) : undefined),
  };
}

/** Maps a member only when it is asked for, so that a change costs the same however many there are. */
function mapMembers(members: Members, map: (member: Member) => Member | undefined): Members {
  const mapped = (member: Member | undefined): Member | undefined => member && map(member);
  return {
    get: (id) => mapped(members.get(id)),
    has: (id) => mapped(members.get(id)) !== undefined,
    values: () => Array.from(members.values()).flatMap((member) => map(member) ?? []),
    withPath: (path) => mapped(members.withPath?.(path)),
  };
}
