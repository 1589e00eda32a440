/** Someone, as Kubernetes' authorizers know them. */
export interface User {
  name: string;
  groups: readonly string[];
  uid?: string;
  extra?: Readonly<Record<string, readonly string[]>>;
}

/** Who a fleet member is when it binds an export or uses a type in another cluster. */
export const memberUser = (id: string): User => ({ name: `wildgate:workspace:${id}`, groups: ['wildgate:workspaces'] });
