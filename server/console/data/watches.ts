/** Open watches, logs and tunnels, and the controller shards that can be inferred from them. */
import type { ControllerShard } from '../../../auth/caller.ts';
import { resourceName } from '../../../lib/kube/resource.ts';
import type { RequestContext } from '../../../routes/request-context.ts';
import { controllerShardOf } from '../../../workspaces/controller-shards.ts';
import { formatEndpoint } from '../../../workspaces/virtual/address.ts';
import type { OpenStream } from '../../open-streams.ts';
import { ownerKey } from '../record/owner.ts';
import { cut, displayName, placeOf } from '../text.ts';
import { pageOf, searched } from './paging.ts';
import type { ShardRow, WatchesTab, WatchRow } from './shapes.ts';
import type { Visit } from './visit.ts';

const maxNames = 5;
const maxShardRows = 100;
/** A watch that is less behind than this keeps its place in the list. */
const laggingMs = 1000;

const counted = (names: readonly string[]): WatchRow['members'] => ({
  count: names.length,
  names: names.slice(0, maxNames),
});

const resourceOf = ({ request }: OpenStream): string =>
  cut([resourceName(request), request.subresource].filter(Boolean).join('/'), 300);

/** Those that lag come first, and then the oldest of each caller. */
export function watchesTab(visit: Visit, query: URLSearchParams): WatchesTab {
  const streams = visit.streams();
  const found = searched(streams, query, (stream) => [
    stream.caller.user.name,
    placeOf(stream.endpoint).title,
    resourceOf(stream),
    stream.request.namespace,
  ]).map((stream) => ({ stream, progress: stream.context.progress?.() }));
  const isLagging = ({ progress }: (typeof found)[number]): number => Number((progress?.lagMs ?? 0) >= laggingMs);
  found.sort((a, b) => isLagging(b) - isLagging(a));

  // Watches of one caller mostly cover the same members, of which there may be thousands.
  const visible = new Map<string, string[]>();
  function membersOf({ caller, endpoint, context }: OpenStream): string[] {
    const { plan, workspace } = context as Partial<RequestContext>;
    if (workspace) return [workspace.name];
    const { virtualWorkspace } = context;
    const key = ownerKey(caller) + formatEndpoint(endpoint);
    const members = visible.get(key) ?? virtualWorkspace.members().map(displayName);
    visible.set(key, members);
    if (plan?.type !== 'collection' || plan.coverage.one) return members;
    const { home } = virtualWorkspace;
    const covered = plan.coverage.members ? members : [];
    return plan.coverage.home && !covered.includes(home.name) ? [...covered, home.name] : covered;
  }

  return {
    ...pageOf(found, query, ({ stream, progress }) => ({
      id: stream.context.id,
      caller: stream.caller.user.name,
      place: placeOf(stream.endpoint),
      resource: resourceOf(stream),
      namespace: stream.request.namespace && cut(stream.request.namespace, 300),
      openedAt: stream.context.startedAt,
      members: counted(membersOf(stream)),
      progress,
    })),
    traffic: visit.traffic(),
    // Anyone else sees only their own watches, so every other shard would seem to have none.
    shards: visit.isOperator ? shardsOf(streams) : [],
  };
}

/** A shard without a watch has members that no controller serves. */
function shardsOf(streams: readonly OpenStream[]): ShardRow[] {
  const layouts = new Map<string, { stream: OpenStream; layout: ControllerShard; indexes: number[] }>();
  for (const stream of streams) {
    const layout = stream.caller.scope.shard;
    if (!layout) continue;
    const key = `${layout.count}${formatEndpoint(stream.endpoint)}`;
    const known = layouts.get(key) ?? { stream, layout, indexes: [] };
    known.indexes.push(layout.index);
    layouts.set(key, known);
  }
  return [...layouts.values()]
    .flatMap(({ stream, layout, indexes }) => {
      const names = Array.from({ length: Math.min(layout.count, maxShardRows) }, (): string[] => []);
      for (const member of stream.context.virtualWorkspace.allMembers.values())
        names[controllerShardOf(member, layout)]?.push(displayName(member));
      return names.map((own, index) => ({
        place: placeOf(stream.endpoint),
        shard: `${index}/${layout.count}`,
        watches: indexes.filter((each) => each === index).length,
        members: counted(own),
      }));
    })
    .slice(0, maxShardRows);
}
