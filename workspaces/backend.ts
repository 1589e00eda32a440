import type { Caller } from '../auth/caller.ts';
import type { MemberLabels } from '../lib/kube/member-labels.ts';
import type { WorkspaceId } from '../lib/kube/resource.ts';
import type { User } from '../lib/kube/user.ts';
import type { Log } from '../lib/log.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { DelegationRule, Workspace } from './membership.ts';

/** Where workspaces live. `kcp/` and `fleet/` implement it. */
export interface Backend {
  /** Whether the gateway, and not the server, puts `kcp.io/cluster` on objects. */
  readonly annotatesObjects: boolean;
  /** The kubeconfig's current context, which alone reviews upstream tokens. */
  readonly current: Upstream;
  readonly log: Log;
  /** Looks up an id or a path. Starts no watch. */
  findWorkspace(name: string, signal: AbortSignal): Promise<Workspace | undefined>;
  /** From the config and the inventories. Nothing inside a workspace can set them. */
  labelsOf(workspace: Pick<Workspace, 'id' | 'path'>): MemberLabels;
  /** Who the caller is to the authorizers of a workspace. */
  userIn(workspace: WorkspaceId, caller: Caller): User;
  /** How to make a request with the caller's own rights. */
  delegation: DelegationRule;
}
