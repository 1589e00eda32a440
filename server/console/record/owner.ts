import { type Caller, callerKey } from '../../../auth/caller.ts';
import { memoize } from '../../../lib/memo.ts';
import { parseAddress } from '../../../workspaces/virtual/address.ts';

/**
 * Callers with the same key see each other's traffic in the console. It is stricter than `callerKey`, and is the same
 * before and after the `scope` stage, which may refuse a request or fill in the workspace of a member's path.
 */
export const ownerKey = memoize((caller: Caller): string => {
  const { user, rights, scope } = caller;
  const workspaces = parseAddress(scope.path ?? '/').view?.type === 'member' ? undefined : scope.workspaces;
  return (
    callerKey({ ...caller, scope: { ...scope, workspaces } }) +
    JSON.stringify([user.groups, rights.of, scope.shard?.count])
  );
});
