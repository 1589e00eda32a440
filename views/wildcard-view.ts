import { notOffered } from '../lib/kube/errors.ts';
import type { Column, Item } from '../lib/kube/item.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import type { Call, View } from '../routes/request-context.ts';
import { memberView, planAsItIs } from './member-view.ts';
import { resolve } from './find-workspace.ts';

const workspaceColumn: Column = {
  name: 'Workspace',
  type: 'string',
  format: '',
  description: 'The workspace that holds the object.',
  priority: 0,
};

/** All members with their names as they are, or the one to which a header or the token has `narrowed` them. */
export function wildcardView(call: Call, narrowed: WorkspaceClient | undefined): View {
  const view = narrowed ? memberView(call, narrowed) : allMembers(call);
  const outbound = ({ workspace, row }: Item): boolean => {
    if (!row) return true;
    row.columns = [workspaceColumn, ...row.columns];
    row.cells.unshift(narrowed?.name ?? call.virtualWorkspace.memberById(workspace)?.path ?? workspace);
    return true;
  };
  return {
    coverage: view.coverage,
    collection: async (request) => ({ ...(await view.collection(request)), outbound }),
    object: async (request) => ({ ...(await view.object(request)), outbound }),
  };
}

function allMembers(call: Call): View {
  const { virtualWorkspace } = call;
  const coverage = { members: true, home: false };
  return {
    coverage,
    async collection(request) {
      if (!virtualWorkspace.offers(request)) throw notOffered(request);
      return planAsItIs(call, coverage, request);
    },
    object: (request) => resolve(call, request),
  };
}
