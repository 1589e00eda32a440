/** Finds the exports, the types and, on kcp, the child workspaces that there are to check. */
import { apiExports, type KubeObject, type WorkspaceType, workspaceTypes } from '../../lib/kube/kcp.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { type Examination, nameOf } from './run.ts';
import { serves } from './kinds.ts';
import { checkProgress, type Progress } from './lifecycle.ts';
import type { Service } from './virtual-workspace.ts';

const workspaces = { ...workspaceTypes, resource: 'workspaces' };
const mostWorkspaces = 500;

export async function servicesIn(exam: Examination, home: Workspace): Promise<Service[]> {
  if (exam.onFleet && !serves(home.discoveryCache, apiExports)) return [];
  const visit = exam.visit(home);
  const workspace = nameOf(home);
  const exports = (await visit.check('APIExports', () => visit.list<KubeObject>(apiExports))) ?? [];
  const types = (await visit.check('WorkspaceTypes', () => visit.list<WorkspaceType>(workspaceTypes))) ?? [];
  const endpoints = [
    // kcp's own exports are for its own controllers.
    ...exports
      .filter(({ metadata }) => !metadata.name.endsWith('.kcp.io'))
      .map(({ metadata: { name } }) => ({ type: 'apiexport' as const, workspace, name })),
    ...types.flatMap(({ metadata: { name }, spec }) =>
      (['initializing', 'terminating'] as const)
        .filter((type) => spec?.[lifecycles[type].flag])
        .map((type) => ({ type, workspace, name })),
    ),
  ];
  return endpoints.map((endpoint) => ({ endpoint, home }));
}

/** A kcp workspace and those under it that can be entered, nearest first. One that is not ready is checked for why. */
export async function workspacesUnder(exam: Examination, top: Workspace): Promise<Workspace[]> {
  const found = [top];
  for (let level = found.slice(); level.length > 0 && found.length < mostWorkspaces; found.push(...level)) {
    const children = (await Promise.all(level.map((parent) => childrenOf(exam, parent)))).flat();
    const entered = children.slice(0, mostWorkspaces - found.length).map((path) => enter(exam, path));
    level = (await Promise.all(entered)).filter((workspace) => workspace !== undefined);
  }
  if (found.length >= mostWorkspaces)
    exam
      .visit(top)
      .note(`Only ${mostWorkspaces} workspaces under it were searched. Give the path of any other export or type.`);
  return found;
}

async function childrenOf(exam: Examination, parent: Workspace): Promise<string[]> {
  const visit = exam.visit(parent);
  const pathOfChild = ({ metadata }: Progress): string => `${nameOf(parent)}:${metadata.name}`;
  const isReady = ({ metadata, status }: Progress): boolean => status?.phase === 'Ready' && !metadata.deletionTimestamp;
  const children = await visit.check('child workspaces', async () => {
    const all = await visit.list<Progress>(workspaces);
    const waiters = all
      .filter((child) => !isReady(child))
      .map((child) => ({
        visit,
        path: pathOf({ ...workspaces, name: child.metadata.name }),
        workspace: pathOfChild(child),
      }));
    await Promise.all(waiters.map((waiter) => checkProgress(exam, waiter)));
    return all.filter(isReady).map(pathOfChild);
  });
  return children ?? [];
}

function enter(exam: Examination, path: string): Promise<Workspace | undefined> {
  const visit = exam.visitByName(path);
  return visit.check('its LogicalCluster', () => visit.locate(exam.backend));
}
