import { type Clock, Lifetime } from '../../lib/async/clock.ts';
import { fanOut } from '../../lib/async/fan-out.ts';
import { apiExports, workspaceTypes } from '../../lib/kube/kcp.ts';
import { type APIExport, type KubeObject, shapes } from '../../lib/kube/kcp-shapes.ts';
import { claimName } from '../../lib/kube/claims.ts';
import { type GroupVersionResource, pathOf, resourceName } from '../../lib/kube/resource.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { getJson } from '../../upstream/calls.ts';
import { originOf } from '../../upstream/upstream.ts';
import type { Workspace } from '../../workspaces/membership.ts';
import { type AnyBackend, openRoot } from '../../workspaces/virtual/definitions.ts';
import { cut, displayName } from './text.ts';

export interface FoundExport {
  home: Workspace;
  name: string;
  resources: string[];
  claims: string[];
}

export interface FoundExports {
  exports: FoundExport[];
  /** The workspaces that could not be read. */
  unread: string[];
  /** A limit was reached. */
  isCut: boolean;
}

export const searchLimits = { workspaces: 1000, exportsPerWorkspace: 200, exports: 2000, names: 100, ms: 20_000 };

const childWorkspaces = { ...workspaceTypes, resource: 'workspaces' };
const objectName = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** Finds the exports in a fleet's clusters, or in the kubeconfig's kcp workspace and all beneath it. */
export function searchExports(backend: AnyBackend, clock: Clock, running: AbortSignal): Promise<FoundExports> {
  return new Lifetime(running).endAfter(clock, searchLimits.ms).run(async (signal) => {
    const found: FoundExports = { exports: [], unread: [], isCut: false };
    const root = await openRoot(backend, signal);
    let room = searchLimits.workspaces;

    async function list<T>(workspace: Workspace, resource: GroupVersionResource, limit: number): Promise<T[]> {
      const path = pathOf(resource, new URLSearchParams({ limit: String(limit) }));
      const page = await getJson<{ items?: T[]; metadata?: { continue?: string } }>(workspace.upstream, path, signal);
      if (page.metadata?.continue) found.isCut = true;
      return page.items?.slice(0, limit) ?? [];
    }

    /** Returns the paths of its children. */
    async function visit(home: Workspace): Promise<string[]> {
      for (const each of await list<unknown>(home, apiExports, searchLimits.exportsPerWorkspace)) {
        const { data } = shapes.apiExport.safeParse(each);
        // kcp's own exports are for its own controllers.
        if (!data || !objectName.test(data.metadata.name) || data.metadata.name.endsWith('.kcp.io')) continue;
        if (found.exports.length < searchLimits.exports) found.exports.push(summaryOf(home, data));
        else found.isCut = true;
      }
      if (backend.type !== 'kcp') return [];
      const children = await list<KubeObject>(home, childWorkspaces, searchLimits.workspaces);
      return children.map(({ metadata }) => `${displayName(home)}:${metadata.name}`);
    }

    async function visitNamed(name: string): Promise<string[]> {
      try {
        const workspace = await backend.findWorkspace(name, signal);
        return workspace ? await visit(workspace) : [];
      } catch (error) {
        // A plain cluster has no exports until the binder has installed their CRD.
        if (!hasCode(error, 404)) found.unread.push(name === root.home.id ? displayName(root.home) : name);
        return [];
      }
    }

    const { members } = root.membership.value;
    const serverOf = (name: string): string => originOf((members.get(name) ?? root.home).upstream);
    for (let names = Array.from(members.values(), ({ id }) => id); names.length > 0 && room > 0; ) {
      const level = names.slice(0, room);
      room -= level.length;
      // Past the deadline each visit fails by itself, and what was found until then is kept.
      const children = (await fanOut(level, visitNamed, running, serverOf)).flat();
      found.isCut ||= level.length < names.length || children.length > room;
      names = children;
    }
    return found;
  });
}

function summaryOf(home: Workspace, { metadata, spec }: APIExport): FoundExport {
  const bounded = (names: string[] = []): string[] => names.slice(0, searchLimits.names).map((name) => cut(name, 100));
  return {
    home,
    name: metadata.name,
    resources: bounded(spec?.resources?.map(({ group, name }) => resourceName({ group, resource: name }))),
    claims: bounded(spec?.permissionClaims?.map(claimName)),
  };
}
