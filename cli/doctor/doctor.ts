/** Runs the doctor's checks in order: reachability, then the root, then each APIExport and WorkspaceType. */
import pLimit from 'p-limit';
import { everything } from '../../workspaces/grants/grant.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { type Address, formatAddress, type ViewName } from '../../workspaces/virtual/address.ts';
import { openRoot } from '../../workspaces/virtual/definitions.ts';
import { hasChecks } from './checked-endpoint.ts';
import { checkUnreadyChildren, virtualWorkspacesIn, workspacesUnder } from './enumerate.ts';
import { brokenEntries, checkEntries } from './entries.ts';
import { filterAsync } from './filter-async.ts';
import { findKcpWorkspace } from './missing-workspace.ts';
import { canReach } from './reachability.ts';
import type { Report } from './report.ts';
import { checkRoot, noteRootCoverage } from './root.ts';
import { displayName, DoctorRun, type DoctorTarget, isInView, type Timeouts } from './run.ts';
import { checkVirtualWorkspace, type VirtualWorkspaceRef } from './virtual-workspace.ts';
import { formatList } from './wording.ts';

/** Kept low, because checking a virtual workspace opens watches on every cluster or shard. */
const concurrentVirtualWorkspaces = 4;

/** Checks the virtual workspace and view at `address`, or all that can be found. Closes the backend's connections. */
export async function runDoctor(
  target: DoctorTarget,
  address: Address | undefined,
  timeouts: Timeouts,
): Promise<Report> {
  const run = new DoctorRun(target, timeouts);
  try {
    const fleet = run.onFleet ? await openRoot(target.backend, new AbortController().signal) : undefined;
    const clusters = [...(fleet?.membership.value.members.values() ?? [])].filter(
      ({ upstream }) => !upstream.server.connection.problem,
    );
    checkEntries(run);
    const { endpoint, view } = address ?? { endpoint: { type: 'root' } };
    const home = await findWorkspace(
      run,
      endpoint.type === 'root' ? (fleet?.home.id ?? kcpRoot(run, view)) : endpoint.workspace,
      clusters,
    );
    if (endpoint.type !== 'root') {
      if (home && (await canReach(run.clientFor(home)))) {
        if (hasChecks(endpoint)) await checkVirtualWorkspaces(run, [{ endpoint, view, home }], clusters);
        else if (endpoint.type === 'subtree' && !fleet) await checkSubtree(run, { endpoint, view }, home);
      }
    } else if (home) {
      const reachable = await checkRootMembers(run, home, fleet ? clusters : [home], view);
      if (!fleet && view?.type !== 'member') await noteRootCoverage(run, home, view !== undefined);
      if (!address) await checkVirtualWorkspaces(run, await findVirtualWorkspaces(run, reachable), clusters);
    }
    return narrowToView(run.reportBuilder.build(target.type), view, home);
  } finally {
    run.close();
  }
}

/** The workspace to check as the root on kcp: the one that the view names, or else the kubeconfig's. */
const kcpRoot = (run: DoctorRun, view: ViewName | undefined): string =>
  view?.type === 'member' ? view.workspace : run.currentWorkspace;

/** Finds a workspace by id or path. If that fails, reports why and returns undefined. */
async function findWorkspace(
  run: DoctorRun,
  name: string,
  clusters: readonly Workspace[],
): Promise<Workspace | undefined> {
  const finding = { code: 'not-found', workspace: name, object: `workspace ${name}` } as const;
  if (run.onFleet) {
    const workspace = clusters.find(({ id }) => id === name);
    const cause = `No context of the kubeconfig has this id. The ids are ${formatList(clusters.map(displayName))}.`;
    if (!workspace && !brokenEntries(run).some(({ id }) => id === name))
      run.reportBuilder.add({ ...finding, cause, fix: 'Correct the path, or add a context for that cluster.' });
    return workspace;
  }
  return (await canReach(run.clientForName(name), 'proxy')) ? findKcpWorkspace(run, name) : undefined;
}

/** Checks the root virtual workspace, and returns its reachable members. */
async function checkRootMembers(
  run: DoctorRun,
  home: Workspace,
  workspaces: readonly Workspace[],
  view: ViewName | undefined,
): Promise<Workspace[]> {
  const inView = workspaces.filter((workspace) => isInView(view, workspace));
  run.reportBuilder.checked(formatAddress({ endpoint: { type: 'root' }, view }) || '/', inView.map(displayName));
  if (view?.type === 'member' && inView.length === 0 && !(await findWorkspace(run, view.workspace, workspaces)))
    return [];
  const reachable = await filterAsync(workspaces, (workspace) => canReach(run.clientFor(workspace)));
  await checkRoot(
    run,
    home,
    reachable.map((workspace) => ({ ...workspace, grant: everything })),
    view,
  );
  return reachable;
}

/** Names a subtree's members, and checks what the workspaces that are not ready are waiting for. */
async function checkSubtree(run: DoctorRun, address: Address, home: Workspace): Promise<void> {
  const workspaces = await workspacesUnder(run, home);
  const inView = workspaces.filter((workspace) => isInView(address.view, workspace));
  run.reportBuilder.checked(formatAddress(address), inView.map(displayName));
  await Promise.all(workspaces.map((workspace) => checkUnreadyChildren(run, workspace)));
}

async function findVirtualWorkspaces(run: DoctorRun, members: readonly Workspace[]): Promise<VirtualWorkspaceRef[]> {
  const workspaces = run.onFleet
    ? members
    : (await Promise.all(members.map((top) => workspacesUnder(run, top)))).flat();
  if (!run.onFleet) await Promise.all(workspaces.map((workspace) => checkUnreadyChildren(run, workspace)));
  return (await Promise.all(workspaces.map((workspace) => virtualWorkspacesIn(run, workspace)))).flat();
}

async function checkVirtualWorkspaces(
  run: DoctorRun,
  virtualWorkspaces: readonly VirtualWorkspaceRef[],
  clusters: readonly Workspace[],
): Promise<void> {
  await pLimit(concurrentVirtualWorkspaces).map(virtualWorkspaces, (virtualWorkspace) =>
    run
      .clientFor(virtualWorkspace.home)
      .check(formatAddress(virtualWorkspace), () => checkVirtualWorkspace(run, virtualWorkspace, clusters)),
  );
}

/** For a member view, keeps only the findings and notes about that member and the export's or type's workspace. */
function narrowToView(report: Report, view: ViewName | undefined, home: Workspace | undefined): Report {
  if (view?.type !== 'member' || !home) return report;
  const [checked] = report.checked;
  const relevant = [
    view.workspace,
    ...(checked?.members ?? []),
    ...(checked?.path.startsWith('/services') ? [displayName(home)] : []),
  ];
  const isRelevant = ({ workspace }: { workspace: string }): boolean => !checked || relevant.includes(workspace);
  return { ...report, findings: report.findings.filter(isRelevant), notes: report.notes.filter(isRelevant) };
}
