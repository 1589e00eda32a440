import { unauthenticated } from '../lib/kube/errors.ts';
import type { User } from '../lib/kube/user.ts';
import type { Caller } from './caller.ts';

/**
 * The caller for a user from an OIDC issuer or a client CA. Refuses names reserved for Kubernetes or the gateway, and
 * names with outer whitespace, which could become reserved ones when a header is trimmed.
 */
export function externalUser(user: User, expiresAt: number): Caller {
  const groups = user.groups.filter((group) => group !== 'system:authenticated');
  const refused = [user.name, ...groups].find((name) => /^$|^(system|wildgate):|^\s|\s$|\p{Cc}/u.test(name));
  if (refused !== undefined)
    throw unauthenticated(`${JSON.stringify(refused)} is reserved, or cannot be the name of a user or a group`);
  return { user: { name: user.name, groups }, rights: { of: 'user' }, scope: {}, expiresAt };
}
