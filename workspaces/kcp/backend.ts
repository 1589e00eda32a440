import { LRUCache } from 'lru-cache';
import { notAMember, unavailable } from '../../lib/kube/errors.ts';
import type { Caller } from '../../lib/kube/identity.ts';
import { constant } from '../../lib/async/live.ts';
import type { Log } from '../../lib/log.ts';
import { hasCode } from '../../lib/kube/status.ts';
import { getJson } from '../../upstream/calls.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Delegation } from '../../upstream/upstream.ts';
import { everything } from '../grants/grant.ts';
import { type Backend, emptyMembership, type Workspace } from '../membership.ts';
import { openExport } from '../virtual/apiexport.ts';
import { openLifecycle } from '../virtual/lifecycles.ts';
import { KcpWorkspaces } from './workspaces.ts';
import type { KcpServers } from './servers.ts';

const delegationOf = ({ user, rights }: Caller): Delegation | undefined =>
  rights.of === 'gateway' ? undefined : rights.of === 'home' ? { token: rights.token } : { impersonate: user };

/** How long it is believed that a caller may enter a workspace. Only discovery relies on it: kcp checks all else. */
const enteredMs = 10_000;

/** One kcp, with any number of shards. */
export function kcpBackend(servers: KcpServers, log: Log): Backend {
  const workspaces = new KcpWorkspaces(servers);
  const current = workspaces.upstream(servers.workspace);
  const entered = new LRUCache<string, Workspace>({ max: 1000, ttl: enteredMs });

  /** A workspace's id and kinds are only for those who may enter it, and they may where the gateway itself may not. */
  async function reach(name: string, as: Delegation | undefined, signal: AbortSignal): Promise<Workspace> {
    const found = await workspaces.find(name, signal);
    if (found && !as) return found;
    const key = JSON.stringify([found?.id ?? name, as]);
    let workspace = entered.get(key);
    if (!workspace) {
      const unresolved = workspaces.unresolved(name);
      const upstream = { ...unresolved.upstream, as };
      await getJson(upstream, '/api', signal).catch((error: unknown) => {
        throw hasCode(error, 403, 404) ? notAMember(name) : error;
      });
      workspace = { ...unresolved, discoveryCache: new DiscoveryCache(upstream) };
      entered.set(key, workspace);
    }
    return found ?? workspace;
  }

  return {
    annotatesObjects: false,
    current,
    findWorkspace: (name, signal) => workspaces.find(name, signal),
    async root(signal, caller) {
      const home = await workspaces.find(servers.workspace, signal);
      if (!home)
        throw unavailable(
          current.name,
          "it does not exist, or the gateway's credentials may not get its LogicalCluster",
        );
      return {
        home,
        membership: constant({ ...emptyMembership, members: new Map([[home.id, { ...home, grant: everything }]]) }),
        reach: async (name, asking) => ({
          ...(await reach(name, caller && delegationOf(caller), asking)),
          grant: everything,
        }),
      };
    },
    open: (endpoint, home, signal) =>
      endpoint.type === 'apiexport'
        ? openExport({ servers, log }, endpoint, home, signal)
        : openLifecycle({ servers, log }, { ...endpoint, type: endpoint.type }, home, signal),
    userIn: (_workspace, { user }) => user,
    // In one member of an export, kcp refuses all impersonation, as a resource that nobody has bound. There the review of
    // the caller's right to the export has to do, as on a fleet.
    delegation: (workspace, caller, through) =>
      through === 'apiexport' && workspace !== undefined && caller.rights.of === 'user'
        ? undefined
        : delegationOf(caller),
  };
}
