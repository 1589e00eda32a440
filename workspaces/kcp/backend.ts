import { LRUCache } from 'lru-cache';
import type { Caller } from '../../auth/caller.ts';
import type { Settings } from '../../config/schema.ts';
import { notAMember } from '../../lib/kube/errors.ts';
import { inKcpOrder } from '../../lib/kube/kind-order.ts';
import { hasCode } from '../../lib/kube/status.ts';
import type { Log } from '../../lib/log.ts';
import { getJson } from '../../upstream/calls.ts';
import { DiscoveryCache } from '../../upstream/discovery-cache.ts';
import type { Delegation, Upstream } from '../../upstream/upstream.ts';
import type { Backend } from '../backend.ts';
import type { Workspace } from '../membership.ts';
import type { KcpServers } from './servers.ts';
import { KcpWorkspaces } from './workspaces.ts';

export type KcpSettings = Pick<
  Settings,
  'workspaces' | 'shardContext' | 'recheckSeconds' | 'maxSources' | 'maxSubtreeCallers' | 'subtreeLabelLevels'
>;

export interface KcpBackend extends Backend {
  readonly type: 'kcp';
  readonly servers: KcpServers;
  readonly settings: KcpSettings;
  /** A workspace by its id or path, through the kubeconfig's server. It is not looked up. */
  upstreamOf(name: string): Upstream;
  /** Likewise, for one that may not exist. */
  unresolved(name: string): Workspace;
  /**
   * Finds any workspace that the caller may enter, even one that the gateway itself may not. Otherwise it throws 403,
   * so that the workspace's id and kinds stay hidden.
   */
  enterWorkspace(name: string, caller: Caller | undefined, signal: AbortSignal): Promise<Workspace>;
}

const delegationOf = ({ user, rights }: Caller): Delegation | undefined =>
  rights.of === 'gateway' ? undefined : rights.of === 'home' ? { token: rights.token } : { impersonate: user };

/** How long a caller's right to enter a workspace is cached. Only discovery relies on it: kcp checks all else. */
const enteredMs = 10_000;

/** One kcp, with any number of shards. */
export function kcpBackend(servers: KcpServers, log: Log, settings: KcpSettings): KcpBackend {
  const configured = settings.workspaces;
  const workspaces = new KcpWorkspaces(servers);
  const current = workspaces.upstream(servers.workspace);
  const entered = new LRUCache<string, Workspace>({ max: 1000, ttl: enteredMs });

  async function enterWorkspace(name: string, caller: Caller | undefined, signal: AbortSignal): Promise<Workspace> {
    const as = caller && delegationOf(caller);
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
      workspace = { ...unresolved, discoveryCache: new DiscoveryCache(upstream, inKcpOrder) };
      entered.set(key, workspace);
    }
    return found ?? workspace;
  }

  return {
    type: 'kcp',
    servers,
    settings,
    upstreamOf: (name) => workspaces.upstream(name),
    unresolved: (name) => workspaces.unresolved(name),
    log,
    annotatesObjects: false,
    current,
    findWorkspace: (name, signal) => workspaces.find(name, signal),
    enterWorkspace,
    labelsOf({ id, path = id }) {
      const labels = (configured[path] ?? configured[id])?.labels ?? {};
      return { all: labels, trusted: labels };
    },
    userIn: (_workspace, { user, rights }) => (rights.of === 'home' && rights.user) || user,
    delegation: (_workspace, caller) => delegationOf(caller),
  };
}
