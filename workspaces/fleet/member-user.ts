import type { User } from '../../lib/kube/user.ts';

/** Who a fleet member is when it binds an export or uses a type in another cluster. */
export const memberUser = (id: string): User => ({ name: `wildgate:workspace:${id}`, groups: ['wildgate:workspaces'] });
