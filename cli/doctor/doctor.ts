/** The order of an examination: who answers, then the root, then each export and type. */
import pLimit from 'p-limit';
import { type Address, formatAddress, type ViewName } from '../../lib/kube/url.ts';
import { everything } from '../../workspaces/grants/grant.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { Examination, isShown, nameOf, type Patience, type Subject, those } from './run.ts';
import { canReach } from './reachability.ts';
import type { Report } from './report.ts';
import { checkRoot } from './root.ts';
import { checkService, type Service } from './virtual-workspace.ts';
import { servicesIn, workspacesUnder } from './enumerate.ts';
import { inWords } from './wording.ts';

/** Each one watches every cluster or shard for a moment. */
const servicesAtOnce = 4;

/** Examines one virtual workspace and view or, without `address`, all that can be found. Closes the backend's sockets. */
export async function examine(subject: Subject, address: Address | undefined, patience: Patience): Promise<Report> {
  const exam = new Examination(subject, patience);
  try {
    const fleet = exam.onFleet ? await subject.backend.root(new AbortController().signal) : undefined;
    const clusters = [...(fleet?.membership.value.members.values() ?? [])];
    const { endpoint, view } = address ?? { endpoint: { type: 'root' } };
    const home = await locate(
      exam,
      endpoint.type === 'root' ? (fleet?.home.id ?? kcpRoot(exam, view)) : endpoint.workspace,
      clusters,
    );
    if (endpoint.type !== 'root') {
      if (home && (await canReach(exam.visit(home)))) await checkServices(exam, [{ endpoint, view, home }], clusters);
    } else if (home) {
      const reachable = await examineRoot(exam, home, fleet ? clusters : [home], view);
      if (!address) await checkServices(exam, await findServices(exam, reachable), clusters);
    }
    return narrowed(exam.notebook.report(subject.type), view, home);
  } finally {
    exam.close();
  }
}

/** On kcp the root has one member at a time: the one in the view, or the kubeconfig's. */
const kcpRoot = ({ backend }: Examination, view: ViewName | undefined): string =>
  view?.type === 'member' ? view.workspace : (backend.current.basePath.split('/').at(-1) ?? '');

/** Reports why a workspace cannot be found, if it cannot. */
async function locate(exam: Examination, name: string, clusters: readonly Workspace[]): Promise<Workspace | undefined> {
  const finding = { code: 'not-found', workspace: name, object: `workspace ${name}` } as const;
  if (exam.onFleet) {
    const workspace = clusters.find(({ id }) => id === name);
    const cause = `No context of the kubeconfig has this id. The ids are ${inWords(clusters.map(nameOf))}.`;
    if (!workspace)
      exam.notebook.add({ ...finding, cause, fix: 'Correct the path, or add a context for that cluster.' });
    return workspace;
  }
  const visit = exam.visitByName(name);
  if (!(await canReach(visit, 'proxy'))) return undefined;
  return visit.check('its LogicalCluster', async () => {
    const workspace = await visit.locate(exam.backend);
    if (!workspace) {
      exam.notebook.add({
        ...finding,
        cause: "It does not exist, or the kubeconfig's user may not get its LogicalCluster: kcp answers both alike.",
        fix: 'Correct the path, or give the user the rights in deploy/rbac/kcp/workspace.yaml there.',
      });
    }
    return workspace;
  });
}

/** Gives the members that answer. */
async function examineRoot(
  exam: Examination,
  home: Workspace,
  workspaces: readonly Workspace[],
  view: ViewName | undefined,
): Promise<Workspace[]> {
  const shown = workspaces.filter((workspace) => isShown(view, workspace));
  exam.notebook.checked(formatAddress({ endpoint: { type: 'root' }, view }) || '/', shown.map(nameOf));
  if (view?.type === 'member' && shown.length === 0 && !(await locate(exam, view.workspace, workspaces))) return [];
  const reachable = await those(workspaces, (workspace) => canReach(exam.visit(workspace)));
  await checkRoot(
    exam,
    home,
    reachable.map((workspace) => ({ ...workspace, grant: everything })),
    view,
  );
  return reachable;
}

async function findServices(exam: Examination, members: readonly Workspace[]): Promise<Service[]> {
  const workspaces = exam.onFleet
    ? members
    : (await Promise.all(members.map((top) => workspacesUnder(exam, top)))).flat();
  return (await Promise.all(workspaces.map((workspace) => servicesIn(exam, workspace)))).flat();
}

async function checkServices(
  exam: Examination,
  services: readonly Service[],
  clusters: readonly Workspace[],
): Promise<void> {
  await pLimit(servicesAtOnce).map(services, (service) =>
    exam.visit(service.home).check(formatAddress(service), () => checkService(exam, service, clusters)),
  );
}

/** A view of one member depends on no other, only on that member and on the workspace of its export or type. */
function narrowed(report: Report, view: ViewName | undefined, home: Workspace | undefined): Report {
  if (view?.type !== 'member' || !home) return report;
  const [checked] = report.checked;
  const concerned = [
    view.workspace,
    ...(checked?.members ?? []),
    ...(checked?.path.startsWith('/services') ? [nameOf(home)] : []),
  ];
  const matters = ({ workspace }: { workspace: string }): boolean => !checked || concerned.includes(workspace);
  return { ...report, findings: report.findings.filter(matters), notes: report.notes.filter(matters) };
}
