/** `/services/subtree/<workspace>`: on kcp, that workspace and all beneath it, with the caller's own RBAC in each. */
import type { Live } from '../../lib/async/live.ts';
import { SharedWhileUsed } from '../../lib/async/shared-while-used.ts';
import { forbidden, tooMany } from '../../lib/kube/errors.ts';
import { memoize } from '../../lib/memo.ts';
import type { Upstream } from '../../upstream/upstream.ts';
import type { KcpBackend } from '../kcp/backend.ts';
import { CallerAccess } from '../kcp/subtree/caller-access.ts';
import { followSubtree, type Subtree } from '../kcp/subtree/follow.ts';
import { holdersIn, RecentFilters, SubtreeSources } from '../kcp/subtree/sources.ts';
import type { VirtualWorkspace, Workspace } from '../membership.ts';
import type { ServiceDefinition } from './definition.ts';

/** How long after a caller's last request the gateway still checks which workspaces that caller may enter. */
const callerLingerMs = 60_000;

export const subtree: ServiceDefinition = {
  url: {
    service: 'subtree',
    shape: '<workspace>',
    parse: (next) => ({ workspace: next() }),
    format: ({ workspace }) => workspace,
  },
  traits: { wholeClusters: true, exportsKinds: false, isLifecycle: false },
  // kcp allows this to whoever may enter the workspace.
  requiredRight: () => ({ verb: 'get', path: '/api' }),
  insteadOnFleet:
    "A fleet's clusters have no hierarchy: /clusters/* and /flat span them all, and --selector picks some",
  openOnKcp,
};

function openOnKcp(kcp: KcpBackend, home: Workspace, _name: string, signal: AbortSignal): VirtualWorkspace {
  const whole = followSubtree(kcp, home, signal);
  const recent = new RecentFilters();
  const callers = new SharedWhileUsed<CallerAccess>(kcp.servers.clock, callerLingerMs, signal);
  // A new object only when home moves to another shard, which ends its watches.
  const homeAt = memoize((upstream: Upstream): Workspace => ({ ...home, upstream }));
  const showing = (membership: Live<Subtree>, more: Partial<VirtualWorkspace>): VirtualWorkspace => ({
    ...more,
    get home() {
      const member = whole.value.byId.get(home.id);
      return member ? homeAt(member.upstream) : home;
    },
    membership,
    delegation: kcp.delegation,
    wildcardSources: (query, reader, narrowed) =>
      narrowed ? undefined : new SubtreeSources(membership, query, reader, recent).sources,
  });

  return showing(whole, {
    // Its watches will tell, if the workspace has just been made.
    onUnknownMember() {},
    // Not for callers with their own RBAC, to whom its answer could reveal an object that they may not read.
    mayHold: (location, asking) => holdersIn(whole.value, location, asking),
    async forCaller(caller, verb, using) {
      const as = kcp.delegation(undefined, caller);
      if (!as) return undefined;
      // A tenant can make any number of these, and each would have every workspace asked about it.
      if (as.token && caller.scope.workspaces)
        throw forbidden("a workspace's own token is for /clusters/<workspace>, and not for a subtree");
      const key = JSON.stringify(as);
      const { maxSubtreeCallers } = kcp.settings;
      if (!callers.makeRoom(key, maxSubtreeCallers))
        throw tooMany('callers with their own RBAC in this subtree', maxSubtreeCallers, 'maxSubtreeCallers');
      const access = callers.use(key, (checking) => new CallerAccess(kcp, home, whole, as, checking), using);
      await access.untilAsked(home.id);
      if (verb === 'list' || verb === 'watch') await access.recheckDenials(using);
      return showing(access.subtree, { onUnknownMember: (name) => access.recheck(name) });
    },
  });
}
