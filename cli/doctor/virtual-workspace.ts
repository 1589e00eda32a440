/** Checks the virtual workspace of an APIExport, an initializer or a terminator, opening it as the gateway does. */
import { Lifetime, within } from '../../lib/async/clock.ts';
import { apiBindings, apiExports, logicalClusters, workspaceTypes } from '../../lib/kube/kcp.ts';
import type { KubeObject, WorkspaceType } from '../../lib/kube/kcp-shapes.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { Membership, UnsyncedServer, Workspace } from '../../workspaces/membership.ts';
import { formatAddress, type ViewName } from '../../workspaces/virtual/address.ts';
import { openService } from '../../workspaces/virtual/definitions.ts';
import { checkAnyoneMayBind, checkGivenUser, checkTenant, mistyped } from './bind-right.ts';
import type { CheckedEndpoint } from './checked-endpoint.ts';
import type { DoctorClient } from './client.ts';
import { checkDeletion } from './deletion.ts';
import { findByPath, workspacesUnder } from './enumerate.ts';
import { checkExport } from './export.ts';
import { filterAsync } from './filter-async.ts';
import { describeFlat, flatScopeOf } from './flat.ts';
import { checkHiddenKinds } from './hidden-kinds.ts';
import { compareKinds, discoverMembers } from './kinds.ts';
import { checkLifecycle, logicalClusterTarget } from './lifecycle.ts';
import { canReach } from './reachability.ts';
import { checkRelay } from './relay.ts';
import { checkRights, requiredInFleet, requiredInHome } from './rights.ts';
import { displayName, type DoctorRun, isInView } from './run.ts';
import { checkSlices, lacksSlice } from './slices.ts';
import { checkDeclaredWebhooks, checkGrantedWrites } from './webhooks.ts';
import { asSentence, formatList } from './wording.ts';

export interface VirtualWorkspaceRef {
  endpoint: CheckedEndpoint;
  view?: ViewName;
  home: Workspace;
}

/** `clusters` holds every cluster of a fleet, and is empty on kcp. */
export async function checkVirtualWorkspace(
  run: DoctorRun,
  virtualWorkspace: VirtualWorkspaceRef,
  clusters: readonly Workspace[],
): Promise<void> {
  const { endpoint, view, home } = virtualWorkspace;
  const client = run.clientFor(home);
  const path = formatAddress({ endpoint, view });
  run.reportBuilder.checked(path, []);
  const missing = await checkRights(client, requiredInHome(endpoint, run.onFleet));
  if (missing.some(({ verb, subresource }) => !subresource || verb === 'list') || !(await isDefined(client, endpoint)))
    return;

  const usable = await filterAsync(clusters, async (cluster) => {
    const memberClient = run.clientFor(cluster);
    return (
      (await canReach(memberClient)) &&
      !(await checkRights(memberClient, requiredInFleet(endpoint))).some(({ subresource }) => !subresource)
    );
  });
  const isAwaited = ({ workspace }: UnsyncedServer): boolean =>
    !workspace || usable.some(({ id }) => id === workspace.id);
  const membership = await readMembership(run, virtualWorkspace, isAwaited);
  const isKcpExport = !run.onFleet && endpoint.type === 'apiexport';
  if (isKcpExport) await checkSlices(client, { workspace: home, name: endpoint.name }, !membership.refusal);
  if (membership.refusal) return;
  await Promise.all(
    membership.unsynced.filter(isAwaited).map((unsynced) => checkUnsyncedServer(run, virtualWorkspace, unsynced)),
  );

  const all = [...membership.members.values()];
  const complete = membership.unsynced.length === 0;
  run.reportBuilder.checked(path, all.filter((member) => isInView(view, member)).map(displayName));
  if (view?.type === 'member' && complete && !all.some((member) => isInView(view, member))) {
    if (isKcpExport) await explainUnbound(run, virtualWorkspace, view.workspace);
    else reportNonMember(client, view.workspace, endpoint);
  } else if (isKcpExport && complete) await checkBindRight(run, virtualWorkspace, membership);

  const members = await discoverMembers(run, all, home.id);
  const inView = members.filter(({ member }) => isInView(view, member));
  if (run.canReadMemberConfig(endpoint)) await Promise.all(inView.map(checkDeclaredWebhooks));
  if (endpoint.type === 'apiexport') {
    const requesters = run.onFleet
      ? usable.filter(({ id }) => !membership.unsynced.some(({ workspace }) => workspace?.id === id))
      : all;
    await checkExport(run, { name: endpoint.name, home, membership, members, requesters, complete });
    // An operator that runs once for each workspace does not use the flat view.
    if (view ? view.type === 'flat' : membership.baseline.mode !== 'each') {
      const scope = flatScopeOf(run, { endpoint, home, membership, members });
      checkHiddenKinds(
        client,
        endpoint.name,
        members.flatMap(({ kinds }) => kinds),
        scope,
      );
    }
    if (isKcpExport) await Promise.all(inView.map(({ member }) => checkDeletion(run, displayName(member))));
    await checkRelay(run, { name: endpoint.name, home, members: inView });
    await Promise.all(inView.map((member) => checkGrantedWrites(member, membership.baseline.exported)));
  } else {
    // A missing kind is no fault here, because the initializer may be what installs it.
    compareKinds(members, [], () => false);
    const awaited = { lifecycle: endpoint.type, name: `${home.id}:${endpoint.name}` };
    // On a fleet, a cluster that may not use the type waits for it too, without being a member.
    const waiting = (run.onFleet ? usable : all)
      .filter((workspace) => isInView(view, workspace))
      .map((workspace) => run.clientFor(workspace));
    await Promise.all(
      waiting.map((memberClient) =>
        memberClient.check('its lifecycle', () => checkLifecycle(run, logicalClusterTarget(memberClient), awaited)),
      ),
    );
  }
  if (view?.type === 'flat') await describeFlat(run, { endpoint, home, membership, members });
}

