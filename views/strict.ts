/** What a strict token may not write through the flat view, because its meaning could only be guessed at. */
import type { Caller } from '../auth/caller.ts';
import { openBody } from '../lib/kube/body.ts';
import type { Kind } from '../lib/kube/kinds.ts';
import {
  type ApiRequest,
  changesNothing,
  getRequest,
  isConnect,
  isEvent,
  isLease,
  isReview,
} from '../lib/kube/resource.ts';
import { hasCode } from '../lib/kube/status.ts';
import type { WorkspaceClient } from '../workspaces/workspace-client.ts';
import { placementOf } from './flat/placement.ts';
import { storesFlatName, writesToHome } from './flat/strict-errors.ts';
import type { FlatScope } from './flat/scope.ts';
import { flatNamesHeldBy, flatNamesStoredBy } from './flat/stored-names.ts';
import type { Action } from './reviews/destinations.ts';
import type { ViewContext } from './view.ts';

interface Write {
  /** In the workspace's own names. */
  request: ApiRequest;
  kind: Kind;
  workspace: WorkspaceClient;
  scope: FlatScope;
}

export async function assertStrict(context: ViewContext, write: Write): Promise<void> {
  const { request, workspace, scope } = write;
  if (isHarmless(request)) return;
  if (workspace.id === scope.home) assertOpenInHome(context, write);
  else if (!isConnect(request) && !request.verb.startsWith('delete')) await assertNoNewFlatName(context, write);
}

const isHarmless = (action: Action): boolean => changesNothing(action) || isReview(action) || isEvent(action);

/** A Pod has no `--home-namespace`. Its RBAC in home, which `wildgate publish` keeps as narrow, takes that place. */
export function isClosedInHome({ rights, scope }: Caller, action: Action): boolean {
  const isOpen = action.namespace !== undefined && scope.homeNamespaces?.includes(action.namespace);
  return !!scope.strict && !isOpen && !isHarmless(action) && !isLease(action) && rights.of !== 'pod';
}

function assertOpenInHome({ virtualWorkspace, response }: ViewContext, write: Write): void {
  const { request, kind } = write;
  if (!isClosedInHome(virtualWorkspace.caller, request)) return;
  const refusal = writesToHome(request, placementOf(kind, write.scope) !== 'home');
  // Helm prints warnings, but not the errors of its deletes.
  response.warn([refusal.message]);
  throw refusal;
}

/** A name that the object holds already may be the tenant's own text, and must not block every later update. */
async function assertNoNewFlatName({ signal }: ViewContext, { request, kind, workspace, scope }: Write): Promise<void> {
  const body = openBody(request);
  const names = body ? flatNamesStoredBy(body, { kind, subresource: request.subresource }, workspace.id, scope) : [];
  if (names.length === 0) return;
  const stored =
    request.verb === 'create'
      ? undefined
      : await workspace
          .send(getRequest(request), signal)
          .catch((error: unknown) => (hasCode(error, 403, 404) ? undefined : Promise.reject(error)));
  const isHeld =
    stored?.item && flatNamesHeldBy(stored.item.object, kind, workspace.id, scope, body?.format === 'protobuf');
  const added = names.find((name) => !isHeld?.(name));
  if (added) throw storesFlatName(added.workspace === workspace.id ? added.name : undefined, workspace.id);
}
