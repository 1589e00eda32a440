import { Lifetime } from '../../lib/async/clock.ts';
import type { Log } from '../../lib/log.ts';
import type { Clusters } from './clusters.ts';

/** Logs which clusters are enrolled and which are broken, now and at each change, until `signal` aborts. */
export function announce(
  clusters: Clusters,
  { installsCrds, log, signal }: { installsCrds: boolean; log: Log; signal: AbortSignal },
): void {
  let known = { ids: new Set<string>(), problems: new Set<string>() };
  const update = (): void => {
    const { workspaces } = clusters.fleet.value;
    const broken = clusters.broken;
    const usable = [...workspaces.values()].filter(({ upstream }) => !upstream.server.connection.problem);
    const joined = usable.map(({ id }) => id).filter((id) => !known.ids.has(id));
    const left = [...known.ids].filter((id) => !workspaces.has(id));
    if (joined.length > 0) log.info({ workspaces: joined, home: clusters.homeId }, 'enrolled these clusters');
    if (joined.length > 0 && installsCrds)
      log.info({ workspaces: joined }, '--manage-fleet is about to install its CRDs in these clusters');
    if (left.length > 0) log.info({ workspaces: left }, 'these clusters have left the fleet');
    for (const { id, context, problem } of broken.filter(({ id, problem }) => !known.problems.has(id + problem))) {
      const effect = workspaces.has(id) ? 'a cluster cannot be used, and counts as down' : 'a cluster is left out';
      log.warn({ workspace: id, entry: context, reason: problem }, effect);
    }
    known = {
      ids: new Set([...joined, ...[...known.ids].filter((id) => workspaces.has(id))]),
      problems: new Set(broken.map(({ id, problem }) => id + problem)),
    };
  };
  new Lifetime(signal).defer(clusters.fleet.subscribe(update));
  update();
}
