/** Finds what to check when no path is given: APIExports, WorkspaceTypes and, on kcp, child workspaces. */
import { apiExports, workspaceTypes } from '../../lib/kube/kcp.ts';
import type { KubeObject, WorkspaceType } from '../../lib/kube/kcp-shapes.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { lifecycles } from '../../workspaces/grants/lifecycle.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { checkDeletion } from './deletion.ts';
import { serves } from './kinds.ts';
import { checkLifecycle, type LifecycleObject } from './lifecycle.ts';
import { displayName, type DoctorRun } from './run.ts';
import type { VirtualWorkspaceRef } from './virtual-workspace.ts';
import { workspaces } from './workspace-resource.ts';

const maxWorkspaces = 500;

export async function virtualWorkspacesIn(run: DoctorRun, home: Workspace): Promise<VirtualWorkspaceRef[]> {
  if (run.onFleet && !serves(home.discoveryCache, apiExports)) return [];
  const client = run.clientFor(home);
  const workspace = displayName(home);
  const exports = (await client.check('APIExports', () => client.list<KubeObject>(apiExports))) ?? [];
  const types = (await client.check('WorkspaceTypes', () => client.list<WorkspaceType>(workspaceTypes))) ?? [];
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

/** A kcp workspace and its accessible descendants that are ready, breadth first. */
export async function workspacesUnder(run: DoctorRun, top: Workspace): Promise<Workspace[]> {
  const found = [top];
  for (let level = found.slice(); level.length > 0 && found.length < maxWorkspaces; found.push(...level)) {
    const children = (await Promise.all(level.map((parent) => childrenOf(run, parent)))).flat();
    const lookups = children.slice(0, maxWorkspaces - found.length).map((path) => findByPath(run, path));
    level = (await Promise.all(lookups)).filter((workspace) => workspace !== undefined);
  }
  if (found.length >= maxWorkspaces)
    run
      .clientFor(top)
      .note(`Only ${maxWorkspaces} workspaces under it were searched. Give the path of any other export or type.`);
  return found;
}

async function childrenOf(run: DoctorRun, parent: Workspace): Promise<string[]> {
  const client = run.clientFor(parent);
  const children = await client.check('child workspaces', () => client.list<LifecycleObject>(workspaces));
  return (children ?? []).filter(isReady).map((child) => pathIn(parent, child));
}

/** Checks what each child that is not ready is waiting for. */
export async function checkUnreadyChildren(run: DoctorRun, parent: Workspace): Promise<void> {
  const client = run.clientFor(parent);
  await client.check('child workspaces', async () => {
    const unready = (await client.list<LifecycleObject>(workspaces)).filter((child) => !isReady(child));
    const checks = unready.map(async (child) => {
      const workspace = pathIn(parent, child);
      await checkLifecycle(run, { client, path: pathOf({ ...workspaces, name: child.metadata.name }), workspace });
      if (child.metadata.deletionTimestamp) await checkDeletion(run, workspace);
    });
    await Promise.all(checks);
  });
}

const pathIn = (parent: Workspace, { metadata }: LifecycleObject): string => `${displayName(parent)}:${metadata.name}`;

const isReady = ({ metadata, status }: LifecycleObject): boolean =>
  status?.phase === 'Ready' && !metadata.deletionTimestamp;

export function findByPath(run: DoctorRun, path: string): Promise<Workspace | undefined> {
  const client = run.clientForName(path);
  return client.check('its LogicalCluster', () => client.findWorkspace(run.backend));
}
