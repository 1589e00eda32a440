/** Which virtual workspaces and members the console and the metrics report on. */
import { type Caller, isOperator } from '../auth/caller.ts';
import type { MemberObject } from '../workspaces/members-api/member-kind.ts';
import { parseAddress } from '../workspaces/virtual/address.ts';
import type { VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { Services } from './services.ts';
import { withFullScope } from './stages/scope.ts';

export interface Overview {
  virtualWorkspace: VirtualWorkspaceClient;
  members: readonly MemberObject[];
}

/** A token's own virtual workspace or else the root, and then the others in use that are open to the caller. */
export async function overviewsFor(services: Services, given: Caller, signal: AbortSignal): Promise<Overview[]> {
  const { registry, membersApi, settings } = services;
  const caller = withFullScope(given, settings);
  const { endpoint } = parseAddress(caller.scope.path ?? '/');
  const others = isOperator(caller) || caller.scope.path === undefined ? await registry.inUse(caller, signal) : [];
  const virtualWorkspaces = [await registry.authorize(endpoint, caller, 'list', signal), ...others];
  return Promise.all(
    virtualWorkspaces.map(async (virtualWorkspace) => ({
      virtualWorkspace,
      members: (await membersApi.follow(virtualWorkspace, signal)).value,
    })),
  );
}