/** Whether the APIExport exists, or the WorkspaceType with that initializer or terminator. If not, reports it. */
async function isDefined(home: DoctorClient, { type, name }: CheckedEndpoint): Promise<boolean> {
  const [kind, resource] = type === 'apiexport' ? ['APIExport', apiExports] : ['WorkspaceType', workspaceTypes];
  const [found] = await home.list<WorkspaceType>(resource, { fieldSelector: `metadata.name=${name}` });
  const finding = { code: 'not-found', object: `${kind} ${name}` } as const;
  if (!found) {
    const others = (await home.check(`${kind}s`, () => home.list<KubeObject>(resource))) ?? [];
    const hint = others.length > 0 ? ` It has ${formatList(others.map(({ metadata }) => metadata.name))}.` : '';
    const fix =
      'Correct the path, or create it there. On a fleet, that takes a gateway that has run with --manage-fleet.';
    home.report({ ...finding, cause: `This workspace has no such ${kind}.${hint}`, fix });
    return false;
  }
  if (type === 'apiexport' || found.spec?.[lifecycles[type].flag]) return true;
  const { flag } = lifecycles[type];
  home.report({
    ...finding,
    cause: `The type has no ${flag}, so no workspace ever waits for it.`,
    fix: `Set its spec.${flag} to true.`,
  });
  return false;
}

function readMembership(
  run: DoctorRun,
  { endpoint, home }: VirtualWorkspaceRef,
  isAwaited: (unsynced: UnsyncedServer) => boolean,
): Promise<Membership> {
  const isSettled = ({ loading, unsynced }: Membership): boolean =>
    !loading && !unsynced.some((each) => each.pending && isAwaited(each));
  return new Lifetime().run(async (signal) => {
    // The fleet backend compares workspaces by object identity, so it needs its own. kcp's shards know them only by id.
    const backendHome = (run.onFleet && (await run.backend.findWorkspace(home.id, signal))) || home;
    const { membership } = openService(run.backend, endpoint, backendHome, signal);
    await within(home.upstream.clock, run.timeouts.timeoutMs, membership, isSettled, signal);
    if (membership.value.loading) throw new Error(`${home.upstream.name} did not tell its definition in time`);
    const { refusal } = membership.value;
    if (refusal && !lacksSlice(refusal)) throw refusal;
    return membership.value;
  });
}

/** Reports why a shard or a cluster has not listed its members. */
async function checkUnsyncedServer(
  run: DoctorRun,
  { endpoint, home }: VirtualWorkspaceRef,
  { upstream, workspace, pending }: UnsyncedServer,
): Promise<void> {
  const client = run.clientForServer(upstream, displayName(workspace ?? home));
  if (!(await canReach(client, workspace ? 'context' : 'shard'))) return;
  await client.check(`the members on ${upstream.name}`, async () => {
    try {
      await client.list(endpoint.type === 'apiexport' ? apiBindings : logicalClusters);
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      return client.report({
        code: 'credentials-too-narrow',
        object: `server ${client.address}`,
        cause: `It does not let the gateway list the members: ${asSentence(error.message)}`,
        fix: `Give the user that reaches it the rights in deploy/rbac/${requiredInHome(endpoint, run.onFleet).file}.`,
      });
    }
    throw new Error(pending ? 'it did not name them in time' : 'its first answer was a failure');
  });
}

/** Checks the user that `--as` names, or else the unbound workspaces under the kubeconfig's. */
async function checkBindRight(
  run: DoctorRun,
  { endpoint: { name }, view, home }: VirtualWorkspaceRef,
  { members }: Membership,
): Promise<void> {
  if (run.user) return checkGivenUser(run, { name, home }, run.user);
  if (view?.type === 'member') return;
  await checkAnyoneMayBind(run, { name, home }, async () => {
    const top = await findByPath(run, run.currentWorkspace);
    const beneath = top ? (await workspacesUnder(run, top)).slice(1) : [];
    return beneath.filter(({ id }) => id !== home.id && !members.has(id));
  });
}

/** Tells why a workspace on kcp is no member: its users may not bind, or they have not. */
async function explainUnbound(run: DoctorRun, { endpoint, home }: VirtualWorkspaceRef, name: string): Promise<void> {
  const target = { name: endpoint.name, home };
  // A provider may not enter its tenants, but can still check a user that it names.
  const isCheckable = run.user !== undefined || (await findByPath(run, name)) !== undefined;
  const isDenied = isCheckable ? await checkTenant(run, target, run.clientForName(name)) : undefined;
  if (!isDenied)
    reportNonMember(run.clientFor(home), name, endpoint, isDenied === false ? mistyped(target) : undefined);
}

function reportNonMember(home: DoctorClient, workspace: string, { type, name }: CheckedEndpoint, hint?: string): void {
  const exported = type === 'apiexport';
  home.report({
    code: 'not-found',
    object: `member ${workspace}`,
    cause: `No workspace of that id or path ${exported ? 'is bound to APIExport' : 'is waiting for WorkspaceType'} ${name}, so requests for it get 403.`,
    fix: hint
      ? `Bind that workspace: its users have the right. ${hint}`
      : `Correct the path${exported ? ', or bind that workspace' : ''}. Without /clusters/${workspace}, the doctor names the members.`,
  });
}
