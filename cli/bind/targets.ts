/** Finds the workspaces that `--all`, `--to` and `--selector` mean. */
import { SettingsError } from '../../config/settings-error.ts';
import { workspaceTypes } from '../../lib/kube/kcp.ts';
import type { KubeObject } from '../../lib/kube/kcp-shapes.ts';
import { selects } from '../../lib/kube/member-labels.ts';
import { type Labels, matchesLabels } from '../../lib/kube/selectors.ts';
import { messageOf } from '../../lib/kube/status.ts';
import type { FleetBackend } from '../../workspaces/fleet/backend.ts';
import type { KcpBackend } from '../../workspaces/kcp/backend.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { BindClient } from './client.ts';
import { type BindFlags, failure, type Result } from './options.ts';

export interface Targets {
  workspaces: Workspace[];
  /** Those that were meant, and cannot be reached. */
  failures: Result[];
}

interface WorkspaceObject extends KubeObject {
  status?: { phase?: string };
}

const workspaceObjects = { ...workspaceTypes, resource: 'workspaces' };
const maxWorkspaces = 20_000;

const isSelected = ({ selector }: BindFlags, labels: Labels = {}): boolean => matchesLabels(selector ?? [], labels);

export function fleetTargets(backend: FleetBackend, homeId: string, flags: BindFlags): Targets {
  if (flags.under) throw new SettingsError('--under is for kcp. A fleet has no subtrees.');
  const { workspaces: all, leftOut } = backend.clusters.fleet.value;
  const matches = (workspace: Pick<Workspace, 'id'>): boolean =>
    selects(flags.selector ?? [], backend.labelsOf(workspace));
  if (flags.to) {
    const names = [...new Set(flags.to)];
    const unknown = `The kubeconfig has no such workspace. It has: ${[...all.keys()].join(', ')}.`;
    return {
      workspaces: names.flatMap((name) => all.get(name) ?? []),
      failures: names
        .filter((name) => !all.has(name))
        .map((name) => failure(name, leftOut.find(({ id }) => id === name)?.problem ?? unknown)),
    };
  }
  // A second context for home's server is home too.
  const addressOf = (workspace?: Workspace): string =>
    `${workspace?.upstream.server.connection.origin}${workspace?.upstream.basePath}`;
  const workspaces = [...all.values()].filter(
    (workspace) => addressOf(workspace) !== addressOf(all.get(homeId)) && matches(workspace),
  );
  return { workspaces, failures: leftOut.filter(matches).map(({ id, problem }) => failure(id, problem)) };
}

export async function kcpTargets(
  kcp: KcpBackend,
  homePath: string,
  flags: BindFlags,
  signal: AbortSignal,
): Promise<Targets> {
  const top = flags.under ?? homePath.replace(/:[^:]*$/, '');
  const found = new Map<string, Workspace>();
  const failures: Result[] = [];

  /** The first of these names that is a workspace. A failure is reported under the last. */
  async function find(...names: string[]): Promise<Workspace | undefined> {
    const name = names.at(-1) ?? '';
    try {
      for (const each of names) {
        const workspace = await kcp.findWorkspace(each, signal);
        if (workspace) return workspace;
      }
      failures.push(failure(name, 'There is no such workspace, or these credentials may not enter it.'));
    } catch (error) {
      failures.push(failure(name, messageOf(error)));
    }
    return undefined;
  }

  let visited = 0;
  async function visitChildren(parent: Workspace): Promise<void> {
    const client = new BindClient(parent, { signal });
    const children = await client.list<WorkspaceObject>(workspaceObjects).catch((error: unknown) => {
      failures.push(failure(`${client.name}:*`, `The workspaces beneath it cannot be listed: ${messageOf(error)}`));
    });
    visited += children?.length ?? 0;
    if (visited > maxWorkspaces)
      throw new SettingsError(`There are over ${maxWorkspaces} workspaces under ${top}. Name a part with --under.`);
    for (const { metadata, status } of children ?? []) {
      if (metadata.deletionTimestamp) continue;
      const path = `${client.name}:${metadata.name}`;
      const isMeant = path !== homePath && isSelected(flags, metadata.labels);
      if (status?.phase !== 'Ready') {
        if (isMeant)
          failures.push(failure(path, `Its phase is ${status?.phase ?? 'not set'}. Try again when it is Ready.`));
        continue;
      }
      const child = await find(path);
      if (child && isMeant) found.set(child.id, child);
      if (child) await visitChildren(child);
    }
  }

  for (const name of flags.to ?? []) {
    const workspace = await (name.includes(':') ? find(name) : find(`${top}:${name}`, name));
    if (workspace) found.set(workspace.id, workspace);
  }
  const parent = flags.to ? undefined : await find(top);
  if (parent) await visitChildren(parent);
  return { workspaces: [...found.values()], failures };
}
