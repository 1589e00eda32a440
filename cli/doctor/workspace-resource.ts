/** The objects in a kcp workspace that stand for its children. */
export const workspaces = { group: 'tenancy.kcp.io', version: 'v1alpha1', resource: 'workspaces' } as const;
