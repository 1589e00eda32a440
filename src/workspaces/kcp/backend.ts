import { unavailable } from '../../kube/errors.ts';
import { constant } from '../../kube/live.ts';
import type { Log } from '../../kube/log.ts';
import { everything } from '../grant.ts';
import { type Backend, emptyRoster } from '../roster.ts';
import { openExport } from './export.ts';
import { openLifecycle } from './lifecycle.ts';
import { Places } from './places.ts';
import type { KcpServers } from './servers.ts';

/** One kcp, with any number of shards. */
export function kcpBackend(servers: KcpServers, log: Log): Backend {
  const places = new Places(servers);
  const current = places.upstream(servers.workspace);
  return {
    marksObjects: false,
    current,
    place: (name, signal) => places.find(name, signal),
    async root(signal) {
      const home = await places.find(servers.workspace, signal);
      if (!home)
        throw unavailable(
          current.name,
          "it does not exist, or the gateway's credentials may not get its LogicalCluster",
        );
      return {
        home,
        roster: constant({ ...emptyRoster, members: new Map([[home.id, { ...home, grant: everything }]]) }),
        // A caller's own token may open a workspace that is closed to the gateway. Otherwise kcp refuses.
        reach: async (name, asking) => ({
          ...((await places.find(name, asking)) ?? places.unresolved(name)),
          grant: everything,
        }),
      };
    },
    open: (endpoint, home, signal) =>
      endpoint.type === 'apiexport'
        ? openExport({ servers, log }, endpoint, home, signal)
        : openLifecycle({ servers, log }, { ...endpoint, type: endpoint.type }, home, signal),
    userIn: (_workspace, { user }) => user,
    delegation: (_workspace, { user, rights }) =>
      rights.of === 'gateway' ? undefined : rights.of === 'home' ? { token: rights.token } : { impersonate: user },
  };
}
