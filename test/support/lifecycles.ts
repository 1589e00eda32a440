import { eventually } from './eventually.ts';
import { allow, FLEET_MEMBERS } from './rbac.ts';
import { createWhenServed, type TypedWorkspace, type WorkspaceType } from './workspace.ts';
import type { World } from './world.ts';

export const WORKSPACE_TYPES = '/apis/tenancy.kcp.io/v1alpha1/workspacetypes';

export interface TypeOptions {
  /** Default: `tenant`. */
  name?: string;
  /** Default: true. */
  initializer?: boolean;
  /** Default: false. */
  terminator?: boolean;
  /** Further fields of the spec, such as `initializerPermissions`. */
  spec?: object;
}

/** The paths of a type's virtual workspaces on the gateway, without a view. */
export interface LifecycleEndpoints {
  initializing: string;
  terminating: string;
}

/** Creates a WorkspaceType in home. A fleet's binder must be running. */
export async function createWorkspaceType(
  { backend, home }: World,
  { name = 'tenant', initializer = true, terminator = false, spec }: TypeOptions = {},
): Promise<WorkspaceType & LifecycleEndpoints> {
  if (backend === 'fleet') {
    const rule = {
      apiGroups: ['tenancy.kcp.io'],
      resources: ['workspacetypes'],
      resourceNames: [name],
      verbs: ['use'],
    };
    await allow(home, `use-${name}`, FLEET_MEMBERS, [rule]);
  }
  await createWhenServed(home.client, WORKSPACE_TYPES, {
    apiVersion: 'tenancy.kcp.io/v1alpha1',
    kind: 'WorkspaceType',
    metadata: { name },
    spec: { initializer, terminator, ...spec },
  });
  const id = `${home.id}:${name}`;
  return {
    name,
    id,
    initializer,
    terminator,
    initializing: `/services/initializingworkspaces/${id}`,
    terminating: `/services/terminatingworkspaces/${id}`,
  };
}

/**
 * Makes a workspace of a type, and waits until it is Initializing, or Ready if an initializer was quicker.
 * On kcp it is a new one, on each shard in turn. On a fleet it is the last tenant that has no type yet.
 */
export async function beginInitializing(world: World, type: WorkspaceType): Promise<TypedWorkspace> {
  const workspace = await world.createTyped(type);
  await eventually(async () => ['Initializing', 'Ready'].includes(String(await workspace.phase())));
  return workspace;
}
