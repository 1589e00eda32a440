/** Which virtual workspaces and members the metrics report on. */
import type { Caller } from '../auth/caller.ts';
import type { MemberObject } from '../workspaces/members-api/member-kind.ts';
import type { VirtualWorkspaceClient } from '../workspaces/virtual-workspace-client.ts';
import type { Services } from './services.ts';

export interface Overview {
  virtualWorkspace: VirtualWorkspaceClient;
  members: readonly MemberObject[];
}

/** The root, and then the others in use that are open to the caller. */
export async function overviewsFor(
  { registry, membersApi }: Services,
  caller: Caller,
  signal: AbortSignal,
): Promise<Overview[]> {
  const others = await registry.inUse(caller, signal);
  const virtualWorkspaces = [await registry.authorize({ type: 'root' }, caller, 'list', signal), ...others];
  return Promise.all(
    virtualWorkspaces.map(async (virtualWorkspace) => ({
      virtualWorkspace,
      members: (await membersApi.follow(virtualWorkspace, signal)).value,
    })),
  );
}
